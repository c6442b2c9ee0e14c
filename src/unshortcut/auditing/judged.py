"""How well a model does on each row, in a form that suits any task and any balance of classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unshortcut.auditing.association import low_or_high
from unshortcut.auditing.check import Context
from unshortcut.core.metrics import group_mean_interval
from unshortcut.heads.scoring import margins

_TARGET_BINS = 10


@dataclass(frozen=True)
class ClassScores:
    """A model's scores on some rows. A regression is judged as low targets against high ones."""

    rows: np.ndarray  # of the context
    y: np.ndarray  # class indices without gaps
    labels: list[str]
    units: np.ndarray  # indices
    weights: np.ndarray  # sampling weights
    scores: np.ndarray
    as_scores: Callable[[np.ndarray], np.ndarray]  # puts raw model scores in the form of `scores`
    right: np.ndarray  # by the model's own answers
    target: np.ndarray | None = None

    @classmethod
    def of(cls, context: Context, rows: np.ndarray | None = None) -> "list[ClassScores]":
        """One for a classifier, and one for each target of a regression."""
        rows = np.arange(len(context.y)) if rows is None else rows
        units = np.unique(context.units[rows], return_inverse=True)[1]
        y, scores, weights = context.y[rows], context.scores[rows], context.weights_of(rows)
        if not context.classes:
            names = context.rows.schema.roles.label
            names = names if len(names) == y.shape[1] else ("target",) * y.shape[1]
            given = rows, units, weights, y, scores
            return [cls._of_target(*given, *each) for each in enumerate(names)]
        present, y = np.unique(y, return_inverse=True)

        def as_scores(own: np.ndarray) -> np.ndarray:
            are_probabilities = (own >= 0).all() and np.allclose(own.sum(axis=1), 1, atol=1e-3)
            return (np.log(own.clip(1e-6)) if are_probabilities else own)[:, present]

        labels = [f"class {context.classes[label]}" for label in present]
        right = context.right[rows]
        return [cls(rows, y, labels, units, weights, as_scores(scores), as_scores, right)]

    @classmethod
    def _of_target(
        cls,
        rows: np.ndarray,
        units: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        predicted: np.ndarray,
        column: int,
        name: str,
    ) -> "ClassScores":
        target = targets[:, column]
        middle, y = np.median(target), low_or_high(target)

        def as_scores(own: np.ndarray) -> np.ndarray:
            return np.c_[np.full(len(own), middle), own[:, column]]

        labels, scores = (
            [f"rows with a {side} {name}" for side in ("low", "high")],
            as_scores(predicted),
        )
        right = scores.argmax(axis=1) == y
        return cls(rows, y, labels, units, weights, scores, as_scores, right, target)

    @property
    def strata(self) -> np.ndarray:
        """An index that rows with the same label, or nearly the same target, share."""
        if self.target is None:
            return self.y
        return (pd.Series(self.target).rank(pct=True).to_numpy() * (_TARGET_BINS - 1e-9)).astype(
            int
        )

    @cached_property
    def ranks(self) -> np.ndarray:
        """How well the model does on each row beside the others of its class, from 0 to 1."""
        row_scores = margins(self.scores, self.y)
        if self.target is not None:  # rank the residuals, after regressing on the true target
            basis = np.c_[
                np.vander((self.target - self.target.mean()) / self.target.std(), 4), self.y
            ]
            predicted = self.scores[:, 1]
            row_scores = (2 * self.y - 1) * (
                predicted - basis @ np.linalg.lstsq(basis, predicted, rcond=None)[0]
            )
        return pd.Series(row_scores).groupby(self.y).rank(pct=True).to_numpy()

    def share(self, hits: np.ndarray, among: np.ndarray) -> float:
        """The weighted mean of `hits` over the rows in the mask `among`."""
        return float(np.average(hits[among], weights=self.weights[among]))

    def hits(self, scores: np.ndarray) -> np.ndarray:
        return self.fair_answers(scores) == self.y

    def fair_answers(self, scores: np.ndarray) -> np.ndarray:
        """Predictions after subtracting the class-balanced mean score, to undo class imbalance."""
        balanced = self.weights / np.bincount(self.y, self.weights)[self.y]
        centre = np.average(scores, axis=0, weights=balanced)
        return (scores - centre).argmax(axis=1)


def beats_guessing(context: Context) -> bool:
    """Whether the scores clearly tell the classes apart, wherever the threshold happens to be."""

    def beats(judged: ClassScores) -> bool:
        classes = [np.flatnonzero(judged.y == label) for label in np.unique(judged.y)]
        interval = group_mean_interval(1.0 * judged.hits(judged.scores), classes, judged.units)
        if interval is None:  # a class with one unit has no variance of its own
            return bool(judged.right.mean() > max(map(len, classes)) / len(judged.y))
        return interval[0] > 1 / len(classes) + 1e-9

    return any(map(beats, ClassScores.of(context)))
