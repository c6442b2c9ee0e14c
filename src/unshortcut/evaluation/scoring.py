"""One model's answers on labelled rows, scored overall and per group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unshortcut import metrics
from unshortcut._errors import listing, warn
from unshortcut.data import Dataset
from unshortcut.prepared import unit_of_rows


@dataclass(frozen=True)
class Group:
    name: str
    rows: np.ndarray
    label: Any
    attribute: str | None
    value: str | None
    judged: bool  # large enough, and of a known value, to set the headline


@dataclass(frozen=True)
class Answers:
    decided: np.ndarray  # class indices, or for regression (rows, targets)
    positive_scores: np.ndarray | None = None  # for two classes: higher means more positive


class Scorer:
    """The groups and units of labelled rows, shared by every model scored on them."""

    def __init__(self, rows: Dataset, positive: int | None = None) -> None:
        self.rows, self.classes = rows, rows.schema.classes
        self.units = None if rows.unit is None else unit_of_rows(rows)
        self.positive = (1 if positive is None else positive) if len(self.classes) == 2 else None
        groups = self._groups(by_label=bool(self.classes))
        # With no group large enough, a headline from small ones is better than none.
        self.all_small = not any(group.judged for group in groups)
        known = [g for g in groups if g.attribute is None or g.value is not None] or groups
        self.groups = groups
        self.judged = known if self.all_small else [group for group in groups if group.judged]
        if small := [
            f"({g.name}: {len(g.rows)})" for g in known if not (g.judged or self.all_small)
        ]:
            warn(
                "The worst group and the verdict leave out these groups of under "
                f"{metrics.SMALLEST_JUDGED_GROUP} rows: {listing(small, 6)}. A shortcut hurts rare "
                "groups most, so they may hide it: test on more rows."
            )

    def _groups(self, *, by_label: bool) -> list[Group]:
        labels = self.rows.y if by_label else np.zeros(len(self.rows), int)
        columns: dict[Any, Any] = dict(self.rows.attributes) or {None: np.zeros(len(labels))}
        label_name, groups = ", ".join(self.rows.schema.roles.label) or "label", []
        for attribute, values in columns.items():
            codes, names = pd.factorize(values, sort=True)
            codes = np.where(codes < 0, len(names), codes)
            cells = pd.Series(labels).groupby([labels, codes]).indices
            for (label, code), rows in sorted(cells.items()):
                known = code < len(names)
                value = names[code] if known and attribute else None
                parts = [f"{label_name}={self.classes[label]}"] if by_label else []
                parts += [f"{attribute}={value if known else 'unknown'}"] if attribute else []
                judged = known and len(rows) >= metrics.SMALLEST_JUDGED_GROUP
                name = ", ".join(parts) or "all"
                groups.append(
                    Group(
                        name,
                        rows,
                        self.classes[label] if by_label else None,
                        attribute,
                        value,
                        judged,
                    )
                )
        return groups

    def _units(self, rows: Any) -> np.ndarray | None:
        return None if self.units is None else self.units[rows]

    def score(self, answers: Answers) -> dict[str, Any]:
        return self._classification(answers) if self.classes else self._regression(answers.decided)

    def _describe(self, group: Group) -> dict[str, Any]:
        judged = any(group is other for other in self.judged)
        return {
            "name": group.name,
            "label": group.label,
            "attribute": group.attribute,
            "value": group.value,
            "n": len(group.rows),
            "judged": judged,
        }

    def _rate(self, name: str, hits: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        if not len(rows):
            return {name: None, f"{name}_interval": None}
        interval = metrics.proportion_interval(hits[rows], self._units(rows))
        return {
            name: hits[rows].mean(),
            "interval" if name == "accuracy" else f"{name}_interval": interval,
        }

    def _classification(self, answers: Answers) -> dict[str, Any]:
        right = answers.decided == self.rows.y
        groups = [self._describe(g) | self._rate("accuracy", right, g.rows) for g in self.groups]
        judged = [group for group in groups if group["judged"]]
        worst = min(judged, key=lambda group: group["accuracy"])
        given = np.unique(answers.decided)
        result = {
            **self._rate("accuracy", right, np.arange(len(right))),
            "mean_group_accuracy": np.mean([group["accuracy"] for group in judged]),
            "worst_group_accuracy": worst["accuracy"],
            "worst_group": worst["name"],
            "groups": groups,
            "only_answer": self.classes[given[0]]
            if len(given) == 1 and len(np.unique(self.rows.y)) > 1
            else None,
        }
        if self.positive is not None:
            result |= self._detection(answers, np.arange(len(right)))
            by_value = self._groups(by_label=False) if self.rows.attributes else []
            result["by_attribute"] = [
                {"name": group.name, "n": len(group.rows), **self._detection(answers, group.rows)}
                for group in by_value
            ]
        return result

    def _detection(self, answers: Answers, rows: np.ndarray) -> dict[str, Any]:
        is_positive, flagged = self.rows.y == self.positive, answers.decided == self.positive
        area = None
        if answers.positive_scores is not None:
            area = metrics.auroc(
                answers.positive_scores[rows], is_positive[rows], self._units(rows)
            )
        return {
            "positives": is_positive[rows].sum(),
            "auroc": area and area[0],
            "auroc_interval": area and area[1],
            **self._rate("sensitivity", flagged, rows[is_positive[rows]]),
            **self._rate("false_positive_rate", flagged, rows[~is_positive[rows]]),
        }

    def _regression(self, predicted: np.ndarray) -> dict[str, Any]:
        """The figures over all targets together, and with several, for each under "targets"."""
        names, y = self.rows.schema.roles.label, self.rows.y
        result = self._errors(predicted, y)
        if y.shape[1] > 1:
            if len(names) != y.shape[1]:
                names = tuple(f"target {index}" for index in range(y.shape[1]))
            result["targets"] = {
                name: self._errors(predicted[:, [i]], y[:, [i]]) for i, name in enumerate(names)
            }
        return result

    def _errors(self, predicted: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        def figures(rows: np.ndarray) -> dict[str, Any]:
            errors, variance = predicted[rows] - y[rows], y[rows].var(axis=0)
            sizes, units = np.sqrt(np.square(errors).mean(axis=1)), self._units(rows)
            return {
                "rmse": np.sqrt(np.square(errors).mean()),
                "interval": metrics.rmse_interval(sizes, units),
                "r2": np.mean(1 - np.square(errors).mean(axis=0) / variance)
                if variance.all()
                else None,
                "bias": errors.mean(),
                "bias_interval": metrics.mean_interval(errors.mean(axis=1), units),
            }

        groups = [self._describe(group) | figures(group.rows) for group in self.groups]
        worst = max((group for group in groups if group["judged"]), key=lambda group: group["rmse"])
        return {
            **figures(np.arange(len(y))),
            "worst_group_rmse": worst["rmse"],
            "worst_group": worst["name"],
            "groups": groups,
        }

    def compare(self, ours: Answers, theirs: Answers) -> dict[str, Any]:
        """The paired verdict on the worst group: in accuracy, or in squared error saved."""
        y = self.rows.y
        merits = [
            answers.decided == y if self.classes else -np.square(answers.decided - y).mean(axis=1)
            for answers in (ours, theirs)
        ]
        groups = [group.rows for group in self.judged]
        result = vars(metrics.compare_worst_groups(merits[0], merits[1], groups, self.units)).copy()
        if ours.positive_scores is not None and theirs.positive_scores is not None:
            result["at_equal_sensitivity"] = self._at_equal_sensitivity(
                ours, theirs.positive_scores
            )
        return result

    def _at_equal_sensitivity(
        self, ours: Answers, their_scores: np.ndarray
    ) -> dict[str, Any] | None:
        """Both false-positive rates, with their threshold moved to find as many as ours."""
        is_positive, flagged = self.rows.y == self.positive, ours.decided == self.positive
        if is_positive.all() or not flagged[is_positive].any():
            return None
        sensitivity = flagged[is_positive].mean()
        theirs = their_scores >= metrics.threshold_for(their_scores[is_positive], sensitivity)
        negatives = np.flatnonzero(~is_positive)
        return {
            "sensitivity": sensitivity,
            **self._rate("false_positive_rate", flagged, negatives),
            **self._rate("other_false_positive_rate", theirs, negatives),
        }
