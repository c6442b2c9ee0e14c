"""What a user is told about any fit: doubtful labels, a one-class answer, what robustness cost."""

from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError, listing
from unshortcut.methods.setback import setback_warning
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.groups import group_indices

_COSTLY_POINTS = 0.1
_FEW_ROWS_IN_CLASS = 5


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
    if setback := setback_warning(problem, fit, plain):
        fit = replace(fit, notes=(setback, *fit.notes), warnings=(setback, *fit.warnings))
    if task.classes:
        return _with_accuracy_cost(problem, fit, ours, theirs)
    note = f"On held-out rows like the training rows, RMSE is {ours:.3g} (plain: {theirs:.3g})."
    return replace(fit, notes=(*fit.notes, note))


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


def _with_accuracy_cost(problem: Problem, fit: FitResult, ours: float, theirs: float) -> FitResult:
    points = 100 * (theirs - ours)
    change = f"a cost of {points:.1f} points" if points >= 0.05 else "no cost"
    note = (
        f"Ordinary accuracy, on held-out rows like the training rows, is {ours:.1%} against the "
        f"plain model's {theirs:.1%}: {change}."
    )
    warnings = fit.warnings
    edge = theirs - 1 / problem.n_classes
    if problem.pairs is not None and theirs - ours > max(_COSTLY_POINTS, edge / 3):
        warnings += (
            f"The pairs cost {points:.0f} points of ordinary accuracy ({theirs:.0%} to "
            f"{ours:.0%}). "
            "That is expected if the plain model lived on the shortcut. But if the two sides of a "
            "pair can deserve different labels, the pairs remove the signal: check some.",
        )
    return replace(fit, notes=(*fit.notes, note), warnings=warnings)
