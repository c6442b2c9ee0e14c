"""Near copies of an image or a text: rows whose features lie closer than chance puts them.

Distances are cosine distances between centred features. Look-alikes are close too, so a distance
is judged by how many unrelated rows would come as near. That count follows a power of the
distance, which is measured on the row's farther neighbours and on pairs within its class.
"""

from dataclasses import astuple, dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from unshortcut.core.duplicates import beyond_chance
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import mix

_NEIGHBOURS = 32
_LINKS = 8  # for each row: enough to hold any set of copies together
_CLOSE_PAIRS = 0.2  # of a class's pairs
_LARGEST_GROUP = 0.1  # of the rows. Links chain, and a larger group would fill half a fold
_SAMPLED_PAIRS = 20_000
_ALL_PAIRS_UP_TO = 4000  # rows
_CELLS_SEARCHED = 8
_BITS = 512
_TINY = 1e-6


class _Limits(NamedTuple):
    of_farthest: float  # a copy is nearer than this share of the farthest neighbour's distance
    of_close: float  # and than this share of the distance of its class's close pairs
    false_discovery_rate: float  # a false link only keeps two look-alikes together


# Where most rows have a copy, as after augmentation, a doubtful link is likely to be one too.
_WHERE_COMMON, _WHERE_RARE = _Limits(0.6, 0.5, 0.25), _Limits(0.4, 0.35, 0.1)


