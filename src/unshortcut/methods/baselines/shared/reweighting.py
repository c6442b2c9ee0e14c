"""Baselines that only weight the rows, and so can use the exact logistic solver."""

from collections.abc import Sequence

import numpy as np

from unshortcut.heads.linear.logistic import fit_logistic
from unshortcut.methods.baselines.shared.learner import Setting
from unshortcut.problem import Fit, Problem
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner, Weigh


def fit_reweighted(
    name: str,
    note: str,
    tuner: Tuner,
    judge: Judge,
    alphas: Sequence[float],
    weighings: Sequence[tuple[Setting, Weigh]],
    *,
    balanced: bool = False,
) -> Fit:
    """Choose a weighing and a penalty out of fold, then fit on all training rows."""
    choices = [tuner.choose(weigh, alphas, judge) for _, weigh in weighings]
    best = int(np.argmax([choice.best_scores[0] for choice in choices]))
    setting, weigh = weighings[best]
    weight = weigh(tuner.problem, tuner.problem.trains)
    head, held_out = tuner.finish(choices[best], weight)
    settings = {**setting, "alpha": choices[best].alpha, "selection": judge.rule}
    return Fit(head, name, balanced, settings, notes=(note,), held_out=held_out, row_weights=weight)


def first_model(problem: Problem, Z: np.ndarray, weight: np.ndarray, alpha: float) -> np.ndarray:
    """The coefficients of a first stage, with one row a class."""
    used = weight > 0
    coef = fit_logistic(Z[used], problem.y[used], problem.n_classes, weight[used], alpha)
    return coef * [[-0.5], [0.5]] if len(coef) == 1 else coef
