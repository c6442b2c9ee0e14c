"""Evaluating a procedure on its own data: on rows set aside, or on every row in turn."""

from collections.abc import Sequence

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._progress import progress
from unshortcut._result import Result, silently
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST
from unshortcut.evaluation.rows import FairRows, choose_rows
from unshortcut.evaluation.scoring import Evaluator, as_given
from unshortcut.fitting.procedure import Procedure
from unshortcut.identity import folds_of
from unshortcut.model.model import ModelContents
from unshortcut.prepared import take
from unshortcut.splitting import Turn
from unshortcut.tasks.scoring import Answers


def evaluate_holdout(model: ModelContents, dataset: Dataset, positive: int | None) -> Result:
    tested = dataset.labelled & dataset.within(TEST)
    rows = FairRows.all(tested, f"Evaluating on {tested.sum():,} test rows.")
    if "passed_over" in model.card["rows"]:  # it was drawn before any row was encoded
        rows = choose_rows(
            dataset, [model.record], encode=model.robust.encoder.encode, card=model.card
        )
    evaluator = Evaluator(dataset, positive, rows.clean)
    answers = evaluator.model_answers(model, take(dataset, rows.given))
    result = evaluator.report(model.card, [rows.of_clean(each) for each in answers], rows.notes)
    result |= as_given(dataset, rows, positive, answers[0])
    return result


def cross_validate(procedure: Procedure, turns: Sequence[Turn], model: ModelContents) -> Result:
    """Repeat the whole procedure without each fold, and score all their answers together.

    `model` is the one fitted on every row, for which the figures stand.
    """
    dataset, tested = turns[0].dataset, np.any([turn.tested for turn in turns], axis=0)
    evaluator, by_fold = Evaluator(dataset, procedure.positive, tested, folds=len(turns)), []
    with progress("Cross-validating", len(turns)) as advance:
        for number, (fold, rows) in enumerate(turns, 1):
            try:
                with silently():  # its remarks would repeat the real model's
                    fitted = procedure.fit(fold)
            except UnshortcutError as error:
                raise UnshortcutError(f"Without fold {number} of {len(turns)}: {error}") from error
            by_fold.append(evaluator.model_answers(fitted, fold.take(rows)))
            advance(1)
    order = np.argsort(np.concatenate([np.flatnonzero(turn.tested) for turn in turns]))
    answers = [_joined(parts).take(order) for parts in zip(*by_fold, strict=True)]
    how = "on the rows before" if folds_of(dataset).rule.time else "without"
    note = (
        f"Each of {len(order):,} rows was tested once, by the whole procedure repeated {how} its "
        f"fold ({len(turns)} folds). The model itself trained on them all."
    )
    return evaluator.report(model.card, answers, [note])


def _joined(parts: Sequence[Answers]) -> Answers:
    fields = zip(
        *((part.decided, part.positive_scores, part.scores) for part in parts), strict=True
    )
    decided, *scores = (None if each[0] is None else np.concatenate(each) for each in fields)
    assert decided is not None
    return Answers(decided, *scores)
