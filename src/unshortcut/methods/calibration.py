"""Probabilities at the real class rates, for a fit that counted the classes equally."""

from dataclasses import replace

import numpy as np

from unshortcut.core.groups import equalise
from unshortcut.core.problem import Problem
from unshortcut.core.rates import shift_to_rates
from unshortcut.methods.base import FitResult
from unshortcut.methods.notes import ordinary_rows


def at_real_rates(problem: Problem, fit: FitResult) -> FitResult:
    """Shift a balanced fit's scores to the real class rates. `offsets` keep its predictions."""
    if not (fit.balanced and problem.task.classes):
        return fit
    rates, held_out = _class_rates(problem), fit.held_out
    shift = np.log(np.where(rates > 0, rates / rates.max(), 1))  # a fold may lack a class
    if held_out is not None and (scored := ~np.isnan(held_out[:, 0])).any():
        rows, weight = ordinary_rows(problem, scored)
        y = problem.y[rows]
        if len(np.unique(y)) == len(rates):
            shares = equalise(y, None, weight) * rates[y] * len(rates)
            shift = shift_to_rates(held_out[rows], shares, rates)
    return replace(fit.shifted(shift), offsets=-shift)


def answering_evenly(problem: Problem, fit: FitResult) -> FitResult:
    """A fit at the real rates, with the offsets that make its answers count classes equally."""
    rates = _class_rates(problem)
    return replace(fit, balanced=True, offsets=-np.log(np.where(rates > 0, rates, 1)))


def _class_rates(problem: Problem) -> np.ndarray:
    counts = np.bincount(problem.y, problem.weight * problem.trains, problem.n_classes)
    return counts / counts.sum()
