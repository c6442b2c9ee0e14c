"""Validation under shift: a held-out row counts only if it stays right when moved as pairs are.

Ordinary validation rewards a model for using the shortcut, so it cannot say how much to remove.
"""

import numpy as np
import pandas as pd

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import class_indices
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import Fold, held_pairs
from unshortcut.heads.learner import Restriction, ScaledModel
from unshortcut.heads.scaling import Scaler
from unshortcut.methods.grit.subspace import Removal, Subspace, rounding_noise
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import mix

_MOST_SHIFTS = 64


def accuracy_under_shift(scores: np.ndarray, y: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """For each row, the share of shifts under which its class wins at both +shift and -shift.

    `scores` is (rows, classes), and `shifts` is what each pair adds to them: (pairs, classes).
    """
    leads = scores[np.arange(len(y)), y][:, None] - scores
    if scores.shape[1] == 2:
        swings = np.sort(np.abs(shifts[:, 1] - shifts[:, 0]))
        return np.searchsorted(swings, leads.sum(axis=1)) / len(shifts)
    shifts = shifts[:_MOST_SHIFTS].T.astype(np.float32)
    shares = np.zeros(len(y))
    for label in np.unique(y):
        swings = np.abs(shifts - shifts[label])
        swings[label] = -1
        members = np.flatnonzero((y == label) & (leads.min(axis=1) >= 0))
        for part in row_blocks(len(members), swings.size):
            rows = members[part]
            shares[rows] = (leads[rows, :, None] > swings).all(axis=1).mean(axis=1)
    return shares


def split_pairs(problem: Problem, folds: list[Fold]) -> list[Fold]:
    """For each fold, masks of the pairs that it learns from and of those that it is judged by.

    With too few pairs to hold any out, all of them serve for both.
    """
    masks = held_pairs(problem, folds)
    return [Fold(held if held.all() else ~held, held if held.any() else ~held) for held in masks]


class PairFolds:
    """Scaled pair differences, split so that each fold is judged by pairs that it did not see."""

    def __init__(
        self, problem: Problem, folds: list[Fold], scaler: Scaler, *, with_sums: bool = False
    ) -> None:
        """With sums, the differences of each kind and class add up to one more.

        What they differ in by chance cancels there, and a shift that goes with the label grows.
        """
        pairs, scale = problem.pairs, scaler.scale
        assert pairs is not None
        differences = scaler.reduce(pairs.differences() / scale)
        floor = rounding_noise(pairs.a / scale)
        # Each kind counts as if it had an equal number of pairs.
        self._kinds, counts = np.unique(pairs.kinds, return_inverse=True, return_counts=True)[1:]
        weighted = differences * np.sqrt(counts.mean() / counts)[self._kinds, None]
        classes = np.where(pairs.source == UNKNOWN, UNKNOWN, class_indices(problem)[pairs.source])

        def subspace(some: np.ndarray) -> Subspace:
            if not with_sums:
                return Subspace.of(weighted[some], floor)
            sums = pd.DataFrame(weighted[some]).groupby([self._kinds[some], classes[some]]).sum()
            return Subspace.of(np.vstack([weighted[some], sums]), floor * np.sqrt(len(some)))

        order = np.argsort(mix(pairs.keys, problem.seed), kind="stable")
        self.whole, self.n_pairs = subspace(np.arange(len(pairs))), len(pairs)
        split = split_pairs(problem, folds)
        self.held = [order[fold.held[order]] for fold in split]  # indices of pairs
        self.kept = [order[fold.train[order]] for fold in split]
        self.subspaces = [subspace(kept) for kept in self.kept]
        self.differences = [differences[held] for held in self.held]
        self._first_sides = [scaler.transform(pairs.a[held]) for held in self.held]
        self._y = problem.y

    def shifts(self, model: ScaledModel, fold: Fold) -> np.ndarray:
        """How far each of a fold's held-out pairs moves each score."""
        return model.shifts(self._first_sides[fold.index], self.differences[fold.index])

    def accuracy_under_shift(
        self, model: ScaledModel, fold: Fold, scores: np.ndarray
    ) -> np.ndarray:
        """The row scores of a fold's held-out rows, each under its hardest kind of pair."""
        y, shifts, kinds = (
            self._y[fold.held],
            self.shifts(model, fold),
            self._kinds[self.held[fold.index]],
        )
        by_kind = [accuracy_under_shift(scores, y, shifts[kinds == k]) for k in np.unique(kinds)]
        return np.min(by_kind, axis=0)

    def coverage(self) -> float:
        """The share of held-out pairs' energy that lies in the span of the other pairs."""
        inside = sum(
            np.square(shifts @ subspace.directions.T).sum()
            for shifts, subspace in zip(self.differences, self.subspaces, strict=True)
        )
        return float(inside / (sum(np.square(shifts).sum() for shifts in self.differences) or 1))

    def restrictions(self, removal: Removal) -> list[Restriction]:
        """One for each fold, given that fold's subspace and its share of the pairs."""
        return [
            removal.restrict(subspace, len(kept) / self.n_pairs)
            for subspace, kept in zip(self.subspaces, self.kept, strict=True)
        ]
