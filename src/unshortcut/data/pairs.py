"""Pairs of inputs that must get the same answer, from every form that they come in."""

import os
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.dataset import Dataset, Pairs, Schema
from unshortcut.core.recipe import Roles
from unshortcut.data.arrays import ArrayFile, find_key
from unshortcut.data.files import ARRAY_SUFFIXES, existing_path, load_table, suffix_of
from unshortcut.data.folders import list_images
from unshortcut.data.inference import KINDS
from unshortcut.data.pair_files import load_pair_table, refuse_changes, side_columns, table_sides
from unshortcut.data.reading import Reading, read_rows, refuse_bad_images
from unshortcut.data.table import frame_table
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.frames import align_columns, as_pandas, index_order

_FORMS = (
    "Pairs are two folders with matching file names, two tables, a table with two columns of "
    "paths or texts, or an .npz with A and B."
)


def read_pairs(
    source: Any,
    like: Schema,
    *,
    pair_id: str | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    separator: str | None = None,
    root: str | None = None,
) -> Pairs:
    """Read pairs from one source, or from a sequence of two, as inputs of the schema's kind."""
    roles = Roles(
        pair_id=pair_id, skip_bad=skip_bad, encoding=encoding, separator=separator, root=root
    )
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    source = as_pandas(source)
    if isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 3:
        if len(source) != 2:
            raise UnshortcutError(f"Pairs have two sides, but {len(source)} were given. {_FORMS}")
        return _two_sides(source[0], source[1], like, roles)
    name = "The pairs"
    if isinstance(source, str | os.PathLike):
        source = existing_path(source)
        name = str(source)
        if source.is_dir():
            return _two_folders(_sub_folders(source), like, roles)
        if suffix_of(source) in ARRAY_SUFFIXES:
            source = ArrayFile(source)
    if isinstance(source, Mapping):
        a, b = find_key(source, "A"), find_key(source, "B")
        if a is None or b is None:
            raise UnshortcutError(f"{name} holds {listing(source)}, and not A and B. {_FORMS}")
        return _two_sides(source[a], source[b], like, replace(roles, pair_id=None), name)
    if not isinstance(source, Path | pd.DataFrame):
        raise UnshortcutError(f"Cannot read pairs from one {type(source).__name__}. {_FORMS}")
    return _one_table(source, like, roles)


