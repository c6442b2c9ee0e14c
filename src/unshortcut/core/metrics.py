"""Metrics with 95% intervals, and the paired verdict on the worst group.

Rows of one unit are not independent, so every variance is clustered by unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which loads each of its parts on first use

from unshortcut.core.estimate import Estimate, Interval, critical_value

SMALLEST_JUDGED_GROUP = 10


def _unit_indices(units: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.arange(n_rows) if units is None else np.unique(units, return_inverse=True)[1]


def effective_units(unit_of: np.ndarray) -> float:
    """How many units of equal size these are worth (Kish's effective number)."""
    return len(unit_of) ** 2 / float(np.square(np.bincount(unit_of)).sum())


def _deviations(values: np.ndarray, unit_of: np.ndarray) -> np.ndarray:
    """Each row's part in the error of the mean. Squared sums over units give its variance.

    A large unit pulls the mean towards itself, and so looks closer to it than it is. Bell and
    McCaffrey's factor undoes that.
    """
    share = np.bincount(unit_of)[unit_of] / len(values)
    return (values - values.mean()) / len(values) / np.sqrt(np.where(share < 1, 1 - share, 1))


def _variance_of_mean(values: np.ndarray, unit_of: np.ndarray) -> float:
    """The larger of two estimates: from the units' own errors, and from a random-effects model.

    The first rests on the few largest units, and the second assumes that size does not matter.
    """
    sizes, n = np.bincount(unit_of), len(values)
    direct = Estimate.of_terms(0, _deviations(values, unit_of), unit_of).error ** 2
    if len(sizes) in (1, n):
        return direct
    means = np.bincount(unit_of, values) / sizes
    within = np.square(values - means[unit_of]).sum() / (n - len(sizes))
    excess = sizes @ np.square(means - values.mean()) - (len(sizes) - 1) * within
    between = max(excess, 0) / (n - sizes @ sizes / n)
    return max(direct, float(within / n + between / effective_units(unit_of)))


def _wilson(share: float, n: float) -> Interval:
    z = critical_value()
    middle = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


def proportion_interval(
    hits: np.ndarray, units: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Interval:
    """Wilson's interval, at the effective sample size of the clustered rows.

    With a sample's `weights`, that is Kish's effective number, which errs on the wide side.
    """
    unit_of = _unit_indices(units, len(hits))
    if weights is not None:
        effective_size = weights.sum() ** 2 / np.square(np.bincount(unit_of, weights)).sum()
        return _wilson(float(np.average(hits, weights=weights)), effective_size)
    share, n_units, fewest = hits.mean(), unit_of.max() + 1, effective_units(unit_of)
    if n_units == len(hits) or not 0 < share < 1 or n_units < 2:
        return _wilson(share, fewest)
    effective_size = min(
        share * (1 - share) / _variance_of_mean(hits.astype(float), unit_of), len(hits)
    )
    # Korn and Graubard's allowance for a variance that few units estimate.
    effective_size *= (critical_value() / critical_value(n_units - 1)) ** 2
    return _wilson(share, max(effective_size, fewest))


def mean_interval(values: np.ndarray, units: np.ndarray | None = None) -> Interval | None:
    unit_of = _unit_indices(units, len(values))
    if not unit_of.any():
        return None
    error = np.sqrt(_variance_of_mean(values, unit_of))
    return Estimate(values.mean(), error, unit_of.max()).interval()


def group_mean_interval(
    values: np.ndarray, groups: Sequence[np.ndarray], units: np.ndarray | None = None
) -> Interval | None:
    mean = group_mean(values, groups, units)
    return mean.interval() if mean else None


def group_mean(
    values: np.ndarray, groups: Sequence[np.ndarray], units: np.ndarray | None = None
) -> Estimate | None:
    """The mean of the groups' means. `groups` holds row indices, and may overlap."""
    unit_of = _unit_indices(units, len(values))
    terms, variances, freedoms = np.zeros(len(values)), [], []
    for rows in groups:
        own = np.unique(unit_of[rows], return_inverse=True)[1]
        if not own.any():
            return None
        deviations = _deviations(values[rows].astype(float), own) / len(groups)
        terms[rows] += deviations
        variances.append(np.square(np.bincount(own, deviations)).sum())
        freedoms.append(max(effective_units(own) - 1, 1))
    # Welch and Satterthwaite: the groups that vary most decide how well the variance is known.
    spread = np.sum(np.square(variances) / freedoms)
    freedom = min(sum(variances) ** 2 / spread if spread else np.inf, effective_units(unit_of) - 1)
    mean = np.mean([values[rows].mean() for rows in groups])
    return Estimate.of_terms(float(mean), terms, unit_of, max(freedom, 1))


def rmse_interval(errors: np.ndarray, units: np.ndarray | None = None) -> Interval | None:
    """Symmetric in the logarithm, since squared errors are skewed."""
    squares = np.square(errors)
    interval, mse = mean_interval(squares, units), squares.mean()
    if interval is None or not mse:
        return interval
    factor = np.exp(min((interval[1] - mse) / mse / 2, 50))
    return float(np.sqrt(mse) / factor), float(np.sqrt(mse) * factor)


def _placements(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The share of the other class that each row is rightly ranked against (DeLong)."""
    ranks, placement = scipy.stats.rankdata(scores), np.empty(len(scores))
    beaten = ranks[positive] - scipy.stats.rankdata(scores[positive])
    placement[positive] = beaten / (~positive).sum()
    below = (ranks[~positive] - scipy.stats.rankdata(scores[~positive])) / positive.sum()
    placement[~positive] = 1 - below
    return placement


def _area_error(
    placement: np.ndarray, positive: np.ndarray, units: np.ndarray | None
) -> tuple[float, float]:
    """The half-width of the AUROC's interval, and the smaller class's effective sample size."""
    unit_of, deviations = _unit_indices(units, len(positive)), placement.copy()
    counts, effective_sizes = [], []
    for side in (positive, ~positive):
        own = np.unique(unit_of[side], return_inverse=True)[1]
        counts.append(own.max() + 1)
        effective_sizes.append(effective_units(own))
        deviations[side] = _deviations(placement[side], own) * np.sqrt(1 - 1 / counts[-1])
    if min(counts) < 2:
        return 0.0, min(effective_sizes)
    error = Estimate.of_terms(0, deviations, unit_of).error / np.sqrt(1 - 1 / min(counts))
    return float(critical_value(min(effective_sizes) - 1) * error), min(effective_sizes)


def auroc(
    scores: np.ndarray, positive: np.ndarray, units: np.ndarray | None = None
) -> tuple[float, Interval] | None:
    """The area under the ROC curve with DeLong's interval, summed by unit; None for one class."""
    if positive.all() or not positive.any():
        return None
    placement = _placements(scores, positive)
    area = float(placement[positive].mean())
    half, clusters = _area_error(placement, positive, units)
    if not (half and 0 < area < 1):
        return area, _wilson(area, clusters)
    half /= area * (1 - area)
    low, high = scipy.stats.logistic.cdf(scipy.stats.logistic.ppf(area) + np.array([-half, half]))
    return area, (float(low), float(high))


def auroc_difference_interval(
    ours: np.ndarray, theirs: np.ndarray, positive: np.ndarray, units: np.ndarray | None = None
) -> Interval | None:
    """For our area less theirs, on the same rows of both classes."""
    gain = _placements(ours, positive) - _placements(theirs, positive)
    half, clusters = _area_error(gain, positive, units)
    middle = float(gain[positive].mean())
    return (middle - half, middle + half) if clusters > 1 else None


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
    unit_of, count = _unit_indices(units, len(ours)), len(groups)
    parts = [(values[rows].astype(float), rows) for values in (ours, theirs) for rows in groups]
    means = np.array([values.mean() for values, _ in parts])
    clusters = np.array([effective_units(unit_of[rows]) for _, rows in parts])
    deviations = [_deviations(values, unit_of[rows]) for values, rows in parts]
    columns = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
    cells = (unit_of[np.concatenate([rows for _, rows in parts])], columns)
    by_unit = scipy.sparse.csc_array((np.concatenate(deviations), cells))
    covariance = (by_unit.T @ by_unit).toarray()
    # A pseudo-count of half an error, so that a small group without any does not look certain.
    variance = np.diag(covariance) + (ours.dtype == bool) * 0.5 / clusters**2
    errors = np.sqrt(np.maximum(variance[:, None] + variance - 2 * covariance, 0))
    freedom = np.maximum(np.minimum.outer(clusters, clusters) - 1, 1)

    def least_lead(leader: slice, other: slice) -> float:
        spread = 2 * np.sqrt(variance[other])
        suspects = means[other] - spread <= (means[other] + spread).min()
        quantile = critical_value(freedom[leader, other], suspects.sum())
        margin = quantile * errors[leader, other]
        return float((means[leader, None] - means[other] - margin).min(axis=0)[suspects].max())

    first, second = slice(count), slice(count, None)
    low, high = least_lead(first, second), -least_lead(second, first)
    if ours.dtype == bool:
        low, high = max(low, -1.0), min(high, 1.0)
    verdict = "better" if low > 0 else "worse" if high < 0 else "not shown"
    return Verdict(verdict, float(means[first].min() - means[second].min()), (low, high))
