"""Decision thresholds for one class against the rest, set on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from unshortcut.core.dataset import Schema
from unshortcut.core.metrics import threshold_for
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.multilabel import ONE_LABEL
from unshortcut.data.labels import match_labels
from unshortcut.utils.errors import UnshortcutError, listing, warn

_GOALS = ("sensitivity", "specificity", "probability")
_POSITIVE_NAMES = ("1", "true", "t", "yes", "y", "positive", "pos")
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Goal:
    measure: str
    value: float

    def __str__(self) -> str:
        return f"{self.measure}={self.value:g}"

    def log_odds(
        self, held_out: np.ndarray, is_positive: np.ndarray, name: str = "The threshold"
    ) -> float:
        """The cut that meets the goal, given held-out log odds with NaN where a row has none."""
        if self.measure == "probability":
            return float(logit(self.value))
        sensitivity = self.measure == "sensitivity"
        scores = held_out[~np.isnan(held_out) & (is_positive == sensitivity)].astype(float)
        kind = "positive" if sensitivity else "negative"
        if not len(scores):
            raise UnshortcutError(
                f"No {kind} row was held out, so no threshold can be set. Add validation rows."
            )
        if len(scores) < _ENOUGH_ROWS:
            warn(f"{name} rests on only {len(scores)} held-out {kind} rows, so {self} is rough.")
        # The n scores cut the line into n + 1 equally likely gaps for a new row.
        share = min(self.value * (len(scores) + 1) / len(scores), 1)
        if sensitivity:
            return threshold_for(scores, share)
        return float(np.nextafter(-threshold_for(-scores, share), np.inf))


def positive_index(positive: Any, classes: Sequence[Any]) -> int | None:
    if positive is None:
        return None
    if not classes:
        raise UnshortcutError(
            "--positive names a class, and a regression or a multilabel task has none. Leave it "
            "out."
        )
    try:
        index = int(match_labels([positive], classes)[0])
    except UnshortcutError:
        index = -1
    if index < 0:
        choices = f"{listing(classes[:-1], 30)} or {classes[-1]}"
        raise UnshortcutError(f"--positive {positive} is not a class. Choose {choices}.")
    return index


def implied_positive(classes: Sequence[Any], use: str) -> int:
    """The second of two classes, if its name says that it is the one looked for."""
    names = [str(name).casefold().removesuffix(".0") for name in classes]
    if names and (names[1] not in _POSITIVE_NAMES or names[0] in _POSITIVE_NAMES):
        raise UnshortcutError(
            f"{use} the class that you are looking for, and the names do not say which that is. "
            f"Pass --positive {classes[0]} or --positive {classes[1]}."
        )
    return 1


def positive_and_goal(recipe: Recipe, schema: Schema) -> tuple[int | None, Goal | None]:
    """What --positive and --threshold ask of a fit."""
    index, threshold = positive_index(recipe.positive, schema.classes), recipe.threshold
    if threshold is None:
        return index, None
    classes = ONE_LABEL.classes if schema.label_names else schema.classes
    goal = _parse_goal(threshold, classes, index)
    if index is None:
        implied_positive(schema.classes, f"--threshold {threshold} is set for")
    return index, goal


def _parse_goal(threshold: str | float, classes: Sequence[Any], positive: int | None) -> Goal:
    if not classes:
        raise UnshortcutError("--threshold is for classes, and this is a regression. Leave it out.")
    if len(classes) > 2 and positive is None:
        raise UnshortcutError(
            f"--threshold is for one class against the rest, and there are {len(classes)}. Name "
            f"that class, as in --positive {classes[0]}."
        )
    measure, _, number = str(threshold).rpartition("=")
    try:
        goal = Goal(measure.strip().lower() or "probability", float(number))
    except ValueError:
        goal = Goal("", 0)
    if goal.measure not in _GOALS or not 0 < goal.value <= 1 or goal == Goal("probability", 1):
        raise UnshortcutError(
            f"--threshold {threshold} is not understood. Write sensitivity=0.9, specificity=0.9 "
            "or a probability such as 0.3, with the number between 0 and 1."
        )
    return goal
