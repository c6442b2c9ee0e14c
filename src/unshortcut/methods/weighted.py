"""The plain model, and the same head with classes and groups balanced."""

import numpy as np

from unshortcut.heads.linear.logistic import SPARE_ALPHAS
from unshortcut.methods.balance import Balance, equal_groups
from unshortcut.methods.base import Method
from unshortcut.methods.regression import fit_balanced_regression, fit_plain_regression
from unshortcut.methods.settings import LearnerSettings
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.groups import group_warnings, plain_weights
from unshortcut.selection.search import Choice, GridSearch, Weighting


def fit_plain(problem: Problem, settings: LearnerSettings) -> FitResult:
    """The ordinary model: unweighted, and tuned by ordinary validation."""
    if settings.selection != "oracle":
        problem = problem.without_attributes()
    search = GridSearch(problem, settings.scale, settings.head)
    choice = choose_alpha(search, plain_weights, settings, "in-domain")
    weight = plain_weights(problem, problem.trains)
    head, held_out = search.refit(choice, weight)
    return FitResult(head, "plain", settings={"alpha": choice.alpha}, held_out=held_out)


def fit_balanced(problem: Problem, settings: LearnerSettings) -> FitResult:
    """Classes count equally, and so do the attribute's values within each class."""
    return balanced_model(GridSearch(problem, settings.scale, settings.head), settings)


def balanced_model(search: GridSearch, settings: LearnerSettings) -> FitResult:
    balance = equal_groups(search.problem)
    choice = choose_alpha(search, balance.weighting, settings, "groups")
    return finish_balanced(search, choice, balance)


def choose_alpha(
    search: GridSearch,
    weighting: Weighting,
    settings: LearnerSettings,
    rule: str,
    offsets: np.ndarray | None = None,
) -> Choice:
    return search.choose(
        weighting,
        settings.alphas(search.learner.alphas),
        search.smooth_scorer(settings.rule(rule)),
        offsets=offsets,
        spare_alphas=SPARE_ALPHAS if settings.alpha is None and search.learner.is_linear else (),
    )


def finish_balanced(search: GridSearch, choice: Choice, balance: Balance, *notes: str) -> FitResult:
    head, held_out = search.refit(choice, balance.weight)
    return FitResult(
        head,
        "balanced",
        balanced=True,
        settings={"alpha": choice.alpha},
        notes=(balance.note, *notes),
        warnings=tuple(group_warnings(search.problem, has_pairs=False)),
        held_out=held_out,
        row_weights=balance.row_weights,
    )


PLAIN = Method(
    "plain",
    {"classification": fit_plain, "regression": fit_plain_regression},
    settings=LearnerSettings,
)
BALANCED = Method(
    "balanced",
    {"classification": fit_balanced, "regression": fit_balanced_regression},
    settings=LearnerSettings,
    compared_with=("attribute",),
)
