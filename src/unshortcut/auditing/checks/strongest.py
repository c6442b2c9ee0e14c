"""The strongest feature, seen: the rows that lean on it most, and those that contradict it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unshortcut.auditing.check import Check, Context, largest_classes
from unshortcut.auditing.checks.columns import columns_to_show
from unshortcut.auditing.finding import NOT_IN_JSON, Example, Finding, example
from unshortcut.utils.formatting import percent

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
    flagged: np.ndarray  # their names; of a sample, only those that were drawn
    classes: list[ClassExamples]
    about: str = field(metadata=NOT_IN_JSON)  # before a count that a sample estimates

    title, template = "The strongest feature", "strongest.html"

    def lines(self) -> list[str]:
        return [
            f"Training rows that contradict the strongest feature: {self.about}{self.n_flagged:,} "
            f"({percent(self.share_flagged)})."
        ]


class StrongestFeatureCheck(Check[StrongestFeature]):
    key = "strongest_feature"

    def applies(self, context: Context) -> bool:
        return context.is_plain

    def run(self, context: Context) -> StrongestFeature:
        rows, problem = context.plain.encoded.rows, context.plain.encoded.problem
        trains, n_classes = problem.trains, len(context.classes)
        y, flagged = rows.y[trains], context.plain.strongest_margins[trains] < 0
        sizes, against = (
            np.bincount(y, problem.weight[trains] * counted, n_classes).round().astype(int)
            for counted in (True, flagged)
        )
        by_class = [
            ClassExamples(context.classes[c], sizes[c], against[c], *_extremes(context, c))
            for c in largest_classes(sizes)
        ]
        names, n_flagged = rows.names[trains][flagged], against.sum()
        about = "" if context.drawn.is_whole else "about "
        return StrongestFeature(n_flagged, n_flagged / sizes.sum(), names, by_class, about)


def _extremes(context: Context, label: int) -> tuple[list[Example], list[Example]]:
    """The class's training rows with the highest margins, and those with the lowest."""
    margins = context.plain.strongest_margins[context.plain.index]
    members = np.flatnonzero(context.trains & (context.y == label))
    members = members[np.argsort(margins[members], kind="stable")]

    def examples(rows: np.ndarray) -> list[Example]:
        return [example(context.rows, row, columns_to_show(context)) for row in rows[:_EXAMPLES]]

    return examples(members[margins[members] > 0][::-1]), examples(members[margins[members] < 0])
