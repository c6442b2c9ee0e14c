"""ERM on a random half of the rows: what having less data does, with no choice of which."""

import numpy as np

from unshortcut.methods.baselines.erm import fit_untold
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import deal


def random_half(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Weights that keep half of each class's units."""
    weight = problem.weight * rows
    weight[rows] *= deal(problem.units[rows], problem.y[rows], problem.seed + 3) % 2 == 0
    lost = np.bincount(problem.y, weight)[problem.y] == 0  # a class of one unit
    return np.where(lost, problem.weight * rows, weight)


def fit_random_subset(problem: Problem, options: Options) -> Fit:
    note = "The model is trained on a random half of each class."
    return fit_untold("random-subset", note, random_half, problem, options)
