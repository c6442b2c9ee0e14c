"""The search for the sets of rows that support one another most: the strongest features.

This is the FSR paper's local search. With W the influence matrix and v marking p of its n rows,
it maximises v·Wv - (p/n) v·W1, by swapping rows in and out from random starts.
"""

from dataclasses import dataclass

import numpy as np

from unshortcut.datamodels.matrices import Factored, Matrix
from unshortcut.utils.messages import progress
from unshortcut.utils.threads import spread

SIZES = tuple(10 * 2**doublings for doublings in range(10))
RESTARTS = 100
_POOL = 2 * SIZES[-1]
_OPTIMA_REFINED = 8
_SHORTLIST = 16
_MOST_ROUNDS = 1000


@dataclass
class RowSet:
    """A set of rows in the search, with the number of restarts that have arrived at it."""

    rows: np.ndarray  # sorted
    restarts: int = 1
    value: float = 0.0


def strength(matrix: Matrix, rows: np.ndarray) -> float:
    """The mean gain in these rows' margins when one of them replaces an outsider in training."""
    inside = np.zeros(len(matrix), bool)
    inside[rows] = True
    received = matrix.outgoing(np.full((1, len(rows)), 1 / len(rows), np.float32), rows)[0]
    from_inside = received[inside].sum(dtype=float) / (len(rows) - 1)
    return float(from_inside - received[~inside].mean(dtype=float))


