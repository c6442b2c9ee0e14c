"""Removing directions from scaled rows, for a learner that would notice the slightest trace."""

from dataclasses import dataclass

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.linear.restriction import Restriction

_UNTOUCHED = 1e-7  # a feature with less of the directions in it than this has only rounding
_GRAIN = 1e-4  # of a feature's size: far above float32's rounding, and far below any signal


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
