"""Environments and groups, and means over them for many models at once."""

from dataclasses import replace

import numpy as np

from unshortcut.problem import Problem
from unshortcut.selection.groups import group_indices
from unshortcut.units import UNKNOWN


def known_groups(problem: Problem) -> np.ndarray:
    """An index for each combination of label and attribute values; UNKNOWN if one is missing."""
    missing = problem.attributes == UNKNOWN
    return np.where(missing[:, ~missing.all(axis=0)].any(axis=1), UNKNOWN, group_indices(problem))


def environments(problem: Problem) -> np.ndarray:
    """The same without the label."""
    return known_groups(replace(problem, n_classes=0))


def reciprocal(totals: np.ndarray) -> np.ndarray:
    """1 / totals, and 0 for an empty total."""
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-20)


def normalised(weight: np.ndarray) -> np.ndarray:
    return weight * reciprocal(weight.sum(axis=-1, keepdims=True))


class Cells:
    """A batch's rows, divided among `count` cells. Each model weighs the rows in its own way."""

    def __init__(self, weight: np.ndarray, index: np.ndarray, count: int) -> None:
        self.members = (index[:, None] == np.arange(count)).astype(weight.dtype)
        self.totals = weight @ self.members
        self.within = weight * (reciprocal(self.totals) @ self.members.T)
        self.evenly = normalised((self.totals > 0).astype(weight.dtype))  # over occupied cells
        self.outside = weight * (index == UNKNOWN)

    def means(self, values: np.ndarray) -> np.ndarray:
        """From (models, rows) to (models, cells)."""
        return (self.within * values) @ self.members

    def row_weights(self, by_cell: np.ndarray) -> np.ndarray:
        """The weight of each row in a sum of the cells' means with these factors."""
        return self.within * (by_cell @ self.members.T)

    def mixture(self, shares: np.ndarray) -> np.ndarray:
        """Row weights that give the cells these shares. A row in no cell keeps its own."""
        return self.row_weights(shares * self.totals.sum(axis=1, keepdims=True)) + self.outside