def search_scores(matrix: Matrix, order: np.ndarray, seed: int) -> np.ndarray:
    """For each row, the sum over sizes of the times that it was chosen, over the size."""
    sizes = [size for size in SIZES if size < len(matrix)] or [max(1, len(matrix) // 2)]
    search, scores = Search(matrix, order, seed), np.zeros(len(matrix))
    with progress("Searching for the strongest features", len(sizes)) as advance:
        for size, optima in zip(sizes, spread(search.optima, sizes), strict=True):
            for optimum in optima:
                scores[optimum.rows] += optimum.restarts / size
            advance(1)
    return scores


class Search:
    """Restarts are drawn through `order`, an order of the rows that their content fixes.

    With many rows, restarts search within a pool of those that influence themselves most. The best
    local optimum there and the most visited ones then go on over all rows.
    """

    def __init__(self, matrix: Matrix, order: np.ndarray, seed: int) -> None:
        self.matrix, self.seed, self.order = matrix, seed, order
        everyone = np.arange(len(matrix))
        self.mean_incoming = matrix.incoming(np.ones((1, len(order)), np.float32), everyone)[0]
        self.mean_incoming /= len(order)
        self.pool, self.pooled = everyone, matrix
        if isinstance(matrix, Factored):
            if len(matrix) > _POOL:
                self.pool = np.sort(order[_smallest(-matrix.self_influence[order], _POOL)])
                self.pooled = matrix = matrix.take(self.pool)
            if len(matrix) < 2 * matrix.metric.diagonal.size:  # the factors' rank saves nothing
                self.pooled = matrix.dense()

    def optima(self, size: int) -> list[RowSet]:
        """The local optima in which the restarts end."""
        rng = np.random.default_rng([self.seed, size])
        offset = size * self.mean_incoming
        if len(self.pool) <= size:
            return _local_search(self.matrix, offset, _starts(self.order, size, rng))
        candidates = np.searchsorted(self.pool, self.order[np.isin(self.order, self.pool)])
        optima = _local_search(self.pooled, offset[self.pool], _starts(candidates, size, rng))
        for optimum in optima:
            optimum.rows = self.pool[optimum.rows]
        if isinstance(self.matrix, Factored) and len(self.pool) < len(self.matrix):
            best = max(optimum.value for optimum in optima)
            optima.sort(
                key=lambda optimum: (optimum.value == best, optimum.restarts, optimum.value)
            )
            optima[-_OPTIMA_REFINED:] = _refine(self.matrix, offset, optima[-_OPTIMA_REFINED:])
        return optima


def _starts(candidates: np.ndarray, size: int, rng: np.random.Generator) -> list[RowSet]:
    return [RowSet(np.sort(rng.choice(candidates, size, replace=False))) for _ in range(RESTARTS)]


def _refine(matrix: Factored, offset: np.ndarray, sets: list[RowSet]) -> list[RowSet]:
    """Improve the sets over all rows, in few passes: each picks a pool to search within."""
    optima: list[RowSet] = []
    for _ in range(_MOST_ROUNDS):
        if not sets:
            break
        gains = _gains(matrix, offset, sets)
        promising = [_smallest(-gain, 2 * len(sets[0].rows) + _SHORTLIST) for gain in gains]
        pool = np.unique(np.concatenate(promising + [row_set.rows for row_set in sets]))
        earlier = {row_set.rows.tobytes() for row_set in sets}
        starts = [RowSet(np.searchsorted(pool, c.rows), c.restarts) for c in sets]
        sets = []
        for row_set in _local_search(matrix.take(pool), offset[pool], starts):
            row_set.rows = pool[row_set.rows]
            (optima if row_set.rows.tobytes() in earlier else sets).append(row_set)
    return optima + sets


def _local_search(matrix: Matrix, offset: np.ndarray, sets: list[RowSet]) -> list[RowSet]:
    """Swap rows until no swap helps. All sets share one matrix product a round.

    Each set tries many swaps at once. It keeps them if their exact gain is positive, and
    otherwise tries half as many.
    """
    gains = _gains(matrix, offset, sets)
    max_swaps = [len(row_set.rows) for row_set in sets]
    visited: dict[bytes, RowSet] = {}
    active = list(range(len(sets)))
    for _ in range(_MOST_ROUNDS):
        swaps = {at: _propose(matrix, sets[at].rows, gains[at], max_swaps[at]) for at in active}
        active = [at for at in active if len(swaps[at][0])]
        if not active:
            break
        for at, change in zip(active, _changes(matrix, [swaps[at] for at in active]), strict=True):
            row_set, (leave, enter) = sets[at], swaps[at]
            midway = [gains[at, rows] + change[rows] / 2 for rows in (leave, enter)]
            if (midway[1] - midway[0]).sum() <= 0:
                max_swaps[at] = len(leave) // 2
                continue
            gains[at] += change
            max_swaps[at] *= 2 if max_swaps[at] < len(row_set.rows) else 1
            visited.pop(row_set.rows.tobytes(), None)
            stay = np.delete(row_set.rows, np.searchsorted(row_set.rows, leave))
            row_set.rows = np.sort(np.concatenate([stay, enter]))
            if (first := visited.setdefault(row_set.rows.tobytes(), row_set)) is not row_set:
                first.restarts += row_set.restarts
                row_set.restarts = 0
        active = [at for at in active if sets[at].restarts and max_swaps[at]]
    for row_set, gain in zip(sets, gains, strict=True):
        row_set.value = float((gain[row_set.rows] - offset[row_set.rows]).sum(dtype=float)) / 2
    return [row_set for row_set in sets if row_set.restarts]


def _propose(
    matrix: Matrix, rows: np.ndarray, gain: np.ndarray, max_swaps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `max_swaps` rows to leave, and as many to enter. None at a local optimum."""
    most = max(max_swaps, _SHORTLIST)
    leave = rows[_smallest(gain[rows], most)]
    loss = -gain
    loss[rows] = np.inf
    enter = _smallest(loss, min(most, len(gain) - len(rows)))
    count = min(max_swaps, len(leave), len(enter))
    count = int((gain[enter[:count]] > gain[leave[:count]]).sum())
    if count > 1:
        return leave[:count], enter[:count]
    leave, enter = leave[:_SHORTLIST], enter[:_SHORTLIST]
    exact = gain[enter] - gain[leave, None]
    exact -= matrix.block(leave, enter) + matrix.block(enter, leave).T
    out, into = np.unravel_index(exact.argmax(), exact.shape)
    count = int(exact[out, into] > 1e-5 * np.abs(gain[rows]).max())  # above rounding error
    return leave[out : out + count], enter[into : into + count]


def _gains(matrix: Matrix, offset: np.ndarray, sets: list[RowSet]) -> np.ndarray:
    """What each row adds to each set, or would add."""
    return _changes(matrix, [(np.empty(0, int), row_set.rows) for row_set in sets]) - offset


def _changes(matrix: Matrix, swaps: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """What each swap adds to every row's gain."""
    signs = np.zeros((len(swaps), len(matrix)), np.int8)
    for sign, (leave, enter) in zip(signs, swaps, strict=True):
        sign[leave], sign[enter] = -1, 1
    moved = np.flatnonzero(signs.any(axis=0))
    return matrix.mutual(signs[:, moved].astype(np.float32), moved)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the smallest values, smallest first."""
    if count >= len(values):
        return np.argsort(values)
    chosen = np.argpartition(values, count)[:count]
    return chosen[np.argsort(values[chosen])]
