"""The linear head."""

from dataclasses import dataclass

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.head import AffineHead, row_blocks


@dataclass(frozen=True)
class LinearHead(AffineHead):
    name = "linear"

    weights: np.ndarray  # (features, outputs)
    bias: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        parts = [X[rows] @ self.weights for rows in row_blocks(*X.shape)]
        return np.concatenate(parts) + self.bias

    def to_onnx(self, graph: Graph, X: str) -> str:
        return graph.affine(X, self.weights, self.bias)
