"""The columns of a table or array that a model uses, and whether one of them overrules the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._hashing import mix
from unshortcut._text import percent
from unshortcut.auditing.case import Case, Lead, rate
from unshortcut.encoders.table import TableEncoder
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.selection.groups import equalise, plain_weights
from unshortcut.selection.rules import Judge

_SHOWN = 8
_TESTED_ROWS = 4000
_BINS = 10
_DOMINANT_FLIPS = 0.15
_OVERRULED_GAP = 0.25


def find_columns(case: Case, margins: np.ndarray) -> tuple[list[dict[str, Any]], list[Lead]]:
    """The columns whose shuffling flips the most answers, with their typical values."""
    spans = _feature_spans(case)
    rows = np.argsort(mix(case.rows.inputs.hashes))[:_TESTED_ROWS]
    X = case.X[rows].astype(float)
    weights = case.head.weights - case.head.weights.mean(axis=1, keepdims=True)
    reach = {name: (X[:, span] @ weights[span]).var(axis=0).sum() for name, span in spans.items()}
    columns: list[dict[str, Any]] = []
    for name in sorted(reach, key=lambda name: -reach[name])[:_SHOWN]:
        shuffled = X.copy()
        shuffled[:, spans[name]] = np.roll(X[:, spans[name]], 1, axis=0)
        flips = rate(case.decide_edited(shuffled, rows) != case.decided[rows], case.units[rows])
        typical = _typical_values(case, _values(case, name, spans[name]), margins)
        columns.append({"column": name, "flips_when_shuffled": flips, "typical": typical})
    columns.sort(key=lambda column: -column["flips_when_shuffled"]["rate"])
    first = columns[0]
    if len(spans) < 2 or first["flips_when_shuffled"]["interval"][0] < _DOMINANT_FLIPS:
        return columns, []
    return columns, _overruling(case, first, spans[first["column"]])


def _feature_spans(case: Case) -> dict[str, slice]:
    encoder = case.encoder
    if not isinstance(encoder, TableEncoder):
        return {f"feature {index}": slice(index, index + 1) for index in range(case.X.shape[1])}
    widths = dict.fromkeys(encoder.numeric, 1) | {n: len(v) for n, v in encoder.categories.items()}
    ends = np.cumsum(list(widths.values()))
    return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


def _values(case: Case, name: str, span: slice) -> pd.Series:
    inputs = case.rows.inputs
    if inputs.kind == "table":
        return inputs.values[name].reset_index(drop=True)
    return pd.Series(case.X[:, span.start].astype(float))


def _typical_values(case: Case, values: pd.Series, margins: np.ndarray) -> list[dict[str, Any]]:
    def typical(rows: np.ndarray) -> str | None:
        present = values[rows].dropna()
        if not len(present):
            return None
        if pd.api.types.is_numeric_dtype(present):
            return f"{present.median():.4g}"
        counts = present.value_counts().sort_index()
        return f"{counts.idxmax()} ({counts.max() / len(present):.0%})"

    return [
        {
            "label": case.classes[label],
            "leaning": typical((case.y == label) & (margins >= 0)),
            "contradicting": typical((case.y == label) & (margins < 0)),
        }
        for label in np.unique(case.y)[:3]
    ]


def _overruling(case: Case, column: dict[str, Any], span: slice) -> list[Lead]:
    """A marker's signature: where it points to another class, the other columns know better."""
    name = column["column"]
    values = _values(case, name, span)
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _BINS:
        values = pd.qcut(
            values,
            max(2, min(_BINS * len(case.classes) // 2, len(values) // 20)),
            duplicates="drop",
        )
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    table = np.zeros((codes.max() + 1, len(case.classes)))
    np.add.at(table, (codes, case.y), equalise(case.y, None, np.ones(len(codes))))
    against = table.argmax(axis=1)[codes] != case.y
    alone, chance = table.max(axis=1).sum(), 1 / len(np.unique(case.y))
    if alone < chance + 0.6 * (1 - chance):
        return []

    tuner = case.tuner
    blind = Restriction(np.eye(span.stop - span.start, tuner.Z.shape[1], span.start))
    choice = tuner.choose(
        plain_weights,
        [case.choice.alpha],
        Judge(tuner.sample, "in-domain", tuner.held),
        [[blind] * len(tuner.folds)],
    )
    rest_right = choice.held_out[tuner.held].argmax(axis=1) == case.y
    evidence = f"Alone it gets {percent(alone)} of rows right, classes counted equally."
    if against.sum() >= 10:
        with_it, without = (
            rate(right[against], case.units[against]) for right in (case.right, rest_right)
        )
        column |= {"accuracy_against_it": with_it, "accuracy_against_it_when_dropped": without}
        unharmed = without["interval"][1] >= rest_right.mean() - 0.1
        if (
            not unharmed
            or without["rate"] - with_it["rate"] < _OVERRULED_GAP
            or without["interval"][0] < with_it["interval"][1]
        ):
            return []
        evidence += (
            f" On the {against.sum():,} rows where it points to another class, the model gets "
            f"{percent(with_it['rate'])} right; without it, {percent(without['rate'])}."
        )
    elif rest_right.mean() > case.right.mean() - 0.1:
        return []
    else:
        evidence += f" Without it, accuracy falls to {percent(rest_right.mean())}."
    lead = Lead(
        "suspect", "column", f"the column {name}", evidence, ("--drop", name),
        "If that column will not predict the label where the model runs, it is a shortcut.",
    )  # fmt: skip
    if case.rows.schema.kind == "array":
        return [replace(lead, what=name, flags=("--method", "fsr"))]
    return [lead]
