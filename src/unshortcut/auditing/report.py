"""An audit's findings as JSON, as one screen of text, as a page, and as the `Audit` result."""

import datetime
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from unshortcut import __version__
from unshortcut.auditing.advice import Advice
from unshortcut.auditing.audited import Audited, PlainModel
from unshortcut.auditing.command import AdvisedFit
from unshortcut.auditing.cues import NOTICEABLE, TELLING
from unshortcut.auditing.edits import EditTest
from unshortcut.auditing.explanations import HeatMap, Mistake, WeightedText
from unshortcut.auditing.findings import (
    CATEGORY,
    LEAKS,
    NOT_IN_JSON,
    RELATIVES,
    BlindView,
    Lead,
    Rate,
    Reliance,
    Split,
    Untested,
    as_json,
)
from unshortcut.auditing.new_inputs import Drift
from unshortcut.auditing.request import Request
from unshortcut.auditing.slices import Slice
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import find_duplicates, folds_of
from unshortcut.core.recipe import Recipe
from unshortcut.core.skill import Metric
from unshortcut.core.tasks.scoring import Figures
from unshortcut.data.summary import describe
from unshortcut.leakage.split_tester import NEGLIGIBLE
from unshortcut.reports.html import as_page, render
from unshortcut.reports.result import PageResult
from unshortcut.utils.errors import printable

_BAR, _WIDEST = 20, 46  # characters
_WIDE = 0.1  # an interval that the first lines give
_MANY_COPIES = 0.25  # of the rows
_TOLD_ELSEWHERE = (*RELATIVES, CATEGORY, "site", "column")  # in the first lines
_LINES = 4  # of a table in the summary


