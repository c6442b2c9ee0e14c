"""The user's own model in an audit: a model file, or any callable."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.auditing.case import Case
from unshortcut.auditing.edit_tests import as_inputs, given_test, made_tests
from unshortcut.data import Dataset, Inputs, Schema, match_labels, open_image
from unshortcut.data.dataset import TRAIN, VAL
from unshortcut.evaluation.scoring import Answers, Scorer
from unshortcut.model.model import Model, ModelContents
from unshortcut.model.storage import open_contents
from unshortcut.pairs.edits import make_pairs
from unshortcut.pairs.plan import PairPlan
from unshortcut.prepared import unit_of_rows
from unshortcut.specs import Hardware
from unshortcut.units import UNKNOWN, find_keys

_BATCH = 64
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Subject:
    parts: ModelContents | None = None
    function: Callable | None = None

    @classmethod
    def of(cls, model: Any, encoder: Any, hardware: Hardware) -> "Subject":
        if isinstance(model, Model | str | os.PathLike):
            return cls(parts=open_contents(model, encoder=encoder, hardware=hardware))
        function = getattr(model, "predict", model)
        if not callable(function):
            raise UnshortcutError(
                "model must be a model file, a fitted model or a function, not a "
                f"{type(model).__name__}."
            )
        return cls(function=function)

    def decide(self, inputs: Inputs, schema: Schema) -> np.ndarray:
        if self.parts:
            return self.parts.robust.decide(self.parts.robust.scores(inputs))
        assert self.function is not None
        step = _BATCH if inputs.kind in ("image", "text") else len(inputs)
        batches = (
            inputs.take(np.arange(start, min(start + step, len(inputs))))
            for start in range(0, len(inputs), step)
        )
        return np.concatenate(
            [
                _as_classes(self.function(_as_given(b, schema)), len(b), schema.classes)
                for b in batches
            ]
        )


def _as_given(inputs: Inputs, schema: Schema) -> Any:
    if inputs.kind == "image":
        return [open_image(item) for item in inputs.values]
    if inputs.kind == "table":
        return inputs.values[[name for name in schema.columns if name in inputs.values]]
    return list(inputs.values) if inputs.kind == "text" else inputs.values


def _as_classes(answers: Any, n_rows: int, classes: tuple[Any, ...]) -> np.ndarray:
    answers = np.asarray(answers.detach().cpu() if hasattr(answers, "detach") else answers)
    if answers.shape == (n_rows, len(classes)):
        return answers.argmax(axis=1)
    if answers.shape not in ((n_rows,), (n_rows, 1)):
        raise UnshortcutError(
            f"For {n_rows} inputs the model returned the shape {answers.shape}. It must return a "
            f"label for each, or a score for each of the {len(classes)} classes, in sorted order."
        )
    answers = answers.ravel()
    if len(classes) == 2 and answers.dtype.kind == "f" and not set(answers) <= set(classes):
        return (answers >= (0.5 if ((answers >= 0) & (answers <= 1)).all() else 0)) * 1
    decided = match_labels(answers, classes)
    if (decided < 0).any():
        raise UnshortcutError("The model returned a missing value. It must answer for every input.")
    return decided


def examine(
    subject: Subject, case: Case, dataset: Dataset, plan: PairPlan, seed: int, hardware: Hardware
) -> dict[str, Any]:
    """The model beside the plain one, on rows that neither trained on. None of this is advice."""
    rows, unseen, note = _exam_rows(subject, dataset)
    schema, features = rows.schema, case.encoder.encode(rows.inputs)
    in_case = find_keys(rows.inputs.hashes, case.rows.inputs.hashes)

    def plain(features: np.ndarray, source: np.ndarray) -> np.ndarray:
        own = in_case[source]
        final = case.head.scores(features).argmax(axis=1)
        return np.where(own == UNKNOWN, final, case.decide_edited(features, own.clip(0)))

    ours, theirs = subject.decide(rows.inputs, schema), plain(features, np.arange(len(rows)))
    card = subject.parts.card if subject.parts else {}
    result: dict[str, Any] = {
        "method": card.get("method", "your model"),
        "n": len(rows),
        "note": note,
        "edit_tests": [],
    }
    result |= {"settings": card.get("settings", {}), "diagnostics": card.get("diagnostics", {})}
    if unseen:
        scorer = Scorer(rows)
        result |= scorer.score(Answers(ours)) | {"plain": scorer.score(Answers(theirs))}
        result["comparison"] = scorer.compare(Answers(ours), Answers(theirs))
    if (plan.edits or plan.swaps) and (made := _edit(rows, case, plan, seed, hardware)):
        if subject.parts and subject.parts.robust.encoder is case.encoder:
            after = subject.parts.robust.decide(subject.parts.robust.head.scores(made.b))
        else:
            after = subject.decide(
                as_inputs([edited for _, edited in made.examples(range(len(made)))]), schema
            )
        units, source = unit_of_rows(rows), made.source
        result["edit_tests"] = [
            test | {"plain_flips": other["flips"]}
            for test, other in zip(
                made_tests(made, rows.y, ours[source], after, case.classes, units),
                made_tests(
                    made, rows.y, theirs[source], plain(made.b, source), case.classes, units
                ),
                strict=True,
            )
        ]
    for pairs in plan.given:
        test = given_test(case, pairs, lambda inputs: subject.decide(inputs, schema))
        result["edit_tests"].append(test | {"plain_flips": given_test(case, pairs)["flips"]})
    return result


def _edit(rows: Dataset, case: Case, plan: PairPlan, seed: int, hardware: Hardware) -> Any:
    try:
        n_pairs = min(plan.n_pairs, 200)
        return make_pairs(
            rows.inputs,
            case.encoder,
            plan.edits,
            swaps=plan.swaps,
            n_pairs=n_pairs,
            seed=seed,
            hardware=hardware,
        )
    except UnshortcutError:  # the same edits worked on the training rows; these few offer none
        return None


def _exam_rows(subject: Subject, dataset: Dataset) -> tuple[Dataset, bool, str]:
    """The rows, whether their accuracy means anything, and a sentence on which they are."""
    if subject.parts:
        new = dataset.labelled & ~np.isin(dataset.inputs.hashes, subject.parts.trained_rows)
    else:
        new = dataset.labelled & ~dataset.within(TRAIN)
    for mask, name in ((new & dataset.within(VAL), "validation rows"), (new, "rows")):
        if mask.sum() >= (_ENOUGH_ROWS if name != "rows" else 2):
            return (
                dataset.take(mask),
                True,
                f"Measured on {mask.sum():,} {name} outside its training set.",
            )
    rows = dataset.take(dataset.labelled)
    if subject.function:
        return (
            rows,
            True,
            "Measured on all rows. If the model trained on them, its figures are too good.",
        )
    return (
        rows,
        False,
        "It trained on every row here, so its accuracy is not shown. Audit it on new data, or fit "
        "with --holdout.",
    )
