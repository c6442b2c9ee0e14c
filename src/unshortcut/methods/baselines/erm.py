"""Empirical risk minimisation (Vapnik, 1991): the mean loss over the training rows."""

from unshortcut.methods.baselines.shared.judging import untold_judge
from unshortcut.methods.baselines.shared.reweighting import fit_reweighted
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import plain_weights
from unshortcut.selection.tuning import Tuner, Weigh


def fit_erm(problem: Problem, options: Options) -> Fit:
    note = "ERM minimises the mean loss, with no regard to groups."
    return fit_untold("erm", note, plain_weights, problem, options)


def fit_untold(name: str, note: str, weigh: Weigh, problem: Problem, options: Options) -> Fit:
    """ERM on weighted rows, tuned by ordinary validation unless another rule is named."""
    tuner = Tuner(problem.without_attributes(), options.scale)
    judge = untold_judge(tuner, problem, options, "in-domain")
    return fit_reweighted(name, note, tuner, judge, options.alphas(), [({}, weigh)])
