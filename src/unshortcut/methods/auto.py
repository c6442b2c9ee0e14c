"""The default method: GRIT with pairs, balancing with an attribute, or else the plain model.

FSR can do harm, so it is never picked.
"""

from unshortcut.core.problem import Problem
from unshortcut.methods.balancing import fit_balanced_regression, fit_plain, fit_plain_regression
from unshortcut.methods.base import FINETUNED_AUTO, FitResult, Method
from unshortcut.methods.grit.matched import fit_attribute
from unshortcut.methods.grit.method import fit_grit, fit_grit_regression
from unshortcut.methods.grit.noisy import NoisyPairSettings, are_noisy_copies, fit_noisy_pairs
from unshortcut.methods.grit.subspace import AutoSettings


def _classify(problem: Problem, settings: AutoSettings) -> FitResult:
    if problem.pairs is not None:
        is_free = settings.rank is None and settings.pair_penalty is None
        if is_free and settings.head == "linear" and are_noisy_copies(problem.pairs):
            return fit_noisy_pairs(problem, NoisyPairSettings(**vars(settings)))
        return fit_grit(problem, settings)
    return (fit_attribute if problem.has_attribute else fit_plain)(problem, settings)


def _regress(problem: Problem, settings: AutoSettings) -> FitResult:
    if problem.pairs is not None:
        return fit_grit_regression(problem, settings)
    return (fit_balanced_regression if problem.has_attribute else fit_plain_regression)(
        problem, settings
    )


AUTO = Method(
    "auto",
    {"classification": _classify, "regression": _regress},
    settings=AutoSettings,
    may_use=("pairs",),
    compared_with=("pairs", "attribute"),
    finetuning=FINETUNED_AUTO,
)
