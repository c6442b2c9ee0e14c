"""Limits that a release must meet, such as `--fail-under worst_group_accuracy=0.8`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from unshortcut.core.dataset import Dataset
from unshortcut.core.tasks.scoring import Figures
from unshortcut.utils.errors import UnshortcutError, listing, suggestion

Limits = str | Sequence[str] | Mapping[str, float] | None
_LOWER_IS_BETTER = ("rmse", "false_positive_rate")
_SHARES = ("accuracy", "auroc", "sensitivity", "false_positive_rate")


@dataclass(frozen=True)
class Absent:
    """What the model was fitted with, and the evaluated rows do not have."""

    attributes: list[str]
    classes: list[str]

    @classmethod
    def of(cls, rows: Dataset, attributes: Sequence[str], shares: Mapping[str, float]) -> "Absent":
        """`shares` are those of the classes or labels in training, where they are known."""
        known = [name for name, values in rows.attributes.items() if pd.notna(values).any()]
        counts = {str(name): (rows.y == at).sum() for at, name in enumerate(rows.schema.classes)}
        lacking = [
            f"the class {name}" for name in counts if shares.get(name, 1) and not counts[name]
        ]
        if len(counts) == 1:
            lacking.append("a second class")
        for label, y in zip(rows.schema.label_names, rows.y.T, strict=False):
            if 0 < shares.get(label, 0.5) < 1 and not {0, 1} <= {*y.tolist()}:
                lacking.append(f"cases both with and without {label}")
        return cls([name for name in dict.fromkeys(attributes) if name not in known], lacking)


@dataclass(frozen=True)
class Gate:
    key: str  # a figure of the evaluation's JSON; dots reach into it
    limit: float
    is_floor: bool

    def check(self, result: Figures, absent: Absent) -> Figures:
        """A gate fails closed: a figure that leaves out what may be wrong does not pass."""
        figures = {key: (value, beside) for key, value, beside in _numbers(result)}
        if self.key not in figures:
            near = suggestion(
                self.key, [key for key in figures if "." not in key or "." in self.key]
            )
            raise UnshortcutError(f"This evaluation has no figure {self.key!r} to gate on. {near}")
        value, beside = figures[self.key]
        causes, unjudged = [], []
        if absent.classes:
            causes.append(f"these rows lack {listing(absent.classes)}")
        if absent.attributes and "_group_" in self.key:
            causes.append(f"these rows lack the attribute {listing(absent.attributes)}")
        if "worst_group_" in self.key:
            unjudged = [group for group in beside.get("groups", ()) if not group["judged"]]
            empty = (group for group in beside.get("small_groups", ()) if not group["n"])
            unjudged += [group | {"interval": None} for group in empty]
        if failing := [group for group in unjudged if self._is_clearly_missed(group)]:
            causes.append(f"it leaves out {_named(failing)}, where the limit is clearly missed")
        passed = value is not None and self._is_met(value) and not causes
        shown = "cannot be measured on these rows" if value is None else f"is {value:.6g}"
        summary = (
            f"{'Passed' if passed else 'FAILED'}: {self.key} {shown}, and must be at "
            f"{'least' if self.is_floor else 'most'} {self.limit:g}."
        )
        if causes:
            summary += f" It cannot pass, because {'; and '.join(causes)}."
        if rest := [group for group in unjudged if group not in failing]:
            summary += f" Too small or unknown to judge: {_named(rest)}."
        asked = {"key": self.key, "limit": self.limit}
        found = {"causes": causes, "unjudged": [group["name"] for group in rest]}
        return asked | {"value": value, "passed": passed, "summary": summary} | found

    def _is_met(self, value: float) -> bool:
        return value >= self.limit if self.is_floor else value <= self.limit

    def _is_clearly_missed(self, group: Figures) -> bool:
        return bool(group["interval"]) and not any(map(self._is_met, group["interval"]))


def _named(groups: Sequence[Figures]) -> str:
    return listing((f"({group['name']}: {group['n']:,} rows)" for group in groups), 6)


def parse_gates(fail_under: Limits, fail_over: Limits) -> list[Gate]:
    return [
        _parse(text, is_floor)
        for limits, is_floor in ((fail_under, True), (fail_over, False))
        for text in _texts(limits)
    ]


def _texts(limits: Limits) -> Sequence[str]:
    if isinstance(limits, Mapping):
        return [f"{key}={value}" for key, value in limits.items()]
    return [limits] if isinstance(limits, str) else limits or []


def _parse(text: str, is_floor: bool) -> Gate:
    flag, other = ("--fail-under", "--fail-over")[:: 1 if is_floor else -1]
    key, _, number = (part.strip() for part in str(text).rpartition("="))
    try:
        limit = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        limit = math.nan
    if not key or not math.isfinite(limit):
        raise UnshortcutError(
            f"{flag} {text} is not understood. Write KEY=VALUE, such as worst_group_accuracy=0.8."
        )
    if key.endswith(_LOWER_IS_BETTER if is_floor else _SHARES[:3]):
        raise UnshortcutError(f"{flag} {text} would fail the best models. Use {other}.")
    if key.endswith(_SHARES) and limit > 1:
        raise UnshortcutError(f"{key} is a share, at most 1. Write {flag} {key}={limit / 100:g}.")
    return Gate(key, limit, is_floor)


def _numbers(
    figures: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, float | None, Mapping[str, Any]]]:
    """Each figure's key and value, and the figures beside it."""
    for key, value in figures.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}.")
        elif type(value) in (int, float) or (value is None and key.endswith((*_SHARES, "r2"))):
            yield f"{prefix}{key}", value, figures
