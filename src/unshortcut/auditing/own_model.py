"""Comparing the user's model with the plain one, on rows that neither trained on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.edit_tests import EditCheck, EditTest
from unshortcut.auditing.finding import NOT_IN_JSON, Finding
from unshortcut.auditing.growing import first_that_decides
from unshortcut.auditing.sampling import AT_RANDOM
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.models.external.doubts import seen_rows_note
from unshortcut.reports.evaluation import Evaluator
from unshortcut.utils.errors import UnshortcutWarning
from unshortcut.utils.formatting import percent, table

_FOREIGN = "your model"  # the method of one that `fit` did not make
_OF_GROUPS = ("groups", "worst_group", "worst_group_accuracy", "mean_group_accuracy")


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
        request, model = context.request, context.request.model
        assert model is not None
        rows, note, seen = model.rows_to_judge(request.dataset)
        # Its rows get their attributes by the rules that were fitted for the plain model's.
        rows = replace(rows, schema=context.rows.schema)
        own = first_that_decides(
            context.about(model.predictor, each) for each in request.samples(rows)
        )
        plain = context.about(context.plain.predictor, own.drawn)
        scored = {} if seen else _score(own, plain)
        if not own.drawn.is_whole:
            note += f" It looked at a sample of {len(own.rows):,}; evaluate scores them all."
        if scored and model.doubt:
            scored["comparison"] = {**scored["comparison"], "verdict": "not shown"}
        if model.saved is None:
            note += f" {seen_rows_note(own.right, plain.right)}"
        return ModelReport(
            method=model.card.get("method", _FOREIGN),
            n=len(own.rows),
            note=note,
            notes=model.notes,
            doubt=model.doubt,
            edit_tests=_edit_tests(own, plain),
            settings=model.card.get("settings", {}),
            diagnostics={
                key: value
                for key, value in model.card.get("diagnostics", {}).items()
                if not (request.no_excerpts and key == "leans_more_on")  # it quotes cells
            },
            context=own,
            scored=scored,
        )


def _score(own: Context, plain: Context) -> Figures:
    """A sample favours small groups, so figures over all rows come from its random part."""
    scored = _figures(own, plain, np.ones(len(own.rows), bool))
    if (at_random := own.reasons == AT_RANDOM).all():
        return scored
    with warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        fair = _figures(own, plain, at_random)
    for whole, part in ((scored, fair), (scored["plain"], fair["plain"])):
        whole |= {key: part[key] for key in part.keys() - {*_OF_GROUPS, "plain", "comparison"}}
    comparison, overall = scored["comparison"], fair["comparison"]["figures"]
    comparison["figures"] |= {key: overall[key] for key in overall.keys() - {*_OF_GROUPS}}
    comparison["trade"] += " That is on a sample with more than its share of small groups."
    return scored


def _figures(own: Context, plain: Context, mask: np.ndarray) -> Figures:
    evaluator = Evaluator(own.rows.take(mask))
    theirs, ours = (Answers(each.answers, None, each.scores).take(mask) for each in (own, plain))
    beside = {"plain": evaluator.score(ours), "comparison": evaluator.compare(theirs, ours)}
    return {**evaluator.score(theirs), **beside}


def _edit_tests(own: Context, plain: Context) -> list[EditTest]:
    """The model's edit tests, each with the plain model's flip rate. Given pairs come last."""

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
