"""Ridge regression (Hoerl and Kennard, 1970), which is also a regression's plain model."""

from dataclasses import replace

from unshortcut.methods.grit.regression import fit_ridge
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem


def fit_named_ridge(problem: Problem, options: Options) -> Fit:
    note = "Ridge regression minimises the mean squared error, with a penalty on the weights."
    return replace(fit_ridge(problem, options), method="ridge", notes=(note,))
