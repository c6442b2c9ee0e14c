"""Named columns: what every source becomes before its columns get their roles."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unshortcut.core.inputs import Inputs, object_array
from unshortcut.core.recipe import Roles
from unshortcut.data.cells import Column, cell_text, is_null
from unshortcut.data.decoding import IMAGE_SUFFIXES, is_image
from unshortcut.utils.errors import UnshortcutError, listing, suggestion, warn

_SAMPLE_CELLS = 5
_FEW_ROWS = 100
_FRAME = "The data frame"
_OBJECT = np.dtype(object)
NO_HEADER_HINT = (
    "Its first row looks like data, so the header seems to be missing: pass --no-header and "
    "name columns by position (0 is the first, -1 the last)."
)


@dataclass
class Table:
    source: str  # for messages
    columns: dict[str, Column]
    names: np.ndarray  # how a message points at each row
    notes: list[str] = field(default_factory=list)
    folder: Path = Path()  # where relative image paths start
    by_position: bool = False  # the file does not name its columns
    is_keyed: bool = True  # the format itself names the columns, so no row is a header
    header_is_doubtful: bool = False
    gaps: tuple[str, ...] = ()  # the skipped rows that a reader of the results might expect
    index: dict[str, Column] = field(default_factory=dict)  # a frame's named levels
    is_folder: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs just by case or spacing."""
        if name in self.columns:
            return name
        if self.by_position and re.fullmatch(r"-?\d+", name):
            width = len(self.columns)
            return list(self.columns)[int(name)] if -width <= int(name) < width else None
        wanted = name_key(name)
        similar = [column for column in self.columns if name_key(column) == wanted]
        return similar[0] if len(similar) == 1 else None

    def require(self, name: str, flag: str) -> str:
        found = self.find(str(name))
        if found is None:
            hint = suggestion(name, self.columns)
            is_misspelt = bool(suggestion(name, self.columns, ""))
            if self.is_folder and not is_misspelt:
                hint = f"A folder gives only {listing(self.columns)}. List the images in a table."
            parts = [part.strip() for part in str(name).split(",")]
            if all(map(self.find, parts)):
                hint = f"Give one column to each {flag}, as in {flag} {parts[0]}."
            raise self.error(
                f"has no column {name!r} (given as {flag}).", hint, is_sure=is_misspelt
            )
        return found

    def error(self, problem: str, fix: str, *, is_sure: bool = False) -> UnshortcutError:
        """An error about the columns. A missing-header hint may replace `fix`, unless `is_sure`."""
        if self.header_is_doubtful:
            fix = f"{fix} {NO_HEADER_HINT}" if is_sure else NO_HEADER_HINT
        if len(self.columns) == 1 and not self.is_keyed:
            fix += " It was read as one column; if it has more, name their --separator."
        return UnshortcutError(f"{self.source} {problem} {fix}")

    def parts(self, name: str) -> list[str]:
        """The column of this name, or those that a matrix of this name was spread into."""
        if found := self.find(name):
            return [found]
        pattern = re.compile(rf"{re.escape(name)}\.\d+", re.IGNORECASE)
        return [column for column in self.columns if pattern.fullmatch(column)]

    def take_index(self, wanted: Iterable[str]) -> None:
        """Make columns of the index's levels that are asked for by name."""
        keys = set(map(name_key, wanted)) if self.index else set()
        self.columns |= {name: self.index[name] for name in self.index if name_key(name) in keys}
        if rest := [name for name in self.index if name not in self.columns]:
            self.notes.append(f"Did not read the index ({listing(rest)}) as a column.")

    def count(self, rows: np.ndarray) -> str:
        """How many rows a mask holds, and the first few, for a message."""
        count = int(rows.sum())
        return f"{count:,} {'row' if count == 1 else 'rows'} ({listing(self.names[rows], 3)})"

    def point_at(self, rows: np.ndarray, column: str) -> str:
        """Some rows, by mask or by index, each with its cell, for a message."""
        cells = self.columns[column].texts()[rows]
        return listing(
            (f"{n} ({c[:40]!r})" for n, c in zip(self.names[rows], cells, strict=True)), 5
        )


def name_key(name: str) -> str:
    key = unicodedata.normalize("NFC", name).casefold().removeprefix("# ")
    key = "".join(key.replace("_", "").split())
    return re.sub(r"^(\d+)\.0+$", r"\1", key) if ".0" in key else key


def row_names(count: int) -> np.ndarray:
    return object_array(f"row {row}" for row in range(count))


def unique_names(header: Sequence[Any], notes: list[str]) -> list[str]:
    """Name blank and repeated headings as pandas does."""
    names = [" ".join(cell_text(n).split()) or f"Unnamed: {i}" for i, n in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"Numbered the columns that share a name: {listing(repeated)}.")
    taken, seen = set(names), Counter[str]()
    for position, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            names[position] = next(
                new for i in range(1, len(names) + 1) if (new := f"{name}.{i}") not in taken
            )
            taken.add(names[position])
    return names


