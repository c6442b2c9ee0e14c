"""Ridge regression, plain or balanced over an attribute. Each target gets its own alpha."""

from dataclasses import replace

import numpy as np

from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.ridge import ridge_path
from unshortcut.methods.settings import AlphaSettings
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.folds import Fold, cross_fit
from unshortcut.selection.groups import balanced_weights
from unshortcut.selection.search import Candidates, GridSearch

# Spectra carry their signal in directions of very little variance, so the grid runs far down.
RIDGE_ALPHAS = tuple(np.logspace(1, -9, 21).tolist())


class RidgeGrid:
    """Every candidate restriction at every alpha, cross-fitted.

    `errors` holds the held-out mean squared errors, as (candidates, alphas, targets).
    """

    def __init__(
        self, search: GridSearch, settings: AlphaSettings, rule: str, candidates: Candidates = ()
    ) -> None:
        self.search, self.alphas = search, settings.alphas(RIDGE_ALPHAS)
        sample, Z = search.sample, search.Z
        shares = search.scorer(rule if sample.attributes.size else "in-domain").shares
        self.variance = shares @ np.square(sample.y - shares @ sample.y)

        def fit(fold: Fold) -> np.ndarray:
            restrictions = [by_fold[fold.index] for by_fold in candidates] or [None]
            weight = balanced_weights(sample, fold.train)
            return ridge_path(Z, sample.y, weight, restrictions, self.alphas)

        self.coefs = cross_fit(search.folds, fit)
        self.errors = np.zeros(self.coefs.models[0].shape[:-1])
        for coefs, fold in self.coefs:
            held = Z[fold.held].T.astype(float)
            for errors, coef in zip(self.errors, coefs, strict=True):
                residuals = coef[..., :-1] @ held + coef[..., -1:] - sample.y[fold.held].T
                errors += np.square(residuals) @ shares[fold.held]

    def choose(self, losses: np.ndarray) -> tuple[int, np.ndarray]:
        """The candidate of least mean loss relative to the variance, and each target's alpha."""
        relative = (losses / np.where(self.variance > 0, self.variance, 1)).round(12)
        candidate = int(np.argmin(relative.min(axis=1).mean(axis=1)))
        return candidate, relative[candidate].argmin(axis=0)

    def refit(
        self, candidate: int, strengths: np.ndarray, restriction: Restriction | None = None
    ) -> FitResult:
        search, problem, targets = self.search, self.search.problem, np.arange(len(strengths))

        def predict(coefs: np.ndarray, fold: Fold) -> np.ndarray:
            coef = coefs[candidate, strengths, targets]
            return search.Z[fold.held] @ coef[:, :-1].T + coef[:, -1]

        weight = balanced_weights(problem, problem.trains)
        path = ridge_path(search.scaled(problem.X), problem.y, weight, [restriction], self.alphas)
        alphas = [self.alphas[strength] for strength in strengths]
        note = "Every value of the attribute counts equally."
        return FitResult(
            search.scaler.head(path[0, strengths, targets], n_classes=0),
            "balanced",
            settings={"alpha": alphas[0] if len(alphas) == 1 else alphas},
            notes=(note,) if problem.attributes.size else (),
            held_out=search.to_all_rows(self.coefs.held_out(predict)),
        )


def fit_balanced_ridge(problem: Problem, settings: AlphaSettings) -> FitResult:
    grid = RidgeGrid(GridSearch(problem, settings.scale), settings, settings.rule("groups"))
    return grid.refit(*grid.choose(grid.errors))


def fit_ridge(problem: Problem, settings: AlphaSettings) -> FitResult:
    """The plain model of a regression."""
    return replace(fit_balanced_ridge(problem.without_attributes(), settings), method="plain")
