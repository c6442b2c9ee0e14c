"""The plain model, and the same head with classes and groups balanced."""

import numpy as np

from unshortcut.methods.base import Method
from unshortcut.methods.regression import fit_balanced_regression, fit_plain_regression
from unshortcut.methods.settings import LearnerSettings
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.groups import balanced_weights, group_warnings, plain_weights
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
    search = GridSearch(problem, settings.scale, settings.head)
    return finish_balanced(search, choose_alpha(search, balanced_weights, settings, "groups"))


def choose_alpha(
    search: GridSearch, weighting: Weighting, settings: LearnerSettings, rule: str
) -> Choice:
    return search.choose(
        weighting, settings.alphas(search.learner.alphas), search.scorer(settings.rule(rule))
    )


def finish_balanced(search: GridSearch, choice: Choice, *notes: str) -> FitResult:
    problem = search.problem
    weight = balanced_weights(problem, problem.trains)
    head, held_out = search.refit(choice, weight)
    return FitResult(
        head,
        "balanced",
        balanced=True,
        settings={"alpha": choice.alpha},
        notes=(balancing_note(problem), *notes),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
        row_weights=weight,
    )


def balancing_note(problem: Problem) -> str:
    known = np.flatnonzero((problem.attributes[problem.trains] >= 0).any(axis=0))
    if not len(known):
        return "Every class counts equally in training."
    names = " and of ".join(problem.attribute_name(index) for index in known.tolist())
    return f"Every class counts equally in training, and within a class every value of {names}."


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
