"""Evaluating a procedure on its own data: on rows set aside, or on every row in turn."""

from collections.abc import Sequence

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._progress import progress
from unshortcut._result import Result
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST
from unshortcut.evaluation.scoring import Evaluator
from unshortcut.fitting.procedure import Procedure
from unshortcut.model.model import ModelContents
from unshortcut.tasks.scoring import Answers


def evaluate_holdout(model: ModelContents, dataset: Dataset, positive: int | None) -> Result:
    tested = _test_rows(dataset)
    evaluator = Evaluator(dataset, positive, tested)
    notes = [f"Evaluating on {tested.sum():,} test rows."]
    return evaluator.report(model.card, evaluator.model_answers(model), notes)


def cross_validate(procedure: Procedure, folds: Sequence[Dataset], model: ModelContents) -> Result:
    """Repeat the whole procedure without each fold, and score all their answers together.

    `model` is the one fitted on every row, for which the figures stand.
    """
    tested = [_test_rows(fold) for fold in folds]
    evaluator = Evaluator(folds[0], procedure.positive, np.any(tested, axis=0), folds=len(folds))
    by_fold = []
    with progress("Cross-validating", len(folds)) as advance:
        for number, (fold, rows) in enumerate(zip(folds, tested, strict=True), 1):
            try:
                fitted = procedure.fit_quietly(fold)
            except UnshortcutError as error:
                raise UnshortcutError(f"Without fold {number} of {len(folds)}: {error}") from error
            by_fold.append(evaluator.model_answers(fitted, fold.take(rows)))
            advance(1)
    order = np.argsort(np.concatenate([np.flatnonzero(rows) for rows in tested]))
    answers = [_joined(parts, order) for parts in zip(*by_fold, strict=True)]
    note = (
        f"Each of {len(order):,} rows was tested once, by the whole procedure repeated without its "
        f"fold ({len(folds)} folds). The model itself trained on them all."
    )
    return evaluator.report(model.card, answers, [note])


def _test_rows(dataset: Dataset) -> np.ndarray:
    return dataset.labelled & dataset.within(TEST)


def _joined(parts: Sequence[Answers], order: np.ndarray) -> Answers:
    scores = [part.positive_scores for part in parts if part.positive_scores is not None]
    decided = np.concatenate([part.decided for part in parts])
    return Answers(decided[order], np.concatenate(scores)[order] if scores else None)
