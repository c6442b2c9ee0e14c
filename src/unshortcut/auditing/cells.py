"""The columns of a table or an array as candidates: their values, and the gaps in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unshortcut.data import Dataset, Inputs

_MOST_MEASUREMENTS = 60
_FEWEST_GAPS = 10


@dataclass(frozen=True)
class Gap:
    """The rows in which a column is empty, or holds a stand-in for empty such as 0 or 999."""

    column: str
    filler: str  # completes "COLUMN is ..."
    rows: np.ndarray  # a mask

    def __str__(self) -> str:
        return f"whether {self.column} is {self.filler}"


def input_columns(inputs: Inputs) -> dict[str, np.ndarray]:
    """Floats for numbers, objects for categories. Images and texts have none."""
    if inputs.kind == "table":
        return {name: column.to_numpy() for name, column in inputs.values.items()}
    if inputs.kind == "array":
        return {f"feature {at}": column for at, column in enumerate(inputs.values.T)}
    return {}


def likeliest_columns(rows: Dataset, y: np.ndarray) -> dict[str, np.ndarray]:
    """Every category, and of very many numbers those whose means differ most between classes."""
    columns, sizes = input_columns(rows.inputs), np.maximum(np.bincount(y), 1)
    numbers = [name for name, values in columns.items() if values.dtype != object]

    def spread(name: str) -> float:
        values = columns[name].astype(float)
        values = np.where(np.isnan(values), np.nanmin(values, initial=0) - 1, values)
        return float(np.std(np.bincount(y, values) / sizes) / (values.std() or 1))

    left_out = set(sorted(numbers, key=spread)[:-_MOST_MEASUREMENTS])
    return {
        name: values if values.dtype == object else values.astype(float)
        for name, values in columns.items()
        if name not in left_out
    }


def gaps(columns: dict[str, np.ndarray]) -> Iterator[Gap]:
    for name, values in columns.items():
        empty = pd.isna(values)
        if min(empty.sum(), (~empty).sum()) >= _FEWEST_GAPS:
            yield Gap(name, "empty", empty)
        if values.dtype != object and (filler := _filler(values[~empty])) is not None:
            yield Gap(name, f"{filler:g}", values == filler)


def _filler(values: np.ndarray) -> float | None:
    """A measurement's commonest value, if that lies far outside all the others."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEWEST_GAPS or counts.max() < _FEWEST_GAPS:
        return None
    commonest = distinct[counts.argmax()]
    rest = values[values != commonest]
    return float(commonest) if np.abs(rest - commonest).min() > rest.std() else None


def with_cells(inputs: Inputs, cells: dict[str, object]) -> Inputs:
    """A copy in which these columns hold these values."""
    values = inputs.values.copy() if inputs.kind == "table" else np.array(inputs.values, float)
    for name, cell in cells.items():
        if inputs.kind == "table":
            values[name] = pd.Series(cell, inputs.values.index, values[name].dtype)
        else:
            values[:, int(name.split()[1])] = cell
    return Inputs(inputs.kind, values, inputs.hashes)
