"""The columns of a table or an array as candidates: their values, and the gaps in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from unshortcut.core.dataset import Dataset
from unshortcut.core.inputs import ArrayInputs
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.messages import quoted

_MOST_MEASUREMENTS = 60
_FEWEST_GAPS = 10
_MOST_VALUES = 30


@dataclass(frozen=True)
class Gap:
    """The rows in which a column is empty, or holds a stand-in for empty such as 0 or 999."""

    column: str
    filler: str  # completes "COLUMN is ..."
    rows: np.ndarray  # a mask

    def __str__(self) -> str:
        return f"whether {self.column} is {self.filler}"


def likeliest_columns(rows: Dataset, y: np.ndarray) -> dict[str, np.ndarray]:
    """Every categorical column, and the numeric ones whose means differ most between classes.

    Numbers are floats, and categories objects. Images and texts have no columns.
    """
    if not isinstance(rows.inputs, ArrayInputs):
        return {}
    table = pd.DataFrame(rows.inputs.values, copy=False)
    numbers = np.flatnonzero([dtype.kind != "O" for dtype in table.dtypes])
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


def gaps(columns: dict[str, np.ndarray]) -> Iterator[Gap]:
    for name, values in columns.items():
        empty = pd.isna(values)
        if min(empty.sum(), (~empty).sum()) >= _FEWEST_GAPS:
            yield Gap(name, "empty", empty)
        if values.dtype != object and (filler := _filler(values[~empty])) is not None:
            yield Gap(name, quoted(f"{filler:g}"), values == filler)


def _filler(values: np.ndarray) -> float | None:
    """A measurement's commonest value, if that lies far outside all the others."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEWEST_GAPS or counts.max() < _FEWEST_GAPS:
        return None
    commonest = distinct[counts.argmax()]
    rest = values[values != commonest]
    return float(commonest) if np.abs(rest - commonest).min() > rest.std() else None


def possible_attributes(rows: Dataset) -> dict[str, np.ndarray]:
    """The columns of few values that have no role yet, as texts."""
    roles = rows.schema.roles
    taken = {*roles.label, *roles.attribute, roles.split, roles.unit, roles.input, roles.pair_id}
    return {
        name: column.map(_as_text, na_action="ignore").to_numpy(object, na_value=None)
        for frame in (rows.other_columns, rows.inputs.columns)
        for name, column in frame.items()
        if name not in taken and 1 < column.nunique() <= min(_MOST_VALUES, len(column) / 10)
    }


def _as_text(value: Any) -> str:
    return quoted(f"{value:g}" if isinstance(value, float) else str(value))
