"""A table's input cells as arrays: a call to pandas takes longer than the work on one row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, listing
from unshortcut._hashing import hash_bytes, hash_rows, mix
from unshortcut.data.dataset import Dataset, Inputs, Schema


class TableInputs(Inputs):
    """Its frame of `values`, and its `hashes`, are made when they are first asked for."""

    kind = "table"

    def __init__(
        self,
        numeric: Sequence[str],
        numbers: np.ndarray,  # (rows, numeric) of floats, with NaN
        categories: Mapping[str, np.ndarray],  # of str, with None
        index: pd.Index | None = None,
    ) -> None:
        self.numeric, self.numbers, self.categories = tuple(numeric), numbers, categories
        self.index = pd.RangeIndex(len(numbers)) if index is None else index

    @classmethod
    def of(cls, inputs: Inputs) -> "TableInputs":
        if isinstance(inputs, cls):
            return inputs
        dtypes = inputs.values.dtypes
        numeric = [name for name, dtype in dtypes.items() if dtype.kind == "f"]
        return _from_frame(inputs.values, numeric, dtypes.index.drop(numeric))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> "TableInputs":
        categories = {name: values[rows] for name, values in self.categories.items()}
        part = TableInputs(self.numeric, self.numbers[rows], categories, self.index[rows])
        vars(part)["hashes"] = self.hashes[rows]
        return part

    def columns(self, names: Sequence[str]) -> np.ndarray:
        """The numbers of these columns, in this order."""
        if tuple(names) == self.numeric:
            return self.numbers
        position = {name: at for at, name in enumerate(self.numeric)}
        return self.numbers[:, [position[name] for name in names]]

    @cached_property
    def values(self) -> pd.DataFrame:
        names = pd.Index(self.numeric, dtype=object)
        numbers = pd.DataFrame(self.numbers, self.index, names, copy=False)
        return pd.concat([numbers, pd.DataFrame(self.categories, self.index, dtype=object)], axis=1)

    @cached_property
    def hashes(self) -> np.ndarray:
        salts = np.array([hash_bytes(name.encode()) for name in self.numeric], np.uint64)
        keys = hash_rows(self.numbers, salts)
        for name, values in self.categories.items():
            codes, distinct = pd.factorize(values)
            cell_keys = [hash_bytes(f"{name}\0{value}".encode()) for value in (*distinct, "")]
            keys += mix(np.array(cell_keys, np.uint64))[codes]
        return keys


def table_inputs(frame: pd.DataFrame, schema: Schema) -> Inputs:
    """From a frame with the schema's input columns."""
    return _from_frame(frame, schema.numeric, schema.categorical)


def without_inputs(dataset: Dataset, names: Collection[str]) -> Dataset:
    """The table with these inputs among its other columns."""
    schema, frame = dataset.schema, dataset.inputs.values
    numeric, categorical = (
        tuple(name for name in kind if name not in names)
        for kind in (schema.numeric, schema.categorical)
    )
    if not (numeric or categorical):
        raise UnshortcutError(
            f"Without {listing(names)}, no input column is left. Add columns to learn from, or "
            "name one with --keep."
        )
    schema = replace(schema, numeric=numeric, categorical=categorical)
    others = (
        pd.DataFrame(index=frame.index) if dataset.other_columns is None else dataset.other_columns
    )
    others = others.assign(**{name: frame[name].to_numpy() for name in names})
    return replace(dataset, schema=schema, inputs=table_inputs(frame, schema), other_columns=others)


def _from_frame(
    frame: pd.DataFrame, numeric: Sequence[str], categorical: Sequence[str]
) -> TableInputs:
    categories = {name: frame[name].to_numpy(object, na_value=None) for name in categorical}
    return TableInputs(numeric, frame[list(numeric)].to_numpy(float), categories, frame.index)
