"""The applicability domain: flagging inputs that lie far from the training rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from unshortcut.core.problem import PairSet
from unshortcut.utils.arrays import svd
from unshortcut.utils.errors import listing, warn
from unshortcut.utils.hashing import hash_rows
from unshortcut.utils.threads import one_blas_thread

_CHANCE = 0.02  # generously, that an ordinary row is outside
_MOST_ROWS, _MOST_CELLS = 5000, 4_000_000
_MOST_DIRECTIONS, _MAIN_SHARE = 32, 0.95  # of the variance
_FEWEST_UNITS, _FOLDS = 10, 3
_SMALL_SIDE = 50  # of a matrix whose whole SVD is as quick as a part of it
_MARGIN = 1.1  # beyond the pairs
_LEAST_LIMIT = 0.1  # of the usual row's distance from the centre: nothing nearer is far


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    """Where the training rows' features lie: along their main directions, and off them.

    Chemometrics knows the two distances as the roots of Hotelling's T² and of the Q residual.
    """

    center: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # orthonormal rows, in half precision to keep the file small
    deviations: np.ndarray  # along each of them
    limits: np.ndarray  # of the two distances: a row beyond either is outside
    gross_limits: np.ndarray  # one row beyond these is no chance, even in a large file

    def distances(self, features: np.ndarray) -> np.ndarray:
        """(rows, 2): the distance along the directions, in deviations, and that off them."""
        scaled = (np.asarray(features, float) - self.center) / self.scale
        directions = self.directions.astype(float)
        along = scaled @ directions.T
        parts = along / self.deviations, scaled - along @ directions
        return np.transpose([np.linalg.norm(part, axis=1) for part in parts])

    def check(self, features: np.ndarray, names: np.ndarray) -> np.ndarray:
        """A mask of the rows outside. It warns, unless they are as few and as near as by chance."""
        blocks = np.array_split(features, 1 + features.size // 2**22)
        distances = np.concatenate([self.distances(rows) for rows in blocks])
        remoteness = (distances / self.limits).max(axis=1)
        count = int((remoteness > 1).sum())
        chance = bdtrc(count - 1, len(names), _CHANCE) if count else 1
        if round(chance, 9) <= _CHANCE or (distances > self.gross_limits).any():
            furthest = np.argsort(-remoteness, kind="stable")[:count]
            warn(
                f"Far outside the training data: {count:,} of {len(names):,} rows "
                f"({listing(names[furthest], 5)}). Their answers are guesses. Check their units "
                "and where they came from; `predict --check` flags each one."
            )
        return remoteness > 1


@one_blas_thread()
def measure_domain(
    X: np.ndarray, units: np.ndarray, pairs: PairSet | None = None
) -> ApplicabilityDomain | None:
    """The rows' domain, with limits beyond held-out rows and both sides of the pairs.

    With too few rows to hold any out, there is none.
    """
    most = min(_MOST_ROWS, max(_MOST_CELLS // X.shape[1], 500))
    rows = np.argsort(hash_rows(X), kind="stable")[:most]  # by content, so order changes nothing
    sample, unit = X[rows].astype(float), np.unique(units[rows], return_inverse=True)[1]
    if unit.max() + 1 < _FEWEST_UNITS:
        unit = np.arange(len(rows))
    if len(rows) < _FEWEST_UNITS:
        return None
    scale = _spans(X)
    whole, parts = _summary(sample, scale), []
    for fold in (unit % _FOLDS == index for index in range(_FOLDS)):
        rest = sample[~fold]
        summary = _summary(rest, _spans(rest, scale), len(whole.directions))
        parts.append(summary.distances(sample[fold]))
    held = np.concatenate(parts)
    size = np.median(np.linalg.norm((sample - whole.center) / scale, axis=1))
    limits = np.maximum(_limits(held), [1, _LEAST_LIMIT * (size or 1)])
    # In a wide table, the rows that gave the directions lie far further along them than others do.
    own = _MARGIN * np.quantile(whole.distances(sample), 0.95, axis=0)
    limits = np.maximum(limits, [own, 2 * own])
    if pairs is not None and len(pairs):
        # New rows may lie around either side of the pairs as they do around the training rows.
        sides = [whole.distances(side) for side in (pairs.a, pairs.b)]
        shifts = [np.median(side, axis=0) - np.median(held, axis=0) for side in sides]
        limits += np.max(shifts, axis=0).clip(0)
        limits = np.maximum(limits, _MARGIN * np.quantile(np.concatenate(sides), 0.95, axis=0))
    return replace(whole, limits=limits[0], gross_limits=limits[1])


def _spans(rows: np.ndarray, if_constant: np.ndarray | None = None) -> np.ndarray:
    """Ranges put columns in one unit, and unlike deviations do not make a rare value remote."""
    low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    varies = high - low > 1e-12 * np.abs(high)
    usual = np.median((high - low)[varies]) if varies.any() else 1
    return np.where(varies, high - low, usual if if_constant is None else if_constant)


def _limits(held: np.ndarray) -> np.ndarray:
    """The ordinary limits and the gross ones, from the distances of held-out rows.

    Both leave more room where those distances vary more, as a table's do beside an embedding's.
    The very furthest rows are passed over, so that a faulty one does not blind the check.
    """
    ordered = np.sort(held, axis=0)[: len(held) - min(2, len(held) // 50)]
    usual, high = np.quantile(ordered, [0.5, 0.995], axis=0)
    spread = np.divide(high, usual, np.ones(2), where=usual > 0).clip(max=3)
    limits = np.array([high * spread**0.25, 2 * ordered[-1] * spread])
    return limits * (1 + 10 / len(held))  # few rows show little of the tail


def _main_directions(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if min(rows.shape) <= _SMALL_SIDE:
        _, values, directions = svd(rows)
    else:
        from sklearn.utils.extmath import randomized_svd

        _, values, directions = randomized_svd(rows, count, n_iter=2, random_state=0)
    return values[:count], directions[:count]


def _summary(rows: np.ndarray, scale: np.ndarray, count: int | None = None) -> ApplicabilityDomain:
    """A domain without limits, of `count` directions or else of as many as matter."""
    center = rows.mean(axis=0)
    scaled = (rows - center) / scale
    most = min(_MOST_DIRECTIONS, max(len(rows) // 10, 1), rows.shape[1])
    values, directions = _main_directions(scaled, count or most)
    if count is None:
        count = 1 + np.searchsorted(np.cumsum(values**2), _MAIN_SHARE * np.square(scaled).sum())
    deviations = np.maximum(values[:count] / np.sqrt(len(rows)), 1e-6)
    return ApplicabilityDomain(
        center, scale, directions[:count].astype(np.float16), deviations, *np.ones((2, 2))
    )
