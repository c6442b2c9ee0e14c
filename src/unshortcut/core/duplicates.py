"""Which equal rows are copies of one case, and the row keys and units that follow from that.

Two patients can give the same fourteen yes/no answers. Two rows that agree in ten measurements are
one row written twice. So each row gets the chance that an unrelated row would equal it, and equal
rows count as copies only where that chance cannot explain them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import Estimate, critical_value
from unshortcut.core.folds import Folds, join_units, occurrences, repeated, unit_keys
from unshortcut.core.inputs import ArrayInputs, TableInputs
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import hash_bytes, hash_rows, mix

_FALSE_DISCOVERY_RATE = 0.01
_NEGLIGIBLE = 1e-24
_USUAL = 3  # times as common as a block's average answer
_MOST_COLUMNS = 256
_RANKING_ROWS = 2000
_MOST_MISLABELLED, _FEWEST_CONFLICTS = 0.1, 5
_LAG = 10  # rows; more than the copies of one case usually are
_NOTICEABLE = 0.05  # of the rows
_FEWEST_MULTIPLES = 8  # for a common factor to count: 8 are all even 1 time in 256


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
    """A case index for each row, if the pattern of repeats shows duplication; or else None.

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
    return content + len(counts) * (occurrences(content) % cases)


def _rows_a_case(counts: np.ndarray) -> float:
    """Estimated rows a case, from how often each row occurs; 1 if chance explains the repeats.

    However common each row is, the number n(k) that occur k times then has no bulge:
    k n(k)² ≤ (k + 1) n(k − 1) n(k + 1), since their counts are a mixture of Poisson's.
    """
    if len(counts) >= _FEWEST_MULTIPLES and (factor := int(np.gcd.reduce(counts))) > 1:
        return factor
    times = np.arange(_LAG + 2)
    number = np.bincount(counts, minlength=len(times))[: len(times)]
    reach = critical_value() / 2  # a Poisson count's root has a standard error of 1/2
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


def folds_of(dataset: Dataset) -> Folds:
    """The data's `Folds`, or random ones by unit if none were chosen."""
    return dataset.folds or Folds(unit_of_rows(dataset))


def unit_of_rows(dataset: Dataset) -> np.ndarray:
    """Keys that are equal for the rows of one unit, of one pair id, and for copies of one row."""
    if dataset.folds is not None:
        return dataset.folds.units
    hashes, are_copies = dataset.inputs.hashes, copied_rows(dataset)
    units = hashes
    if (repeated(hashes) & ~are_copies).any():
        cells = cell_keys(dataset)
        units = separate_keys(hashes, are_copies, dataset.y, cells)
        cases = (
            None
            if dataset.schema.roles.random_split
            else shown_cases(cells + label_hashes(dataset) + hashes)
        )
        if cases is not None:
            units = _join_equal(units, np.arange(len(units)), cases)
    if dataset.unit is not None:
        units = np.where(pd.notna(dataset.unit), unit_keys(dataset.unit), units)
        units = _join_equal(units, np.flatnonzero(are_copies), hashes)
    if dataset.pair_id is not None:
        paired = np.flatnonzero(pd.notna(dataset.pair_id))
        units = _join_equal(units, paired, unit_keys(dataset.pair_id))
    return units


def _join_equal(units: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    _, first, same = np.unique(keys[rows], return_index=True, return_inverse=True)
    return join_units(units, rows, rows[first][same])


def row_keys(dataset: Dataset) -> np.ndarray:
    """A different key for every row. Reading the same file again gives each row the same one."""
    keys = dataset.inputs.hashes + label_hashes(dataset)
    if not repeated(keys).any():
        return keys
    return separate_keys(keys, np.zeros(len(keys), bool), cell_keys(dataset))


def label_hashes(dataset: Dataset) -> np.ndarray:
    return hash_rows(np.nan_to_num(dataset.y.reshape(len(dataset), -1), nan=np.inf))


def cell_keys(dataset: Dataset) -> np.ndarray:
    """A key from all of a row's cells, which stays the same whatever roles the columns get.

    A cell counts by its rank in its column, since an input and an attribute are read differently.
    Columns that the model's own file did not have are left out.
    """
    keys, known = np.zeros(len(dataset), np.uint64), set(dataset.schema.columns)
    others = dict(dataset.other_columns.items())
    if isinstance(table := dataset.inputs, TableInputs):
        others = {name: pd.Series(values) for name, values in table.categories.items()} | others
        names = [n for n in table.numeric if n not in others and (n in known or not known)]
        numbers = table.numbers_of(names)
        for some in row_blocks(len(names), len(dataset)):
            keys += _rank_keys(_dense_ranks(numbers[:, some].T), names[some])
    for name in others.keys() & known if known else others:
        column = others[name]
        comparable = column if column.dtype.kind in "biuf" else column.map(str, na_action="ignore")
        keys += _rank_keys(pd.factorize(comparable, sort=True)[0][None] + 1, [name])
    return keys


def _dense_ranks(columns: np.ndarray) -> np.ndarray:
    """Within each column: 1 for its smallest number, 2 for the next, and 0 for a gap."""
    order, ranks = np.argsort(columns, axis=1), np.empty(columns.shape, int)
    ordered = np.take_along_axis(columns, order, axis=1)
    np.put_along_axis(ranks, order, (np.diff(ordered, prepend=np.nan) != 0).cumsum(axis=1), axis=1)
    return ranks * ~np.isnan(columns)


def _rank_keys(ranks: np.ndarray, names: list[str]) -> np.ndarray:
    salts = np.array([hash_bytes(str(name).encode()) for name in names], np.uint64)
    return mix(mix(ranks) ^ salts[:, None]).sum(axis=0)


@dataclass(frozen=True)
class Duplicates:
    """Sets of copies of one row, each an array of row indices."""

    two_labels: tuple[np.ndarray, ...]
    across_splits: tuple[np.ndarray, ...]


def chances_of_equal_row(dataset: Dataset) -> np.ndarray:
    """For each row, the chance that an unrelated row equals it: none, for an image or a text."""
    if not isinstance(inputs := dataset.inputs, ArrayInputs):
        return np.zeros(len(inputs))
    return match_chances(inputs.matrix(), inputs.hashes, dataset.y)


def copied_rows(dataset: Dataset) -> np.ndarray:
    """A mask of the rows that have a copy, as opposed to an equal row that chance explains."""
    return find_copies(dataset.inputs.hashes, lambda: chances_of_equal_row(dataset))


def find_duplicates(dataset: Dataset) -> Duplicates:
    keys, copies = dataset.inputs.hashes, copied_rows(dataset)
    labels = (
        np.unique(dataset.y, axis=0, return_inverse=True)[1] if dataset.y.ndim == 2 else dataset.y
    )
    return Duplicates(
        _disagreeing(keys, labels.ravel(), np.flatnonzero(dataset.labelled & copies)),
        () if dataset.split is None else _disagreeing(keys, dataset.split, np.flatnonzero(copies)),
    )


def _disagreeing(keys: np.ndarray, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = rows[np.argsort(keys[rows], kind="stable")]
    keys, values = keys[rows], values[rows]
    mixed = np.unique(keys[1:][(keys[1:] == keys[:-1]) & (values[1:] != values[:-1])])
    bounds = zip(keys.searchsorted(mixed), keys.searchsorted(mixed, "right"), strict=True)
    return tuple(sorted((rows[start:end] for start, end in bounds), key=lambda found: found[0]))
