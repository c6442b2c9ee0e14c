"""Figures with 95% intervals, and the paired verdict on the worst group.

The unit is the draw: rows of one unit are not independent, so every variance sums over units.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

Interval = tuple[float, float]
SMALLEST_JUDGED_GROUP = 10
_TAIL = 0.025


def _by_unit(deviations: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    if units is None:
        return deviations
    return np.bincount(np.unique(units, return_inverse=True)[1], deviations)


def _variance_of_mean(values: np.ndarray, units: np.ndarray | None) -> tuple[float, int]:
    """The variance, and the number of units behind it."""
    sums = _by_unit((values - values.mean()) / len(values), units)
    return float(sums @ sums * len(sums) / max(len(sums) - 1, 1)), len(sums)


def _wilson(share: float, n: float) -> Interval:
    z = stats.norm.isf(_TAIL)
    middle = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


def proportion_interval(hits: np.ndarray, units: np.ndarray | None = None) -> Interval:
    """Wilson's interval, at the number of independent rows that the units are worth."""
    hits = hits.astype(float)
    share, (variance, n_units) = hits.mean(), _variance_of_mean(hits, units)
    if n_units == len(hits) or not 0 < share < 1 or n_units < 2:
        return _wilson(share, n_units)
    worth = min(share * (1 - share) / variance, len(hits)) if variance else len(hits)
    # Korn and Graubard's allowance for a variance that few units estimate.
    return _wilson(share, worth * (stats.norm.isf(_TAIL) / stats.t.isf(_TAIL, n_units - 1)) ** 2)


def mean_interval(values: np.ndarray, units: np.ndarray | None = None) -> Interval | None:
    variance, n_units = _variance_of_mean(values, units)
    if n_units < 2:
        return None
    half = stats.t.isf(_TAIL, n_units - 1) * np.sqrt(variance)
    return float(values.mean() - half), float(values.mean() + half)


def rmse_interval(errors: np.ndarray, units: np.ndarray | None = None) -> Interval | None:
    """Symmetric in the logarithm, since squared errors are skewed."""
    squares = np.square(errors)
    interval, mse = mean_interval(squares, units), squares.mean()
    if interval is None or not mse:
        return interval
    factor = np.exp(min((interval[1] - mse) / mse / 2, 50))
    return float(np.sqrt(mse) / factor), float(np.sqrt(mse) * factor)


def auroc(
    scores: np.ndarray, positive: np.ndarray, units: np.ndarray | None = None
) -> tuple[float, Interval] | None:
    """The area under the ROC curve with DeLong's interval, summed by unit; None for one class."""
    n_positive, n_negative = positive.sum(), (~positive).sum()
    if not (n_positive and n_negative):
        return None
    ranks, placement = stats.rankdata(scores), np.empty(len(scores))
    placement[positive] = (ranks[positive] - stats.rankdata(scores[positive])) / n_negative
    placement[~positive] = 1 - (ranks[~positive] - stats.rankdata(scores[~positive])) / n_positive
    area = float(placement[positive].mean())
    sums = _by_unit((placement - area) / np.where(positive, n_positive, n_negative), units)
    draws = min(
        len(_by_unit(placement[side], None if units is None else units[side]))
        for side in (positive, ~positive)
    )
    if draws < 2 or not 0 < area < 1 or not sums.any():
        return area, _wilson(area, draws)
    error = np.sqrt(sums @ sums * draws / (draws - 1)) / (area * (1 - area))
    half = stats.t.isf(_TAIL, draws - 1) * error
    low, high = stats.logistic.cdf(stats.logistic.ppf(area) + np.array([-half, half]))
    return area, (float(low), float(high))


def threshold_for(scores: np.ndarray, share: float) -> float:
    """The highest threshold that at least this share of the scores reach."""
    ordered = np.sort(scores)[::-1]
    return float(ordered[max(int(np.ceil(share * len(ordered) - 1e-9)) - 1, 0)])


@dataclass(frozen=True)
class Verdict:
    verdict: str  # "better", "worse" or "not shown"
    difference: float
    interval: Interval


def compare_worst_groups(
    ours: np.ndarray,
    theirs: np.ndarray,
    groups: Sequence[np.ndarray],
    units: np.ndarray | None = None,
) -> Verdict:
    """Is our worst group's mean above theirs? Both give a value for each of the same rows.

    The two models may fail on different groups, and which is worst is itself uncertain. So ours
    is better only if there is a group of theirs that every group of ours clearly beats, with the
    error rate shared among the groups that could be their worst. `groups` holds row indices.
    """
    unit_of = np.arange(len(ours)) if units is None else np.unique(units, return_inverse=True)[1]
    count = len(groups)
    parts = [(values[rows].astype(float), rows) for values in (ours, theirs) for rows in groups]
    means = np.array([values.mean() for values, _ in parts])
    draws = np.array([len(np.unique(unit_of[rows])) for _, rows in parts])
    deviations = [
        (values - values.mean()) / len(values) * np.sqrt(n / max(n - 1, 1))
        for (values, _), n in zip(parts, draws, strict=True)
    ]
    columns = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
    cells = (unit_of[np.concatenate([rows for _, rows in parts])], columns)
    by_unit = sparse.csc_array((np.concatenate(deviations), cells))
    covariance = (by_unit.T @ by_unit).toarray()
    # Half an imagined mistake, so that a small group without any does not look certain.
    variance = np.diag(covariance) + (ours.dtype == bool) * 0.5 / draws**2
    errors = np.sqrt(np.maximum(variance[:, None] + variance - 2 * covariance, 0))
    freedom = np.maximum(np.minimum.outer(draws, draws) - 1, 1)

    def least_lead(leader: slice, other: slice) -> float:
        spread = 2 * np.sqrt(variance[other])
        suspects = means[other] - spread <= (means[other] + spread).min()
        margin = stats.t.isf(_TAIL / suspects.sum(), freedom[leader, other]) * errors[leader, other]
        return float((means[leader, None] - means[other] - margin).min(axis=0)[suspects].max())

    first, second = slice(count), slice(count, None)
    low, high = least_lead(first, second), -least_lead(second, first)
    if ours.dtype == bool:
        low, high = max(low, -1.0), min(high, 1.0)
    verdict = "better" if low > 0 else "worse" if high < 0 else "not shown"
    return Verdict(verdict, float(means[first].min() - means[second].min()), (low, high))
