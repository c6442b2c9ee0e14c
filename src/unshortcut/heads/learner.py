"""A learner fits one kind of head to weighted rows. Methods choose the weights and projection."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.heads.head import Head
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.tasks import Task

Candidates = Sequence[Sequence[Restriction | None]]  # a restriction for each candidate and fold


@dataclass(frozen=True)
class ScaledRows:
    Z: np.ndarray  # the features, after the learner's scaler
    y: np.ndarray
    task: Task
    # (rows, classes), added to the scores in training only. Only a linear learner is given any.
    offsets: np.ndarray | None = None


class ScaledModel(ABC):
    """A fitted model of scaled rows. A search makes hundreds, and one of them becomes a head."""

    @abstractmethod
    def scores(self, Z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def head(self, scaler: Scaler, factor: float = 1.0) -> Head:
        """The head that gives `factor` times these scores, from unscaled features."""

    def shifts(self, Z: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """How far the scores of pairs' first sides `Z` lie from those of their second sides."""
        return self.scores(Z) - self.scores(Z - differences)


class Learner(ABC):
    # The regularisation strengths to choose among, strongest first. Their meaning is the learner's.
    alphas: Sequence[float]
    typical_alpha = 1e-3  # where candidates meet when trying each at every alpha costs too much
    # Only linear models can be averaged, offset or penalised, and fitted by the hundred.
    is_linear = True

    def scaler(self, X: np.ndarray, weight: np.ndarray, mode: str) -> Scaler:
        return Scaler.fit(X, weight, mode)

    @abstractmethod
    def fit(
        self,
        rows: ScaledRows,
        weight: np.ndarray,
        alpha: float | Sequence[float],
        restriction: Restriction | None = None,
        similar: Sequence[ScaledModel] = (),
    ) -> ScaledModel:
        """A model of the rows that have weight, which does not use the restricted directions.

        A restriction with a stiffness is a penalty, which only a linear model can pay: refuse it,
        or project. Regression may get an alpha for each target. `similar` models are a warm start.
        """

    def path(
        self, rows: ScaledRows, weights: np.ndarray, candidates: Candidates, alphas: Sequence[float]
    ) -> Iterator[list[list[ScaledModel]]]:
        """For each alpha in turn, a model for each candidate and fold. Override it to be faster.

        `weights` is (folds, rows).
        """
        for alpha in alphas:
            yield [
                [self.fit(rows, w, alpha, r) for w, r in zip(weights, by_fold, strict=True)]
                for by_fold in candidates
            ]