@dataclass(frozen=True)
class _Spacing:
    """How far apart rows of one class lie."""

    close: float  # the distance within which a fifth of them are
    count: float  # how many rows that is
    power: float

    @classmethod
    def of(cls, points: np.ndarray, strata: np.ndarray) -> Self:
        by_class, sizes = strata.argsort(kind="stable"), np.bincount(strata)
        rng = np.random.default_rng(0)
        first = rng.integers(len(points), size=_SAMPLED_PAIRS)
        own = strata[first]
        second = by_class[(sizes.cumsum() - sizes)[own] + rng.integers(sizes[own])]
        first, second = first[first != second], second[first != second]
        if not len(first):
            return cls(0, 1, 1)
        blocks = row_blocks(len(first), points.shape[1])
        alike = np.concatenate([(points[first[b]] * points[second[b]]).sum(1) for b in blocks])
        closer, close = np.quantile(1 - alike, [_CLOSE_PAIRS / 4, _CLOSE_PAIRS]).clip(_TINY)
        return cls(close, _CLOSE_PAIRS * sizes[own].mean(), _power(close / closer, 4))

    def are_copies(self, distances: np.ndarray) -> np.ndarray:
        """A mask over the distances (rows, neighbours), each row's nearest first."""
        found = self._within(distances, _WHERE_COMMON)
        return found if found[:, 0].mean() > 0.5 else self._within(distances, _WHERE_RARE)

    def _within(self, distances: np.ndarray, limits: _Limits) -> np.ndarray:
        distances, count = distances.clip(_TINY).astype(float), distances.shape[1]
        farthest, nearest = distances[:, -1:], distances[:, :_LINKS]
        power = _power(np.median(farthest[:, 0] / distances[:, (count - 1) // 2]), 2)
        locally = count * (nearest / farthest) ** power
        locally[nearest > limits.of_farthest * farthest] = np.inf
        # Where all the neighbours are copies too, only the class as a whole can show it.
        overall = self.count * np.minimum(nearest / max(self.close, _TINY), 1) ** self.power
        expected = np.minimum(locally, overall)
        expected[nearest > limits.of_close * self.close] = np.inf
        rows, least = np.arange(len(expected)), expected[:, 0]
        found = beyond_chance(rows, least < np.inf, least, limits.false_discovery_rate)
        return expected <= (limits.false_discovery_rate * found.mean() if found.any() else -1)


def near_copy_groups(X: np.ndarray, keys: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each row, the index of a row that stands for it and its near copies.

    Rows with equal `keys` are the same input.
    """
    from scipy.cluster.hierarchy import DisjointSet

    _, distinct, same = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.arange(len(distinct))
    if len(distinct) < 3:
        return distinct[same]
    points = _directions(X[distinct], X[distinct].mean(axis=0, dtype=float))
    alike, neighbours = (part[:, 1:] for part in nearest_rows(points, points, _NEIGHBOURS + 1))
    rows, ranks = np.nonzero(_Spacing.of(points, strata[distinct]).are_copies(1 - alike))
    links = np.c_[rows, neighbours[rows, ranks]][np.argsort(-alike[rows, ranks], kind="stable")]
    sets, largest = DisjointSet(np.unique(links).tolist()), max(2, _LARGEST_GROUP * len(distinct))
    for first, second in links.tolist():
        if sets.subset_size(first) + sets.subset_size(second) <= largest:
            sets.merge(first, second)
    groups[list(sets)] = [sets[row] for row in sets]
    return distinct[groups][same]


@dataclass(frozen=True)
class Sketch:
    """What a model keeps of its training rows' features, in order to know their near copies.

    Each bit is a row's side of a random plane. Two rows differ in a share of bits that is their
    angle over π (Charikar, 2002).
    """

    center: np.ndarray
    bits: np.ndarray
    spacing: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, keys: np.ndarray, strata: np.ndarray) -> Self:
        distinct = np.unique(keys, return_index=True)[1]
        center = X[distinct].mean(axis=0, dtype=float).astype(np.float32)
        points = _directions(X[distinct], center)
        spacing = np.array(astuple(_Spacing.of(points, strata[distinct])))
        return cls(center, np.packbits(_sides(points), axis=1), spacing)

    def has_near_copy(self, X: np.ndarray) -> np.ndarray:
        """A mask of these rows."""
        ours, theirs = np.unpackbits(self.bits, axis=1), _sides(_directions(X, self.center))
        queries, points = (2 * sides.astype(np.float32) - 1 for sides in (theirs, ours))
        agreement = nearest_rows(queries, points, _NEIGHBOURS)[0] / _BITS
        # Half a bit, since rows that differ in none may still differ.
        angles = np.pi * np.minimum((1 - agreement) / 2 + 0.5 / _BITS, 1)
        return np.asarray(_Spacing(*self.spacing).are_copies(1 - np.cos(angles))[:, 0])


def nearest_rows(
    queries: np.ndarray, points: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, its largest products with points of one length, and which points give them.

    Many points are first divided into √n cells, of which a query searches only the nearest few.
    """
    count = min(count, len(points))
    best = np.full((len(queries), count), -np.inf, np.float32)
    found = np.zeros((len(queries), count), int)
    for asking, members in _cells(queries, points):
        for block in row_blocks(len(asking), len(members)):
            rows = asking[block]
            products = np.hstack([best[rows], queries[rows] @ points[members].T])
            kept = np.argpartition(products, -count, axis=1)[:, -count:]
            earlier = np.take_along_axis(found[rows], kept.clip(max=count - 1), axis=1)
            found[rows] = np.where(kept < count, earlier, members[(kept - count).clip(0)])
            best[rows] = np.take_along_axis(products, kept, axis=1)
    order = np.argsort(-best, axis=1, kind="stable")
    best, found = (np.take_along_axis(part, order, axis=1) for part in (best, found))
    return best.clip(-np.square(points[0]).sum()), found


def _cells(queries: np.ndarray, points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each cell, the queries that search it and the points in it."""
    if len(queries) * len(points) <= _ALL_PAIRS_UP_TO**2 or len(points) <= _ALL_PAIRS_UP_TO:
        return [(np.arange(len(queries)), np.arange(len(points)))]
    from sklearn.cluster import KMeans

    n_cells = int(np.sqrt(len(points)))
    means = KMeans(n_cells, init="random", n_init=1, max_iter=5, random_state=0)
    centres = _directions(means.fit(points[: 20 * n_cells]).cluster_centers_, 0)

    def nearest_cells(rows: np.ndarray, count: int) -> np.ndarray:
        blocks = (-rows[block] @ centres.T for block in row_blocks(len(rows), n_cells))
        return np.vstack([np.argpartition(b, count, axis=1)[:, :count] for b in blocks])

    home, searched = nearest_cells(points, 1)[:, 0], nearest_cells(queries, _CELLS_SEARCHED)
    return [
        (np.nonzero(searched == cell)[0], np.flatnonzero(home == cell)) for cell in np.unique(home)
    ]


def _directions(X: np.ndarray, center: np.ndarray | float) -> np.ndarray:
    centred = np.subtract(X, center, dtype=np.float32)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)
    return centred


def _sides(points: np.ndarray) -> np.ndarray:
    # From our own hash, because NumPy does not promise the same random numbers in every release.
    uniform = ((mix(np.arange(points.shape[1] * _BITS)) >> np.uint64(12)) + 0.5) / 2.0**52
    return np.asarray(points @ ndtri(uniform).reshape(-1, _BITS).astype(np.float32) > 0)


def _power(stretch: float, growth: float) -> float:
    """The exponent p for which `stretch` ** p equals `growth`."""
    return float(np.log(growth) / np.log(max(stretch, 1.01)))
