"""The default method: what the user knows picks another. FSR can do harm, so it is never picked."""

from unshortcut.methods.balance import Balance, overlap
from unshortcut.methods.base import Method
from unshortcut.methods.finetuning import FINETUNED_AUTO
from unshortcut.methods.grit.matched import fit_attribute
from unshortcut.methods.grit.method import fit_grit
from unshortcut.methods.grit.regression import fit_grit_regression
from unshortcut.methods.grit.settings import GritSettings
from unshortcut.methods.regression import fit_balanced_regression, fit_plain_regression
from unshortcut.methods.weighted import fit_plain
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.search import GridSearch


class AutoSettings(GritSettings):
    def balancing(self, search: GridSearch) -> Balance:
        if not self.balance:
            return super().balancing(search)
        # Offsets fade under a strong penalty, so they need a free choice of alpha.
        return overlap(search, with_offsets=self.alpha is None)


def _classify(problem: Problem, settings: AutoSettings) -> FitResult:
    if problem.pairs is not None:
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
