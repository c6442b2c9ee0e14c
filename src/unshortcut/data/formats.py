"""Opening a table file, by what it holds and not only by its name."""

import json
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError, listing, suggestion, warn
from unshortcut.data.cells import cell_text
from unshortcut.data.delimited import Row, long_cells, read_lines, split_lines
from unshortcut.data.grid import grid_table
from unshortcut.data.images import object_array
from unshortcut.data.table import Table, frame_table, records_table

_COMMA_NUMBER = re.compile(r'(^|;) *"?-?\d+,\d+"? *(;|$)')


def existing_path(source: Any) -> Path:
    path = Path(source).expanduser()
    try:
        if str(source) and path.exists():
            return path
        beside = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, ValueError):
        beside = []
    hint = suggestion(path.name, beside) if beside else ""
    fix = hint if hint.startswith("Did you") else "Check the path."
    raise UnshortcutError(f"There is no file or folder {str(source)[:300]!r}. {fix}")


def file_format(path: Path) -> str:
    """One of "numpy", "parquet", "xlsx" and "text"."""
    if not path.is_file():
        raise UnshortcutError(f"{path} is a pipe or a device. Save the data to a file first.")
    try:
        with path.open("rb") as file:
            magic = file.read(8)
        members = zipfile.ZipFile(path).namelist() if magic.startswith(b"PK\3\4") else None
    except (OSError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is truncated or damaged"
        raise UnshortcutError(f"Cannot read {path}: {cause}. Check the file.") from error
    if magic.startswith(b"\x93NUMPY") or any(name.endswith(".npy") for name in members or ()):
        return "numpy"
    if "xl/workbook.xml" in (members or ()):
        return "xlsx"
    if members is not None or magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnshortcutError(
            f"{path} is an archive, or a spreadsheet in a format that is not read. "
            "Unpack it, or save it as xlsx (with no password) or CSV."
        )
    if path.suffix.lower() in (".npz", ".npy", ".xlsx", ".parquet") and magic[:4] != b"PAR1":
        raise UnshortcutError(f"{path} is empty, or is no {path.suffix} file. Save it again.")
    return "parquet" if magic.startswith(b"PAR1") else "text"


def load_table(path: Path, *, no_header: bool = False) -> Table:
    found = file_format(path)
    if found == "text":
        table = _text_table(path, no_header)
    elif found == "xlsx":
        rows, notes = _sheet_rows(path)
        table = grid_table(rows, str(path), no_header=no_header, word="row", decimal=None)
        table.notes[:0] = notes
    else:
        try:
            frame = pd.read_parquet(path)
        except (OSError, ValueError, NotImplementedError) as error:
            raise UnshortcutError(f"Cannot read {path} as Parquet: {error}") from error
        table = frame_table(frame, str(path))
    table.folder = path.parent
    return table


def _text_table(path: Path, no_header: bool) -> Table:
    lines, notes = read_lines(path)
    opening = next((line.strip() for line in lines if line.strip()), "")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if opening.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise UnshortcutError(f"{path} is a web page or XML, not a table. Save the data as CSV.")
    if opening.startswith('{"') or (opening and suffixes & {".json", ".jsonl", ".ndjson"}):
        table = _json_table(lines, path)
    else:
        with long_cells():
            separator, rows = split_lines(lines, path)
            has_commas = separator == ";" and any(map(_COMMA_NUMBER.search, lines[:200]))
            decimal = "," if has_commas else None
            table = grid_table(rows, str(path), no_header=no_header, decimal=decimal)
    table.notes[:0] = notes
    return table


def _json_table(lines: list[str], path: Path) -> Table:
    numbered = [
        (number, line) for number, line in enumerate(lines, 1) if re.match(r"\s*[^\s#/`]", line)
    ]
    records, names = [], None
    try:
        for number, line in numbered:  # noqa: B007  (the number is for the message)
            records.append(json.loads(line.rstrip(", ")))
        names = object_array(f"line {number}" for number, _ in numbered)
    except ValueError as error:
        try:
            records = [json.loads("\n".join(lines))]
        except ValueError:
            raise UnshortcutError(
                f"{path}, line {number} is not valid JSON ({getattr(error, 'msg', error)}). "
                "Each line must hold one object."
            ) from error
    if len(records) == 1 and isinstance(records[0], list):
        records, names = records[0], None
    if not all(isinstance(record, dict) for record in records):
        raise UnshortcutError(f'{path} must hold one JSON object a row, such as {{"label": 1}}.')
    table = records_table(records, str(path))
    table.names = table.names if names is None else names
    return table


def _sheet_rows(path: Path) -> tuple[list[Row], list[str]]:
    """The visible sheet with most rows: others are usually a cover or notes."""
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # of styles and extensions, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = [[cell_text(cell) for cell in row] for row in sheet.values]
                if sheet.sheet_state == "visible" and any(map(any, rows)):
                    width = max(map(len, rows))
                    padded = (row + [""] * (width - len(row)) for row in rows)
                    sheets[sheet.title] = list(enumerate(padded, 1))
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise UnshortcutError(f"Cannot read {path} as xlsx ({error}). Save it again.") from error
    chosen = max(sheets, key=lambda name: sum(any(row) for _, row in sheets[name]), default="")
    if sum(len(rows) > 5 and len(rows[0][1]) > 1 for rows in sheets.values()) > 1:
        warn(
            f"{path} has the sheets {listing(sheets)}, and only the longest, {chosen!r}, was read. "
            "To read another, save it as a file of its own."
        )
    return sheets.get(chosen, []), [f"Read the sheet {chosen!r}."] * (len(sheets) > 1)
