"""The columns of a table or array that a model uses, and whether one of them overrules the rest."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.auditing.association import Association
from unshortcut.auditing.candidates import TELLING, Candidate, Evidence, alike, screen
from unshortcut.auditing.cells import Gap, gaps, likeliest_columns
from unshortcut.auditing.check import ALL_TASKS, Check, Context
from unshortcut.auditing.checks.attributes import site_columns
from unshortcut.auditing.checks.data_faults import DataFaultCheck
from unshortcut.auditing.finding import IF_MEASURED, Finding, Lead, Rate, as_json
from unshortcut.auditing.judged import ClassScores
from unshortcut.core.inputs import ArrayInputs
from unshortcut.core.recipe import Recipe
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import percent
from unshortcut.utils.messages import quoted

_SHUFFLED = 12
_SHOWN = 8
_SHUFFLED_ROWS = 2000
_EXPENSE = 0.2  # an input is meant to be used, so the bar is high
_DOMINANT = 0.25  # of answers, flipped by shuffling one column
_CAVEAT = "If that will not predict the label where the model runs, it is a shortcut."


@dataclass(frozen=True)
class TypicalValues:
    """A column's value in a class's rows that lean on the strongest feature, and in the rest."""

    label: Any
    leaning: str | None
    contradicting: str | None


@dataclass(frozen=True)
class Column:
    column: str
    flips_when_shuffled: Rate
    typical: list[TypicalValues]
    # On the rows where the column points to another class:
    accuracy_against_it: Rate | None = field(default=None, metadata=IF_MEASURED)
    accuracy_against_it_when_dropped: Rate | None = field(default=None, metadata=IF_MEASURED)


@dataclass(frozen=True)
class Columns(Finding):
    columns: list[Column]  # the one whose shuffling flips the most answers comes first

    title, template = "The columns that it uses", "columns.html"

    def json(self) -> Any:
        return as_json(self.columns)

    def lines(self) -> list[str]:
        return [
            f"The model rests most on {first.column}: shuffling it flips "
            f"{percent(first.flips_when_shuffled.rate)} of answers."
            for first in self.columns[:1]
            if first.flips_when_shuffled.rate >= _DOMINANT
        ]


class ColumnCheck(Check[Columns]):
    key, empty, tasks = "columns", (), ALL_TASKS

    def applies(self, context: Context) -> bool:
        return context.inputs.is_tabular

    def run(self, context: Context) -> Columns | None:
        table = _Table(context)
        found = table.screen()
        at_a_site = site_columns(context)
        raised = [e for e in found if _is_raised(e) and table.column(e) not in at_a_site]
        leads = [table.lead(same) for same in alike(raised)]
        faults = context.finding(DataFaultCheck)
        if faults and faults.leaking_columns:
            leads = []
            why = "The leak hides them. Drop it, and audit again."
            context.skip("Shortcuts among the other columns", why)
        else:
            context.tested.append("each column alone, and whether it is empty")
        if not context.classes:
            return Columns([], leads=leads) if leads else None
        by_values = [e for e in found if e.candidate.kind == "column"]
        by_values.sort(key=lambda evidence: -evidence.separation)
        columns = [table.shuffle_test(evidence) for evidence in by_values[:_SHUFFLED]]
        columns.sort(key=lambda column: -column.flips_when_shuffled.rate)
        return Columns(columns[:_SHOWN], leads=leads)


def columns_to_show(context: Context) -> list[str]:
    """The cells that an example of a row shows: those that the model uses most."""
    found = context.finding(ColumnCheck)
    return [column.column for column in found.columns] if found else []


def _is_raised(evidence: Evidence) -> bool:
    """A linear model hardly sees an empty number, but the next model may."""
    return evidence.is_lead or (evidence.candidate.kind == "missing" and evidence.is_telling)


class _Table:
    def __init__(self, context: Context) -> None:
        assert isinstance(context.inputs, ArrayInputs)
        self.context, self.inputs = context, context.inputs
        self.y = ClassScores.of(context)[0].y
        self.columns = likeliest_columns(context.rows, self.y)
        self.views = {name: Association.of(v, self.y) for name, v in self.columns.items()}
        self.gaps = {str(gap): gap for gap in gaps(self.columns)}

    def screen(self) -> list[Evidence]:
        candidates = [
            self._candidate("column", name, name, values) for name, values in self.columns.items()
        ]
        candidates += map(self._gap_candidate, self.gaps.values())
        searched = self.context.rows.inputs.values.shape[1] + len(self.gaps)
        return screen(self.context, candidates, searched=searched)

    def _candidate(self, kind: str, what: str, column: str, values: np.ndarray) -> Candidate:
        without = partial(self._scores_without, column)
        return Candidate(kind, what, values, (), without=without, expense=_EXPENSE)

    def _gap_candidate(self, gap: Gap) -> Candidate:
        """An empty cell that tells most rows' label is an artefact of how records were kept."""
        candidate = self._candidate("missing", str(gap), gap.column, gap.rows)
        is_telling = Association.of(gap.rows, self.y).separation.max() >= TELLING
        return replace(candidate, level="shortcut") if is_telling else candidate

    def _scores_without(self, name: str) -> np.ndarray:
        """With the column held at one value, and so too any that would stand in for it."""
        same = [other for other, view in self.views.items() if view.is_like(self.views[name])]
        constants = {other: _usual(self.columns[other]) for other in (name, *same)}
        context = self.context
        blind = self.inputs.with_cells(constants)
        return context.predict(blind, context.origins).scores

    def lead(self, same: list[Evidence]) -> Lead:
        """One lead for columns that say the same. A column's gaps are named before its values."""
        first = next((e for e in same if e.candidate.kind == "missing"), same[0])
        names = [self.column(evidence) for evidence in (first, *same)]
        names = list(dict.fromkeys(names))
        lead = first.lead()
        if lead.kind == "column":
            lead = replace(lead, evidence=first.sentences(names[0]))
        also = f" (and with it {listing(names[1:])})" if names[1:] else ""
        if not self.context.rows.schema.table_columns:  # its columns cannot be dropped by name
            fsr = [Recipe.of(method="fsr")] if self.context.classes else []
            return replace(
                lead, what=lead.what + also, remedies=fsr, caveat=_CAVEAT, level="suspect"
            )
        what = "the column " * (lead.kind == "column") + lead.what + also
        caveat = _CAVEAT if lead.level == "suspect" else ""
        remedies = [Recipe.of(drop=names)] if len(names) < len(self.columns) else []
        return replace(lead, what=what, remedies=remedies, caveat=caveat)

    def column(self, evidence: Evidence) -> str:
        what = evidence.candidate.what
        return what if evidence.candidate.kind == "column" else self.gaps[what].column

    def shuffle_test(self, evidence: Evidence) -> Column:
        context, name = self.context, evidence.candidate.what
        rows = context.shuffled_rows[:_SHUFFLED_ROWS]
        shuffled = self.inputs.take(rows).with_cells({name: np.roll(self.columns[name][rows], 1)})
        flips = context.answers_on(shuffled, rows) != context.answers[rows]
        typical = _typical_values(context, pd.Series(self.columns[name]))
        column = Column(name, Rate.of(flips, context.units[rows]), typical)
        against, judged = evidence.association.against, evidence.judged
        if evidence.outcome != "leans":
            return column
        without = judged.hits(judged.as_scores(self._scores_without(name)))
        rates = (
            Rate.of(hits[against], context.units[against]) for hits in (context.right, without)
        )
        return Column(name, column.flips_when_shuffled, typical, *rates)


def _usual(values: np.ndarray) -> Any:
    present = pd.Series(values).dropna()
    if not len(present):
        return values[0]
    return present.mode()[0] if values.dtype == object else present.median()


def _typical_values(context: Context, values: pd.Series) -> list[TypicalValues]:
    def typical(rows: np.ndarray) -> str | None:
        present = values[rows].dropna()
        if not len(present):
            return None
        if pd.api.types.is_numeric_dtype(present):
            return quoted(f"{present.median():.4g}")
        counts = present.value_counts().sort_index()
        return f"{quoted(str(counts.idxmax()))} ({counts.max() / len(present):.0%})"

    plain, y = context.plain, context.y
    leans = plain.strongest_margins[plain.index] >= 0 if context.is_plain else context.right
    return [
        TypicalValues(context.classes[c], typical((y == c) & leans), typical((y == c) & ~leans))
        for c in np.unique(y)[:3]
    ]
