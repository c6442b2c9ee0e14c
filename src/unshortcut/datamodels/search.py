"""The search for the sets of rows that support one another most: the strongest features.

For a set v of p rows it maximises v·Wv - (p/n) v·W1, by swapping rows in and out.
"""

from dataclasses import dataclass

import numpy as np

from unshortcut._progress import progress
from unshortcut.datamodels.matrices import Factored, Matrix

SIZES = tuple(10 * 2**doublings for doublings in range(10))
RESTARTS = 100
_POOL = 2 * SIZES[-1]
_PEAKS_REFINED = 8
_SHORTLIST = 16
_MOST_ROUNDS = 1000


@dataclass
class Climber:
    """One set of rows on its way up, standing for all the restarts that have reached it."""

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
        for size in sizes:
            for peak in search.peaks(size):
                scores[peak.rows] += peak.restarts / size
            advance(1)
    return scores


class Search:
    """Restarts are drawn through `order`, an order of the rows that their content fixes.

    With many rows, restarts climb within a pool of those that influence themselves most. The best
    peak there and the most visited ones then go on over all rows.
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

    def peaks(self, size: int) -> list[Climber]:
        """The sets in which the restarts end."""
        rng = np.random.default_rng([self.seed, size])
        pull = size * self.mean_incoming
        if len(self.pool) <= size:
            return _climb(self.matrix, pull, _starts(self.order, size, rng))
        candidates = np.searchsorted(self.pool, self.order[np.isin(self.order, self.pool)])
        peaks = _climb(self.pooled, pull[self.pool], _starts(candidates, size, rng))
        for peak in peaks:
            peak.rows = self.pool[peak.rows]
        if isinstance(self.matrix, Factored) and len(self.pool) < len(self.matrix):
            best = max(peak.value for peak in peaks)
            peaks.sort(key=lambda peak: (peak.value == best, peak.restarts, peak.value))
            peaks[-_PEAKS_REFINED:] = _refine(self.matrix, pull, peaks[-_PEAKS_REFINED:])
        return peaks


def _starts(candidates: np.ndarray, size: int, rng: np.random.Generator) -> list[Climber]:
    return [Climber(np.sort(rng.choice(candidates, size, replace=False))) for _ in range(RESTARTS)]


def _refine(matrix: Factored, pull: np.ndarray, climbers: list[Climber]) -> list[Climber]:
    """Climb with few passes over all rows: each only picks the rows worth climbing among."""
    peaks: list[Climber] = []
    for _ in range(_MOST_ROUNDS):
        if not climbers:
            break
        gains = _gains(matrix, pull, climbers)
        tempting = [_smallest(-gain, 2 * len(climbers[0].rows) + _SHORTLIST) for gain in gains]
        pool = np.unique(np.concatenate(tempting + [climber.rows for climber in climbers]))
        earlier = {climber.rows.tobytes() for climber in climbers}
        starts = [Climber(np.searchsorted(pool, c.rows), c.restarts) for c in climbers]
        climbers = []
        for climber in _climb(matrix.take(pool), pull[pool], starts):
            climber.rows = pool[climber.rows]
            (peaks if climber.rows.tobytes() in earlier else climbers).append(climber)
    return peaks + climbers


def _climb(matrix: Matrix, pull: np.ndarray, climbers: list[Climber]) -> list[Climber]:
    """Swap rows until no swap helps. All climbers share one matrix product a round.

    A climber tries many swaps at once. It keeps them if their exact gain is positive, and
    otherwise tries half as many.
    """
    gains = _gains(matrix, pull, climbers)
    reach = [len(climber.rows) for climber in climbers]
    visited: dict[bytes, Climber] = {}
    active = list(range(len(climbers)))
    for _ in range(_MOST_ROUNDS):
        swaps = {at: _propose(matrix, climbers[at].rows, gains[at], reach[at]) for at in active}
        active = [at for at in active if len(swaps[at][0])]
        if not active:
            break
        for at, change in zip(active, _changes(matrix, [swaps[at] for at in active]), strict=True):
            climber, (leave, enter) = climbers[at], swaps[at]
            midway = [gains[at, rows] + change[rows] / 2 for rows in (leave, enter)]
            if (midway[1] - midway[0]).sum() <= 0:
                reach[at] = len(leave) // 2
                continue
            gains[at] += change
            reach[at] *= 2 if reach[at] < len(climber.rows) else 1
            visited.pop(climber.rows.tobytes(), None)
            stay = np.delete(climber.rows, np.searchsorted(climber.rows, leave))
            climber.rows = np.sort(np.concatenate([stay, enter]))
            if (first := visited.setdefault(climber.rows.tobytes(), climber)) is not climber:
                first.restarts += climber.restarts
                climber.restarts = 0
        active = [at for at in active if climbers[at].restarts and reach[at]]
    for climber, gain in zip(climbers, gains, strict=True):
        climber.value = float((gain[climber.rows] - pull[climber.rows]).sum(dtype=float)) / 2
    return [climber for climber in climbers if climber.restarts]


def _propose(
    matrix: Matrix, rows: np.ndarray, gain: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `reach` rows to leave, and as many to enter. None at a peak."""
    most = max(reach, _SHORTLIST)
    leave = rows[_smallest(gain[rows], most)]
    loss = -gain
    loss[rows] = np.inf
    enter = _smallest(loss, min(most, len(gain) - len(rows)))
    count = min(reach, len(leave), len(enter))
    count = int((gain[enter[:count]] > gain[leave[:count]]).sum())
    if count > 1:
        return leave[:count], enter[:count]
    leave, enter = leave[:_SHORTLIST], enter[:_SHORTLIST]
    exact = gain[enter] - gain[leave, None]
    exact -= matrix.block(leave, enter) + matrix.block(enter, leave).T
    out, into = np.unravel_index(exact.argmax(), exact.shape)
    count = int(exact[out, into] > 1e-5 * np.abs(gain[rows]).max())  # above rounding error
    return leave[out : out + count], enter[into : into + count]


def _gains(matrix: Matrix, pull: np.ndarray, climbers: list[Climber]) -> np.ndarray:
    """What each row adds to each climber's set, or would add."""
    return _changes(matrix, [(np.empty(0, int), climber.rows) for climber in climbers]) - pull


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