def pair_rows(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Row indices of the pairs that share an id. The k rows of an id give k − 1 pairs."""
    if dataset.pair_id is None:
        raise UnshortcutError("No column says which rows are pairs. Name it with --pair-id.")
    ids = pd.factorize(dataset.pair_id, sort=True)[0]
    # Each id's rows are paired with one of them: a labelled one, chosen by content.
    order = np.lexsort((dataset.inputs.hashes, ~dataset.labelled, ids))
    order = order[ids[order] >= 0]
    anchors = order[np.searchsorted(ids[order], ids[order])]
    first, second = anchors[anchors != order], order[anchors != order]
    if not len(first):
        raise UnshortcutError(
            f"No two rows share a value of {dataset.schema.roles.pair_id!r}, so there are no "
            "pairs. Give the rows of a pair the same id."
        )
    _refuse_changed_labels(dataset, first, dataset, second)
    return first, second


def _two_sides(
    first: Any, second: Any, like: Schema, roles: Roles, name: str = "The pairs"
) -> Pairs:
    paths = [existing_path(side) for side in (first, second) if isinstance(side, str | os.PathLike)]
    folders = [path for path in paths if path.is_dir()]
    if len(folders) == 2:
        return _two_folders(folders, like, roles)
    if folders:
        raise UnshortcutError(f"Only one side of the pairs is a folder: {folders[0]}. {_FORMS}")
    first = as_pandas(first)
    second = align_columns(second, getattr(first, "columns", None))
    a, b = (
        _side(first, f"{name}, side A", like, roles),
        _side(second, f"{name}, side B", like, roles),
    )
    rows_a, rows_b = _line_up(a.dataset, b.dataset, roles.pair_id)
    order = None if roles.pair_id else _index_order(first, second, f"{name}, side B,")
    rows_b = rows_b if order is None else order
    _refuse_changed_labels(a.dataset, rows_a, b.dataset, rows_b)
    how = f"on {roles.pair_id!r}" if roles.pair_id else "row by row"
    notes = [f"Paired the two files {how}."] if paths else []
    notes += [f"Pairs, side A: {note}" for note in a.dataset.notes]
    notes += [f"Pairs, side B: {note}" for note in b.dataset.notes]
    faults = a.faults | {len(a.places) + row: fault for row, fault in b.faults.items()}
    notes += refuse_bad_images(name, faults, np.concatenate([a.places, b.places]), roles.skip_bad)
    good = a.keep[rows_a] & b.keep[rows_b]
    if not good.any():
        raise UnshortcutError(f"Every pair has a bad image. {notes[-1]}")
    return Pairs(
        a.dataset.inputs.take(rows_a[good]), b.dataset.inputs.take(rows_b[good]), tuple(notes)
    )


def _index_order(first: Any, second: Any, name: str) -> np.ndarray | None:
    """Side B's rows by index, unless it holds side A's own rows, each moved to its partner."""
    are_indexed = all(isinstance(side, pd.DataFrame | pd.Series) for side in (first, second))
    if not are_indexed or (second.index.is_unique and second.reindex(first.index).equals(first)):
        return None
    return index_order(second, first, name)


def _side(source: Any, name: str, like: Schema, roles: Roles) -> Reading:
    try:
        return read_rows(source, roles, like, need_labels=False)
    except UnshortcutError as error:
        raise UnshortcutError(f"{name}: {error}") from error


def _line_up(a: Dataset, b: Dataset, pair_id: str | None) -> list[np.ndarray]:
    if pair_id is None or a.pair_id is None or b.pair_id is None:
        _refuse_misaligned(a, b)
        return [np.arange(len(a))] * 2

    def keyed(ids: np.ndarray, names: np.ndarray) -> list[tuple[str | None, str]]:
        return [(key, key or name) for key, name in zip(ids, names, strict=True)]

    sides = {"side A": keyed(a.pair_id, a.names), "side B": keyed(b.pair_id, b.names)}
    return _match_keys(f"values of {pair_id!r}", sides)


def _sub_folders(root: Path) -> list[Path]:
    names = sorted({path.partition("/")[0] for path in list_images(root)[0] if "/" in path})
    if len(names) != 2:
        raise UnshortcutError(
            f"{root} has {len(names)} sub-folders of images, and pairs need exactly two. {_FORMS}"
        )
    return [root / name for name in names]


def _two_folders(folders: list[Path], like: Schema, roles: Roles) -> Pairs:
    (a, notes_a), (b, notes_b) = map(list_images, folders)
    keys = [[unicodedata.normalize("NFC", path) for path in side] for side in (a, b)]
    # a.jpg matches A.png, unless that makes a name ambiguous.
    stems = [[key.rpartition(".")[0].casefold() for key in side] for side in keys]
    if all(len(set(side)) == len(side) for side in stems):
        keys = stems
    sides = {
        f"side A, {folders[0]}": list(zip(keys[0], a, strict=True)),
        f"side B, {folders[1]}": list(zip(keys[1], b, strict=True)),
    }
    rows_a, rows_b = _match_keys("file names", sides)
    first, second = [folders[0] / a[row] for row in rows_a], [folders[1] / b[row] for row in rows_b]
    pairs = _two_sides(first, second, like, replace(roles, pair_id=None))
    return replace(pairs, notes=(*notes_a, *notes_b, *pairs.notes))


def _one_table(source: Path | pd.DataFrame, like: Schema, roles: Roles) -> Pairs:
    is_wide = KINDS[like.kind].is_tabular or len(like.input_columns) > 1
    if roles.pair_id and (is_wide or _has_one_side(source, like, roles)):
        rows = read_rows(source, roles, like, need_labels=False)
        notes = refuse_bad_images(rows.source, rows.faults, rows.places, roles.skip_bad)
        dataset = rows.dataset.take(rows.keep)
        first, second = map(dataset.inputs.take, pair_rows(dataset))
        return Pairs(first, second, (*dataset.notes, *notes))
    if is_wide:
        raise UnshortcutError(
            "With several input columns, pairs are two tables with the columns of the data, one "
            "table with --pair-id naming the column that links its rows, or an .npz with A and B."
        )
    table = (
        frame_table(source)
        if isinstance(source, pd.DataFrame)
        else load_pair_table(source, like, roles)
    )
    a, b = table_sides(table, like, roles)
    pairs = _two_sides(a, b, like, replace(roles, pair_id=None), table.source)
    return replace(pairs, notes=(*table.notes, *pairs.notes))


def _has_one_side(source: Path | pd.DataFrame, like: Schema, roles: Roles) -> bool:
    table = frame_table(source) if isinstance(source, pd.DataFrame) else load_table(source, roles)
    return like.roles.input in table.columns or len(side_columns(table, like)) == 1


def _match_keys(
    what: str, sides: Mapping[str, Sequence[tuple[str | None, str]]]
) -> list[np.ndarray]:
    """Each side's rows in the order of their keys, which must match one to one.

    A side lists, for each row, its key and how a message shows it.
    """
    counts = [Counter(key for key, _ in rows) for rows in sides.values()]
    problems = []
    for (side, rows), own, other in zip(sides.items(), counts, counts[::-1], strict=True):
        faults = {
            "missing in": [shown for key, shown in rows if key is None],
            "repeated in": [key for key, count in own.items() if key and count > 1],
            "only in": [shown for key, shown in rows if key and key not in other],
        }
        problems += [
            f"{how} {side}: {listing(which, 20)}" for how, which in faults.items() if which
        ]
    if problems:
        raise UnshortcutError(
            f"The {what} of the pairs do not match ({'; '.join(problems)}). "
            "Each must be on both sides, once: rename or remove these."
        )
    return [np.argsort(np.array([key for key, _ in rows])) for rows in sides.values()]


def _refuse_misaligned(a: Dataset, b: Dataset) -> None:
    if len(a) != len(b):
        raise UnshortcutError(
            f"The sides of the pairs have {len(a):,} and {len(b):,} rows. Give both the same rows "
            "in the same order, or join two tables with --pair-id."
        )
    frames = [side.other_columns for side in (a, b)]
    for name in sorted(set.intersection(*(set(frame) for frame in frames))):
        left, right = (frame[name].dropna().tolist() for frame in frames)
        if left != right and len(set(left)) == len(a) > 2 and set(left) == set(right):
            raise UnshortcutError(
                f"The two sides of the pairs list {name!r} in different orders, so their rows do "
                f"not line up. Pass --pair-id {name}, or remove that column."
            )


def _refuse_changed_labels(a: Dataset, rows_a: np.ndarray, b: Dataset, rows_b: np.ndarray) -> None:
    y_a, y_b = a.y[rows_a], b.y[rows_b]
    same = np.isclose(y_a, y_b, rtol=1e-4, atol=0).all(axis=1) if y_a.ndim == 2 else y_a == y_b
    if a.schema.label_names:  # an unknown label contradicts nothing
        same = ((y_a == y_b) | (y_a < 0) | (y_b < 0)).all(axis=1)
    changed = np.flatnonzero(~same & a.labelled[rows_a] & b.labelled[rows_b])

    def describe(side: Dataset, row: int) -> str:
        y = side.y[row]
        return f"{side.names[row]} [{listing(y) if y.ndim else side.schema.classes[y]}]"

    changed = changed[np.argsort(rows_a[changed])]
    refuse_changes(
        [f"{describe(a, rows_a[i])} with {describe(b, rows_b[i])}" for i in changed], len(rows_a)
    )
