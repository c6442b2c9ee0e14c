"""The plain model, and the same head with classes and groups balanced."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unshortcut.core.groups import balanced_weights, group_warnings, plain_weights
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import CrossFit, Fold
from unshortcut.heads.learner import Candidates, Restriction, ScaledModel, ScaledRows
from unshortcut.heads.logistic import SPARE_ALPHAS
from unshortcut.heads.search import Choice, GridSearch, Weighting
from unshortcut.methods.base import FitResult, Method
from unshortcut.methods.settings import Balance, LearnerSettings, equal_groups


def fit_plain(problem: Problem, settings: LearnerSettings) -> FitResult:
    """The ordinary model: unweighted, and tuned by ordinary validation."""
    if settings.selection != "oracle":
        problem = problem.without_attributes()
    search = GridSearch(problem, settings.scale, settings.head)
    choice = choose_alpha(search, plain_weights, settings, "in-domain")
    weight = plain_weights(problem, problem.trains)
    head, held_out = search.refit(choice, weight)
    return FitResult(
        head,
        "plain",
        settings={"alpha": choice.alpha},
        held_out=held_out,
    )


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


class RegressionGrid:
    """Every candidate restriction at every alpha, cross-fitted.

    `errors` holds the held-out mean squared errors, as (candidates, alphas, targets).
    """

    def __init__(
        self, search: GridSearch, settings: LearnerSettings, rule: str, candidates: Candidates = ()
    ) -> None:
        self.search, self.alphas = search, settings.alphas(search.learner.alphas)
        y, rows = search.sample.y, ScaledRows(search.Z, search.sample.y, search.sample.task)
        shares = search.scorer(rule if search.sample.attributes.size else "in-domain").shares
        self.variance = shares @ np.square(y - shares @ y)
        weights = search.fold_weights(balanced_weights)
        path = search.learner.path(
            rows, weights, candidates or [[None] * len(weights)], self.alphas
        )
        # A fold's "model" here is its whole grid of them, as (alphas, candidates).
        self.grids = CrossFit(search.folds, list(np.moveaxis(np.array(list(path), object), -1, 0)))

        def squared_errors(models: Sequence[ScaledModel], fold: Fold) -> list[np.ndarray]:
            Z, targets = search.Z[fold.held].astype(float), y[fold.held]
            return [shares[fold.held] @ np.square(model.scores(Z) - targets) for model in models]

        self.errors = self.total(squared_errors)

    def total(
        self, measure: Callable[[Sequence[ScaledModel], Fold], list[np.ndarray]]
    ) -> np.ndarray:
        """A figure for each model and target, summed over folds: (candidates, alphas, targets)."""
        by_fold = [np.reshape(measure(g.T.ravel(), f), (*g.T.shape, -1)) for g, f in self.grids]
        return np.sum(by_fold, axis=0)

    def choose(self, losses: np.ndarray) -> tuple[int, np.ndarray]:
        """The candidate of least mean loss relative to the variance, and each target's alpha."""
        relative = (losses / np.where(self.variance > 0, self.variance, 1)).round(12)
        candidate = int(np.argmin(relative.min(axis=1).mean(axis=1)))
        return candidate, relative[candidate].argmin(axis=0)

    def refit(
        self, candidate: int, strengths: np.ndarray, restriction: Restriction | None = None
    ) -> FitResult:
        search, problem = self.search, self.search.problem

        def predict(grid: np.ndarray, fold: Fold) -> np.ndarray:
            Z = search.Z[fold.held].astype(float)
            scores = {at: grid[at, candidate].scores(Z) for at in set(strengths)}
            return np.transpose([scores[at][:, target] for target, at in enumerate(strengths)])

        alphas = [self.alphas[strength] for strength in strengths]
        rows = ScaledRows(search.scaled(problem.X), problem.y, problem.task)
        weight = balanced_weights(problem, problem.trains)
        note = "Every value of the attribute counts equally."
        return FitResult(
            search.learner.fit(rows, weight, alphas, restriction).head(search.scaler),
            "balanced",
            settings={"alpha": alphas[0] if len(alphas) == 1 else alphas},
            notes=(note,) if problem.attributes.size else (),
            held_out=search.to_all_rows(self.grids.held_out(predict)),
        )


def fit_balanced_regression(problem: Problem, settings: LearnerSettings) -> FitResult:
    search = GridSearch(problem, settings.scale, settings.head)
    grid = RegressionGrid(search, settings, settings.rule("groups"))
    return grid.refit(*grid.choose(grid.errors))


def fit_plain_regression(problem: Problem, settings: LearnerSettings) -> FitResult:
    return replace(fit_balanced_regression(problem.without_attributes(), settings), method="plain")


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