@dataclass(frozen=True, kw_only=True)
class Report:
    """A field's name is its JSON key."""

    splits: list[Split]
    score: float  # of the model whose reliance is measured, under the split that `fit` would use
    blind: list[BlindView]
    rests_on: list[Reliance]
    leads: list[Lead]  # shortcuts, then suspects; within each, the strongest first
    command: str = ""
    command_note: str = ""
    slices: list[Slice]
    attributes: list[Figures]
    edit_tests: list[EditTest]
    dicom_tags: list[dict[str, Any]]
    heat_maps: Sequence[HeatMap] = ()
    word_weights: Sequence[WeightedText] = ()
    mistakes: Sequence[Mistake] = ()
    new: Drift | None = None
    not_tested: list[Untested]
    trouble: list[str]

    plain_accuracy: Rate | None  # these two are None for regression
    majority_rate: float | None  # the accuracy of always answering the commonest class
    plain_rmse: float | None
    beats_guessing: bool
    rows_examined: int
    rows_available: int  # of which those are a sample, or all
    data: list[str]  # how it was read
    kind: str
    features: str
    head: str | None
    split: str  # how `fit` would divide the rows
    date: str
    version: str

    # Of the user's model: which rows these are, what was assumed, and why it may be read wrongly.
    note: str = ""
    notes: Sequence[str] = ()
    doubt: str = ""

    scoring: Metric = field(metadata=NOT_IN_JSON)
    no_excerpts: bool = field(metadata=NOT_IN_JSON)
    look_alikes: str = field(metadata=NOT_IN_JSON)  # why the rows may share unnamed subjects
    advised: AdvisedFit | None = field(default=None, metadata=NOT_IN_JSON)
    helps: bool = field(default=False, metadata=NOT_IN_JSON)  # whether the command has a remedy
    to_settle: str = field(default="", metadata=NOT_IN_JSON)
    theirs: "Report | None" = field(default=None, metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, audited: Audited, request: Request, **measured: Any) -> Self:
        rows, metric, is_plain = audited.rows, audited.metric, isinstance(audited, PlainModel)
        accuracy = majority = rmse = None
        if rows.schema.classes:
            right = audited.served_answers == rows.y
            accuracy = Rate.of(right, metric.clusters, rows.weight)
            majority = np.bincount(rows.y, metric.weights).max() / metric.weights.sum()
        else:
            rmse = rows.schema.task.score(audited.scores, rows.y, rows.weight)
        duplicates = find_duplicates(request.dataset)
        counts = {
            "Inputs that are in more than one split": len(duplicates.across_splits),
            "Inputs that have two labels": len(duplicates.two_labels) * metric.is_accuracy,
        }
        read = describe(request.dataset, no_excerpts=request.no_excerpts)
        return cls(
            **measured,
            score=audited.score.value,
            trouble=[f"{text}: {count:,}." for text, count in counts.items() if count],
            plain_accuracy=accuracy,
            majority_rate=majority,
            plain_rmse=rmse,
            beats_guessing=audited.beats_guessing,
            rows_examined=len(rows),
            data=list(dict.fromkeys([*read, *rows.caveats])),
            kind=rows.schema.kind,
            features=audited.encoder.describe(),
            head=audited.head if isinstance(audited, PlainModel) else None,
            split=str(folds_of(rows).rule) * is_plain,
            date=datetime.date.today().isoformat(),
            version=__version__,
            scoring=metric,
            no_excerpts=request.no_excerpts,
            look_alikes=_look_alikes(rows),
        )

    @property
    def deciding(self) -> Split:
        return [each for each in self.splits if each.sets_expected][-1]

    @property
    def expected(self) -> float:
        """Guessing is always open to a classifier, so it is the least to expect."""
        score = self.deciding.score
        return max(score, self.scoring.chance) if self.scoring.is_accuracy else score

    @property
    def shortcuts(self) -> list[Lead]:
        return [lead for lead in self.leads if lead.level == "shortcut"]

    @property
    def cause(self) -> str:
        """It completes "Shortcut found: "."""
        lead = self.shortcuts[0]
        if lead.kind in ("file", "dicom", "edge"):
            return "the classes come from different sources."
        if lead.kind in RELATIVES:
            return "random test rows have close relatives among the training rows."
        if lead.kind == "leak":
            return f"the label leaks through {lead.what}."
        is_shown = not (lead.unproven or lead.inseparable or lead.kind == "fixed text")
        return f"the {'model leans on' if is_shown else 'label can be read from'} {lead.what}."

    @property
    def expectation(self) -> str:
        show, chance, (low, high) = self.scoring.show, self.scoring.chance, self.deciding.interval
        unit = "" if self.scoring.is_accuracy else "an R² of "
        about = f"{unit}about {show(self.expected)}"
        if low <= chance and self.scoring.skill(self.expected - chance) < NOTICEABLE:
            about = f"no better than guessing ({unit}{show(self.expected)})"
        elif high - low > _WIDE:
            about += f" ({show(low)} to {show(high)})"
        if self.splits[0].score - self.expected >= 0.01:
            return f"Expect {about} on {self.deciding.cases}, not {show(self.splits[0].score)}"
        return f"Expect {about} on {self.deciding.cases}"

    @property
    def headline(self) -> str:
        if self.doubt:
            return "Your model may have been read wrongly."
        return f"Shortcut found: {self.cause}" if self.shortcuts else f"{self.expectation}."

    @property
    def detail(self) -> str:
        """Nothing is ever called clean: it goes on to say what the model rests on."""
        if self.doubt:
            return self.doubt
        # The score still has whatever no rung took out.
        kept = [lead for lead in self.shortcuts if lead.kind not in (*LEAKS, *RELATIVES)]
        sentences = [f"{self.expectation}."] * bool(self.shortcuts)
        if kept and kept[0] is self.shortcuts[0]:
            sentences.append("Expect less wherever that shortcut does not hold.")
        elif kept:
            sentences.append(f"It may be less, since there is a second shortcut: {kept[0].what}.")
        sentences += [self.look_alikes] * bool(self.look_alikes)
        for each in self.splits:
            if each.lead and each.lead.kind == CATEGORY:
                score = self.scoring.show(each.score)
                sentences.append(f"On {each.cases} it scores {score}. {each.lead.caveat}")
        if self.deciding.interval[0] <= self.scoring.chance:
            return " ".join(sentences) or "It was not shown to have learnt anything that holds."
        row = next((row for row in self.rests_on if self._is_used(row)), None)
        sentences += self._rests_on(row) if row else []
        for lead in self.leads:
            is_new = lead.level == "suspect" and lead.kind not in _TOLD_ELSEWHERE
            if (
                is_new
                and lead.strength >= TELLING
                and not (row and row.lead and row.lead.what == lead.what)
            ):
                return " ".join([*sentences, f"The label also goes with {lead.what}."])
        return " ".join(sentences)

    def _is_used(self, row: Reliance) -> bool:
        is_told = row.lead is not None and (row.lead.kind in LEAKS or row.lead.level == "shortcut")
        return not (is_told or (row.lead and row.lead.unproven))

    def _rests_on(self, row: Reliance) -> list[str]:
        what, question = (row.lead.what, row.lead.caveat) if row.lead else (row.what, "")
        if row.without is None or self.score - row.without < NEGLIGIBLE:
            return (
                []
                if self.shortcuts
                else [f"It rests most on {what}, but does about as well without."]
            )
        without = f"{what}, and scores {self.scoring.show(row.without)} without it."
        if self.shortcuts:
            return [f"Beyond that, it rests most on {without}", question] if question else []
        return [f"It rests most on {without} {question}".strip()]

    @property
    def tested(self) -> list[str]:
        rows: list[Split | BlindView | Reliance] = [*self.splits, *self.blind, *self.rests_on]
        return [row.what for row in rows]

    def with_advice(self, advice: Advice) -> Self:
        return replace(self, **vars(advice))

    def json(self) -> dict[str, Any]:
        found = {
            "verdict": f"{self.headline} {self.detail}".strip(),
            "shortcut_found": bool(self.shortcuts),
            "metric": self.scoring.name,
            "expected": self.expected,
            "chance": self.scoring.chance,
            **as_json(self),
            "tested": self.tested,
            "model": self.theirs and self.theirs.json(),
        }
        if self.theirs:
            found |= {"command": self.theirs.command, "command_note": self.theirs.command_note}
        return found

    def summary(self) -> str:
        """Of the user's model, if there is one."""
        main = self.theirs or self
        facts = [main.note, *main.trouble]
        facts += map(main.in_words, main.slices[:1])
        untested = "; ".join(each.what for each in main.not_tested[:_LINES])
        facts += [f"Not tested: {untested}. The page says why."] * bool(untested)
        paragraphs = [
            [main.headline, main.detail, *(lead.evidence for lead in main.shortcuts[:1])],
            *main.tables(),
            facts,
            self.new.paragraph() if self.new else [],
            main.next_step(),
        ]
        return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in paragraphs)))

    def in_words(self, weak: Slice) -> str:
        if self.scoring.is_accuracy:
            return f"It scores only {self.scoring.show(weak.score)} where {weak.what}."
        ratio = np.sqrt((1 - weak.score) / max(1 - self.score, 1e-12))
        return f"Its error is {ratio:.1f} times the usual where {weak.what}."

    def next_step(self) -> list[str]:
        """A command is the next step unless only more data can help."""
        if self.to_settle:
            return [f"Next: {self.command_note}", f"  {self.command}"]
        return [f"Next: {self.command}", self.command_note]

    def tables(self) -> list[list[str]]:
        show, chance = self.scoring.show, self.scoring.chance

        def bar(what: str, score: float, remark: str = "") -> str:
            blocks = "█" * round(_BAR * float(np.clip(score, 0, 1)))
            return _line(f"  {what}", f"{show(score):>7}  {blocks:<{_BAR}}  {remark}")

        lines = [f"Would it hold on new cases? ({self.scoring.name})"]
        for each in self.splits:
            is_chance = (
                not (each.sets_expected or each.lead) and each.score < self.expected - NEGLIGIBLE
            )
            lines.append(bar(each.what, each.score, "not clearly lower" * is_chance))
        lines += ["Could it be done blind?", *(bar(v.what, v.score) for v in self.blind[:_LINES])]
        remarks = {lead.what: "a shortcut" for lead in self.shortcuts}
        for lead in [lead for lead in self.leads if lead.flags and lead.level == "suspect"][:1]:
            condition = (
                "if unknown when you predict" if lead.kind == "column" else "if it must not matter"
            )
            remarks[lead.what] = f"{condition}: {shlex.join(lead.flags)}" * (len(lead.flags) <= 4)
        whole = "without leaks" if any(each.kind in LEAKS for each in self.leads) else "with all"
        rests_on = [
            _line(f"What does it rest on? ({whole}: {show(self.score)})", "  alone  without")
        ]
        for row in self.rests_on[:_LINES]:
            remark = remarks.get(row.lead.what, "") if row.lead else ""
            cells = f"{show(row.alone):>7}{show(row.without):>9}  {remark}"
            rests_on.append(_line(f"  {row.what}", cells))
        return [[*lines, bar("guessing", chance)], rests_on * bool(self.rests_on)]

    def body(self, prefix: str = "") -> Markup:
        main = self.theirs or self
        return render(
            "audit.html",
            prefix,
            report=main,
            plain=self,
            kind=self.kind,
            no_excerpts=self.no_excerpts,
        )


