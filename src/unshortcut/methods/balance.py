"""The ways in which a fit can balance classes and groups."""

from dataclasses import dataclass

import numpy as np

from unshortcut.problem import Problem
from unshortcut.selection.groups import balanced_weights, plain_weights
from unshortcut.selection.overlap import overlap_factors, overlap_weights
from unshortcut.selection.search import GridSearch, Weighting


@dataclass(frozen=True)
class Balance:
    weighting: Weighting  # for the folds of a search
    weight: np.ndarray  # for the final fit
    note: str = ""
    offsets: np.ndarray | None = None  # (rows, classes), added to the scores in training only
    whole: np.ndarray | None = None  # with offsets: the weights that do the same without them

    @property
    def row_weights(self) -> np.ndarray:
        """What a user can take to a training loop of their own."""
        return self.weight if self.whole is None else self.whole


def unbalanced(problem: Problem) -> Balance:
    return Balance(plain_weights, plain_weights(problem, problem.trains))


def equal_groups(problem: Problem) -> Balance:
    """Classes count equally, and so do an attribute's values within each class."""
    names = " and of ".join(_attribute_names(problem))
    within = f", and within a class every value of {names}" if names else ""
    note = f"Every class counts equally in training{within}."
    return Balance(balanced_weights, balanced_weights(problem, problem.trains), note)


def overlap(search: GridSearch, *, with_offsets: bool) -> Balance:
    """Classes count equally, and the attributes say next to nothing about the label.

    `with_offsets` lets a linear head take half of the correction as offsets to its scores ("logit
    adjustment"), since weights alone waste the common rows.
    """
    problem, names = search.problem, " or ".join(_attribute_names(search.problem))
    if not names:
        return equal_groups(problem)
    note = (
        "Every class counts equally in training, and the model gains next to nothing by "
        f"recognising {names}. A very small group is protected only in part."
    )
    if not (with_offsets and search.learner.is_linear):
        return Balance(overlap_weights, overlap_weights(problem, problem.trains), note)
    halves = np.sqrt(overlap_factors(problem, problem.trains))
    own = halves[np.arange(len(problem)), problem.y]
    weight = problem.weight * problem.trains * own
    return Balance(
        lambda sample, rows: sample.weight * rows * own[search.rows],
        weight / weight.sum(),
        note,
        np.log(halves.max(axis=1, keepdims=True) / halves),
        problem.weight * problem.trains * own**2,
    )


def _attribute_names(problem: Problem) -> list[str]:
    known = np.flatnonzero((problem.attributes[problem.trains] >= 0).any(axis=0))
    return [problem.attribute_name(index) for index in known.tolist()]
