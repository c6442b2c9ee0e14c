"""Measuring where the training rows lie, so that `predict` can tell inputs far outside them."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from unshortcut._hashing import hash_rows
from unshortcut.model.checks import Extent
from unshortcut.problem import PairSet

_MOST_ROWS, _MOST_CELLS = 5000, 4_000_000
_MOST_DIRECTIONS, _MAIN_SHARE = 8, 0.95  # of the variance
_FEWEST_UNITS, _FOLDS = 10, 3
_LEAST_LIMIT = 0.1  # of the usual row's distance from the centre: nothing nearer is far


def measure_extent(X: np.ndarray, units: np.ndarray, pairs: PairSet | None = None) -> Extent | None:
    """The rows' extent, with limits beyond held-out rows and both sides of the pairs.

    With too few rows to hold any out, there is none.
    """
    most = min(_MOST_ROWS, max(_MOST_CELLS // X.shape[1], 500))
    rows = np.argsort(hash_rows(X), kind="stable")[:most]  # by content, so order changes nothing
    sample, unit = X[rows].astype(float), np.unique(units[rows], return_inverse=True)[1]
    if unit.max() + 1 < _FEWEST_UNITS:
        unit = np.arange(len(rows))
    if len(rows) < _FEWEST_UNITS:
        return None
    # Ranges put columns in one unit without making a rare value look remote, as deviations do.
    spans = X.max(axis=0).astype(float) - X.min(axis=0)
    varies = spans > 1e-12 * np.abs(sample).max(axis=0)
    scale = np.where(varies, spans, np.median(spans[varies]) if varies.any() else 1)
    whole = _summary(sample, scale)
    held = np.concatenate(
        [
            _summary(sample[~fold], scale, len(whole.directions)).distances(sample[fold])
            for fold in (unit % _FOLDS == index for index in range(_FOLDS))
        ]
    )
    usual = np.median(held, axis=0)
    limits = _limits(held, usual)
    if pairs is not None and len(pairs):
        paired = np.concatenate([whole.distances(side) for side in (pairs.a, pairs.b)])
        # A new row may stray from the paired ones as far as from the training rows.
        limits += np.maximum(np.quantile(paired, 0.95, axis=0) - usual, 0)
    size = np.median(np.linalg.norm((sample - whole.center) / scale, axis=1))
    return replace(whole, limits=np.maximum(limits, [1, _LEAST_LIMIT * (size or 1)]))


def _limits(held: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """As many times the 99th percentile as that is of the median, and clear of the furthest rows.

    The very furthest are passed over, so that a faulty training row does not blind the check.
    """
    ordered = np.sort(held, axis=0)[: len(held) - min(2, len(held) // 50)]
    high = np.quantile(ordered, 0.99, axis=0)
    ratio = np.divide(high, usual, np.ones(2), where=usual > 0).clip(max=3)
    return np.maximum(high * ratio, ordered[-1] * np.sqrt(ratio)) * (1 + 10 / len(held))


def _summary(rows: np.ndarray, scale: np.ndarray, count: int | None = None) -> Extent:
    """An extent without limits, of `count` directions or else of as many as matter."""
    center = rows.mean(axis=0)
    scaled = (rows - center) / scale
    most = min(_MOST_DIRECTIONS, max(len(rows) // 10, 1), rows.shape[1])
    _, values, directions = randomized_svd(scaled, count or most, n_iter=2, random_state=0)
    if count is None:
        count = 1 + np.searchsorted(np.cumsum(values**2), _MAIN_SHARE * np.square(scaled).sum())
    deviations = np.maximum(values[:count] / np.sqrt(len(rows)), 1e-6)
    return Extent(center, scale, directions[:count].astype(np.float32), deviations, np.ones(2))
