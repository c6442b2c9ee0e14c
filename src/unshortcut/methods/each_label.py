"""Any method on several labels: a two-class fit for each, on the same features and pairs."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._progress import progress
from unshortcut.heads import LabelsHead, LinearHead
from unshortcut.problem import FitResult, Problem
from unshortcut.tasks.multilabel import ONE_LABEL, named_once
from unshortcut.tasks.scoring import log_odds

_UNLEARNT = "constant"  # the method of a label that could not be learnt
_FEWEST_ROWS = 2  # with and without the label: one to train on while another is held out
_RARE = 20  # below this, a method's refusal is put down to the label and not to the flags


def label_problem(problem: Problem, index: int) -> Problem:
    """The rows for which this label is known, as two classes."""
    whole = replace(problem, y=problem.y[:, index].astype(int), task=ONE_LABEL)
    return whole if (whole.y >= 0).all() else whole.take(np.flatnonzero(whole.y >= 0))


def training_counts(problem: Problem) -> np.ndarray:
    """Of a label's problem: the training rows without it, and with it."""
    return np.bincount(problem.y[problem.trains], minlength=2)


def fit_each_label(
    problem: Problem, fit_both: Callable[[Problem], tuple[FitResult, FitResult]]
) -> tuple[FitResult, FitResult]:
    """The fit and the plain model's, given what makes both for two classes."""
    labels, fits = problem.task.labels, []
    with progress("Fitting labels", len(labels)) as advance:
        for index in range(len(labels)):
            fits.append(_fit_label(label_problem(problem, index), fit_both))
            advance(1)
    if all(fit.method == _UNLEARNT for fit, _ in fits):
        raise UnshortcutError(
            "No label can be learnt: each needs training rows with it and without it. Check the "
            "label columns and the split."
        )
    ours, plain = (dict(zip(labels, side, strict=True)) for side in zip(*fits, strict=True))
    return _joined(ours, problem), _joined(plain, problem)


def _fit_label(
    problem: Problem, fit_both: Callable[[Problem], tuple[FitResult, FitResult]]
) -> tuple[FitResult, FitResult]:
    counts, cause = training_counts(problem), ""
    if counts.min() >= _FEWEST_ROWS:
        try:
            return fit_both(problem)
        except UnshortcutError as error:
            if counts.min() >= _RARE:
                raise
            cause = f" {error}"
    head = LinearHead(np.zeros((problem.X.shape[1], 2)), np.log(counts + np.array([1, 0.5])))
    warning = (
        f"Not learnt, with {counts[1]:,} training rows that have it and {counts[0]:,} that do not, "
        f"so every row gets the same probability.{cause}"
    )
    fit = FitResult(head, _UNLEARNT, warnings=(warning,))
    return fit, fit


def _joined(fits: Mapping[str, FitResult], problem: Problem) -> FitResult:
    held_out = np.full(problem.y.shape, np.nan)
    for index, fit in enumerate(fits.values()):
        if fit.held_out is not None:
            held_out[problem.y[:, index] >= 0, index] = log_odds(fit.held_out, 1)
    learnt = {label: fit for label, fit in fits.items() if fit.method != _UNLEARNT}
    first = next(iter(learnt.values()))
    kept = ("method", "balanced", "settings", "diagnostics")
    by_label = {label: {key: getattr(fit, key) for key in kept} for label, fit in fits.items()}
    settings = {
        key: value
        for key, value in first.settings.items()
        if all(np.array_equal(fit.settings.get(key), value) for fit in learnt.values())  # type: ignore[arg-type]
    }
    if any(fit.settings.get("trains_on_validation") for fit in learnt.values()):
        settings["trains_on_validation"] = True
    offsets = [0.0 if fit.offsets is None else np.diff(fit.offsets)[0] for fit in fits.values()]
    return FitResult(
        LabelsHead(tuple(fit.head for fit in fits.values())),
        next((fit.method for fit in learnt.values() if fit.method != "plain"), "plain"),
        balanced=any(fit.balanced for fit in learnt.values()),
        settings={"labels": len(fits)} | settings,
        diagnostics={"labels": by_label},
        notes=tuple(named_once({label: fit.notes for label, fit in learnt.items()})),
        warnings=tuple(named_once({label: fit.warnings for label, fit in fits.items()})),
        held_out=held_out,
        offsets=np.array(offsets) if any(offsets) else None,
    )