def _look_alikes(rows: Dataset) -> str:
    """Near copies link only the likest pictures of one person, so the others may still leak."""
    n = folds_of(rows).rule.near_copies
    if rows.unit is not None or n < _MANY_COPIES * len(rows):
        return ""
    return (
        f"It may be too high: {n:,} of {len(rows):,} {rows.inputs.noun} closely resemble another. "
        "If some are of one subject, list them in a table, and give the subject as --unit."
    )


def _line(what: str, cells: str) -> str:
    indent, what = " " * 2 * what.startswith(" "), " ".join(printable(what).split())
    what = indent + (
        what if cell_len(what) < _WIDEST - 2 else set_cell_size(what, _WIDEST - 3) + "…"
    )
    return (set_cell_size(what, _WIDEST) + cells).rstrip()


class Audit(PageResult):
    """The findings as a dict. It prints as the summary, and shows as the page in a notebook.

    Attributes
    ----------
    scores : DataFrame
        For each training row: its held-out `margin` under the strongest feature,
        whether it is `flagged` as contradicting that, FSR's `weight`, and its `influence`.
        The first use computes them, and encodes any rows that the audit passed over.
    html : str
        The page.
    """

    def __init__(
        self,
        content: dict[str, Any],
        summary: str,
        body: Markup,
        scores: Callable[[], pd.DataFrame],
        inputs: Sequence[object],
        advised: Recipe,
    ) -> None:
        """`advised` is the fit of the plain model's `command`."""
        super().__init__(content, summary, as_page("audit", body), inputs)
        self._scores, self.advised = scores, advised

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._scores()
