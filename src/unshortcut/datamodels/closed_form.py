"""The linear head's datamodels without sampling: its influence function.

The Hessian is exact along the directions in which the features vary most. Along the rest it is
taken to be diagonal in the eigenvectors of its two Kronecker factors, one over classes and one
over features. With two classes that is exact too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from unshortcut.datamodels.matrices import Factored, Metric, Side, row_kronecker
from unshortcut.datamodels.subsets import FullFit
from unshortcut.heads.logistic import fit_logistic, logits
from unshortcut.heads.scaling import Scaler, in_span
from unshortcut.utils.arrays import row_blocks, svd
from unshortcut.utils.threads import spread

_CORE_DIRECTIONS, _CORE_COEFFICIENTS = 64, 1024
_LEAST_CURVATURE = 1e-8


@dataclass(frozen=True)
class Basis:
    """Maps raw features to the coordinates of a `FullFit`."""

    scaler: Scaler
    center: np.ndarray
    axes: np.ndarray

    def transform(self, X: np.ndarray) -> np.ndarray:
        Z = np.ones((len(X), self.axes.shape[1] + 1), np.float32)

        def fill(rows: slice) -> None:
            Z[rows, :-1] = (self.scaler.transform(X[rows]) - self.center) @ self.axes

        list(spread(fill, row_blocks(*X.shape)))
        return Z


def fit_full(
    X: np.ndarray, y: np.ndarray, n_classes: int, weight: np.ndarray, alpha: float
) -> tuple[Basis, FullFit]:
    scaler = in_span(Scaler.fit(X, weight), X)
    scaled = scaler.transform(X)
    coef = fit_logistic(scaled, y, n_classes, weight, alpha)
    share = (weight / weight.sum()).astype(np.float32)
    probabilities = softmax(logits(scaled, coef).astype(np.float32), axis=1)
    contrasts = _class_axes(probabilities, share)
    variances = probabilities @ contrasts**2 - (probabilities @ contrasts) ** 2
    curvature = share[:, None] * variances.clip(_LEAST_CURVATURE)
    basis = Basis(scaler, *_feature_axes(scaled, curvature.sum(axis=1)))
    del scaled  # so that only one copy of the features is held
    Z = basis.transform(X)

    penalty = np.float32(alpha) * (np.arange(Z.shape[1]) < Z.shape[1] - 1)
    diagonal = 1 / (
        sum(curvature[rows].T @ Z[rows] ** 2 for rows in row_blocks(*Z.shape)) + penalty
    )
    width = 1 if n_classes == 2 else np.clip(_CORE_COEFFICIENTS // n_classes, 1, _CORE_DIRECTIONS)
    diagonal[:, -width:] = 0
    core = _hessian(Z[:, -width:], probabilities, share, contrasts)
    core += np.diag(np.tile(penalty[-width:] + _LEAST_CURVATURE, n_classes - 1))
    if n_classes > 2:
        coef = contrasts.T @ coef
    W, intercept = coef[:, :-1], coef[:, -1]
    coef = np.column_stack([W @ basis.axes, intercept + W @ basis.center]).astype(np.float32)
    return basis, FullFit(
        Z, y, share, alpha, contrasts, coef, np.linalg.inv(core).astype(np.float32), diagonal
    )


def _hessian(
    Z: np.ndarray, probabilities: np.ndarray, share: np.ndarray, contrasts: np.ndarray
) -> np.ndarray:
    """Of the mean loss. In float64, since it is a small difference where a model is sure."""
    size = contrasts.shape[1] * Z.shape[1]
    by_class, of_mean = np.zeros((len(contrasts), Z.shape[1], Z.shape[1])), np.zeros((size, size))
    for rows in row_blocks(len(Z), 4 * size):
        z = Z[rows] * np.sqrt(share[rows], dtype=float)[:, None]
        p = probabilities[rows] / probabilities[rows].sum(axis=1, keepdims=True, dtype=float)
        by_class += (row_kronecker(p, z).T @ z).reshape(by_class.shape)
        mean = row_kronecker(p @ contrasts, z)
        of_mean += mean.T @ mean
    Q = contrasts.astype(float)
    return np.einsum("ka,kb,kij->aibj", Q, Q, by_class, optimize=True).reshape(size, size) - of_mean


def _class_axes(probabilities: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Directions of the logits that sum to zero, and on average do not interact."""
    if probabilities.shape[1] == 2:
        return np.array([[-0.5], [0.5]], np.float32)
    factor = np.diag(share @ probabilities) - (probabilities.T * share) @ probabilities
    contrasts = helmert(probabilities.shape[1]).T
    return (contrasts @ np.linalg.eigh(contrasts.T @ factor @ contrasts)[1]).astype(np.float32)


def _feature_axes(Z: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, which sets the intercept apart, and principal axes, largest last."""
    share = curvature / curvature.sum()
    center = share @ Z

    def weighted(rows: slice) -> np.ndarray:
        return (Z[rows] - center) * np.sqrt(share[rows])[:, None]

    if len(Z) < Z.shape[1]:  # no model leaves the span of the rows
        return center, svd(weighted(slice(None)))[2][::-1].T.copy()

    def square(rows: slice) -> np.ndarray:
        block = weighted(rows)
        return block.T @ block

    moment = sum(spread(square, row_blocks(*Z.shape)), np.zeros((Z.shape[1],) * 2))
    return center, np.linalg.eigh(moment)[1].astype(np.float32)


@dataclass(frozen=True)
class ClosedForm:
    full: FullFit
    matrix: Factored
    drift: np.ndarray  # how the coefficients move when the loss gains weight on the penalty

    @classmethod
    def of(cls, full: FullFit) -> "ClosedForm":
        # In a half of the rows, each has twice its share of the loss. It takes that share from
        # the others, whose mean gradient is the `extra` term.
        share = 2 * full.weight
        probabilities = softmax(full.Z @ full.coef.T @ full.contrasts.T, axis=1)
        errors = full.contrasts[full.y] - probabilities @ full.contrasts
        sources = Side(share[:, None] * errors, full.Z, -share)
        metric = Metric.of(full.inverse_diagonal, full.inverse_core)
        every_row = np.arange(len(share))
        drift = metric.apply(sources.total(np.full((1, len(share)), 0.5, np.float32), every_row))
        targets = _margin_gradients(full, drift, full.Z, full.y)
        return cls(full, Factored(targets, sources, metric), drift)

    def influence(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        targets = _margin_gradients(self.full, self.drift, Z, y)
        return self.matrix.metric.crossed(targets, self.matrix.sources)


def _margin_gradients(full: FullFit, drift: np.ndarray, Z: np.ndarray, y: np.ndarray) -> Side:
    others = Z @ full.coef.T @ full.contrasts.T
    others[np.arange(len(y)), y] = -np.inf
    classes = full.contrasts[y] - full.contrasts[others.argmax(axis=1)]
    side = Side(classes, Z, np.zeros(len(y), np.float32))
    return replace(side, extra=side.dot(drift)[0])
