"""The influence matrix W, dense or in factors, behind the few operations that it is asked for.

W[i, j] is what training on row j adds to row i's margin. Its diagonal is zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unshortcut.methods.heads import row_blocks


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
class Factored:
    """W[i, j] is the inner product of `targets[i]` and `sources[j]` under a diagonal metric.

    The metric, of shape (classes, features), is `class_terms.T @ feature_terms`. With few terms,
    a block of W costs a few Gram matrices however many classes there are.
    """

    targets: Side
    sources: Side
    class_terms: np.ndarray
    feature_terms: np.ndarray

    @classmethod
    def product(cls, left: np.ndarray, right: np.ndarray) -> "Factored":
        """`left @ right.T`"""
        ones, zeros = np.ones((len(left), 1), np.float32), np.zeros(len(left), np.float32)
        terms = np.ones((1, left.shape[1]), np.float32)
        return cls(Side(ones, left, zeros), Side(ones, right, zeros), terms[:, :1], terms)

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def metric(self) -> np.ndarray:
        return self.class_terms.T @ self.feature_terms

    @cached_property
    def self_influence(self) -> np.ndarray:
        """The diagonal of the product, which W leaves out."""
        diagonal = self.targets.extra * self.sources.extra
        for part in row_blocks(len(self), 4 * self.metric.shape[1]):
            target, source = self.targets.take(part), self.sources.take(part)
            by_class = (target.features * source.features) @ self.metric.T
            diagonal[part] += (target.classes * source.classes * by_class).sum(axis=1)
        return diagonal

    def take(self, rows: np.ndarray) -> "Factored":
        return replace(self, targets=self.targets.take(rows), sources=self.sources.take(rows))

    def between(self, targets: Side, sources: Side) -> np.ndarray:
        values = np.outer(targets.extra, sources.extra)
        for part in row_blocks(len(targets), len(sources)):
            for by_class, by_feature in zip(self.class_terms, self.feature_terms, strict=True):
                term = (targets.features[part] * by_feature) @ sources.features.T
                term *= (targets.classes[part] * by_class) @ sources.classes.T
                values[part] += term
        return values

    def dense(self) -> Dense:
        values = self.between(self.targets, self.sources)
        np.fill_diagonal(values, 0)
        return Dense(values)

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.between(self.targets.take(rows), self.sources.take(columns))
        return values * (rows[:, None] != columns)

    def incoming(self, amounts: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._apply(self.sources, self.targets, amounts, columns)

    def outgoing(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._apply(self.targets, self.sources, amounts, rows)

    def mutual(self, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.incoming(amounts, rows) + self.outgoing(amounts, rows)

    def _apply(self, near: Side, far: Side, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        products = far.dot(near.total(amounts, rows) * self.metric)
        products += np.outer(amounts @ near.extra[rows], far.extra)
        products[:, rows] -= amounts * self.self_influence[rows]
        return products


Matrix = Dense | Factored
