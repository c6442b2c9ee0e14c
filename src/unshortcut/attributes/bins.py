"""Numbers to a few named ranges: split at natural gaps, or else into thirds."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from unshortcut.data.dataset import object_array

# The share of the variance that a split explains: 64% for one bell, 75% for three even clusters.
_GAP = 0.72
_LEAST_SHARE = 0.02  # of the rows, on each side of a gap, so that outliers get no bin


def fit_edges(values: np.ndarray, *, is_ratio: bool = False) -> list[float]:
    """Up to three round numbers, in order, each the start of a bin."""
    values = np.sort(values[np.isfinite(values)])
    if len(np.unique(values)) < 2:
        return []
    scaled = np.log(values) if is_ratio and values[0] > 0 else values
    least = max(1, round(_LEAST_SHARE * len(values)))
    if first := _gap(scaled, least):
        # A second gap must be wide for the whole spread too, or two tight clusters become four.
        width = (scaled[first:].mean() - scaled[:first].mean()) / 4
        upper = _gap(scaled[first:], least, width)
        cuts = [_gap(scaled[:first], least, width), first, upper and first + upper]
    else:
        starts = np.flatnonzero(np.diff(values)) + 1
        cuts = [starts[np.abs(starts - third * len(values) / 3).argmin()] for third in (1, 2)]
    return sorted({_round_between(values[cut - 1], values[cut]) for cut in cuts if cut})


def bin_names(
    values: np.ndarray, edges: Sequence[float], unit: str = "", no_number: str | None = None
) -> np.ndarray:
    """The name of each value's bin, such as "under 1.5" or "1.5 or more"."""
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    names = ["any"]
    if texts:
        between = [f"{low} to {high}{unit}" for low, high in pairwise(texts)]
        names = [f"under {texts[0]}{unit}", *between, f"{texts[-1]}{unit} or more"]
    bins = np.searchsorted(edges, values, side="right")
    return object_array([*names, no_number])[np.where(np.isnan(values), len(names), bins)]


def _gap(values: np.ndarray, least: int, width: float = 0) -> int:
    """Where sorted values fall into two clusters (Otsu's method), or 0 if they do not."""
    n = len(values)
    cuts = np.flatnonzero(np.diff(values)) + 1
    cuts = cuts[(cuts >= least) & (cuts <= n - least)]
    if not len(cuts):
        return 0
    below = np.cumsum(values - values.mean())[cuts - 1]
    distance = -below * n / (cuts * (n - cuts))  # between the means of the two sides
    explained = -below * distance / (n * values.var())
    best = explained.argmax()
    return int(cuts[best]) if explained[best] >= _GAP and distance[best] >= width else 0


def _round_between(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of the way from `low` to `high`."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((edge for edge in rounded if abs(edge - middle) <= (high - low) / 4), float(high))
