"""Whether held-out rows show a robust model doing worse for the groups that it is meant to help."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unshortcut.estimate import Estimate
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.groups import balanced_weights, class_indices
from unshortcut.units import UNKNOWN

_SMALLEST_GROUP = 10
_LEAST_ACCURACY, _LEAST_RELATIVE_ERROR = 0.01, 0.05  # smaller losses are not worth an alarm


@dataclass(frozen=True)
class _Groups:
    """Both models' held-out merit, on rows that are divided into groups."""

    index: np.ndarray
    weight: np.ndarray
    units: np.ndarray
    ours: np.ndarray
    plain: np.ndarray

    def means(self, merit: np.ndarray) -> np.ndarray:
        return np.bincount(self.index, self.weight * merit) / np.bincount(self.index, self.weight)

    def deviations(self, merit: np.ndarray) -> np.ndarray:
        """What each row adds to the error of its group's mean."""
        share = self.weight / np.bincount(self.index, self.weight)[self.index]
        return share * (merit - self.means(merit)[self.index])

    def loss(self, ours: np.ndarray, plain: np.ndarray) -> Estimate:
        """The plain model's mixture of the groups' means, less ours."""
        terms = plain[self.index] * self.deviations(self.plain)
        terms -= ours[self.index] * self.deviations(self.ours)
        loss = plain @ self.means(self.plain) - ours @ self.means(self.ours)
        return Estimate.of_terms(loss, terms, self.units)


def setback_warning(problem: Problem, fit: FitResult, plain: FitResult) -> str | None:
    """A warning if the worst group clearly fell, or the mean did with no gain for the worst."""
    assert fit.held_out is not None and plain.held_out is not None
    task, scored = problem.task, ~np.isnan(fit.held_out[:, 0] + plain.held_out[:, 0])
    merits = [task.merit(task.decide(s), problem.y) * 1.0 for s in (fit.held_out, plain.held_out)]
    # Unbalanced, a second attribute would still help the plain model within the first one's groups.
    weight = balanced_weights(problem, scored) if len(problem.attributes.T) > 1 else problem.weight
    for name, keys in _groupings(problem, fit):
        rows = scored & (keys != UNKNOWN)
        rows[rows] = np.bincount(keys[rows])[keys[rows]] >= _SMALLEST_GROUP
        if not rows.any():
            continue
        index, units = np.unique(keys[rows], return_inverse=True)[1], problem.folds.draws[rows]
        groups = _Groups(index, weight[rows], units, merits[0][rows], merits[1][rows])
        if found := _clear_loss(problem, groups):
            return (
                f"This model does worse than the plain one for {name}: on held-out rows, {found}. "
                f"{_advice(problem, fit)}"
            )
    return None


def _groupings(problem: Problem, fit: FitResult) -> Iterator[tuple[str, np.ndarray]]:
    """Each way of dividing the rows that the fit is meant to help, with a key for each row."""
    strata = class_indices(problem)
    for index, values in enumerate(problem.attributes.T):
        keys = np.where(values == UNKNOWN, UNKNOWN, strata * (values.max() + 1) + values)
        yield f"the groups of {problem.attribute_name(index)}", keys
    # Pairs are meant for rows unlike these, on which the shortcut still pays.
    if problem.has_attribute or problem.pairs is not None:
        return
    if fit.method == "fsr" and fit.margins is not None:
        yield "the rows that FSR weights up", np.where(fit.margins < 0, strata, UNKNOWN)


def _clear_loss(problem: Problem, groups: _Groups) -> str | None:
    task = problem.task
    ours, plain = groups.means(groups.ours), groups.means(groups.plain)
    if ours.min() > plain.min():
        return None
    places, even = np.arange(len(ours)), np.full(len(ours), 1 / len(ours))
    for what, our_mix, plain_mix in (
        ("the worst group's", places == ours.argmin(), places == plain.argmin()),
        ("the average group's", even, even),
    ):
        after, before = our_mix @ ours, plain_mix @ plain
        least = _LEAST_ACCURACY if task.higher_is_better else -before * _LEAST_RELATIVE_ERROR
        if before - after > least and groups.loss(our_mix, plain_mix).is_clearly_above():
            form, measure = (".1%", task.measure) if task.higher_is_better else (".3g", "RMSE")
            figures = f"{task.figure(after):{form}} against {task.figure(before):{form}}"
            return f"{what} {measure} is {figures}"
    return None


def _advice(problem: Problem, fit: FitResult) -> str:
    if fit.method == "fsr-paper" or fit.margins is not None:
        step = "FSR may not suit these data: try without --method"
    elif problem.pairs is not None:
        step = (
            "That is expected if the pairs remove a second shortcut, which still pays here. "
            "Check that both sides of a pair deserve the same label, and try a lower --rank"
        )
    else:
        step = "Try more rows for the smallest groups, merging rare values, or pairs"
    return f"{step}. Or keep the plain model (--method plain)."
