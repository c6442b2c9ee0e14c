"""Which rows belong together: those of one patient, of one pair, or copies of one row."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unshortcut._hashing import hash_bytes, mix

UNKNOWN = -1


_COINCIDENT_REPEATS = 5


def are_coincidences(n_distinct: int, n_rows: int) -> bool:
    """Whether rows repeat so much, as with a few categories, that equal rows are no copies."""
    return n_distinct * _COINCIDENT_REPEATS < n_rows


def content_units(keys: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Copies of a row are one unit. Rows that are equal by coincidence are numbered apart."""
    _, content, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if not are_coincidences(len(counts), len(keys)):
        return keys
    # Sorting by the other columns makes the numbers independent of the rows' order.
    order = np.lexsort((*np.column_stack(columns).T, content))
    number = np.empty(len(keys), np.uint64)
    number[order] = np.arange(len(keys)) - (np.cumsum(counts) - counts)[content[order]]
    return keys + mix(number)


def unit_keys(names: np.ndarray) -> np.ndarray:
    """A key for each row's unit, from its name."""
    codes, unique = pd.factorize(names, use_na_sentinel=False)
    return np.array([hash_bytes(str(name).encode()) for name in unique], np.uint64)[codes]


def join_units(units: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge the units of linked rows. A merged unit takes the smallest of its keys."""
    if not len(first):
        return units
    keys, unit_of = np.unique(units, return_inverse=True)
    links = (np.ones(len(first)), (unit_of[first], unit_of[second]))
    _, component = connected_components(coo_array(links, shape=(len(keys),) * 2), directed=False)
    _, smallest = np.unique(component, return_index=True)
    return keys[smallest][component[unit_of]]


def find_keys(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The index of each wanted key, or UNKNOWN."""
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, UNKNOWN)
