"""The user's model beside the plain one, on rows that neither trained on. Its leads come apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unshortcut._text import percent, table
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.edit_tests import EditCheck, EditTest
from unshortcut.auditing.finding import NOT_IN_JSON, Finding
from unshortcut.auditing.user_model import UserModel
from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.evaluation.scoring import Evaluator
from unshortcut.tasks.scoring import Answers, Figures

_ENOUGH_VALIDATION_ROWS = 30
_FOREIGN = "your model"  # the method of one that `fit` did not make


@dataclass(frozen=True)
class ModelReport(Finding):
    method: str
    n: int
    note: str  # which rows these are
    notes: Sequence[str]  # what was assumed in reading it
    doubt: str  # why it may be read wrongly
    edit_tests: list[EditTest]
    settings: Mapping[str, Any]  # these two are from its card
    diagnostics: Mapping[str, Any]
    scored: Figures = field(metadata=NOT_IN_JSON)  # as `evaluate` reports; empty if it saw the rows
    context: Context = field(metadata=NOT_IN_JSON)  # in which the other checks run on it

    title, template = "Your model, beside the plain one", "model.html"

    def json(self) -> Any:
        return {**super().json(), **self.scored}

    def paragraph(self) -> list[str]:
        name = self.method if self.method == _FOREIGN else f"the model ({self.method})"
        lines, scored = [f"About {name}: {self.note}"], self.scored
        if scored and not self.doubt:
            part = "group" if scored["groups"][0]["attribute"] else "class"
            lines.append(
                f"Worst {part}: {percent(scored['worst_group_accuracy'])} against the plain "
                "model's "
                f"{percent(scored['plain']['worst_group_accuracy'])}: "
                f"{scored['comparison']['verdict']}."
            )
        if rows := [[test.edit, test.flips, test.plain_flips] for test in self.edit_tests]:
            lines.append(table(["edit", "its answer flips", "the plain model's"], rows))
        return lines


class ModelCheck(Check[ModelReport]):
    key = "model"

    def applies(self, context: Context) -> bool:
        return context.is_plain and context.request.model is not None

    def run(self, context: Context) -> ModelReport:
        model = context.request.model
        assert model is not None
        rows, note, seen = _rows_to_judge(model, context.request.dataset)
        own, plain = context.about(model, rows), context.about(context.plain, rows)
        scored = {} if seen else _score(rows, Answers(own.answers), Answers(plain.answers))
        if scored and model.doubt:
            scored["comparison"] = {**scored["comparison"], "verdict": "not shown"}
        return ModelReport(
            method=model.card.get("method", _FOREIGN),
            n=len(rows),
            note=f"{note} {model.seen_rows_note(own.right, plain.right)}".strip(),
            notes=model.notes,
            doubt=model.doubt,
            edit_tests=_edit_tests(own, plain),
            settings=model.card.get("settings", {}),
            diagnostics=model.card.get("diagnostics", {}),
            context=own,
            scored=scored,
        )


def _rows_to_judge(model: UserModel, dataset: Dataset) -> tuple[Dataset, str, bool]:
    """The rows, a sentence on which they are, and whether it is known to have trained on them."""
    unseen = dataset.labelled & ~model.trained_on(dataset)
    for mask, name, fewest in (
        (unseen & dataset.within(VAL), "validation rows", _ENOUGH_VALIDATION_ROWS),
        (unseen, "rows", 2),
    ):
        if mask.sum() >= fewest:
            note = f"Measured on {mask.sum():,} {name} outside its training set."
            return dataset.take(mask), note, False
    note = (
        "It trained on every row here, so its accuracy is not shown. Audit it on new data, or fit "
        "with --holdout."
        if model.knows_its_rows
        else "Measured on all rows."
    )
    return dataset.take(dataset.labelled), note, model.knows_its_rows


def _score(rows: Dataset, own: Answers, plain: Answers) -> Figures:
    evaluator = Evaluator(rows)
    beside = {"plain": evaluator.score(plain), "comparison": evaluator.compare(own, plain)}
    return {**evaluator.score(own), **beside}


def _edit_tests(own: Context, plain: Context) -> list[EditTest]:
    """The model's tests with the plain model's flips: the edits in order, then given pairs."""

    def by_source(context: Context) -> dict[object, EditTest]:
        found = context.finding(EditCheck)
        return {test.source: test for test in found.tests} if found else {}

    own_tests, plain_tests = by_source(own), by_source(plain)
    tests = [
        replace(own_tests[source], plain_flips=plain_tests[source].flips)
        for source in own.request.plan.sources
        if source in own_tests and source in plain_tests
    ]
    return sorted(tests, key=lambda test: test.accuracy_before is None)
