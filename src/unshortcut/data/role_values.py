"""The values of the columns that have a role."""

from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data.dataset import TRAIN, UNLABELLED, Schema
from unshortcut.data.images import object_array
from unshortcut.data.labels import (
    UNKNOWN,
    attribute_values,
    class_indices,
    find_classes,
    merges,
    split_indices,
)
from unshortcut.data.table import Table
from unshortcut.data.table_inputs import number_cells
from unshortcut.specs import Roles


def read_labels(
    table: Table, roles: Roles, like: Schema | None, needed: bool
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The classes and `y`. Labels that are not needed are read where they can be."""
    classes = like.classes if like else ()
    if roles.task == "regression":
        y = _targets(table, roles.label, len(like.roles.label if like else roles.label), needed)
        unlabelled = np.isnan(y).any(axis=1)
    else:
        y = np.full(len(table), UNLABELLED)
        if len(roles.label) == 1:
            classes, y = _classes(table, roles.label[0], like, needed)
        unlabelled = y == UNLABELLED
    if needed and unlabelled.all():
        raise UnshortcutError(
            f"{table.source} has no labelled row: {listing(roles.label)} is empty throughout. "
            "Fill it in, or name another column with --label."
        )
    if needed and unlabelled.any():
        table.notes.append(f"No label at {_some(table, unlabelled)}.")
    return classes, y


def read_split(
    table: Table, name: str | None, y: np.ndarray, needed: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    """Each row's split, and which rows to keep: one with no split may be meant for testing."""
    keep = np.ones(len(table), bool)
    if name is None:
        return None, keep
    split = split_indices(table.columns[name])
    if not needed:
        return (None if (split < 0).any() else split), keep
    if (split == UNKNOWN).any() or (split < 0).all():
        raise UnshortcutError(
            f"{table.source}: {name!r} is not a split at "
            f"{table.point_at(split == split.min(), name)}. Use train, val and test, or 0, 1 and "
            f"2; or pass --drop {name} in place of --split."
        )
    if set(split) == {0, 1} and not table.columns[name].numbers[1].any():
        table.notes.append(f"Read 1 in {name!r} as validation; test rows are marked 2.")
    keep = (split >= 0) | (np.isnan(y).any(axis=1) if y.ndim == 2 else y == UNLABELLED)
    if not keep.all():
        warn(f"{table.source}: left out {_some(table, ~keep)}, where {name!r} is empty.")
    return np.where(split < 0, TRAIN, split), keep


def read_attributes(table: Table, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    attributes = {name: attribute_values(table.columns[name]) for name in names}
    for name, values in attributes.items():
        if merged := merges(table.columns[name], values):
            table.notes.append(f"In {name!r}, read {listing(merged)}.")
        if (missing := np.array([value is None for value in values])).any():
            table.notes.append(f"{name!r} is unknown at {_some(table, missing)}.")
    return attributes


def read_ids(table: Table, name: str | None, keys: np.ndarray | None = None) -> np.ndarray | None:
    """Ids as text. A missing one is None, or with `keys` an id made from the row's content."""
    if name is None:
        return None
    ids = table.columns[name].categories()
    missing = np.array([value in (None, "NA") for value in ids])
    ids[missing] = None if keys is None else [f"(row {key:016x})" for key in keys[missing]]
    if missing.any():
        table.notes.append(f"{name!r} is missing at {_some(table, missing)}.")
    return ids


def _classes(
    table: Table, name: str, like: Schema | None, needed: bool
) -> tuple[tuple[Any, ...], np.ndarray]:
    column = table.columns[name]
    classes = like.classes if like else find_classes(column)
    if not like and needed:
        _refuse_measurements(table, name, len(classes))
    y = class_indices(column, classes)
    if needed and (unknown := y == UNKNOWN).any():
        labels, firsts = np.unique(column.texts()[unknown], return_index=True)
        found = (
            f"{x!r} ({at})" for x, at in zip(labels, table.names[unknown][firsts], strict=True)
        )
        raise UnshortcutError(
            f"{table.source} has labels that the model does not know: {listing(found)}. "
            f"Its classes are {listing(map(repr, classes), 30)}. Rename those, or remove the rows."
        )
    y[y == UNKNOWN] = UNLABELLED
    if merged := merges(column, object_array([*classes, None])[y]):
        table.notes.append(f"Merged labels: read {listing(merged)}.")
    return classes, y


def _refuse_measurements(table: Table, name: str, count: int) -> None:
    column = table.columns[name]
    values, unreadable = column.numbers
    if column.literal or unreadable.mean() > 0.2:
        return
    if np.isinf(values).any():
        number_cells(table, name)
    values = values[~np.isnan(values)]
    if (values % 1).any():
        is_continuous = count > min(20, max(2, len(values) / 2))
    else:
        is_continuous = count > max(20, len(values) / 3)
    if is_continuous:
        raise UnshortcutError(
            f"{table.source}: the label {name!r} has {count:,} different numbers in "
            f"{len(values):,} rows, so it looks like a measurement and not a class. "
            "Pass --task regression (which audit does not do), or group the values into classes."
        )


def _targets(table: Table, names: tuple[str, ...], count: int, needed: bool) -> np.ndarray:
    if needed:
        return np.column_stack([number_cells(table, name) for name in names])
    if not names or len(names) != count:
        return np.full((len(table), max(1, count)), np.nan)
    y = np.column_stack([table.columns[name].numbers[0] for name in names])
    return np.where(np.isfinite(y), y, np.nan)


def _some(table: Table, rows: np.ndarray) -> str:
    count = int(rows.sum())
    return f"{count:,} {'row' if count == 1 else 'rows'} ({listing(table.names[rows], 3)})"
