"""Running the checks, and their findings as JSON, a summary and a score for each row."""

import datetime
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unshortcut import __version__
from unshortcut._errors import UnshortcutWarning
from unshortcut._text import number, percent
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks import CHECKS
from unshortcut.auditing.checks.model import ModelCheck
from unshortcut.auditing.command import FitCommand
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Lead, Rate, Untested, as_json
from unshortcut.auditing.judged import beats_guessing
from unshortcut.auditing.verdict import Verdict, conclude
from unshortcut.data.summary import describe
from unshortcut.identity import folds_of

_LISTED = 8
_FEWEST_SEEN = 20  # rows with a cue, below which no test here is likely to pass


@dataclass(frozen=True)
class Overview:
    data: list[str]  # how it was read
    rows_examined: int
    rows_available: int  # of which those are a sample, or all
    kind: str
    features: str
    split: str  # how its rows were held out
    performance: str  # the plain model's, in words
    plain_accuracy: Rate | None  # these two are None for regression
    majority_rate: float | None  # the accuracy of always answering the commonest class
    plain_rmse: float | None
    beats_guessing: bool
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
    theirs: "Report | None" = None  # the same checks on the user's model

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.by_check.values() if finding]

    def json(self) -> dict[str, Any]:
        found = {c.key: f.json() if f else c.empty for c, f in self.by_check.items()}
        if self.theirs:
            found[ModelCheck.key] = self.theirs.json() | found[ModelCheck.key]
            if (theirs := self.theirs.verdict).command.startswith("unshortcut repair"):
                found |= {"command": theirs.command, "command_note": theirs.command_note}
        return as_json(self.verdict) | as_json(self.overview) | found

    def summary(self) -> str:
        """With the user's model, its findings come first, and the advice is for it."""
        main = self.theirs or self
        untested = [f"Not tested: {each.what}. {each.why}" for each in main.overview.not_tested]
        paragraphs = [
            *main._conclusions(),
            *self._comparison(),
            [
                f"Plain model, held out: {self.overview.performance}.",
                self.overview.split,
                *self._facts(),
            ],
            *(finding.paragraph() for finding in self.findings),
            [f"Tested: {'; '.join(main.overview.tested)}.", *untested],
            ["Next:", f"  {main.verdict.command}", main.verdict.command_note],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _facts(self) -> list[str]:
        return [line for finding in self.findings for line in finding.lines()]

    def _comparison(self) -> list[list[str]]:
        if not self.theirs:
            return []
        leads = [f"- {lead.what}" for lead in self.verdict.leads[:_LISTED]]
        return [
            self.theirs._facts(),
            ["For comparison, the plain model:", self.verdict.verdict, *leads],
        ]

    def _conclusions(self) -> list[list[str]]:
        leads = enumerate(self.verdict.leads[:_LISTED], 1)
        return [[self.verdict.verdict], *(_describe(*each, self.verdict) for each in leads)]


def _describe(place: int, lead: Lead, verdict: Verdict) -> list[str]:
    leans = "may lean" if lead.inseparable or lead.unproven else "leans"
    caveat = "" if lead.caveat in verdict.verdict else lead.caveat
    command = lead.command if lead.command != verdict.command else ""
    lines = [f"{lead.evidence} {caveat}".strip(), command, lead.advice]
    return [f"{place}. The model {leans} on {lead.what}.", *(f"   {it}" for it in lines if it)]


def run_checks(context: Context, command: FitCommand) -> Report:
    if not context.drawn.is_whole:
        context.skip(*_beyond_the_sample(context))
    model = context.finding(ModelCheck)  # its warnings are the user's concern
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnshortcutWarning)  # the steps' own doubts are not findings
        by_check = {check: context.finding(check) for check in CHECKS}
        verdict = conclude(context, [found for found in by_check.values() if found], command)
    theirs = run_checks(model.context, command) if model else None
    return Report(verdict, _overview(context), by_check, theirs)


def _beyond_the_sample(context: Context) -> tuple[str, str]:
    n, n_all = len(context.rows), len(context.drawn.population)
    # What goes with a class is sought within it, so the class with the fewest rows sets the limit.
    strata = context.rows.schema.task.strata(context.y)
    sizes, stand_for = np.bincount(strata), np.bincount(strata, context.weights)
    fewest = sizes[stand_for > sizes + 0.5].min(initial=n)
    learnt = " A model fitted on all of them will be more accurate, and may lean differently."
    return f"The {n_all - n:,} rows outside the sample", (
        f"The audit looked at {n:,} of {n_all:,} rows, weighted to stand for them all, and so can "
        f"miss a cue that under {min(_FEWEST_SEEN / fewest, 1):.0%} of a class has."
        f"{learnt * context.is_plain} --min-rows looks at more."
    )


def _overview(context: Context) -> Overview:
    accuracy = majority = rmse = None
    everyone = context.drawn.population
    if context.classes:
        accuracy = context.rate(context.right)
        majority = np.bincount(everyone.y).max() / len(everyone)
        performance = f"{accuracy} accurate, against {percent(majority)} for the commonest class"
    else:
        rmse = context.rows.schema.task.score(context.scores, context.y, context.rows.weight)
        spread = np.sqrt(everyone.y.var(axis=0).mean())
        performance = f"an RMSE of {number(rmse)}, against {number(spread)} for the mean"
    read = describe(context.request.dataset, no_excerpts=context.request.no_excerpts)
    return Overview(
        data=list(dict.fromkeys([*read, *context.rows.caveats])),
        rows_examined=len(context.rows),
        rows_available=len(everyone),
        kind=context.kind,
        features=context.plain.encoder.describe(),
        split=str(folds_of(context.plain.rows).rule),
        performance=performance,
        plain_accuracy=accuracy,
        majority_rate=majority,
        plain_rmse=rmse,
        beats_guessing=beats_guessing(context),
        tested=list(dict.fromkeys(context.tested)),
        not_tested=list(dict.fromkeys(context.not_tested)),
        date=datetime.date.today().isoformat(),
        version=__version__,
        no_excerpts=context.request.no_excerpts,
    )
