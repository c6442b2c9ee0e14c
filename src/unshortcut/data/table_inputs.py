"""A table's inputs: one column of image paths or of text, or else its numbers and categories."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, listing, suggestion, warn
from unshortcut._hashing import hash_bytes, hash_rows, mix
from unshortcut.data.cells import Column, is_missing
from unshortcut.data.dataset import Inputs, Kind
from unshortcut.data.dates import day_numbers
from unshortcut.data.images import IMAGE_SUFFIXES
from unshortcut.data.table import Table

_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\S+")  # some scripts have no spaces
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|uuid|key|no|nr|number|row)$|^id[\W_])|[a-z]I[dD]$"
)
_MOST_STRAY_CELLS = 0.2
_SAMPLE_VALUES = 500


def find_input(table: Table, free: Sequence[str]) -> tuple[Kind, str | None]:
    """The kind of input among the columns without a role, and its column if there is just one."""
    kind: Kind = "image"
    found = [name for name in free if holds_paths(table.columns[name])]
    if not found:
        kind, found = "text", [name for name in free if _holds_prose(table.columns[name])]
    if not found:
        useful = [name for name in free if not is_id_like(name, table.columns[name])]
        phrases = [name for name in free if mean_words(table.columns[name]) >= 2]
        if len(phrases) == 1 and set(useful) <= set(phrases):
            found = phrases if not useful or mean_words(table.columns[phrases[0]]) >= 3 else []
        elif len(free) == 1 and not useful:  # single words, unless their digits show ids
            words = _sample(table.columns[free[0]])
            found = list(free) if 2 * sum(map(str.isalpha, words)) > len(words) else []
    if len(found) > 1:
        raise table.error(
            f"has several columns of {'image paths' if kind == 'image' else 'text'}: "
            f"{listing(found)}.",
            "Choose one with --input, or leave some out with --drop.",
        )
    return (kind, found[0]) if found else ("table", None)


def holds_paths(column: Column) -> bool:
    texts = _sample(column)
    return 2 * sum(text.lower().endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)


def names_files(column: Column, folder: Path) -> bool:
    """Like `holds_paths`, for a column known to be the input: a file needs no suffix then."""
    texts = [text for text in _sample(column)[:5] if "://" not in text]
    exist = bool(texts) and all(os.path.isfile(path or "") for path in image_paths(texts, folder))  # noqa: PTH113
    return exist or holds_paths(column)


def mean_words(column: Column) -> float:
    texts = _sample(column)
    words = sum(len(_WORD.findall(text)) for text in texts if any(map(str.isalpha, text)))
    return words / max(1, len(texts))


def is_id_like(name: str, column: Column) -> bool:
    """Whether nearly every row has a value of its own, and that value is no measurement."""
    values, unreadable = column.numbers
    rows = len(values)
    if unreadable.mean() > _MOST_STRAY_CELLS:
        return rows >= 10 and len(column.distinct[1]) > 0.95 * rows
    if rows < 5 or not np.isfinite(values).all() or (values % 1).any():
        return False
    is_counter = rows >= 10 and np.ptp(values) == rows - 1
    return bool(is_counter or _ID_NAME.search(name)) and len(np.unique(values)) == rows


def holds_numbers(column: Column) -> bool:
    """Numbers throughout, or measurements with a few stray cells. 1, 2, 3+ are categories."""
    values, unreadable = column.numbers
    values = values[np.isfinite(values)]
    if not unreadable.any():
        return bool(len(values)) or bool(np.isinf(column.numbers[0]).any())
    are_measured = (values % 1).any() or len(np.unique(values)) > 10
    return bool(are_measured and unreadable.mean() <= _MOST_STRAY_CELLS)


def image_paths(cells: Sequence[str] | np.ndarray, folder: Path) -> list[str | None]:
    """Where each image is: beside the table, or else under the working folder."""
    roots = (str(folder.absolute()), str(Path.cwd()))

    def locate(cell: str) -> str:
        if re.match(r"(https?|s3|gs)://", cell):
            raise UnshortcutError(
                f"{cell} is an address. Download the images, and give their paths."
            )
        plain = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111  (Path is 5× slower)
        forms = (cell, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD")))
        forms += (os.fsdecode(plain.encode()),)  # a UTF-8 name, where the locale is not
        places = [os.path.join(root, form) for root in roots for form in forms]  # noqa: PTH118
        return next(filter(os.path.exists, places), places[1])

    return [locate(cell) if cell else None for cell in cells]


def table_inputs(table: Table, numeric: Sequence[str], categorical: Sequence[str]) -> Inputs:
    if absent := [name for name in (*numeric, *categorical) if name not in table.columns]:
        spare = set(table.columns).difference(numeric, categorical)
        hint = suggestion(absent[0], sorted(spare))
        fix = f"{hint} Rename or add them." if hint.startswith("Did") else "Add them."
        raise table.error(f"lacks the input columns {listing(map(repr, absent), 30)}.", fix)
    numbers = np.empty((len(table), len(numeric)), order="F")
    for position, name in enumerate(numeric):
        days = day_numbers(table.columns[name], name)
        if days is None:
            numbers[:, position] = number_cells(table, name, stray=_MOST_STRAY_CELLS)
        else:
            numbers[:, position] = days
            table.notes.append(f"Read the dates in {name!r} as numbers of days.")
    numbers[np.isnan(numbers)] = np.nan  # one bit pattern, for the hash
    frame = pd.DataFrame(numbers, columns=pd.Index(numeric, dtype=object), copy=False)
    keys = hash_rows(numbers, np.array([hash_bytes(name.encode()) for name in numeric], np.uint64))
    categories = {name: table.columns[name].categories() for name in categorical}
    for name, values in categories.items():
        codes, distinct = pd.factorize(values)
        cell_keys = [hash_bytes(f"{name}\0{value}".encode()) for value in (*distinct, "")]
        keys += mix(np.array(cell_keys, np.uint64))[codes]
    frame = pd.concat([frame, pd.DataFrame(categories, frame.index, dtype=object)], axis=1)
    gaps = frame.isna().sum()
    if gaps.any():
        counts = listing((f"{n:,} in {name!r}" for name, n in sorted(gaps[gaps > 0].items())), 5)
        table.notes.append(f"Imputed {gaps.sum():,} missing input cells: {counts}.")
    return Inputs("table", frame, keys)


def number_cells(table: Table, name: str, *, stray: float = 0) -> np.ndarray:
    """A column that must hold numbers. Up to a share `stray` of other cells count as missing."""
    column = table.columns[name]
    values, unreadable = column.numbers
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        raise UnshortcutError(
            f"{table.source}: {name!r} is infinite or too large at {table.point_at(huge, name)}. "
            "Correct those cells, or empty them."
        )
    if unreadable.any():
        where = table.point_at(unreadable, name)
        problem = f"{table.source}: {name!r} should hold numbers, but does not at {where}."
        if unreadable.mean() > stray:
            raise UnshortcutError(f"{problem} Correct those cells, or empty them.")
        warn(f"{problem} Those cells were read as missing.")
    if example := column.ambiguous_number():
        warn(
            f"{table.source}: the comma of {example!r} in {name!r} was read as separating "
            "thousands. If it is a decimal mark, write a point instead."
        )
    return values


def _holds_prose(column: Column) -> bool:
    if mean_words(column) < 5:
        return False
    rows = len(column.cells)
    is_varied = len(column.distinct[1]) > min(20, rows / 2)
    return is_varied and column.cells.null_count <= rows / 2


def _sample(column: Column) -> list[str]:
    """Distinct texts, chosen without regard to the order of the rows."""
    if not column.is_text or not column.numbers[1].any():
        return []
    texts = sorted(text for text in column.distinct[1] if not is_missing(text))
    return texts[:: 1 + len(texts) // _SAMPLE_VALUES]
