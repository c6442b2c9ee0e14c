"""Any source to a Dataset."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data.arrays import array_inputs
from unshortcut.data.checks import warn_of_trouble
from unshortcut.data.columns import free_columns, resolve_roles, role_columns
from unshortcut.data.dataset import Dataset, Inputs, Schema
from unshortcut.data.images import describe_faults, object_array, scan_images, text_inputs
from unshortcut.data.inference import input_schema
from unshortcut.data.role_values import read_attributes, read_ids, read_labels, read_split
from unshortcut.data.sources import Source, open_source
from unshortcut.data.table import NO_HEADER_HINT, Table
from unshortcut.data.table_inputs import image_paths, number_cells, table_inputs
from unshortcut.specs import Roles


@dataclass(frozen=True)
class Reading:
    """Every row of a source, usable or not."""

    dataset: Dataset
    source: str
    places: np.ndarray  # the rows' names, with the line too where a table lists images
    faults: dict[int, str]  # what is wrong with each bad image
    keep: np.ndarray


def read_dataset(
    source: Any,
    roles: Roles = Roles(),
    *,
    like: Schema | None = None,
    need_labels: bool = True,
) -> Dataset:
    """Read a folder, a table, arrays or a list; with `like`, as a fitted model's data was read."""
    rows = read_rows(source, roles, like, need_labels=need_labels)
    skipped = refuse_bad_images(rows.source, rows.faults, rows.places, roles.skip_bad)
    dataset = rows.dataset if rows.keep.all() else rows.dataset.take(rows.keep)
    if need_labels:
        warn_of_trouble(dataset, rows.places[rows.keep], leaks=like is None)
    return replace(dataset, notes=(*dataset.notes, *skipped))


def read_rows(source: Any, given: Roles, like: Schema | None, *, need_labels: bool) -> Reading:
    opened = open_source(source, given, like, need_labels)
    table = opened.table
    roles = resolve_roles(table, given, like, need_labels=need_labels, supplied=opened.supplied)
    schema = input_schema(opened, roles, given.input, like)
    classes, y = read_labels(table, roles, like, need_labels)
    split, keep = read_split(table, roles.split, y, need_labels)
    names, places = _row_names(opened, schema)
    inputs, faults = _read_inputs(opened, schema)
    keep[list(faults)] = False
    _warn_of_layout(table, need_labels)
    dataset = Dataset(
        replace(schema, classes=classes),
        inputs,
        names,
        y,
        read_attributes(table, roles.attribute),
        split,
        read_ids(table, roles.unit, inputs.hashes),
        read_ids(table, roles.pair_id),
        _other_columns(opened, schema),
        tuple(table.notes),
    )
    return Reading(dataset, table.source, places, faults, keep)


def refuse_bad_images(
    source: str, faults: dict[int, str], places: np.ndarray, skip_bad: bool
) -> list[str]:
    """Raise, or with `skip_bad` return the note that lists them."""
    if not faults:
        return []
    if not skip_bad or len(faults) == len(places):
        fix = "" if len(faults) == len(places) else ", or pass --skip-bad to go on without them"
        raise UnshortcutError(f"{source}: {describe_faults(faults, places)}. Replace them{fix}.")
    return [f"{describe_faults(faults, places)}. They were skipped."]


def _row_names(opened: Source, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    lines = opened.table.names
    if schema.kind != "image" or opened.images is not None:
        return lines, lines
    cells = opened.table.columns[schema.roles.input or ""].texts()
    places = (
        f"{cell} at {line}" if cell else line for cell, line in zip(cells, lines, strict=True)
    )
    return np.where(cells == "", lines, cells), object_array(places)


def _read_inputs(opened: Source, schema: Schema) -> tuple[Inputs, dict[int, str]]:
    table, name = opened.table, schema.roles.input or ""
    if opened.inputs is not None:
        return opened.inputs, {}
    if opened.images is not None:
        return scan_images(opened.images)
    if schema.kind == "table":
        return table_inputs(table, schema.numeric, schema.categorical), {}
    if schema.kind == "array":
        columns = [number_cells(table, name) for name in free_columns(table, schema.roles)]
        return array_inputs(np.column_stack(columns), table.source), {}
    cells = table.columns[name].texts()
    if schema.kind == "text":
        if (empty := cells == "").any():
            table.notes.append(f"The text is empty at {listing(table.names[empty], 5)}.")
        return text_inputs(cells), {}
    inputs, faults = scan_images(image_paths(cells, table.folder))
    if list(faults.values()).count("no such file") == len(table):
        raise UnshortcutError(
            f"{table.source}: no image of {name!r} was found: {listing(cells, 3)}. A relative path "
            f"starts at the table's folder ({table.folder.absolute()}) or the working folder. "
            f"Correct the paths, or pass --drop {name} if the images are not the input."
        )
    return inputs, faults


def _other_columns(opened: Source, schema: Schema) -> pd.DataFrame:
    table, roles = opened.table, schema.roles
    inputs = {*schema.numeric, *schema.categorical, roles.input}
    if schema.kind == "array" and opened.inputs is None:
        inputs = set(table.columns)
    inputs.difference_update(role_columns(roles))
    others = {
        name: column.natural() for name, column in table.columns.items() if name not in inputs
    }
    return pd.DataFrame(others, pd.RangeIndex(len(table)))


def _warn_of_layout(table: Table, need_labels: bool) -> None:
    if table.header_is_doubtful and any(re.fullmatch(r"[\d.-]+", name) for name in table.columns):
        warn(f"{table.source} was read as having a header. {NO_HEADER_HINT}")
    if table.gaps and not need_labels:
        warn(
            f"{table.source} has rows without data, which get no result: {listing(table.gaps, 5)}."
        )
