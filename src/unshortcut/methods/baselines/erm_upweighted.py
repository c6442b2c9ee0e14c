"""ERM with upweighting (Sagawa et al., 2020): each row counts inversely to its group's size."""

import numpy as np

from unshortcut.methods.baselines.shared.cells import known_groups
from unshortcut.methods.baselines.shared.judging import make_judge
from unshortcut.methods.baselines.shared.reweighting import fit_reweighted
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import equalise
from unshortcut.selection.tuning import Tuner


def equal_groups(problem: Problem, rows: np.ndarray) -> np.ndarray:
    return equalise(np.zeros(len(problem), int), known_groups(problem), problem.weight * rows)


def fit_upweighted(problem: Problem, options: Options) -> Fit:
    tuner = Tuner(problem, options.scale)
    return fit_reweighted(
        "erm-upweighted",
        "Every group of label and attribute counts equally in training.",
        tuner,
        make_judge(tuner, options, "groups"),
        options.alphas(),
        [({}, equal_groups)],
        balanced=True,
    )
