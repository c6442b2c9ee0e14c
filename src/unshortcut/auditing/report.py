"""Running the checks, and their findings as JSON, a summary, a page and the `Audit` result."""

import datetime
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from markupsafe import Markup

from unshortcut import __version__
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.attributes import AttributeCheck
from unshortcut.auditing.checks.bias import BiasCheck
from unshortcut.auditing.checks.columns import ColumnCheck
from unshortcut.auditing.checks.data_faults import DataFaultCheck
from unshortcut.auditing.checks.dicom_tags import DicomCheck
from unshortcut.auditing.checks.drift import DriftCheck
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.checks.files import FileCheck
from unshortcut.auditing.checks.heat_maps import HeatMapCheck
from unshortcut.auditing.checks.marks import MarkCheck
from unshortcut.auditing.checks.mistakes import MistakeCheck
from unshortcut.auditing.checks.strongest import StrongestFeatureCheck
from unshortcut.auditing.checks.terms import TermCheck
from unshortcut.auditing.checks.word_weights import WordWeightCheck
from unshortcut.auditing.checks.words import WordCheck
from unshortcut.auditing.command import AdvisedFit
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Lead, Rate, Untested, as_json
from unshortcut.auditing.judged import beats_guessing
from unshortcut.auditing.own_model import ModelCheck
from unshortcut.auditing.verdict import Verdict, conclude
from unshortcut.core.duplicates import folds_of
from unshortcut.data.summary import describe
from unshortcut.reports.html import as_page, render
from unshortcut.reports.result import PageResult
from unshortcut.utils.errors import UnshortcutWarning
from unshortcut.utils.formatting import number, percent

LISTED_LEADS = 8
_FEWEST_SEEN = 20  # rows with a cue, below which no test here is likely to pass
Scores: TypeAlias = pd.DataFrame | Callable[[], pd.DataFrame]
# In the order of the page and the summary.
CHECKS: list[type[Check]] = [
    ModelCheck,
    DriftCheck,
    DicomCheck,
    FileCheck,
    MarkCheck,
    TermCheck,
    HeatMapCheck,
    WordWeightCheck,
    WordCheck,
    StrongestFeatureCheck,
    ColumnCheck,
    EditCheck,
    AttributeCheck,
    BiasCheck,
    MistakeCheck,
    DataFaultCheck,
]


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
            if (theirs := self.theirs.verdict).is_repair:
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
        leads = [f"- {lead.what}" for lead in self.verdict.leads[:LISTED_LEADS]]
        return [
            self.theirs._facts(),
            ["For comparison, the plain model:", self.verdict.verdict, *leads],
        ]

    def _conclusions(self) -> list[list[str]]:
        leads = enumerate(self.verdict.leads[:LISTED_LEADS], 1)
        said = self.verdict.command, self.verdict.detail
        lines = (describe_lead(lead, f"{place}. The model", *said) for place, lead in leads)
        return [[self.verdict.verdict], *lines]


def describe_lead(lead: Lead, opening: str, command: str, said: str = "") -> list[str]:
    """A lead's lines in the summary. It does not repeat `command`, or the caveat in `said`."""
    leans = "may lean" if lead.inseparable or lead.unproven else "leans"
    caveat = "" if lead.caveat == said else lead.caveat
    lines = [f"{lead.evidence} {caveat}".strip(), lead.command if lead.command != command else ""]
    details = (f"   {line}" for line in (*lines, lead.advice) if line)
    return [f"{opening} {leans} on {lead.what}.", *details]


def run_checks(context: Context, command: AdvisedFit) -> Report:
    if not context.drawn.is_whole:
        context.skip(*_beyond_the_sample(context))
    model = context.finding(ModelCheck)  # its warnings are the user's concern
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnshortcutWarning)  # warnings here are not findings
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
        kind=context.rows.schema.kind,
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


def render_audit_body(report: Report, prefix: str = "") -> Markup:
    """With the user's model, the page is about that, and the plain model comes last."""
    main, model = report.theirs or report, report.by_check.get(ModelCheck)
    covered = {type(finding) for finding in (model, *main.findings)}
    return render(
        "audit.html",
        prefix,
        **vars(main.verdict),
        **vars(main.overview),
        model=model,
        findings=[model, *main.findings] if model else main.findings,
        plain_verdict=report.verdict,
        plain_findings=[finding for finding in report.findings if type(finding) not in covered],
    )


class Audit(PageResult):
    """The findings as a dict. It prints as the summary, and shows as the page in a notebook.

    Attributes
    ----------
    scores : DataFrame
        For each training row: its held-out `margin` under the strongest feature,
        whether it is `flagged` as contradicting that, FSR's `weight`, and its `influence`.
        If the audit looked at a sample, the first use encodes all the other rows.
    html : str
        The page.
    """

    def __init__(
        self,
        content: dict[str, Any],
        summary: str,
        body: Markup,
        scores: Scores,
        inputs: Sequence[object],
    ) -> None:
        super().__init__(content, summary, as_page("audit", body), inputs)
        self._scores = scores

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._scores if isinstance(self._scores, pd.DataFrame) else self._scores()
