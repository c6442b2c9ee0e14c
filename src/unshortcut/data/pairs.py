"""Pairs of inputs that must get the same answer, from every form that they come in."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, listing
from unshortcut.data.arrays import ArrayFile, find_key
from unshortcut.data.dataset import Dataset, Pairs, Roles, Schema
from unshortcut.data.folders import list_images
from unshortcut.data.formats import existing_path, file_format, load_table
from unshortcut.data.images import IMAGE_SUFFIXES
from unshortcut.data.labels import attribute_values, label_key
from unshortcut.data.reading import Reading, read_rows, refuse_bad_images
from unshortcut.data.table import Table, frame_table
from unshortcut.data.table_inputs import holds_paths, image_paths, mean_words

_FORMS = (
    "Pairs are two folders with matching file names, two tables, a table with two columns of "
    "paths or texts, or an .npz with A and B."
)
_HEADING = re.compile(
    r"(a|b|x|y|left|right|first|second|before|after|source|target|orig(inal)?|edit(ed)?|text|"
    r"sentence|review|paraphrase|swapped|counterfactual|[\d _.-])+",
    re.IGNORECASE,
)


def read_pairs(
    source: Any, like: Schema, *, pair_id: str | None = None, skip_bad: bool = False
) -> Pairs:
    """Read pairs from one source, or from a sequence of two, as inputs of the schema's kind."""
    roles = Roles(pair_id=pair_id, skip_bad=skip_bad)
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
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
        if file_format(source) == "numpy":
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
    sides: list[Reading] = []
    for letter, side in (("A", first), ("B", second)):
        try:
            sides.append(read_rows(side, roles, like, need_labels=False))
        except UnshortcutError as error:
            raise UnshortcutError(f"{name}, side {letter}: {error}") from error
    a, b = (side.dataset for side in sides)
    if a.pair_id is not None and b.pair_id is not None and roles.pair_id:
        rows_a, rows_b = _match(list(a.pair_id), list(b.pair_id), f"values of {roles.pair_id!r}")
        notes = [f"Joined the two sides of the pairs on {roles.pair_id!r}."]
    else:
        _refuse_misaligned(a, b)
        rows_a = rows_b = np.arange(len(a))
        notes = ["Paired the two files row by row."] if paths else []
    _refuse_changed_labels(a, rows_a, b, rows_b)
    places = np.concatenate([side.places for side in sides])
    faults = sides[0].faults | {len(a) + row: why for row, why in sides[1].faults.items()}
    notes += refuse_bad_images(name, faults, places, roles.skip_bad)
    good = ~np.isin(rows_a, list(sides[0].faults)) & ~np.isin(rows_b, list(sides[1].faults))
    if not good.any():
        raise UnshortcutError(f"Every pair has a bad image. {notes[-1]} Replace them.")
    notes += [
        f"Pairs, side {side}: {note}" for side, of in (("A", a), ("B", b)) for note in of.notes
    ]
    whole = good.all() and rows_a is rows_b  # spares a copy of large arrays
    inputs = (
        (a.inputs, b.inputs)
        if whole
        else (a.inputs.take(rows_a[good]), b.inputs.take(rows_b[good]))
    )
    return Pairs(*inputs, tuple(notes))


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
    rows = _match(keys[0], keys[1], "file names", (a, b), (str(folders[0]), str(folders[1])))
    first, second = (
        [root / side[row] for row in at]
        for root, side, at in zip(folders, (a, b), rows, strict=True)
    )
    pairs = _two_sides(first, second, like, replace(roles, pair_id=None))
    return replace(pairs, notes=(*notes_a, *notes_b, *pairs.notes))


def _one_table(source: Path | pd.DataFrame, like: Schema, roles: Roles) -> Pairs:
    if roles.pair_id:
        table = frame_table(source) if isinstance(source, pd.DataFrame) else load_table(source)
        if like.kind in ("table", "array") or len(_side_columns(table, like)) == 1:
            rows = read_rows(source, roles, like, need_labels=False)
            notes = refuse_bad_images(table.source, rows.faults, rows.places, roles.skip_bad)
            dataset = rows.dataset.take(rows.keep)
            first, second = map(dataset.inputs.take, pair_rows(dataset))
            return Pairs(first, second, (*dataset.notes, *notes))
    if like.kind in ("table", "array"):
        raise UnshortcutError(
            "For numbers and categories, pairs are two tables with the columns of the data, one "
            "table with --pair-id naming the column that links its rows, or an .npz with A and B."
        )
    table = frame_table(source) if isinstance(source, pd.DataFrame) else _load_sides(source, like)
    names = _side_columns(table, like)
    if len(names) != 2:
        raise UnshortcutError(
            f"{table.source} has {len(names)} columns of {'image paths' if like.kind == 'image' else 'text'}, and pairs "
            f"need exactly two; its columns are {listing(table.columns)}. Keep one for each side, "
            "or name a column that links its rows with --pair-id."
        )
    _refuse_changed_label_columns(table, like)
    cells = [table.columns[name].texts() for name in names]
    if (half := (cells[0] == "") | (cells[1] == "")).any() and not (
        roles.skip_bad and not half.all()
    ):
        raise UnshortcutError(
            f"{table.source}: one side of the pair is empty at {listing(table.names[half])}. "
            "Fill it in, or pass --skip-bad to go on without those rows."
        )
    if half.any():
        table.notes.append(f"Skipped pairs with an empty side: {listing(table.names[half])}.")
    a, b = (
        image_paths(c[~half], table.folder) if like.kind == "image" else list(c[~half])
        for c in cells
    )
    pairs = _two_sides(a, b, like, replace(roles, pair_id=None), table.source)
    return replace(pairs, notes=(*table.notes, *pairs.notes))


