"""A table of labels, attributes and someone else's predictions, whose inputs do not matter."""

from typing import Any

import numpy as np
import pandas as pd

from unshortcut.data.columns import resolve_roles
from unshortcut.data.dataset import Dataset, Inputs, Schema
from unshortcut.data.role_values import read_attributes, read_ids, read_labels, read_split
from unshortcut.data.sources import open_source
from unshortcut.specs import Roles


def read_outcomes(source: Any, given: Roles) -> Dataset:
    """Rows with their roles and every column, but no inputs: no image is opened."""
    opened = open_source(source, given, None, True)
    table = opened.table
    roles = resolve_roles(table, given, None, need_labels=True, supplied=opened.supplied)
    classes, y = read_labels(table, roles, None, True)
    split, keep = read_split(table, roles.split, y, True)
    row_numbers = np.arange(len(table), dtype=np.uint64)
    columns = {name: column.natural() for name, column in table.columns.items()}
    return Dataset(
        Schema("array", roles, classes),
        Inputs("array", np.empty((len(table), 0)), row_numbers),
        table.names,
        y,
        read_attributes(table, roles.attribute),
        split,
        read_ids(table, roles.unit, row_numbers),
        other_columns=pd.DataFrame(columns, pd.RangeIndex(len(table))),
        notes=tuple(table.notes),
    ).take(keep)
