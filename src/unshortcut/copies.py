"""Whether equal rows of a table are copies of one case, or two cases that happen to agree.

Two patients can give the same fourteen yes/no answers. Two rows that agree in ten measurements are
one row written twice. So each row gets the chance that an unrelated row would equal it, and equal
rows count as copies only where that chance cannot explain them.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from unshortcut._hashing import mix
from unshortcut.estimate import Estimate, critical_value

_FALSE_DISCOVERY_RATE = 0.01
_NEGLIGIBLE = 1e-24
_USUAL = 3  # times as common as a block's average answer
_MOST_COLUMNS = 256
_RANKING_ROWS = 2000
_MOST_MISLABELLED, _FEWEST_CONFLICTS = 0.1, 5
_LAG = 10  # rows; more than the copies of one case usually are
_NOTICEABLE = 0.05  # of the rows
_FEWEST_MULTIPLES = 8  # counts, which are all even once in 256 times


def match_chances(cells: np.ndarray, keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of numbers, the chance that one more row from the same source equals it.

    Columns depend on each other, so they are counted together, in blocks that are as long as the
    rows can support. Only whole blocks are taken to be independent.
    """
    _, first, content, repeats = np.unique(keys, True, True, True)
    chance, block = np.ones(len(first)), np.zeros(len(first), int)
    if _labels_conflict(content, y):
        return chance[content]
    for column in _most_varied_columns(cells, first):
        codes, values = pd.factorize(cells[first, column].astype(np.float32), use_na_sentinel=False)
        longer, combinations = pd.factorize(block * len(values) + codes)
        if 2 * len(combinations) > len(first):
            chance *= _block_shares(block, repeats)
            longer = codes
        if 2 * len(values) > len(first):
            chance[np.bincount(codes)[codes] == 1] *= _share_of_scale_used(values)
        block = longer
        if chance.max() < _NEGLIGIBLE:
            break
    return (chance * _block_shares(block, repeats))[content]


def _labels_conflict(content: np.ndarray, y: np.ndarray) -> bool:
    """Copies share their label. If many equal rows do not, equal rows are different cases."""
    labels = y.reshape(len(y), -1)
    known = (labels >= 0 if labels.dtype.kind == "i" else ~np.isnan(labels)).all(axis=1)
    example = np.zeros((content.max(initial=0) + 1, labels.shape[1]))
    example[content[known]] = labels[known]
    conflicts = len(np.unique(content[known & (example[content] != labels).any(axis=1)]))
    return conflicts >= max(_FEWEST_CONFLICTS, _MOST_MISLABELLED * len(example))


