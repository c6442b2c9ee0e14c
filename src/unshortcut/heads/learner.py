"""A learner fits one kind of head to weighted rows. Methods choose the weights and projection.

`Learner.fit` gives a `ScaledModel`, of centred and scaled features. The one that wins a search
becomes a `Head`, which takes the features as they come and can be stored and exported.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unshortcut.core.tasks.base import Task
from unshortcut.heads.base import Head
from unshortcut.heads.scaling import Scaler
from unshortcut.utils.onnx import Graph

_UNTOUCHED = 1e-7  # a feature with less of the directions in it than this has only rounding
_GRAIN = 1e-4  # of a feature's size: far above float32's rounding, and far below any signal


@dataclass(frozen=True)
class Restriction:
    """Forbids orthonormal `directions`, or adds ½ Σ stiffness·(w·direction)² to the loss.

    A direction of infinite stiffness is forbidden.
    """

    directions: np.ndarray  # (rank, features)
    stiffness: np.ndarray | None = None

    def project(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self.directions.T) @ self.directions

    @cached_property
    def forbidden(self) -> "Restriction":
        stiffness = self.stiffness
        return self if stiffness is None else Restriction(self.directions[np.isinf(stiffness)])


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
    typical_alpha = 1e-3  # at which candidates are compared, if the full grid costs too much
    # True promises a penalised linear model, cheap enough to fit by the hundred. It must then use
    # `ScaledRows.offsets` and pay a `Restriction.stiffness`, and it may get rotated features.
    is_linear = False

    def with_categories(self, categories: Sequence[slice]) -> "Learner":
        """For a table in which these runs of one-hot features are each one column."""
        return self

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

        Weights have any scale, and in a fold a whole class may have none. Regression may get an
        alpha for each target. `similar` models are a warm start.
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


@dataclass(frozen=True)
class Projection:
    """Projects, and then rounds the features that this changed.

    What floating point leaves of a removed feature still follows that feature, and trees can
    split on a difference of any size.
    """

    directions: np.ndarray  # (rank, features)
    grain: np.ndarray  # the step to which each feature is rounded; 0 for one that is untouched

    @classmethod
    def of(cls, restriction: Restriction | None, Z: np.ndarray) -> "Projection":
        if restriction is None:
            return cls(np.empty((0, Z.shape[1])), np.zeros(Z.shape[1]))
        assert restriction.stiffness is None, "only a linear model can pay a penalty"
        share = np.linalg.norm(restriction.directions, axis=0)
        size = np.sqrt(np.einsum("ij,ij->j", Z, Z, dtype=float) / len(Z))
        touched = share > _UNTOUCHED
        grain = _GRAIN * (size + share * (np.linalg.norm(size[touched]) or 1))
        return cls(restriction.directions * touched, grain * touched)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        if not len(self.directions):
            return Z
        step = np.where(self.grain > 0, self.grain, 1)
        projected = Z - (Z @ self.directions.T) @ self.directions
        return np.where(self.grain > 0, np.round(projected / step) * step, Z)

    def to_onnx(self, graph: Graph, Z: str) -> str:
        if not len(self.directions):
            return Z
        step = np.where(self.grain > 0, self.grain, 1)
        along = graph.op("MatMul", graph.op("MatMul", Z, self.directions.T), self.directions)
        steps = graph.op("Round", graph.op("Div", graph.op("Sub", Z, along), step))
        return graph.op("Where", self.grain > 0, graph.op("Mul", steps, step), Z)
