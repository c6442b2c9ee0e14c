"""Telling what a source is, and opening it as a table with the model's column names."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import TextInputs, object_array
from unshortcut.core.recipe import Roles
from unshortcut.data.arrays import ArrayFile, array_inputs, array_table, find_key
from unshortcut.data.cells import Column, cell_text, is_null, parse_number
from unshortcut.data.dataset_objects import unpack_dataset
from unshortcut.data.decoding import IMAGE_SUFFIXES
from unshortcut.data.dicom import is_dicom_file
from unshortcut.data.files import ARRAY_SUFFIXES, existing_path, load_table, suffix_of
from unshortcut.data.folders import folder_table
from unshortcut.data.grid import looks_like_data
from unshortcut.data.image_columns import image_items
from unshortcut.data.images import Unusable
from unshortcut.data.inference import KINDS, holds_paths, names_files
from unshortcut.data.roles import LABEL_NAMES, role_columns
from unshortcut.data.shards import shards_table
from unshortcut.data.table import (
    Source,
    Table,
    columns_table,
    frame_table,
    name_key,
    records_table,
    row_names,
)
from unshortcut.data.text_files import read_lines
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.frames import align_columns, align_rows, as_pandas

_Held = Image.Image | bytes | Unusable  # an image that is given by no path
_USUAL_HEADINGS = (*LABEL_NAMES, "text", "sentence", "review", "sentiment", "id")


def open_source(source: Any, roles: Roles, like: Schema | None, need_labels: bool) -> Source:
    if isinstance(source, str | os.PathLike):
        return _open_path(existing_path(source), roles, like, need_labels)
    if isinstance(source := unpack_dataset(source), Source):
        return source
    source = as_pandas(source)
    if (
        isinstance(source, pd.Series)
        and like
        and like.table_columns
        and set(source.index.tolist()) & set(like.columns)
    ):
        source = source.to_dict()  # one row of a frame
    if isinstance(source, Mapping):
        source = {key: as_pandas(values) for key, values in source.items()}
        try:
            key = find_key(source, *roles.inputs, "X")
            is_matrix = key is not None and np.ndim(source[key]) > 1
            if not is_matrix and any(map(np.ndim, source.values())):
                source = pd.DataFrame(source)
        except ValueError as error:
            raise UnshortcutError(f"The data's entries do not make a table: {error}") from error
        if is_matrix:
            aligned = {name: align_rows(source[name], source[key], name) for name in source}
            return _open_arrays(aligned, "The data", roles, like)
    if isinstance(source, Mapping):  # one row
        return _aligned(columns_table(list(source), ([x] for x in source.values()), 1), like)
    if isinstance(source, pd.DataFrame):
        return _aligned(frame_table(source), like)
    if isinstance(source, Image.Image):
        source = [source]
    if getattr(source, "ndim", 1) != 1:
        return _open_matrix(source, roles, like)
    if not isinstance(source, Iterable) or isinstance(source, bytes | set):
        raise UnshortcutError(
            f"Cannot read data from a {type(source).__name__}. Give a path, a data frame, a "
            "two-dimensional array, or a list of images, texts or rows."
        )
    return _open_list(list(source), roles, like)


def _open_path(path: Path, roles: Roles, like: Schema | None, need_labels: bool) -> Source:
    if path.is_dir() and (table := shards_table(path)):
        return _aligned(table, like)
    if path.is_dir():
        table = folder_table(path, like.classes if like else (), need_labels=need_labels)
        root = path.absolute()
        supplied = Roles(label=("label",), attribute=("domain",), split="split")
        images = [f"{root}/{name}" for name in table.names]
        table.names = object_array(map(cell_text, table.names))  # printable, in any encoding
        return Source(table, images=images, supplied=supplied)
    if path.suffix.lower() in IMAGE_SUFFIXES or is_dicom_file(path):
        return Source(Table(str(path), {}, object_array([str(path)])), images=[path.absolute()])
    if suffix_of(path) in ARRAY_SUFFIXES:
        return _open_arrays(ArrayFile(path), str(path), roles, like)
    if like and not need_labels and (listed := _open_lines(path, roles, like)):
        return listed
    no_header = roles.no_header or bool(like and like.roles.no_header)
    return _aligned(load_table(path, replace(roles, no_header=no_header), like), like)


def _open_lines(path: Path, roles: Roles, like: Schema) -> Source | None:
    """A .txt file with one text or path a line, and no header."""
    if (
        KINDS[like.kind].is_tabular
        or path.suffix.lower() != ".txt"
        or roles.input
        or roles.separator
        or len(like.input_columns) == 2
    ):
        return None
    lines = read_lines(path, roles.encoding)
    kept = {f"line {number}": line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    first = next(iter(kept.values()), "\t")
    headings = {name_key(cell) for cell in re.split('[,;|"]', first)}
    column = Column.of(list(kept.values()))
    if "\t" in first or name_key(like.roles.input or "text") in headings:
        return None
    if like.kind == "image" and not (
        first.lower().endswith(IMAGE_SUFFIXES) and holds_paths(column)
    ):
        return None
    table = Table(
        str(path), {like.roles.input or "path": column}, object_array(kept), folder=path.parent
    )
    last = max(number for number, line in enumerate(lines) if line.strip())
    table.gaps = tuple(f"line {n}" for n, line in enumerate(lines[:last], 1) if not line.strip())
    return Source(table)


def _aligned(table: Table, like: Schema | None) -> Source:
    if not len(table) or not table.columns:
        raise UnshortcutError(f"{table.source} has no rows or no columns. Give at least one.")
    while table.by_position and len(table.columns) > max(1, len(like.columns) if like else 0):
        last = next(reversed(table.columns))
        if table.columns[last].cells.null_count < len(table):
            break
        del table.columns[last]  # left by a separator at the end of each line
    if like:
        _name_as_model(table, like)
    return Source(table)


def _open_arrays(
    arrays: Mapping[str, Any], source: str, roles: Roles, like: Schema | None
) -> Source:
    remembered = like.roles if like and like.width else Roles()
    key = find_key(arrays, *(roles.inputs or (*remembered.inputs, "X")))
    if key is None and {"data", "format", "shape"} <= set(arrays):
        raise UnshortcutError(
            f"{source} holds one sparse matrix, and no labels. Load it with scipy.sparse.load_npz "
            'and pass {"X": X, "y": y} in Python, or save X.toarray() with numpy.savez.'
        )
    if key is None:
        raise UnshortcutError(
            f"{source} has no array {roles.input or 'X'}; it holds {listing(arrays, 30)}. "
            "Save the features as X and the labels as y, or name them with --input and --label."
        )
    features = align_columns(arrays[key], like.columns if like else None)
    names = tuple(features.columns) if isinstance(features, pd.DataFrame) else ()
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    inputs = array_inputs(features, f"{source}: {key}")
    named = [*role_columns(roles), *remembered.label]
    table = array_table(arrays, source, len(inputs), named, skip=key)
    supplied = Roles(("y",), ("attribute",), "split", "unit", "split_time", input=key)
    return Source(table, inputs, feature_names=names if are_names else (), supplied=supplied)


def _open_matrix(matrix: Any, roles: Roles, like: Schema | None) -> Source:
    if like and like.kind == "text" and np.shape(matrix)[1:] == (len(like.input_columns),):
        return Source(frame_table(pd.DataFrame(matrix, columns=list(like.input_columns))))
    if not like or not like.table_columns or np.ndim(matrix) != 2:
        return _open_arrays({"X": matrix}, "The array", roles, like)
    if type(matrix) is np.ndarray:  # a masked array, for one, needs pandas
        table = columns_table(range(matrix.shape[1]), matrix.T, len(matrix), "The array")
    else:
        table = frame_table(pd.DataFrame(matrix), "The array")
    table.by_position = True
    table.notes.append("Matched the array's columns to the model's by position.")
    return _aligned(table, like)


def _open_list(items: list[Any], roles: Roles, like: Schema | None) -> Source:
    if not items:
        raise UnshortcutError("The list is empty. Give at least one input.")
    if all(isinstance(item, Mapping) for item in items):
        return _aligned(records_table(items, "The list"), like)
    if all(isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in items):
        if len({len(item) for item in items}) > 1:
            raise UnshortcutError("The rows of the list differ in length. Give each every column.")
        if any(getattr(item, "ndim", 0) > 1 for item in items):
            raise UnshortcutError(
                'The list holds matrices, not rows. Give features and labels as {"X": X, "y": y}, '
                "and images as paths or Pillow images."
            )
        return _open_matrix(np.array(items, object), roles, like)
    if not all(isinstance(x, str | os.PathLike | _Held) or is_null(x) for x in items):
        kinds = listing(sorted({type(item).__name__ for item in items}))
        raise UnshortcutError(
            f"Cannot read a list of {kinds}. Give paths, Pillow images, texts or rows; "
            "one row of numbers goes in a list of its own."
        )
    table = Table("The list", {}, row_names(len(items)))
    texts = ["" if isinstance(item, _Held) else cell_text(item) for item in items]
    are_strings = all(isinstance(item, str) or is_null(item) for item in items)
    if are_strings and (
        (like and like.kind == "text") or not (roles.root or names_files(Column.of(texts), Path()))
    ):
        return Source(table, TextInputs.of(texts))
    table.names = object_array(text or name for text, name in zip(texts, table.names, strict=True))
    paths = image_items(replace(table, columns={"path": Column.of(texts)}), "path", roles.root)
    found = zip(items, paths, strict=True)
    return Source(
        table, images=[x if isinstance(x, os.PathLike | _Held) else at for x, at in found]
    )


def _name_as_model(table: Table, like: Schema) -> None:
    """Give columns the names that the model knows them by."""
    if table.by_position and like.columns and not like.width:
        if len(table) > 1:
            _drop_header(table, like)
        names = next((names for names in like.layouts if len(names) == len(table.columns)), None)
        if names is None:
            raise UnshortcutError(
                f"{table.source} has {len(table.columns)} columns and no header, but the model was "
                f"fitted on {len(like.columns)}. Give the same columns in the same order, with or "
                "without the label; if the file has them, name its --separator."
            )
        table.columns = dict(zip(names, table.columns.values(), strict=True))
        return
    absent = {name_key(name): name for name in like.columns if name not in table.columns}
    known = set(like.columns)
    table.columns = {
        name if name in known else absent.pop(name_key(name), name): column
        for name, column in table.columns.items()
    }


def _drop_header(table: Table, like: Schema) -> None:
    """Skip a first row of headings in a file that was expected to have none."""
    texts = [column.cells[:51].cast("string").to_pylist() for column in table.columns.values()]
    first, *others = ([cell or "" for cell in row] for row in zip(*texts, strict=True))
    is_numbered = len(first) > 2 and first == [str(i) for i in range(len(first))]
    are_names = all(len(cell.split()) <= 3 and parse_number(cell) is None for cell in first)
    strays = (np.flatnonzero(column.numbers[1]).tolist() for column in table.columns.values())
    stands_out = [0] in strays or (
        not looks_like_data(first, others)
        and (like.kind != "text" or any(name_key(cell) in _USUAL_HEADINGS for cell in first))
        and (not like.table_columns or len(others) >= 20)
    )
    if is_numbered or (are_names and stands_out):
        table.notes.append(f"Skipped the header ({table.names[0]}); columns go by position.")
        table.names = table.names[1:]
        table.columns = {n: column.take(slice(1, None)) for n, column in table.columns.items()}
