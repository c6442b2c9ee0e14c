"""Rules that read a column, which stays an input if it was one."""

import numpy as np
import pandas as pd

from unshortcut._errors import suggestion
from unshortcut.attributes.rule import Measurement
from unshortcut.data import Dataset
from unshortcut.data.cells import Column
from unshortcut.data.dataset import PAIR_SEPARATOR, object_array
from unshortcut.data.table import name_key


class ColumnRule(Measurement):
    def column(self, dataset: Dataset) -> Column:
        columns = {} if dataset.other_columns is None else dict(dataset.other_columns.items())
        if dataset.inputs.kind == "table":
            columns |= dict(dataset.inputs.values.items())
        elif dataset.inputs.kind == "text":
            names = dataset.schema.input_columns or ("text",)
            parts = [text.split(PAIR_SEPARATOR, len(names) - 1) for text in dataset.inputs.values]
            columns |= {name: [row[at] for row in parts] for at, name in enumerate(names)}
        alike = [name for name in columns if name_key(name) == name_key(self.argument)]
        name = alike[0] if len(alike) == 1 else self.argument
        if name not in columns:
            fix = suggestion(name, columns) if columns else "Give a table that has it."
            raise self.missing(f"needs a column {name!r}, which the data lacks.", fix)
        if name in dataset.schema.roles.label:
            raise self.error("is made from the label.", "Name another column.")
        return Column.of(columns[name])


class Missing(ColumnRule):
    usage = "missing:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        empty = pd.isna(self.column(dataset).categories())
        return object_array(["filled", "empty"])[empty.astype(int)]


class Bins(ColumnRule):
    usage = "bins:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        numbers, unreadable = self.column(dataset).numbers
        if unreadable.sum() > np.isfinite(numbers).sum():
            raise self.error("needs a column of numbers.", f"Pass --attribute {self.argument}.")
        return numbers

    @property
    def no_number(self) -> str:
        return "empty"


class Length(ColumnRule):
    usage = "length:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        return np.array([len(text) for text in self.column(dataset).texts()], float)

    @property
    def unit(self) -> str:
        return " characters"

    @property
    def is_ratio(self) -> bool:
        return True
