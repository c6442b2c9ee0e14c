"""A head with one hidden layer of ReLU units."""

from dataclasses import dataclass

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.head import AffineHead
from unshortcut.heads.linear.head import LinearHead


@dataclass(frozen=True)
class MLPHead(AffineHead):
    name = "mlp"

    hidden_weights: np.ndarray  # (features, hidden)
    hidden_bias: np.ndarray
    weights: np.ndarray  # (hidden, outputs)
    bias: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        hidden = LinearHead(self.hidden_weights, self.hidden_bias).scores(X)
        return np.maximum(hidden, 0) @ self.weights + self.bias

    def to_onnx(self, graph: Graph, X: str) -> str:
        hidden = graph.affine(X, self.hidden_weights, self.hidden_bias)
        return graph.affine(graph.op("Max", hidden, np.float64(0)), self.weights, self.bias)
