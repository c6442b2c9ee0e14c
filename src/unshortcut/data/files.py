"""Opening a table file: delimited text, JSON, xlsx or Parquet."""

import codecs
import csv
import gzip
import json
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError, listing, suggestion, warn
from unshortcut.data.cells import cell_text
from unshortcut.data.dataset import object_array
from unshortcut.data.grid import Row, grid_table
from unshortcut.data.table import Table, frame_table, records_table

_COMMA_NUMBER = re.compile(r'(^|;) *"?-?\d+,\d+"? *(;|$)')
_BYTE_ORDER_MARKS = (
    *((mark, "utf-32") for mark in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    *((mark, "utf-16") for mark in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)
_STRAY_BYTES = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SAMPLE_ROWS = 200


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


def read_lines(path: Path) -> tuple[list[str], list[str]]:
    """The lines of a text file, and a note if its encoding was a guess."""
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        text, notes = _decode(content)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnshortcutError(f"Cannot read {path}: {cause}. Check the file.") from error
    if len(re.findall(r"[\1-\10\16-\31]", text[:4096])) > 8 or text[:1] == "\0":
        raise UnshortcutError(
            f"{path} is not text, or a table in a known format. "
            "Save it as CSV, TSV, Parquet, xlsx or JSON Lines."
        )
    text = text.replace("\ufeff", "").replace("\0", "")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "\n").removesuffix("\x1a").split("\n"), notes


def _text_table(path: Path, no_header: bool) -> Table:
    lines, notes = read_lines(path)
    opening = next((line.strip() for line in lines if line.strip()), "")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if opening.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise UnshortcutError(f"{path} is a web page or XML, not a table. Save the data as CSV.")
    if opening.startswith('{"') or (opening and suffixes & {".json", ".jsonl", ".ndjson"}):
        table = _json_table(lines, path)
    else:
        with _long_cells():
            separator, rows = _split_lines(lines, path)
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


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell's length, which is a global setting, for a while."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _split_lines(lines: list[str], path: Path) -> tuple[str, Iterator[Row]]:
    """Find the separator, and split the lines by it."""
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE):
        separator, lines = declared[1], ["", *lines[1:]]
    else:
        separator = _find_separator(lines, path)
    if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
        # Many TSV files have no quoting, and there an opening quote must not swallow lines.
        rows = ([_unquote(cell) for cell in line.split("\t")] for line in lines)
        return separator, enumerate(rows, 1)
    if separator == "\n":
        if not any(line.startswith('"') for line in lines) or path.suffix.lower() == ".txt":
            return separator, enumerate(([_unquote(line)] for line in lines), 1)
        separator = "\x1f"
    return separator, _checked_rows(lines, separator, path)


def _decode(content: bytes) -> tuple[str, list[str]]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return content.decode(encoding), []
    even, odd = content[:400:2].count(0), content[1:400:2].count(0)
    if abs(even - odd) > len(content[:400]) / 4:
        return content.decode("utf-16-be" if even > odd else "utf-16-le"), []
    try:
        return content.decode(), []
    except UnicodeDecodeError:
        text = content.decode(errors="surrogateescape").translate(_STRAY_BYTES)
        return text, ["Read the text that is not UTF-8 as Windows-1252."]


def _find_separator(lines: list[str], path: Path) -> str:
    """The separator that gives most rows the same number of cells; a line break if none does."""

    def sample(separator: str) -> list[list[str]]:
        rows = (cells for _, _, cells in _rows(lines, separator) if any(cells))
        return list(islice((row for row in rows if not row[0].startswith("# ")), _SAMPLE_ROWS))

    def agreement(separator: str) -> float:
        rows = sample(separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        # Rows that are merely ragged still speak for a separator.
        return (max(widths.values()) + widths.total()) / (2 * len(rows)) if widths else 0

    def torn_quotes(separator: str) -> int:
        return sum(cell.count('"') % 2 for row in sample(separator) for cell in row)

    scores = {separator: agreement(separator) for separator in "\t;|,"}
    leaders = [separator for separator, score in scores.items() if score == max(scores.values())]
    best = leaders[0] if leaders[0] == "\t" else min(leaders, key=torn_quotes)
    if scores[best] and (len(sample(best)[0]) > 1 or scores[best] >= 0.5):
        return best
    if path.suffix.lower() not in (".csv", ".tsv"):
        return " " if agreement(" ") >= 0.9 else "\n"
    has_numbers = re.search(r"\s-?[\d.]+(\s|$)", lines[min(1, len(lines) - 1)])
    return " " if has_numbers and agreement(" ") == 1 else "\n"


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    ended = (line.strip() + "\n" if separator == " " else line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        yield start, reader.line_num, cells
        start = reader.line_num


def _checked_rows(lines: list[str], separator: str, path: Path) -> Iterator[Row]:
    mark = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]|"")*+" *|(?!")[^{mark}\n]*)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*")
    for start, end, cells in _rows(lines, separator):
        if end - start > 1 and not well_quoted.fullmatch("\n".join(lines[start:end])):
            raise UnshortcutError(
                f"{path}, line {start + 1}: a quotation mark is never closed, so later lines would "
                'become part of this cell. Close it, and write a quote inside a cell as "".'
            )
        yield start + 1, cells


def _unquote(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell
