"""What a user is told about any fit: doubtful labels, a one-class answer, what robustness cost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import balanced_weights, class_indices, group_indices
from unshortcut.core.problem import Problem
from unshortcut.methods.base import FitResult
from unshortcut.utils.errors import UnshortcutError, listing

_COSTLY_POINTS = 0.1
_FEW_ROWS_IN_CLASS = 5
_SMALLEST_GROUP = 10
_LEAST_ACCURACY, _LEAST_RELATIVE_ERROR = 0.01, 0.05  # smaller losses are not worth an alarm


def check_labels(problem: Problem) -> list[str]:
    """Refuse labels that allow no fit, and return warnings about those that barely do."""
    if not problem.task.classes:
        return []
    counts = np.bincount(problem.y[problem.trains], minlength=problem.n_classes)
    if np.count_nonzero(counts) < 2:
        raise UnshortcutError(
            f"The training rows hold only one class, {problem.class_name(int(counts.argmax()))}, "
            "and a classifier needs two or more. Check the label column and the split."
        )
    rare = counts < _FEW_ROWS_IN_CLASS
    lone = [not rare[c] and np.ptp(problem.units[problem.y == c]) == 0 for c in range(len(counts))]
    doubts = (
        (rare, "have too few training rows to be learnt well"),
        (
            lone,
            "each come from one unit or one repeated input, so cross-validation cannot judge them",
        ),
    )
    names = np.array([f"{problem.class_name(c)} ({n})" for c, n in enumerate(counts)])
    return [
        f"These classes {doubt}: {listing(names[mask])}." for mask, doubt in doubts if any(mask)
    ]


def one_answer_warnings(problem: Problem, fit: FitResult) -> list[str]:
    if not problem.task.classes:
        return []
    step = -(-len(problem) // 20_000)
    answers = np.unique(problem.task.decide(fit.head.scores(problem.X[::step])))
    if len(answers) > 1:
        return []
    return [
        f"The model predicts one class, {problem.class_name(answers[0])}, for every row: its "
        "accuracy is only that class's share."
    ]


def compared_with_plain(problem: Problem, fit: FitResult, plain: FitResult) -> FitResult:
    """The fit, with its ordinary held-out accuracy or error set beside the plain model's."""
    if fit.held_out is None or plain.held_out is None:
        return fit
    task = problem.task
    rows, weight = ordinary_rows(problem, ~np.isnan(fit.held_out[:, 0] + plain.held_out[:, 0]))
    ours, theirs = (
        task.score(scores[rows], problem.y[rows], weight)
        for scores in (fit.held_out, plain.held_out)
    )
    figures = {f"held_out_{task.measure}": ours, f"plain_held_out_{task.measure}": theirs}
    fit = replace(fit, diagnostics={**fit.diagnostics, **figures})
    if fit.held_out is plain.held_out:
        shown = f"accuracy is {ours:.1%}" if task.classes else f"RMSE is {ours:.3g}"
        return replace(fit, notes=(*fit.notes, f"Cross-validated {shown}."))
    if harm := harm_warning(problem, fit, plain):
        fit = replace(fit, notes=(harm, *fit.notes), warnings=(harm, *fit.warnings))
    warnings = _costly_pair_warnings(problem, ours, theirs) if task.classes else ()
    notes = price_notes(fit.diagnostics)
    return replace(fit, notes=(*fit.notes, *notes), warnings=(*fit.warnings, *warnings))


def price_notes(diagnostics: Mapping[str, Any]) -> list[str]:
    """What a fit cost on ordinary held-out rows, if its diagnostics say."""
    if (theirs := diagnostics.get("plain_held_out_rmse")) is not None:
        ours = diagnostics["held_out_rmse"]
        return [
            f"On held-out rows like the training rows, RMSE is {ours:.3g} (plain: {theirs:.3g})."
        ]
    if (theirs := diagnostics.get("plain_held_out_accuracy")) is None:
        return []
    ours = diagnostics["held_out_accuracy"]
    points = 100 * (theirs - ours)
    change = f"a cost of {points:.1f} points" if points >= 0.05 else "no cost"
    return [
        f"Ordinary accuracy, on held-out rows like the training rows, is {ours:.1%} against the "
        f"plain model's {theirs:.1%}: {change}."
    ]


def ordinary_rows(problem: Problem, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the scored rows that stand for the training mix, and their weights."""
    # Validation rows may have been sampled another way.
    rows = scored & problem.trains if (scored & problem.trains).any() else scored
    weight = problem.weight[rows]
    if len(problem) > rows.sum() and problem.task.classes:  # a sample has too many of small groups
        groups = group_indices(problem)
        sizes = np.bincount(groups, problem.trains if problem.trains[rows].all() else scored)
        weight = weight * sizes[groups[rows]] / np.bincount(groups[rows])[groups[rows]]
    return rows, weight


def _costly_pair_warnings(problem: Problem, ours: float, theirs: float) -> tuple[str, ...]:
    above_chance = theirs - 1 / problem.n_classes
    if problem.pairs is None or theirs - ours <= max(_COSTLY_POINTS, above_chance / 3):
        return ()
    return (
        f"The pairs cost {100 * (theirs - ours):.0f} points of ordinary accuracy ({theirs:.0%} to "
        f"{ours:.0%}). That is expected if the plain model lived on the shortcut. But if the two "
        "sides of a pair can deserve different labels, the pairs remove the signal: check some.",
    )


@dataclass(frozen=True)
class _Groups:
    """Both models' held-out row scores, on rows that are divided into groups."""

    index: np.ndarray
    weight: np.ndarray
    units: np.ndarray
    ours: np.ndarray
    plain: np.ndarray

    def means(self, row_scores: np.ndarray) -> np.ndarray:
        return np.bincount(self.index, self.weight * row_scores) / np.bincount(
            self.index, self.weight
        )

    def deviations(self, row_scores: np.ndarray) -> np.ndarray:
        """What each row adds to the error of its group's mean."""
        share = self.weight / np.bincount(self.index, self.weight)[self.index]
        return share * (row_scores - self.means(row_scores)[self.index])

    def loss(self, ours: np.ndarray, plain: np.ndarray) -> Estimate:
        """The plain model's weighted sum of group means, less ours. The arguments are weights."""
        terms = plain[self.index] * self.deviations(self.plain)
        terms -= ours[self.index] * self.deviations(self.ours)
        loss = plain @ self.means(self.plain) - ours @ self.means(self.ours)
        return Estimate.of_terms(loss, terms, self.units)


def harm_warning(problem: Problem, fit: FitResult, plain: FitResult) -> str | None:
    """A warning if the worst group clearly fell, or the mean did with no gain for the worst."""
    assert fit.held_out is not None and plain.held_out is not None
    task, scored = problem.task, ~np.isnan(fit.held_out[:, 0] + plain.held_out[:, 0])
    model_scores = [
        task.row_scores(task.decide(s), problem.y) * 1.0 for s in (fit.held_out, plain.held_out)
    ]
    # Unbalanced, a second attribute would still help the plain model within the first one's groups.
    weight = balanced_weights(problem, scored) if len(problem.attributes.T) > 1 else problem.weight
    for name, keys in _groupings(problem, fit):
        rows = scored & (keys != UNKNOWN)
        rows[rows] = np.bincount(keys[rows])[keys[rows]] >= _SMALLEST_GROUP
        if not rows.any():
            continue
        index, units = np.unique(keys[rows], return_inverse=True)[1], problem.folds.clusters[rows]
        groups = _Groups(index, weight[rows], units, model_scores[0][rows], model_scores[1][rows])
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
    return f"{step}. Or fit without the hint."
