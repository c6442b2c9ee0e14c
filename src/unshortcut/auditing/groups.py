"""Label by attribute: the counts, the accuracy in each group, and columns that could be one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from unshortcut._text import percent
from unshortcut.auditing.case import Case, Lead
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.evaluation.scoring import Answers, Scorer

_MOST_VALUES = 12
_MOST_CANDIDATES = 5
_ASSOCIATED = 0.2  # Cramér's V
_GAP = 0.05


def attribute_findings(
    case: Case, datamodels: Datamodels
) -> tuple[list[dict[str, Any]], list[Lead]]:
    """The named attributes, or else the likeliest columns, the strongest first."""
    named = dict(case.rows.attributes)
    columns = named or _candidate_columns(case)
    tables = {name: _counts(case, values) for name, values in columns.items()}
    association = {name: _association(table.to_numpy()) for name, table in tables.items()}
    if not named:
        ranked = sorted(association, key=lambda name: -association[name])
        columns = {
            name: columns[name] for name in ranked[:_MOST_CANDIDATES] if association[name] > 0
        }
    findings = []
    for name, values in columns.items():
        scored = Scorer(replace(case.rows, attributes={name: values})).score(Answers(case.decided))
        table = tables[name]
        findings.append(
            {
                "attribute": name,
                "named": bool(named),
                "association": association[name],
                "strength": _strength(datamodels, values[case.trains]),
                "labels": [case.classes[label] for label in table.index],
                "values": list(table.columns),
                "counts": table.to_numpy(),
                **{key: scored[key] for key in ("groups", "worst_group", "worst_group_accuracy")},
            }
        )
    findings.sort(key=lambda finding: -finding["strength"])
    inputs = {*case.rows.schema.numeric, *case.rows.schema.categorical}
    # An input column is meant to predict the label, so its groups alone accuse it of nothing.
    return findings, [lead for f in findings if f["attribute"] not in inputs and (lead := _lead(f))]


def _candidate_columns(case: Case) -> dict[str, np.ndarray]:
    rows, roles = case.rows, case.rows.schema.roles
    frames = [rows.other_columns, rows.inputs.values if rows.schema.kind == "table" else None]
    taken = {*roles.label, roles.split, roles.unit, roles.input, roles.pair_id}
    return {
        name: column.map(_as_text, na_action="ignore").to_numpy(object, na_value=None)
        for frame in frames
        if frame is not None
        for name, column in frame.items()
        if name not in taken and 1 < column.nunique() <= min(_MOST_VALUES, len(column) / 10)
    }


def _as_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _counts(case: Case, values: np.ndarray) -> pd.DataFrame:
    return pd.crosstab(case.y[case.trains], values[case.trains])


def _association(counts: np.ndarray) -> float:
    """Cramér's V, or 0 where chance could explain the table."""
    if min(counts.shape) < 2:
        return 0.0
    test = chi2_contingency(counts, correction=False)
    v = np.sqrt(test.statistic / counts.sum() / (min(counts.shape) - 1))
    return float(v) if test.pvalue < 0.001 else 0.0


def _strength(datamodels: Datamodels, values: np.ndarray) -> float:
    """The datamodels' strength of "has this value", averaged over rows."""
    common = pd.Series(values).value_counts().head(_MOST_VALUES)
    return float(
        sum(n * datamodels.strength(values == value) for value, n in common.items()) / len(values)
    )


def _lead(finding: dict[str, Any]) -> Lead | None:
    name, counts = finding["attribute"], finding["counts"]
    if finding["association"] < _ASSOCIATED:
        return None
    flags = ("--attribute", name)
    if ((counts > 0).sum(axis=0) <= 1).all():
        evidence = (
            f"{name} determines the label in the training rows, so no test can tell them apart."
        )
        caveat = "Balancing and FSR cannot help here. Only pairs can: add --pairs, or --ignore."
        return (
            Lead("suspect", "attribute", f"{name}, or what goes with it", evidence, flags, caveat)
            if finding["named"]
            else None
        )

    def share(group: dict[str, Any]) -> float:
        """How much of the group's value its class takes up in training."""
        if group["value"] not in finding["values"] or group["label"] not in finding["labels"]:
            return 0.0
        column = counts[:, finding["values"].index(group["value"])]
        return float(column[finding["labels"].index(group["label"])] / column.sum())

    # Small groups count too: a strong shortcut makes them small, and their intervals are wide.
    known = [group for group in finding["groups"] if group["value"] is not None]
    gaps = [
        (common["interval"][0] - rare["interval"][1], rare, common)
        for rare in known
        for common in known
        if rare["label"] == common["label"] and share(common) > 1.5 * share(rare)
    ]
    if not gaps or (widest := max(gaps, key=lambda gap: gap[0]))[0] < _GAP:
        return None
    _, rare, common = widest
    evidence = (
        f"It goes with the label in training. Accuracy is {percent(common['accuracy'])} for "
        f"{common['name']}, but {percent(rare['accuracy'], rare['interval'])} for {rare['name']}."
    )
    if finding["named"]:
        return Lead("shortcut", "attribute", name, evidence, flags)
    return Lead(
        "suspect",
        "attribute",
        f"what goes with the column {name}",
        evidence,
        flags,
        f"If {name} should not matter, that is a shortcut.",
    )
