"""The columns that the audit looks at: a table's inputs, their gaps, and possible attributes."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from unshortcut.core.dataset import Dataset
from unshortcut.core.folds import repeated
from unshortcut.core.groups import classes_of
from unshortcut.core.inputs import ArrayInputs, Inputs
from unshortcut.data.ids import words_of
from unshortcut.reports.reliance import few_valued_columns
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import mix

_MOST_MEASUREMENTS = 60
_FEWEST_GAPS = 10
_NAMES_SITE = re.compile(
    r"(^| )(site|hospital|clinic|cent(er|re)|institution|source|domain|dataset|study|cohort|"
    r"scanner|manufacturer|instrument|machine|camera|batch|plate|lab)( (id|name|code|no|number))?$"
)


def names_site(name: str) -> bool:
    """Whether a column's name says that it records where or how a row was taken."""
    return bool(_NAMES_SITE.search(words_of(name)))


def input_columns(rows: Dataset) -> dict[str, np.ndarray]:
    """Every categorical input, and the numeric ones whose means differ most between classes.

    Numbers are floats, and categories objects. Images and texts have no columns.
    """
    if not isinstance(rows.inputs, ArrayInputs):
        return {}
    table, y = pd.DataFrame(rows.inputs.values, copy=False), classes_of(rows)[0]
    numbers = np.flatnonzero([dtype.kind != "O" for dtype in table.dtypes])
    left_out = numbers[:0]
    if len(numbers) > _MOST_MEASUREMENTS:
        parts = (table.iloc[:, numbers[part]] for part in row_blocks(len(numbers), len(table)))
        spreads = np.concatenate([_spreads(part.to_numpy(float), y) for part in parts])
        left_out = numbers[np.argsort(spreads, kind="stable")[:-_MOST_MEASUREMENTS]]
    kept = rows.inputs.some_columns(np.delete(np.arange(table.shape[1]), left_out))
    return {
        str(name): column.to_numpy(object if column.dtype.kind == "O" else float)
        for name, column in kept.items()
    }


def _spreads(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column's standard deviation of class means, over its own. Missing counts as lowest."""
    columns = np.where(np.isnan(columns), np.nanmin(columns, axis=0, initial=0) - 1, columns)
    members = csr_array((np.ones(len(y)), (y, np.arange(len(y)))))
    means = members @ columns / np.maximum(np.bincount(y), 1)[:, None]
    deviations = columns.std(axis=0)
    return means.std(axis=0) / np.where(deviations > 0, deviations, 1)


def shuffled_cells(inputs: Inputs, columns: Mapping[str, np.ndarray]) -> Inputs:
    """With these columns' cells dealt to other rows, all in the same way."""
    assert isinstance(inputs, ArrayInputs)
    order = np.argsort(
        mix(inputs.hashes + np.arange(len(inputs), dtype=np.uint64) * repeated(inputs.hashes))
    )
    lenders = np.roll(order, len(order) // 2)[np.argsort(order)]
    return inputs.with_cells({name: values[lenders] for name, values in columns.items()})


def gaps(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For the columns that have gaps, a mask: empty cells, and stand-ins such as 0 or 999."""
    masks = {name: pd.isna(values) | _is_filler(values) for name, values in columns.items()}
    return {name: m for name, m in masks.items() if min(m.sum(), (~m).sum()) >= _FEWEST_GAPS}


def _is_filler(values: np.ndarray) -> np.ndarray | bool:
    """Where a measurement has its commonest value, if that lies far outside all the others."""
    if values.dtype == object:
        return False
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= _FEWEST_GAPS or counts.max() < _FEWEST_GAPS:
        return False
    commonest = distinct[counts.argmax()]
    rest = values[~np.isnan(values) & (values != commonest)]
    return (values == commonest) & (np.abs(rest - commonest).min() > 2 * rest.std())


def possible_attributes(rows: Dataset) -> dict[str, np.ndarray]:
    """The attributes, and the columns of few values that are no input, or that name a site."""
    settled = {*rows.schema.input_columns, *rows.schema.roles.drop}
    found = {
        name: column.astype(object).map(str, na_action="ignore").to_numpy(object, na_value=None)
        for name, column in few_valued_columns(rows)
        if name not in settled or (names_site(name) and name not in rows.schema.roles.drop)
    }
    return {**rows.attributes, **found}
