"""Centring and scaling, so that one grid of regularisation strengths suits any features."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from unshortcut.core.recipe import SCALES
from unshortcut.heads.base import LinearHead
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.errors import check_choice

# Ranges further than this from the median column's are taken to be in other units.
_WIDEST, _NARROWEST = 100.0, 1e-3
_FEWEST_COLUMNS = 200  # a narrower table is quick as it is
_MOST_AXES = 1500  # finding them takes a time that grows with the square of their number


@dataclass(frozen=True)
class Scaler:
    """Maps rows to mean zero and a mean squared norm of 1."""

    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, weight: np.ndarray | None = None, mode: str = "auto") -> "Scaler":
        """`global` uses one scale, `columns` one each, `auto` one but for columns far off it."""
        check_choice("scale", mode, SCALES)
        weight = np.ones(len(X)) if weight is None else weight
        center, variance, spread = _moments(X, weight / weight.sum())
        varies = spread > 0
        variance[~varies] = 0
        unit = np.ones(X.shape[1])
        if mode == "columns":
            unit[varies] = np.sqrt(variance[varies])
        elif mode == "auto" and varies.any():
            relative = spread / np.quantile(spread[varies], 0.5, method="lower")
            other_units = varies & ((relative > _WIDEST) | (relative < _NARROWEST))
            unit[other_units] = relative[other_units]
        return cls(center, unit * (np.sqrt((variance / unit**2).sum()) or 1.0))

    @property
    def width(self) -> int:
        """The number of columns that `transform` gives."""
        return len(self.scale)

    def reduce(self, vectors: np.ndarray) -> np.ndarray:
        """From a value for each scaled feature to one for each column that `transform` gives."""
        return vectors

    def expand(self, vectors: np.ndarray) -> np.ndarray:
        """The reverse of `reduce`."""
        return vectors

    def transform(self, X: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        Z = np.empty(X.shape, dtype)
        for rows in row_blocks(len(X), 16 * X.shape[1]):
            np.divide(X[rows] - self.center, self.scale, out=Z[rows], casting="same_kind")
        return Z

    def head(self, coef: np.ndarray, n_classes: int) -> LinearHead:
        """The predictor on unscaled features that equals `coef` on scaled ones."""
        weights = (self.expand(coef[:, :-1]) / self.scale).T
        bias = coef[:, -1] - self.center @ weights
        if n_classes == 2:
            return LinearHead(weights * [-0.5, 0.5], bias * [-0.5, 0.5])
        return LinearHead(np.ascontiguousarray(weights), bias)


def _moments(X: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, variance and range, over the rows that have weight."""
    # Measuring from a real row keeps a large offset from swamping a small variance.
    origin = X[np.argmax(share)].astype(np.float64)
    mean, square, low, high = np.zeros((4, X.shape[1]))
    for rows in row_blocks(len(X), 16 * X.shape[1]):
        used = share[rows] > 0
        block, block_share = X[rows][used] - origin, share[rows][used]
        mean += block_share @ block
        low = np.minimum(low, block.min(axis=0, initial=0))
        high = np.maximum(high, block.max(axis=0, initial=0))
        square += block_share @ np.square(block, out=block)
    return origin + mean, np.maximum(square - mean**2, 0), high - low


@dataclass(frozen=True)
class SpanScaler(Scaler):
    """Scales rows, and gives their coordinates along `axes`."""

    axes: np.ndarray  # (features, axes), orthonormal

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def reduce(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.axes

    def expand(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.axes.T

    def transform(self, X: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        parts = [self.reduce((X[rows] - self.center) / self.scale) for rows in row_blocks(*X.shape)]
        return np.concatenate(parts, dtype=dtype)


def in_span(scaler: Scaler, X: np.ndarray, sides: tuple[np.ndarray, ...] = ()) -> Scaler:
    """The scaler, on axes that span these rows and the differences of pairs, if that saves work."""
    n_axes = len(X) + (len(sides[0]) if sides else 0)
    if X.shape[1] < max(_FEWEST_COLUMNS, 2 * n_axes) or n_axes > _MOST_AXES:
        return scaler
    vectors = np.empty((n_axes, X.shape[1]))
    np.subtract(X, scaler.center, out=vectors[: len(X)])
    if sides:
        np.subtract(sides[0], sides[1], out=vectors[len(X) :], dtype=float)
    vectors /= scaler.scale
    axes, _ = scipy.linalg.qr(vectors.T, overwrite_a=True, mode="economic", check_finite=False)
    return SpanScaler(scaler.center, scaler.scale, axes)
