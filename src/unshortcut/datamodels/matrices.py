"""The influence matrix W, dense or in factors, behind the few operations that it is asked for.

W[i, j] is what training on row j adds to row i's margin. Its diagonal is zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unshortcut.datamodels.subsets import precondition
from unshortcut.utils.arrays import row_blocks, svd
from unshortcut.utils.threads import spread

_METRIC_TERMS = 3


@dataclass(frozen=True)
class Dense:
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.values[np.ix_(rows, columns)]

    def incoming(self, amounts: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`amounts @ W[:, columns].T`"""
        spread = np.zeros((len(amounts), len(self)), np.float32)
        spread[:, columns] = amounts
        return spread @ self.values.T

    def outgoing(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`amounts @ W[rows]`"""
        return _weighted_rows(amounts, self.values, rows)

    def mutual(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`amounts @ (W + W.T)[rows]`"""
        return _weighted_rows(amounts, self._symmetric, rows)

    @cached_property
    def _symmetric(self) -> np.ndarray:
        return self.values + self.values.T


def _weighted_rows(amounts: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    total = np.zeros((len(amounts), matrix.shape[1]), np.float32)
    for part in row_blocks(len(rows), matrix.shape[1]):
        total += amounts[:, part] @ matrix[rows[part]]
    return total


def row_kronecker(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return (A[:, :, None] * B[:, None]).reshape(len(A), -1)


@dataclass(frozen=True)
class Side:
    """A vector for each row, never formed: `classes[i] ⊗ features[i]`, then `extra[i]`."""

    classes: np.ndarray
    features: np.ndarray
    extra: np.ndarray

    def __len__(self) -> int:
        return len(self.extra)

    def take(self, rows: np.ndarray | slice) -> "Side":
        return Side(self.classes[rows], self.features[rows], self.extra[rows])

    def total(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Weighted sums of these rows' Kronecker products: (sums, classes, features)."""
        outputs, width = self.classes.shape[1], self.features.shape[1]
        total = np.zeros((len(amounts) * outputs, width), np.float32)
        for part in row_blocks(len(rows), max(total.shape)):
            weighted = amounts[:, None, part] * self.classes[rows[part]].T
            total += weighted.reshape(len(total), -1) @ self.features[rows[part]]
        return total.reshape(-1, outputs, width)

    def dot(self, totals: np.ndarray) -> np.ndarray:
        """Each of `totals` against each row's Kronecker product: (sums, rows)."""
        flat = totals.reshape(-1, totals.shape[-1])
        products = np.empty((len(totals), len(self)), np.float32)
        for part in row_blocks(len(self), len(flat)):
            by_class = (flat @ self.features[part].T).reshape(*totals.shape[:2], -1)
            np.einsum("mcr,rc->mr", by_class, self.classes[part], out=products[:, part])
        return products


@dataclass(frozen=True)
class Metric:
    """An inner product of (classes, features) arrays: dense in the last features, else diagonal.

    The diagonal is `class_terms.T @ feature_terms`. With few terms, a block of W costs a few Gram
    matrices however many classes there are.
    """

    class_terms: np.ndarray
    feature_terms: np.ndarray
    core: np.ndarray

    @classmethod
    def of(cls, diagonal: np.ndarray, core: np.ndarray) -> "Metric":
        scale = diagonal.mean(axis=0)  # so that every column gets about the same relative error
        left, values, right = svd(diagonal / scale.clip(1e-30))
        return cls((left * values).T[:_METRIC_TERMS], right[:_METRIC_TERMS] * scale, core)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self.class_terms.T @ self.feature_terms

    def apply(self, arrays: np.ndarray) -> np.ndarray:
        return precondition(arrays, self.diagonal, self.core)

    def paired(self, a: Side, b: Side) -> np.ndarray:
        """Each row of `a` with the same row of `b`."""
        by_class = (a.features * b.features) @ self.diagonal.T
        in_core = np.einsum("ij,ij->i", self._in_core(a) @ self.core, self._in_core(b))
        return (a.classes * b.classes * by_class).sum(axis=1) + in_core + a.extra * b.extra

    def crossed(self, a: Side, b: Side) -> np.ndarray:
        """Each row of `a` with each row of `b`."""
        values = np.outer(a.extra, b.extra)
        a_in_core = self._in_core(a) @ self.core

        def add(rows: slice) -> None:
            part = b.take(rows)
            values[:, rows] += a_in_core @ self._in_core(part).T
            for by_class, by_feature in zip(self.class_terms, self.feature_terms, strict=True):
                term = a.features @ (part.features * by_feature).T
                term *= a.classes @ (part.classes * by_class).T
                values[:, rows] += term

        list(spread(add, row_blocks(len(b), max(len(a), len(self.core), b.features.shape[1]))))
        return values

    def _in_core(self, side: Side) -> np.ndarray:
        width = len(self.core) // len(self.diagonal)
        return row_kronecker(side.classes, side.features[:, -width:])


@dataclass(frozen=True)
class Factored:
    """Off the diagonal, W[i, j] is the inner product of `targets[i]` and `sources[j]`."""

    targets: Side
    sources: Side
    metric: Metric

    @classmethod
    def product(cls, left: np.ndarray, right: np.ndarray) -> "Factored":
        """`left @ right.T`"""
        ones, zeros = np.ones((len(left), 1), np.float32), np.zeros(len(left), np.float32)
        diagonal = np.ones((1, left.shape[1]), np.float32)
        diagonal[0, -1] = 0
        identity = Metric(ones[:1], diagonal, ones[:1])
        return cls(Side(ones, left, zeros), Side(ones, right, zeros), identity)

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def self_influence(self) -> np.ndarray:
        """The diagonal of the product, which W leaves out."""
        parts = row_blocks(len(self), 4 * max(self.metric.diagonal.shape[1], len(self.metric.core)))
        return np.concatenate(
            [self.metric.paired(self.targets.take(rows), self.sources.take(rows)) for rows in parts]
        )

    def take(self, rows: np.ndarray) -> "Factored":
        return Factored(self.targets.take(rows), self.sources.take(rows), self.metric)

    def dense(self) -> Dense:
        values = self.metric.crossed(self.targets, self.sources)
        np.fill_diagonal(values, 0)
        return Dense(values)

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.metric.crossed(self.targets.take(rows), self.sources.take(columns))
        return values * (rows[:, None] != columns)

    def incoming(self, amounts: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._apply(self.sources, self.targets, amounts, columns)

    def outgoing(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._apply(self.targets, self.sources, amounts, rows)

    def mutual(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.incoming(amounts, rows) + self.outgoing(amounts, rows)

    def _apply(self, near: Side, far: Side, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        products = far.dot(self.metric.apply(near.total(amounts, rows)))
        products += np.outer(amounts @ near.extra[rows], far.extra)
        products[:, rows] -= amounts * self.self_influence[rows]
        return products


Matrix = Dense | Factored
