"""Which rows of a data set are the same row, or belong together. Row order never matters."""

import numpy as np
import pandas as pd

from unshortcut._hashing import hash_bytes, hash_rows, mix
from unshortcut.copies import repeated, separate_keys, shown_cases
from unshortcut.data import Dataset
from unshortcut.data.checks import copied_rows
from unshortcut.data.table_inputs import TableInputs
from unshortcut.folds import Folds
from unshortcut.heads.head import row_blocks
from unshortcut.units import join_units, unit_keys


def folds_of(dataset: Dataset) -> Folds:
    """Those that were chosen, or else random ones."""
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
    others = {} if dataset.other_columns is None else dict(dataset.other_columns.items())
    if dataset.inputs.kind == "table":
        table = TableInputs.of(dataset.inputs)
        others = {name: pd.Series(values) for name, values in table.categories.items()} | others
        names = [n for n in table.numeric if n not in others and (n in known or not known)]
        numbers = table.columns(names)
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
