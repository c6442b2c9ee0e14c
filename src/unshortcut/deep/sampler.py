"""Which rows a step trains on. It follows from the step's number, so resuming needs no state."""

from dataclasses import dataclass

import numpy as np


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
