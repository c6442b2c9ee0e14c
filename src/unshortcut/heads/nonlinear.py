"""Heads that only a named method makes: a sum of kernel values, and a one-layer ReLU network."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unshortcut.heads.base import AffineHead, LinearHead
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.onnx import Graph

Kernel = Literal["linear", "rbf", "poly"]


@dataclass(frozen=True)
class KernelHead(AffineHead):
    name = "kernel"

    center: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray  # (landmarks, features), already scaled
    weights: np.ndarray  # (landmarks, outputs)
    bias: np.ndarray
    kernel: Kernel
    gamma: float
    degree: int

    def scores(self, X: np.ndarray) -> np.ndarray:
        def block(rows: slice) -> np.ndarray:
            scaled = (X[rows] - self.center) / self.scale
            return gram(scaled, self.landmarks, self.kernel, self.gamma, self.degree) @ self.weights

        blocks = row_blocks(len(X), max(self.landmarks.shape))
        return np.concatenate([block(rows) for rows in blocks]) + self.bias

    def to_onnx(self, graph: Graph, X: str) -> str:
        center, scale = np.asarray(self.center, "f8"), np.asarray(self.scale, "f8")
        scaled = graph.op("Div", graph.op("Sub", X, center), scale)
        return graph.affine(self._onnx_gram(graph, scaled), self.weights, self.bias)

    def _onnx_gram(self, graph: Graph, Z: str) -> str:
        landmarks, gamma = self.landmarks.astype("f8"), np.float64(self.gamma)
        products = graph.op("MatMul", Z, landmarks.T)
        if self.kernel == "linear":
            return products
        if self.kernel == "poly":
            base = graph.op("Add", graph.op("Mul", products, gamma), np.float64(1))
            return graph.op("Pow", base, np.float64(self.degree))
        norms = graph.op("ReduceSumSquare", Z, np.array([1], "i8"))
        lengths = graph.op("Add", norms, (landmarks**2).sum(axis=1))
        distances = graph.op("Sub", lengths, graph.op("Add", products, products))
        return graph.op("Exp", graph.op("Mul", graph.op("Max", distances, np.float64(0)), -gamma))


def gram(A: np.ndarray, B: np.ndarray, kernel: Kernel, gamma: float, degree: int) -> np.ndarray:
    """The kernel's value for each row of A with each row of B."""
    products = A @ B.T
    if kernel == "linear":
        return products
    if kernel == "poly":
        return (gamma * products + 1) ** degree
    products *= 2
    products -= np.einsum("ij,ij->i", A, A)[:, None]
    products -= np.einsum("ij,ij->i", B, B)
    products *= gamma
    return np.exp(np.minimum(products, 0, out=products), out=products)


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
