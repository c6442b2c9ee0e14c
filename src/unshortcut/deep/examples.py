"""The rows that a network trains on."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from unshortcut.core.dataset import UNLABELLED
from unshortcut.core.problem import Problem, make_problem
from unshortcut.core.tasks.classification import Classification


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), int)


@dataclass(frozen=True)
class Examples:
    """Every input of a run in one array: the rows, then any inputs that only pairs use."""

    inputs: np.ndarray  # whatever the network's body takes; images are uint8 (n, side, side, 3)
    y: np.ndarray  # each row's class index, or UNLABELLED
    n_classes: int
    trains: np.ndarray  # False for a validation row, which only chooses settings
    attributes: np.ndarray  # (rows, attributes) of value indices, UNKNOWN where missing
    pairs: np.ndarray = field(default_factory=_no_pairs)  # into `inputs`
    held_pairs: np.ndarray = field(default_factory=_no_pairs)  # that only choose settings
    units: np.ndarray | None = None  # equal for rows that are not independent
    weight: np.ndarray | None = None  # how many rows each one stands for

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.trains & (self.y != UNLABELLED))

    @property
    def unlabelled(self) -> np.ndarray:
        return np.flatnonzero(self.trains & (self.y == UNLABELLED))

    @property
    def validation(self) -> np.ndarray:
        return np.flatnonzero(~self.trains & (self.y != UNLABELLED))

    def domains(self, rows: np.ndarray) -> np.ndarray:
        """An index for each combination of attribute values in these rows."""
        cells = np.column_stack([np.zeros(len(rows), int), self.attributes[rows]])
        return np.unique(cells, axis=0, return_inverse=True)[1].ravel()

    def problem(self, rows: np.ndarray, X: np.ndarray | None = None, seed: int = 0) -> Problem:
        """These labelled rows, as the code for balancing and matching takes them."""
        return make_problem(
            np.zeros((len(rows), 1)) if X is None else X,
            self.y[rows],
            task=Classification(tuple(range(self.n_classes))),
            attributes=self.attributes[rows] if self.attributes.size else None,
            units=rows.astype(np.uint64) if self.units is None else self.units[rows],
            weight=None if self.weight is None else self.weight[rows],
            seed=seed,
        )

    def labels_alone(self) -> "Examples":
        inputs, attributes = self.inputs[: len(self.y)], self.attributes[:, :0]
        none = _no_pairs()
        return replace(self, inputs=inputs, attributes=attributes, pairs=none, held_pairs=none)

    def digest(self) -> str:
        return digest(
            self.inputs, self.y, self.trains, self.attributes, self.pairs, self.held_pairs
        )


def digest(*arrays: np.ndarray) -> str:
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.shape}{array.dtype}".encode())
        state.update(np.ascontiguousarray(array).ravel().data)
    return state.hexdigest()


@dataclass(frozen=True)
class Step:
    """One update, as one of the processes sees it."""

    number: int
    progress: float  # from 0 up to 1
    rng: np.random.Generator
    rank: int = 0
    processes: int = 1


class BatchSampler:
    """Batches of row indices, in which rows come up in proportion to their weights.

    Each pass is a shuffled systematic sample, so a row's count is within 1 of its due, and equal
    weights give an ordinary epoch. Two-dimensional weights give a batch for each of their rows.
    """

    def __init__(self, weights: np.ndarray, batch_size: int, seed: int | list[int]) -> None:
        self.batch_size, self._seed = batch_size, np.ravel(seed).tolist()
        self._shape = weights.shape
        totals = np.cumsum(np.atleast_2d(weights), axis=1, dtype=np.float64)
        self._bounds = totals / totals[:, -1:]
        self._latest: tuple[int, np.ndarray] | None = None

    def __call__(self, step: Step) -> np.ndarray:
        """This process's share of the step's batch."""
        share = -(-self.batch_size // step.processes)
        start = (step.number * step.processes + step.rank) * share
        stop, n = start + share, self._shape[-1]
        passes = range(start // n, (stop - 1) // n + 1)
        parts = [self._pass(i)[..., max(0, start - i * n) : stop - i * n] for i in passes]
        return np.concatenate(parts, axis=-1)

    def _pass(self, number: int) -> np.ndarray:
        if self._latest is None or self._latest[0] != number:
            rng, n = np.random.default_rng([*self._seed, number]), self._shape[-1]
            points, order = (np.arange(n) + rng.random()) / n, rng.permutation(n)
            rows = [np.searchsorted(bounds, points, side="right")[order] for bounds in self._bounds]
            self._latest = number, np.reshape(rows, self._shape)
        return self._latest[1]
