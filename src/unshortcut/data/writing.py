"""Writing tables in which a user's text can never become a formula."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from unshortcut.data.cells import is_null
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike, atomic_write

# Text that opens with a tab, a line break or a formula's sign, unless it is a number or one sign.
_FORMULA = re.compile(
    r"[\t\r\n]|\s*(?![+-]([\d.,]*\d\.?(e[+-]?\d+)?%?)\Z)[=@+-].", re.DOTALL | re.IGNORECASE
)
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", "": ","}
_SUFFIXES = (*_SEPARATORS, ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384


def check_table_path(path: PathLike) -> str:
    """The suffix of a table to write. Call it before the long work, to refuse a bad one early."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise UnshortcutError(
            f"Cannot write {path}: end its name with .csv, .tsv, .xlsx, .parquet or .jsonl."
        )
    return suffix


def write_table(frame: pd.DataFrame, path: PathLike | None) -> str | None:
    """Write in the format that the suffix names. With no path, return the text of a CSV file."""
    if path is None:
        return _delimited(frame, ",")
    suffix = check_table_path(path)
    with atomic_write(path) as partial:
        if suffix == ".xlsx":
            _write_sheet(frame, partial)
        elif suffix == ".parquet":
            frame.to_parquet(partial, index=False)
        else:
            text = (
                _delimited(frame, _SEPARATORS[suffix])
                if suffix in _SEPARATORS
                else _json(frame, suffix)
            )
            partial.write_bytes(text.encode(errors="replace"))
    return None


def _delimited(frame: pd.DataFrame, separator: str) -> str:
    def guard(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return (
            ("'" + cell if _FORMULA.match(cell) else cell).replace("\r\n", "\n").replace("\r", "\n")
        )

    guarded = frame.apply(
        lambda c: c if pd.api.types.is_numeric_dtype(c) else c.astype(object).map(guard)
    )
    return guarded.rename(columns=guard).to_csv(index=False, sep=separator, lineterminator="\n")


def _json(frame: pd.DataFrame, suffix: str) -> str:
    lines = suffix != ".json"
    return frame.to_json(orient="records", lines=lines, double_precision=15, date_format="iso")


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise UnshortcutError(
            f"A sheet holds {_SHEET_ROWS - 1:,} rows of {_SHEET_COLUMNS:,} columns, and this table "
            f"has {len(frame):,} of {frame.shape[1]:,}. Write .csv or .parquet instead."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if is_null(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type = "s"
        return text

    with path.open("wb") as file:
        for row in (frame.columns, *frame.itertuples(index=False)):
            sheet.append([cell(value) for value in row])
        book.save(file)
