"""Trouble that makes figures look better than they are: repeats and leaks."""

import numpy as np
import pandas as pd

from unshortcut.core.dataset import SPLIT_NAMES, TEST, Dataset
from unshortcut.core.duplicates import find_duplicates
from unshortcut.core.inputs import TableInputs
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.errors import listing, warn

_FIRST_LOOK = 100  # rows


def find_leaks(dataset: Dataset) -> list[str]:
    """The input columns of a table that are the label again, under any names or in any unit."""
    known = np.flatnonzero(dataset.labelled)
    if not isinstance(table := dataset.inputs, TableInputs) or len(known) < 6:
        return []
    same = _is_rescaled if dataset.y.dtype.kind == "f" else _is_renamed
    leaks = []
    suspects = np.flatnonzero(_may_be_label(table.numbers, known, dataset.y[known]))
    columns = {table.numeric[at]: table.numbers[:, at] for at in suspects} | dict(table.categories)
    for name, column in columns.items():
        values = column[known]
        present = ~pd.isna(values)
        if present.mean() > 0.5 and same(values[present], dataset.y[known[present]]):
            leaks.append(name)
    return leaks


def warn_of_leaks(dataset: Dataset) -> list[str]:
    """Warn of and return the columns that leak the label outside the test split, but for --keep."""
    leaks = find_leaks(dataset.take(~dataset.within(TEST)))
    if columns := [name for name in leaks if name not in dataset.schema.roles.keep]:
        warn(
            f"An input column equals the label, or renames it: {listing(map(repr, columns))}. A "
            "fit leaves it out. Pass --drop to confirm that, or --keep if it is known whenever "
            "the model is used."
        )
    return columns


def warn_of_trouble(dataset: Dataset, names: np.ndarray) -> None:
    duplicates, classes, split = find_duplicates(dataset), dataset.schema.classes, dataset.split

    def examples(sets: list[np.ndarray], tags: np.ndarray, texts: tuple[object, ...]) -> str:
        def one(rows: np.ndarray) -> str:
            rows = rows[np.sort(np.unique(tags[rows], return_index=True)[1])]
            return " = ".join(f"{names[row]} [{texts[tags[row]]}]" for row in rows)

        rest = f" and {len(sets) - 5:,} more" if len(sets) > 5 else ""
        return "; ".join(map(one, sets[:5])) + rest

    if duplicates.two_labels and classes:
        found = examples([*duplicates.two_labels], dataset.y, classes)
        warn(f"The same input has different labels: {found}. Correct the labels that are wrong.")
    if split is not None and duplicates.across_splits:
        sets = sorted(duplicates.across_splits, key=lambda rows: TEST not in split[rows])
        warn(
            f"The same input is in more than one split: {examples(sets, split, SPLIT_NAMES)}. "
            "Such test rows are left out of the figures."
        )


def _may_be_label(numbers: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask of columns, from a quick look at them all that rules out no leak."""
    if y.ndim == 1:
        order = np.argsort(y[:_FIRST_LOOK])
        steps = np.diff(numbers[rows[order]], axis=0)[np.diff(y[order]) == 0]
        return ~(np.abs(steps) > 0).any(axis=0)
    y, unrelated = y - y.mean(axis=0), []
    for some in row_blocks(numbers.shape[1], len(rows)):
        block = numbers[rows, some] - numbers[rows, some].mean(axis=0)
        lengths = np.outer(np.linalg.norm(block, axis=0), np.linalg.norm(y, axis=0))
        unrelated += (np.abs(block.T @ y) <= 0.99 * lengths).all(axis=1).tolist()  # False if NaN
    return ~np.array(unrelated, bool)


def _is_renamed(values: np.ndarray, y: np.ndarray) -> bool:
    if y.ndim == 2:  # several labels, of which any may be unknown
        return any(_is_renamed(values[c >= 0], c[c >= 0]) for c in y.T if (c >= 0).mean() > 0.5)
    example = np.empty(y.max() + 1, values.dtype)
    example[y] = values
    if (example[y] != values).any():
        return False
    count = len(np.unique(y))
    return 1 < count <= len(y) / 2 and len(pd.unique(values)) == count


def _is_rescaled(values: np.ndarray, y: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return False
    values, y = values - values.mean(), y - y.mean(axis=0)
    return bool(
        (np.abs(values @ y) > 0.999999 * np.linalg.norm(values) * np.linalg.norm(y, axis=0)).any()
    )
