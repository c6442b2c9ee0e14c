"""Fitted predictors as plain arrays: what every method returns and a model file stores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kernel = Literal["linear", "rbf", "poly"]
_CELLS_PER_BLOCK = 1 << 22


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Slices of rows that keep a working copy of this width small."""
    step = max(1, _CELLS_PER_BLOCK // max(1, width))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


@dataclass(frozen=True)
class LinearHead:
    """`X @ weights + bias`, on unscaled features: a logit for each class, or each target."""

    weights: np.ndarray  # (features, outputs)
    bias: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        parts = [X[rows] @ self.weights for rows in row_blocks(*X.shape)]
        return np.concatenate(parts) + self.bias


@dataclass(frozen=True)
class MLPHead:
    """One hidden layer with ReLU, on unscaled features."""

    hidden_weights: np.ndarray  # (features, hidden)
    hidden_bias: np.ndarray
    weights: np.ndarray  # (hidden, outputs)
    bias: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        hidden = LinearHead(self.hidden_weights, self.hidden_bias).scores(X)
        return np.maximum(hidden, 0) @ self.weights + self.bias


@dataclass(frozen=True)
class KernelHead:
    """A weighted sum of kernel values between a scaled row and stored landmarks."""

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


Head = LinearHead | MLPHead | KernelHead


def gram(A: np.ndarray, B: np.ndarray, kernel: Kernel, gamma: float, degree: int) -> np.ndarray:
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
