"""The strongest feature, seen: the rows that lean on it most, and those that contradict it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._text import percent
from unshortcut.auditing.check import Check, Context, largest_classes
from unshortcut.auditing.checks.columns import columns_to_show
from unshortcut.auditing.finding import Example, Finding, example

_EXAMPLES = 6


@dataclass(frozen=True)
class ClassExamples:
    label: Any
    n: int
    n_contradicting: int
    leaning: list[Example]
    contradicting: list[Example]


@dataclass(frozen=True)
class StrongestFeature(Finding):
    n_flagged: int  # the training rows that contradict it
    share_flagged: float
    flagged: np.ndarray  # their names
    classes: list[ClassExamples]

    title, template = "The strongest feature", "strongest.html"

    def lines(self) -> list[str]:
        return [
            f"Training rows that contradict the strongest feature: {self.n_flagged:,} "
            f"({percent(self.share_flagged)})."
        ]


class StrongestFeatureCheck(Check[StrongestFeature]):
    key = "strongest_feature"

    def applies(self, context: Context) -> bool:
        return context.is_plain

    def run(self, context: Context) -> StrongestFeature:
        # The counts cover every training row, even where the examples come from a sample.
        rows, trains = context.plain.prepared.rows, context.plain.prepared.problem.trains
        y, flagged = rows.y[trains], context.plain.strongest_margins[trains] < 0
        sizes = np.bincount(y, minlength=len(context.classes))
        against = np.bincount(y[flagged], minlength=len(context.classes))
        by_class = [
            ClassExamples(context.classes[c], sizes[c], against[c], *_extremes(context, c))
            for c in largest_classes(sizes)
        ]
        names = rows.names[trains][flagged]
        return StrongestFeature(len(names), flagged.mean(), names, by_class)


def _extremes(context: Context, label: int) -> tuple[list[Example], list[Example]]:
    """The class's training rows with the highest margins, and those with the lowest."""
    margins = context.plain.strongest_margins[context.plain.index]
    members = np.flatnonzero(context.trains & (context.y == label))
    members = members[np.argsort(margins[members], kind="stable")]

    def examples(rows: np.ndarray) -> list[Example]:
        return [example(context.rows, row, columns_to_show(context)) for row in rows[:_EXAMPLES]]

    return examples(members[margins[members] > 0][::-1]), examples(members[margins[members] < 0])
