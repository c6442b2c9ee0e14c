"""Bytes to text, and text to rows of cells, whatever the encoding and the separator."""

import codecs
import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from unshortcut._errors import UnshortcutError

Row = tuple[int, list[str]]  # the line where it starts, and its cells
_BYTE_ORDER_MARKS = (
    *((mark, "utf-32") for mark in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    *((mark, "utf-16") for mark in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)
_STRAY_BYTES = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SAMPLE_ROWS = 200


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


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell's length, which is a global setting, for a while."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def split_lines(lines: list[str], path: Path) -> tuple[str, Iterator[Row]]:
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
