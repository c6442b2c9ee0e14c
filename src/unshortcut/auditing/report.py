"""Running the checks, and their findings as JSON, a summary and a score for each row."""

import datetime
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unshortcut import __version__
from unshortcut._errors import UnshortcutWarning
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks import CHECKS
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Rate, Untested, as_json
from unshortcut.auditing.verdict import Verdict, conclude
from unshortcut.data.summary import describe
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.methods.contradiction import contradiction_weights


@dataclass(frozen=True)
class Overview:
    data: list[str]  # how it was read
    kind: str
    features: str
    plain_accuracy: Rate | None  # None for regression, as is the majority rate
    beats_guessing: bool
    majority_rate: float | None  # the accuracy of always answering the commonest class
    tested: list[str]
    not_tested: list[Untested]
    date: str
    version: str
    no_excerpts: bool = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    overview: Overview
    by_check: dict[type[Check], Finding | None]
    row_scores: pd.DataFrame

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.by_check.values() if finding]

    def json(self) -> dict[str, Any]:
        found = {c.key: f.json() if f else c.empty for c, f in self.by_check.items()}
        return as_json(self.verdict) | as_json(self.overview) | found

    def summary(self) -> str:
        verdict = self.verdict
        paragraphs = [
            [verdict.verdict, *(f"- {lead.what}: {lead.evidence}" for lead in verdict.leads)],
            [
                f"Plain model, held out: {self.overview.plain_accuracy} accurate.",
                *(line for finding in self.findings for line in finding.lines()),
            ],
            *(finding.paragraph() for finding in self.findings),
            ["Next:", f"  {verdict.command}"],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def run_checks(context: Context, command: list[str]) -> Report:
    """`command` is the fit to which the verdict adds its remedies."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnshortcutWarning)  # the steps' own doubts are not findings
        by_check = {check: context.finding(check) for check in CHECKS}
        scores = _row_scores(context)
    overview = Overview(
        describe(context.request.dataset),
        context.kind,
        context.plain.encoder.describe(),
        Rate.of(context.right, context.units),
        context.plain.beats_guessing(),
        np.bincount(context.y).max() / len(context.y),
        context.tested,
        context.not_tested,
        datetime.date.today().isoformat(),
        __version__,
        context.request.no_excerpts,
    )
    verdict = conclude(context, [finding for finding in by_check.values() if finding], command)
    return Report(verdict, overview, by_check, scores)


def _row_scores(context: Context) -> pd.DataFrame:
    """A line for each training row, for the user's own training loop."""
    plain = context.plain
    rows, trains = plain.prepared.rows, plain.prepared.problem.trains
    y, margins, answers = rows.y[trains], plain.strongest_margins[trains], np.full(len(rows), None)
    answers[plain.index] = np.array(context.classes, object)[context.answers]
    if len(plain.index) == len(rows):
        datamodels = context.datamodels
    else:  # the checks saw a sample
        X = plain.prepared.problem.X
        datamodels = Datamodels().fit(X if trains.all() else X[trains], y)
    return pd.DataFrame(
        {
            "row": rows.names[trains],
            "label": np.array(context.classes)[y],
            "held_out_prediction": answers[trains],
            "margin": margins,
            "flagged": margins < 0,
            "weight": contradiction_weights(y, margins, len(context.classes)),
            "influence": datamodels.outgoing_influence(),
        }
    )