def _most_varied_columns(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """In this order, a column comes before those that merely follow from it."""
    ordered = np.sort(cells[rows[:_RANKING_ROWS]], axis=0)
    steps = (ordered[1:] > ordered[:-1]).sum(axis=0)
    return np.argsort(-steps, kind="stable")[:_MOST_COLUMNS]


def _block_shares(block: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    shares = np.bincount(block, repeats) / repeats.sum()
    # Usual answers, such as no symptom or all of them, tend to be given in every block at once.
    usual = shares >= min(shares.max(), _USUAL * shares.mean())
    shares[usual & (np.bincount(block) > 1)] = 1
    return shares[block]


def _share_of_scale_used(values: np.ndarray) -> float:
    """Near 1 for counts, and near 0 for measurements, whose possible values far outnumber rows."""
    gaps = np.diff(np.sort(values[np.isfinite(values)]).astype(float))
    return float(gaps.min() / np.median(gaps)) if len(gaps) else 1.0


def beyond_chance(
    keys: np.ndarray,
    matched: np.ndarray,
    expected: np.ndarray,
    false_discovery_rate: float = _FALSE_DISCOVERY_RATE,
) -> np.ndarray:
    """Which matched rows are copies, given the matches that chance is `expected` to give each.

    Every distinct row had its opportunity to match, so the Benjamini-Hochberg rule judges them
    together: a few matches among many rows need stronger evidence than many do.
    """
    _, first = np.unique(keys, return_index=True)
    ordered = np.sort(expected[first[matched[first]]])
    passed = ordered <= false_discovery_rate * np.arange(1, len(ordered) + 1) / max(len(first), 1)
    return matched & (expected <= ordered[passed].max(initial=-1))


def repeated(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows whose key another row has too."""
    _, content, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    return repeats[content] > 1


def turns(keys: np.ndarray) -> np.ndarray:
    """For each key, how often it came before."""
    if not repeated(keys).any():
        return np.zeros(len(keys), int)
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()


def separate_keys(keys: np.ndarray, are_copies: np.ndarray, *ties: np.ndarray) -> np.ndarray:
    """Keys that only copies share. Other equal rows are numbered, in the order of `ties`."""
    rows = np.flatnonzero(repeated(keys) & ~are_copies)
    columns = [column for tie in ties for column in tie.reshape(len(keys), -1)[rows].T]
    rows = rows[np.lexsort((*columns[::-1], keys[rows]))]
    number = np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])
    keys = keys.copy()
    keys[rows] += mix(number) * (number > 0)
    return keys


def find_copies(keys: np.ndarray, chances: Callable[[], np.ndarray]) -> np.ndarray:
    """A mask of the rows that have a copy. `chances` gives `match_chances`, which is slow."""
    matched = repeated(keys)
    return beyond_chance(keys, matched, len(keys) * chances()) if matched.any() else matched


def shown_cases(keys: np.ndarray) -> np.ndarray | None:
    """An index for each row's case, where the file shows copies that no single row could.

    `keys` are those of whole rows with their labels, in the order of the file.
    """
    _, content, counts = np.unique(keys, return_inverse=True, return_counts=True)
    starts = np.r_[True, keys[1:] != keys[:-1]]
    # Copies often follow one another. So do a sorted file's equal rows, but those never come back.
    if len(keys) > 2 * _LAG and starts.sum() > (1 + _NOTICEABLE) * len(counts):
        excess = 1.0 * ~starts[_LAG:] - (keys[_LAG:] == keys[:-_LAG])
        mean = Estimate.of_mean(
            excess, starts.cumsum()[_LAG:], np.full(len(excess), 1 / len(excess))
        )
        if mean.is_clearly_above(_NOTICEABLE):
            return starts.cumsum()
    if (size := _rows_a_case(counts)) == 1:
        return None
    # Which of many equal rows are one case cannot matter, so they are dealt out.
    cases = np.rint(counts / size).clip(1).astype(int)[content]
    return content + len(counts) * (turns(content) % cases)


def _rows_a_case(counts: np.ndarray) -> float:
    """From how often each row occurs; 1 if independent rows could occur so often.

    However common each row is, the number n(k) that occur k times then has no bulge:
    k n(k)² ≤ (k + 1) n(k − 1) n(k + 1), since their counts are a mixture of Poisson's.
    """
    if len(counts) >= _FEWEST_MULTIPLES and (factor := int(np.gcd.reduce(counts))) > 1:
        return factor
    times = np.arange(_LAG + 2)
    number = np.bincount(counts, minlength=len(times))[: len(times)]
    reach = critical_value() / 2  # the root of a count has an error of a half
    least, most = (
        np.square((np.sqrt(number) - reach).clip(0)),
        np.square(np.sqrt(number + 1) + reach),
    )
    k = times[2:-1]
    if not len(bulges := k[k * least[k] ** 2 > (k + 1) * most[k - 1] * most[k + 1]]):
        return 1
    rows = (times * number)[: bulges[-1] + 1]
    return float(rows @ times[: len(rows)] / rows.sum())


def content_units(X: np.ndarray, keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A key for each row of an array, shared by its copies alone."""
    return separate_keys(keys, find_copies(keys, lambda: match_chances(X, keys, y)), y)
