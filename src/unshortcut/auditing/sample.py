"""The rows that an audit looks at: all of them, or a sample that keeps the small groups whole."""

from dataclasses import replace

import numpy as np

from unshortcut.auditing.cells import possible_attributes
from unshortcut.auditing.cues import TELLING, Cue
from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.duplicates import separate_keys, unit_of_rows
from unshortcut.core.folds import N_FOLDS, Folds

_ROWS = {"image": 400, "text": 2000, "table": 20_000, "array": 20_000}
_ROWS_A_CLASS = 20  # the fewest from which a class is learnt tolerably, up to 100 classes
_CELLS = 2e6  # rows times columns times classes
_FEWEST_WIDE_ROWS = 3000
_STRAY = 0.05  # of the rows
_NEARLY_ALL = 2 / 3
_FEWEST_UNITS = 50  # in a sample. If they are larger, rows are drawn one by one


def audited_rows(dataset: Dataset) -> Dataset:
    return dataset.take(dataset.labelled & ~dataset.within(TEST))


def sample_size(rows: Dataset, at_least: int = 0) -> int:
    """All the rows, unless that would be many more than it needs."""
    size, n_classes = _ROWS[rows.inputs.kind], len(rows.schema.classes)
    if rows.inputs.is_tabular:
        width = (len(rows.schema.table_columns) or rows.schema.width) * max(n_classes - 1, 1)
        size = int(np.clip(_CELLS / width, _FEWEST_WIDE_ROWS, size))
    size = max(size, _ROWS_A_CLASS * min(n_classes, 100), at_least)
    return size if size < _NEARLY_ALL * len(rows) else len(rows)


def sampling_weights(rows: Dataset, at_least: int, seed: int) -> np.ndarray:
    """For each row, how many it stands for: 0 if it is not drawn."""
    size, kept = sample_size(rows, at_least), ~in_tiny_classes(rows)
    if size == len(rows):
        return 1.0 * kept
    units = unit_of_rows(rows)
    if np.unique(units, return_counts=True)[1].max() > size / _FEWEST_UNITS:
        units = separate_keys(rows.inputs.hashes, np.zeros(len(rows), bool), rows.y)
    return Folds(units).sample(_groups(rows), size, seed) * kept


def in_tiny_classes(rows: Dataset) -> np.ndarray:
    """A mask of a few stray rows, whose classes would count as much as any other, and be missed."""
    strata = rows.schema.task.strata(rows.y)
    is_tiny = np.bincount(strata)[strata] < N_FOLDS
    are_few = is_tiny.mean() <= _STRAY and len(np.unique(strata[~is_tiny])) > 1
    return is_tiny & are_few


def drawn(rows: Dataset, weights: np.ndarray) -> Dataset:
    is_whole = bool(weights.all())
    return rows if is_whole else replace(rows, weight=weights).take(weights > 0)


def _groups(rows: Dataset) -> np.ndarray:
    """By class, and by whether a column speaks against the label: only such rows can test it."""
    cues = [Cue.of(values, rows) for values in possible_attributes(rows).values()]
    against = [cue.against for cue in cues if cue.separation.max() >= TELLING]
    strata = 2 * rows.schema.task.strata(rows.y) + np.any(against, axis=0)
    return np.unique(strata, return_inverse=True)[1]
