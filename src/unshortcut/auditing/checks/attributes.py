"""Label by attribute: the counts, the accuracy in each group, and columns that could be one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from unshortcut._errors import listing
from unshortcut._text import percent
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.finding import Finding, Lead, as_json
from unshortcut.evaluation.scoring import Evaluator
from unshortcut.tasks.scoring import Answers, Figures

_MOST_VALUES = 12
_MOST_CANDIDATES = 5
_ASSOCIATED = 0.2  # Cramér's V
_GAP = 0.05
_COMMONER = 1.5  # times the class's share of a value, for that group to be the common one

Group = Figures  # as `evaluate` reports it


@dataclass(frozen=True)
class Attribute:
    attribute: str
    named: bool  # by the user; otherwise it is a column that might be an attribute
    association: float
    strength: float
    labels: list[Any]
    values: list[str]
    counts: np.ndarray  # of training rows, (labels, values)
    groups: list[Group]
    worst_group: str
    worst_group_accuracy: float

    def class_share(self, group: Group) -> float:
        """The share of the group's class among the training rows that have the group's value."""
        if group["value"] not in self.values or group["label"] not in self.labels:
            return 0.0
        column = self.counts[:, self.values.index(group["value"])]
        return float(column[self.labels.index(group["label"])] / column.sum())


@dataclass(frozen=True)
class Attributes(Finding):
    attributes: list[Attribute]  # the strongest first

    title, template = "Groups", "attributes.html"

    @property
    def candidates(self) -> list[str]:
        return [each.attribute for each in self.attributes if not each.named]

    def json(self) -> Any:
        return as_json(self.attributes)

    def lines(self) -> list[str]:
        if self.candidates:
            return [f"Columns that might be an attribute: {listing(self.candidates)}."]
        weakest = [min(each.groups, key=lambda g: g["interval"][1]) for each in self.attributes]
        return [
            f"Weakest group: {group['name']}, {percent(group['accuracy'], group['interval'])} of "
            f"{group['n']:,} rows."
            for group in weakest
        ]


class AttributeCheck(Check[Attributes]):
    key = "attributes"

    def run(self, context: Context) -> Attributes:
        columns = context.rows.attributes or _candidates(context)
        attributes = [_measure(context, name, values) for name, values in columns.items()]
        attributes.sort(key=lambda each: -each.strength)
        # An input column is meant to predict the label, so its groups alone accuse it of nothing.
        inputs = {*context.rows.schema.numeric, *context.rows.schema.categorical}
        leads = [lead for a in attributes if a.attribute not in inputs and (lead := _lead(a))]
        return Attributes(attributes, leads=leads)


def _candidates(context: Context) -> dict[str, np.ndarray]:
    """The columns of few values that go with the label most."""
    rows, roles = context.rows, context.rows.schema.roles
    frames = [rows.other_columns, rows.inputs.values if context.kind == "table" else None]
    taken = {*roles.label, roles.split, roles.unit, roles.input, roles.pair_id}
    columns = {
        name: column.map(_as_text, na_action="ignore").to_numpy(object, na_value=None)
        for frame in frames
        if frame is not None
        for name, column in frame.items()
        if name not in taken and 1 < column.nunique() <= min(_MOST_VALUES, len(column) / 10)
    }
    association = {name: _association(_counts(context, columns[name])) for name in columns}
    ranked = sorted(association, key=lambda name: -association[name])
    return {name: columns[name] for name in ranked[:_MOST_CANDIDATES] if association[name] > 0}


def _as_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _measure(context: Context, name: str, values: np.ndarray) -> Attribute:
    counts = _counts(context, values)
    evaluator = Evaluator(replace(context.rows, attributes={name: values}))
    scored = evaluator.score(Answers(context.answers))
    return Attribute(
        attribute=name,
        named=name in context.rows.attributes,
        association=_association(counts),
        strength=_strength(context, values[context.trains]),
        labels=[context.classes[label] for label in counts.index],
        values=list(counts.columns),
        counts=counts.to_numpy(),
        groups=scored["groups"],
        worst_group=scored["worst_group"],
        worst_group_accuracy=scored["worst_group_accuracy"],
    )


def _counts(context: Context, values: np.ndarray) -> pd.DataFrame:
    return pd.crosstab(context.y[context.trains], values[context.trains])


def _association(table: pd.DataFrame) -> float:
    """Cramér's V, or 0 where chance could explain the table."""
    counts = table.to_numpy()
    if min(counts.shape) < 2:
        return 0.0
    test = chi2_contingency(counts, correction=False)
    v = np.sqrt(test.statistic / counts.sum() / (min(counts.shape) - 1))
    return float(v) if test.pvalue < 0.001 else 0.0


def _strength(context: Context, values: np.ndarray) -> float:
    """The datamodels' strength of "has this value", averaged over rows."""
    common = pd.Series(values).value_counts().head(_MOST_VALUES)
    total = sum(n * context.datamodels.strength(values == value) for value, n in common.items())
    return float(total / len(values))


def _lead(attribute: Attribute) -> Lead | None:
    name, flags = attribute.attribute, ("--attribute", attribute.attribute)
    if attribute.association < _ASSOCIATED:
        return None
    if ((attribute.counts > 0).sum(axis=0) <= 1).all():
        return _confounded(name) if attribute.named else None
    if (groups := _widest_gap(attribute)) is None:
        return None
    rare, common = groups
    evidence = (
        f"It goes with the label in training. Accuracy is {percent(common['accuracy'])} for "
        f"{common['name']}, but {percent(rare['accuracy'], rare['interval'])} for {rare['name']}."
    )
    if attribute.named:
        return Lead("shortcut", "attribute", name, evidence, flags)
    caveat = f"If {name} should not matter, that is a shortcut."
    return Lead(
        "suspect", "attribute", f"what goes with the column {name}", evidence, flags, caveat
    )


def _confounded(name: str) -> Lead:
    return Lead(
        "suspect",
        "attribute",
        f"{name}, or what goes with it",
        f"{name} determines the label in the training rows, so no test can tell them apart.",
        ("--attribute", name),
        "Balancing and FSR cannot help here. Only pairs can: add --pairs, or --ignore.",
    )


def _widest_gap(attribute: Attribute) -> tuple[Group, Group] | None:
    """A class's rare group and its common one, if the rare one is clearly less accurate."""

    def gap(groups: tuple[Group, Group]) -> float:
        return groups[1]["interval"][0] - groups[0]["interval"][1]

    # Small groups count too: a strong shortcut makes them small, and their intervals are wide.
    known = [group for group in attribute.groups if group["value"] is not None]
    contrasts = [
        (rare, common)
        for rare in known
        for common in known
        if rare["label"] == common["label"]
        and attribute.class_share(common) > _COMMONER * attribute.class_share(rare)
    ]
    return max((pair for pair in contrasts if gap(pair) >= _GAP), key=gap, default=None)
