"""Decision thresholds for one class against the rest, set on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data import Schema, match_labels
from unshortcut.metrics import threshold_for
from unshortcut.problem import FitResult
from unshortcut.tasks.multilabel import ONE_LABEL
from unshortcut.tasks.scoring import Threshold, log_odds

_GOALS = ("sensitivity", "specificity", "probability")
_POSITIVE_NAMES = ("1", "true", "t", "yes", "y", "positive", "pos")
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Goal:
    measure: str
    value: float

    def __str__(self) -> str:
        return f"{self.measure}={self.value:g}"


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


def positive_and_goal(
    positive: Any, threshold: str | float | None, schema: Schema
) -> tuple[int | None, Goal | None]:
    """What --positive and --threshold ask of a fit."""
    index = positive_index(positive, schema.classes)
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


def set_threshold(goal: Goal, fit: FitResult, y: np.ndarray, positive: int) -> Threshold:
    scores = np.full(len(y), np.nan) if fit.held_out is None else log_odds(fit.held_out, positive)
    return Threshold(positive, _cut(goal, scores, y == positive, "The threshold"))


def set_label_thresholds(
    goal: Goal, fit: FitResult, y: np.ndarray, labels: Sequence[str]
) -> Threshold:
    """One for each label. A label with no rows to set it on is found from one half up."""
    assert fit.held_out is not None
    cuts = []
    for label, scores, answers in zip(labels, fit.held_out.T, y.T, strict=True):
        try:
            cuts.append(_cut(goal, scores, answers == 1, f"The threshold of {label}"))
        except UnshortcutError as error:
            warn(f"{label} keeps the threshold 0.5. {error}")
            cuts.append(0.0)
    return Threshold(1, cuts)


def _cut(goal: Goal, scores: np.ndarray, is_positive: np.ndarray, name: str) -> float:
    """The log odds that meet the goal, given held-out ones with NaN where a row has none."""
    if goal.measure == "probability":
        return float(logit(goal.value))
    sensitivity = goal.measure == "sensitivity"
    scores = scores[~np.isnan(scores) & (is_positive == sensitivity)].astype(float)
    kind = "positive" if sensitivity else "negative"
    if not len(scores):
        raise UnshortcutError(
            f"No {kind} row was held out, so no threshold can be set. Add validation rows."
        )
    if len(scores) < _ENOUGH_ROWS:
        warn(f"{name} rests on only {len(scores)} held-out {kind} rows, so {goal} is rough.")
    # The n scores cut the line into n + 1 equally likely gaps for a new row.
    share = min(goal.value * (len(scores) + 1) / len(scores), 1)
    if sensitivity:
        return threshold_for(scores, share)
    return float(np.nextafter(-threshold_for(-scores, share), np.inf))