def _load_sides(path: Path, like: Schema) -> Table:
    """A table of pairs, whose first row may be a header or a pair."""
    bare = load_table(path, no_header=True)
    if not bare.by_position:
        return bare
    columns = [bare.columns[name] for name in _side_columns(bare, like)]
    first = [column.texts()[0] for column in columns]
    if like.kind == "image":
        has_header = not any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in first)
    else:
        are_short = all(len(cell.split()) <= 3 and cell[-1:] not in ".!?" for cell in first)
        stands_out = all(
            mean_words(c) > 2 * len(x.split()) for c, x in zip(columns, first, strict=True)
        )
        has_header = all(map(_HEADING.fullmatch, first)) or (are_short and stands_out)
    if not has_header or len(bare) == 1:
        return bare
    table = load_table(path)
    table.notes.append(f"Read {listing(map(repr, first))} as the header of the pairs.")
    return table


def _side_columns(table: Table, like: Schema) -> list[str]:
    if like.kind == "image":
        return [name for name, column in table.columns.items() if holds_paths(column)]
    words = {name: mean_words(column) for name, column in table.columns.items()}
    longest = max(words.values(), default=0)
    if len(words) == 2 and all(words.values()) and like.roles.input not in words:
        return (
            list(words)
            if min(words.values()) > longest / 5
            else [max(words, key=words.__getitem__)]
        )
    return [name for name, count in words.items() if count > longest / 2]


def _match(
    a: Sequence[str | None],
    b: Sequence[str | None],
    what: str,
    shown: tuple[Sequence[Any], Sequence[Any]] | None = None,
    sides: tuple[str, str] = ("side A", "side B"),
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each side in the order of their keys, which must match one to one."""
    problems = []
    for side, keys, names, other in zip(
        sides, (a, b), shown or (a, b), (set(b), set(a)), strict=True
    ):
        if None in keys:
            problems.append(f"{keys.count(None):,} missing in {side}")
        if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
            problems.append(f"repeated in {side}: {listing(repeated)}")
        if alone := [
            name for key, name in zip(keys, names, strict=True) if key and key not in other
        ]:
            problems.append(f"only in {side}: {listing(alone, 20)}")
    if problems:
        raise UnshortcutError(
            f"The {what} of the pairs do not match ({'; '.join(problems)}). "
            "Each must be on both sides, once: rename or remove these."
        )
    return np.argsort(np.array(a)), np.argsort(np.array(b))


def _refuse_misaligned(a: Dataset, b: Dataset) -> None:
    if len(a) != len(b):
        raise UnshortcutError(
            f"The sides of the pairs have {len(a):,} and {len(b):,} rows. Give both the same rows "
            "in the same order, or join two tables with --pair-id."
        )
    if a.other_columns is None or b.other_columns is None:
        return
    for name in a.other_columns.columns.intersection(b.other_columns.columns):
        left, right = (side.other_columns[name].dropna().tolist() for side in (a, b))
        if left != right and len(set(left)) == len(a) > 2 and set(left) == set(right):
            raise UnshortcutError(
                f"The two sides of the pairs list {name!r} in different orders, so their rows do "
                f"not line up. Pass --pair-id {name}, or remove that column."
            )


def _refuse_changed_labels(a: Dataset, rows_a: np.ndarray, b: Dataset, rows_b: np.ndarray) -> None:
    y_a, y_b = a.y[rows_a], b.y[rows_b]
    same = np.isclose(y_a, y_b, rtol=1e-4, atol=0).all(axis=1) if y_a.ndim == 2 else y_a == y_b
    changed = np.flatnonzero(~same & a.labelled[rows_a] & b.labelled[rows_b])

    def describe(side: Dataset, row: int) -> str:
        y = side.y[row]
        return f"{side.names[row]} [{listing(y) if y.ndim else side.schema.classes[y]}]"

    changed = changed[np.argsort(rows_a[changed])]
    _refuse_changes(
        [f"{describe(a, rows_a[i])} with {describe(b, rows_b[i])}" for i in changed], len(rows_a)
    )


def _refuse_changed_label_columns(table: Table, like: Schema) -> None:
    """Where a table of pairs has a label for each side, such as label_a and label_b."""
    stems = {"label", *(name.lower() for name in like.roles.label)}
    names = [name for name in table.columns if stems & {*re.findall("[a-z]+", name.lower())}]
    if len(names) == 2 and not {*names} & {*_side_columns(table, like)}:
        rows = zip(
            table.names, *(attribute_values(table.columns[name]) for name in names), strict=True
        )
        changed = [
            f"{at} [{a}, {b}]" for at, a, b in rows if a and b and label_key(a) != label_key(b)
        ]
        _refuse_changes(changed, len(table))


def _refuse_changes(changed: list[str], pairs: int) -> None:
    if changed:
        raise UnshortcutError(
            f"{len(changed):,} of {pairs:,} pairs have different labels: {listing(changed, 5)}. "
            "Both sides of a pair must get the same answer, or the model is taught to ignore what "
            "decides it. Remove those pairs; to keep related rows together, use --unit."
        )
