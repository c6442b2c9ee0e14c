"""What was read, in a few lines."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.dataset import SPLIT_NAMES, Dataset
from unshortcut.utils.errors import listing


def describe(dataset: Dataset, *, no_excerpts: bool = False) -> list[str]:
    """Rows, classes, groups, inputs, and what was skipped, unless that may not be quoted."""
    schema, roles = dataset.schema, dataset.schema.roles
    rows = f"Rows: {len(dataset):,}"
    if dataset.split is not None and dataset.split.any():
        rows += f" ({_counts(SPLIT_NAMES, np.bincount(dataset.split, minlength=3), 3)})"
    if dataset.unit is not None:
        n_units = len(set(dataset.unit) - {None}) + pd.isna(dataset.unit).sum()
        rows += f", in {n_units:,} units ({roles.unit})"
    lines = [rows]
    if inputs := dataset.inputs.describe(roles.inputs):
        lines.append(f"Inputs: {inputs}")
    if dataset.labelled.any() and schema.classes:
        sizes = np.bincount(dataset.y[dataset.labelled], minlength=len(schema.classes))
        lines.append(f"Classes of {listing(roles.label)}: {_counts(schema.classes, sizes, 12)}")
    elif dataset.labelled.any() and schema.label_names:
        sizes = (dataset.y == 1).sum(axis=0)
        lines.append(f"Rows with each label: {_counts(schema.label_names, sizes, 20)}")
    elif dataset.labelled.any():
        lines.append(f"Targets: {listing(roles.label)}")
    for name, values in dataset.attributes.items():
        names = np.array(["unknown" if value is None else value for value in values])
        lines.append(f"Groups by {name}: {_counts(*np.unique(names, return_counts=True), 12)}")
    return [*lines, *(() if no_excerpts else dataset.notes), *dataset.caveats]


def _counts(names: Iterable[Any], sizes: np.ndarray, most: int) -> str:
    return listing(
        (f"{name}: {size:,}" for name, size in zip(names, sizes, strict=True) if size), most
    )