def columns_table(
    header: Sequence[Any], columns: Iterable[Any], n_rows: int, source: str = _FRAME
) -> Table:
    table = Table(source, {}, row_names(n_rows))
    for name, values in zip(unique_names(header, table.notes), columns, strict=True):
        table.columns |= spread(name, values)
    return table


def frame_table(frame: pd.DataFrame, source: str = _FRAME) -> Table:
    named_levels = [name for name in frame.index.names if name and name not in frame.columns]
    table = columns_table(frame.columns.tolist(), _frame_columns(frame), len(frame), source)
    table.index = {str(n): Column.of(frame.index.get_level_values(n)) for n in named_levels}
    return table


def _frame_columns(frame: pd.DataFrame) -> Iterator[Any]:
    """Each column's values. pandas converts a few rows whole sooner than it hands out a column."""
    if len(frame) > _FEW_ROWS:
        yield from (values for _, values in frame.items())
        return
    columns = zip(frame.dtypes.tolist(), frame.to_numpy(object).T, strict=True)
    for position, (dtype, cells) in enumerate(columns):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            yield cells.astype(dtype)
        elif dtype.type in (str, np.object_):
            yield cells.tolist()
        else:
            yield frame.iloc[:, position]


def records_table(records: Sequence[Mapping[Any, Any]], source: str) -> Table:
    try:
        return Table(source, _record_columns(records, ""), row_names(len(records)))
    except RecursionError:
        raise too_deep(source) from None


def too_deep(source: object) -> UnshortcutError:
    return UnshortcutError(
        f"{source} is nested too deeply to be a table. Give each row as one flat record."
    )


def spread(name: str, values: Any) -> dict[str, Column]:
    """A column; or one for each part, where its cells are records or vectors of one length."""
    dtype = getattr(values, "dtype", _OBJECT)
    is_nested = isinstance(dtype, pd.ArrowDtype) and dtype.type in (list, dict, bytes)
    if dtype != _OBJECT and not is_nested:
        return {name: Column.of(values)}
    values = list(values)
    if {*map(type, values)} <= {str, float, int}:
        return {name: Column.of(values)}
    present = [value for value in values if not is_null(value)]
    if any(map(_is_image, present[:_SAMPLE_CELLS])):
        return {name: _image_column(values)}
    if present and all(isinstance(value, Mapping) for value in present):
        return _record_columns([{} if is_null(v) else v for v in values], f"{name}.")
    if present and _are_vectors(present):
        blank = np.full(len(present[0]), np.nan)
        matrix = np.array([blank if is_null(value) else value for value in values], float)
        return {f"{name}.{i}": Column.of(part) for i, part in enumerate(matrix.T)}
    if any(isinstance(value, bytes) and b"\0" in value for value in present):
        warn(f"Left out {name!r}, which holds bytes that are neither text nor an image file.")
        return {}
    return {name: Column.of(values)}


@dataclass(frozen=True)
class Source:
    """A table, and the inputs where they are not among its columns."""

    table: Table
    inputs: Inputs | None = None
    images: list[Any] | None = None  # not yet checked
    feature_names: tuple[str, ...] = ()  # where an array of features came as a frame
    supplied: Roles = field(default_factory=Roles)  # the roles that the format defines


def _record_columns(records: Sequence[Mapping[Any, Any]], prefix: str) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    trimmed = [{cell_text(key): value for key, value in record.items()} for record in records]
    for key in dict.fromkeys(key for record in trimmed for key in record):
        columns |= spread(prefix + key, [record.get(key) for record in trimmed])
    return columns


def _is_image(cell: Any) -> bool:
    """Hugging Face keeps an image as {"bytes": ..., "path": ...}, with either filled."""
    if isinstance(cell, Mapping) and cell.keys() == {"bytes", "path"}:
        return cell_text(cell["path"]).lower().endswith(IMAGE_SUFFIXES) or _is_image(cell["bytes"])
    return isinstance(cell, Image.Image) or (isinstance(cell, bytes) and is_image(cell))


def _image_column(cells: list[Any]) -> Column:
    def parts(cell: Any) -> tuple[Any, Any]:
        if isinstance(cell, Mapping):
            return cell.get("bytes"), cell.get("path")
        return (cell, None) if isinstance(cell, bytes | Image.Image) else (None, cell)

    images, paths = zip(*map(parts, cells), strict=True)
    return replace(Column.of(list(map(cell_text, paths))), images=object_array(images))


def _are_vectors(values: Iterable[Any]) -> bool:
    try:
        matrix = (
            np.array(values)
            if all(isinstance(v, list | tuple | np.ndarray) for v in values)
            else None
        )
    except ValueError:
        return False
    return matrix is not None and matrix.ndim == 2 and matrix.dtype.kind in "fiub"
