"""The columns of a table or array that a model uses, and whether one of them overrules the rest."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._hashing import mix
from unshortcut._text import percent
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.data_faults import DataFaultCheck
from unshortcut.auditing.finding import IF_MEASURED, Finding, Lead, Rate, as_json
from unshortcut.selection.groups import equalise

_SHOWN = 8
_TESTED_ROWS = 4000
_BINS = 10
_FEWEST_AGAINST = 10
_DOMINANT_FLIPS = 0.15
_LEAD_ALONE = 0.6  # of the way from chance to no mistakes
_OVERRULED_GAP = 0.25
_CLEAR_FALL = 0.1
_CAVEAT = "If that column will not predict the label where the model runs, it is a shortcut."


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


class ColumnCheck(Check[Columns]):
    key, empty = "columns", ()

    def applies(self, context: Context) -> bool:
        return context.is_plain and context.kind in ("table", "array")

    def run(self, context: Context) -> Columns:
        spans = context.plain.encoder.column_spans or {
            f"feature {index}": slice(index, index + 1) for index in range(context.plain.X.shape[1])
        }
        first, *rest = columns = _shuffle_tests(context, spans)
        if len(spans) < 2 or first.flips_when_shuffled.low < _DOMINANT_FLIPS:
            return Columns(columns)
        first, evidence = _drop_test(context, first, spans[first.column])
        faults = context.finding(DataFaultCheck)
        accused = evidence and not (faults and faults.leaking_columns)
        leads = [_lead(context, first.column, evidence)] if accused else []
        return Columns([first, *rest], leads=leads)


def columns_to_show(context: Context) -> list[str]:
    """The cells that an example of a row shows: those that the model uses most."""
    found = context.finding(ColumnCheck)
    return [column.column for column in found.columns] if found else []


def _shuffle_tests(context: Context, spans: dict[str, slice]) -> list[Column]:
    """Shuffle, one at a time, the columns that move the scores most."""
    plain = context.plain
    rows = np.argsort(mix(context.rows.inputs.hashes))[:_TESTED_ROWS]
    X = plain.X[rows].astype(float)
    effect = dict(zip(spans, plain.effects(X, spans.values()), strict=True))
    columns = []
    for name in sorted(effect, key=lambda name: -effect[name])[:_SHOWN]:
        shuffled, span = X.copy(), spans[name]
        shuffled[:, span] = np.roll(X[:, span], 1, axis=0)
        flipped = plain.predict_features(shuffled, rows).answers != context.answers[rows]
        typical = _typical_values(context, _values(context, name, span))
        columns.append(Column(name, Rate.of(flipped, context.units[rows]), typical))
    return sorted(columns, key=lambda column: -column.flips_when_shuffled.rate)


def _values(context: Context, name: str, span: slice) -> pd.Series:
    if context.kind == "table":
        return context.rows.inputs.values[name].reset_index(drop=True)
    return pd.Series(context.plain.X[:, span.start].astype(float))


def _typical_values(context: Context, values: pd.Series) -> list[TypicalValues]:
    def typical(rows: np.ndarray) -> str | None:
        present = values[rows].dropna()
        if not len(present):
            return None
        if pd.api.types.is_numeric_dtype(present):
            return f"{present.median():.4g}"
        counts = present.value_counts().sort_index()
        return f"{counts.idxmax()} ({counts.max() / len(present):.0%})"

    margins, y = context.plain.strongest_margins[context.plain.index], context.y
    return [
        TypicalValues(
            context.classes[label],
            typical((y == label) & (margins >= 0)),
            typical((y == label) & (margins < 0)),
        )
        for label in np.unique(y)[:3]
    ]


def _drop_test(context: Context, column: Column, span: slice) -> tuple[Column, str]:
    """The column with what was measured, and the evidence if it overrules the other columns.

    A shortcut predicts well alone, yet where it points to another class the others know better.
    """
    alone, against = _predict_alone(context, _values(context, column.column, span))
    chance = 1 / len(np.unique(context.y))
    if alone < chance + _LEAD_ALONE * (1 - chance):
        return column, ""
    right_without = context.plain.held_out_without(span).answers == context.y
    evidence = f"Alone it gets {percent(alone)} of rows right, classes counted equally."
    if against.sum() < _FEWEST_AGAINST:
        needed = right_without.mean() <= context.right.mean() - _CLEAR_FALL
        evidence += f" Without it, accuracy falls to {percent(right_without.mean())}."
        return column, evidence if needed else ""
    with_it, without = (
        Rate.of(right[against], context.units[against]) for right in (context.right, right_without)
    )
    overrules = (
        without.high >= right_without.mean() - _CLEAR_FALL  # these rows are not simply hard
        and without.rate - with_it.rate >= _OVERRULED_GAP
        and without.low >= with_it.high
    )
    evidence += (
        f" On the {against.sum():,} rows where it points to another class, the model gets "
        f"{percent(with_it.rate)} right; without it, {percent(without.rate)}."
    )
    column = replace(column, accuracy_against_it=with_it, accuracy_against_it_when_dropped=without)
    return column, evidence if overrules else ""


def _predict_alone(context: Context, values: pd.Series) -> tuple[float, np.ndarray]:
    """The balanced accuracy of each value's commonest class, and a mask of its mistakes."""
    n_classes, y = len(context.classes), context.y
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _BINS:
        n_bins = max(2, min(_BINS * n_classes // 2, len(values) // 20))
        values = pd.qcut(values, n_bins, duplicates="drop")
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    table = np.zeros((codes.max() + 1, n_classes))
    np.add.at(table, (codes, y), equalise(y, None, np.ones(len(codes))))
    return table.max(axis=1).sum(), table.argmax(axis=1)[codes] != y


def _lead(context: Context, name: str, evidence: str) -> Lead:
    if context.kind == "array":  # its columns cannot be dropped by name
        return Lead("suspect", "column", name, evidence, ("--method", "fsr"), _CAVEAT)
    return Lead("suspect", "column", f"the column {name}", evidence, ("--drop", name), _CAVEAT)
