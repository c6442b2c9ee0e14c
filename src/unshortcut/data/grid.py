"""Finding the table in rows of cells: past titles, comments, empty rows and footers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data.cells import Column, decimal_mark, is_missing, parse_number
from unshortcut.data.dataset import object_array
from unshortcut.data.images import IMAGE_SUFFIXES
from unshortcut.data.table import Table, unique_names

Row = tuple[int, list[str]]  # the line where it starts, and its cells
_SAMPLE_ROWS = 200
_CELLS_PER_BLOCK = 1 << 20
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
# What writers put around a cell, so that a spreadsheet keeps it as text.
_TEXT_GUARD = r"""(?s)^(?:'([=+\-@].*)|="([^"]*)")$"""


def grid_table(
    rows: Iterable[Row], source: str, *, no_header: bool, word: str = "line", decimal: str | None
) -> Table:
    """A table from rows of text. `decimal` is the mark to assume if the cells do not show one."""
    skipped: dict[str, list[int]] = defaultdict(list)
    filled = _without_empty(rows, skipped["empty rows"])
    sample = list(islice(filled, _SAMPLE_ROWS))
    if not sample:
        raise UnshortcutError(f"{source} is empty. Give a table with at least one row.")
    start = _first_row([cells for _, cells in sample], no_header)
    skipped["the text above the table"] = [line for line, _ in sample[:start]]
    header = [] if no_header else [cell.strip() for cell in sample[start][1]]
    body = sample[start + (not no_header) :]
    if not body:
        raise UnshortcutError(
            f"{source} has a header and no rows. If its one row is data, pass --no-header."
        )
    first = [[cell.strip() for cell in cells] for _, cells in body]
    if header and len(first) > 3 and _holds_units(first[0], first[1:]):
        skipped["a row of units"] = [body.pop(0)[0]]
        del first[0]
    if header and all(_reach(cells) == len(header) + 1 for cells in first) and _is_index(first):
        header.insert(0, "")  # R writes no heading for its row names
    width = len(header) or _usual(len(cells) for cells in first)
    remarks = _usual(map(_count, first)) > 1
    fitted = _fit_rows(chain(body, filled), header, width, f"{source}, {word}", skipped, remarks)
    lines, cells = _to_columns(fitted, width)

    table = Table(
        source,
        {},
        object_array(f"{word} {n}" for n in lines),
        by_position=no_header,
        is_keyed=False,
    )
    decimal = decimal_mark(islice(chain.from_iterable(first), 20_000)) or decimal
    used = [i for i in range(width) if no_header or header[i] or cells[i].null_count < len(lines)]
    names = unique_names(
        [re.sub(_TEXT_GUARD, r"\1\2", h) for h in header] or range(width), table.notes
    )
    table.columns = {names[i]: Column(cells[i], decimal, typed=False) for i in used}
    table.header_is_doubtful = bool(header) and looks_like_data(header, first)
    gaps = [n for n in skipped["empty rows"] if lines[0] < n < lines[-1]]
    gaps += skipped["comments"] + skipped["the footer"] + skipped["a row of units"]
    table.gaps = tuple(f"{word} {n}" for n in sorted(gaps))
    skipped["empty rows"] = [n for n in skipped["empty rows"] if n < lines[-1]]
    table.notes += [
        f"Skipped {why} ({word} {listing(at, 5)})." for why, at in skipped.items() if at
    ]
    if decimal == ",":
        table.notes.append("Read commas in numbers as decimal marks.")
    return table


def looks_like_data(row: list[str], others: list[list[str]]) -> bool:
    """Whether a would-be header resembles the rows under it."""
    numbers = [x for cell in row if (x := parse_number(cell)) is not None and math.isfinite(x)]
    steps = {(b > a) - (b < a) for a, b in pairwise(numbers)}
    if row == [str(i) for i in range(len(row))] or (len(numbers) > 5 and steps in ({1}, {-1})):
        return False  # numbered columns, or wavelengths
    evidence = bool(numbers)
    for position, cell in enumerate(row):
        below = [other[position] for other in others[:50] if position < len(other)]
        if cell in below or cell.lower().endswith(IMAGE_SUFFIXES):
            evidence |= bool(cell)
        elif len(cell.split()) >= 4 and len(" ".join(below).split()) >= 4 * len(below):
            evidence = True
        elif parse_number(cell) is None and all(parse_number(x) is not None for x in below):
            return False
    return evidence


def _without_empty(rows: Iterable[Row], empty: list[int]) -> Iterator[Row]:
    for line, cells in rows:
        if any(map(str.strip, cells)):
            yield line, cells
        else:
            empty.append(line)


def _first_row(rows: list[list[str]], no_header: bool) -> int:
    """How many rows of titles come before the header, or before the data if there is none."""
    later = rows[len(rows) // 2 :]
    width, usual = _usual(map(len, later)), _usual(map(_count, later))
    for position, cells in enumerate(rows[:-1]):
        count = _count(cells)
        if no_header:
            is_title = len(cells) < width or (count == 1 and usual > 2)
        else:
            headings = filter(_is_heading, rows[position + 1 : position + 20])
            has_rival = any(_count(row) >= max(count + 1, usual - 1) for row in headings)
            is_title = (
                count <= usual / 3
                or (count == 1 and bool(cells[0].strip()))
                or (has_rival and (count <= usual / 2 or _reach(cells) < usual))
            )
        is_comment = cells[0].startswith("#") and len(cells) != width
        if not (is_comment or (is_title and count < usual)):
            return position
    return len(rows) - 1 if len(rows) > 1 and width > 1 else 0


def _fit_rows(
    rows: Iterable[Row],
    header: list[str],
    width: int,
    place: str,
    skipped: dict[str, list[int]],
    remarks: bool,
) -> Iterator[Row]:
    """Rows of exactly `width` cells. With `remarks`, a lone phrase at the end is no row."""
    short: list[int] = []
    held: list[Row] = []  # a footer, unless more data follows
    needed = _reach(header) or width
    for line, cells in rows:
        opening = cells[0].strip()
        if header and opening == header[0] and [c.strip() for c in cells] == header and width > 1:
            skipped["repeats of the header"].append(line)
        elif len(cells) != width and opening.startswith("#" if len(cells) < width else "# "):
            skipped["comments"].append(line)
        elif len(cells) > width and _reach(cells) > width:
            raise UnshortcutError(
                f"{place} {line} has {_reach(cells)} cells where the table has {width} columns. "
                "Put quotes around any cell that holds the separator."
            )
        elif remarks and (_TOTAL.fullmatch(opening) or _is_remark(cells, needed)):
            held.append((line, cells))
        else:
            for number, row in (*held, (line, cells)):
                if len(row) < needed:
                    short.append(number)
                yield number, row if len(row) == width else (row + [""] * width)[:width]
            held.clear()
    skipped["the footer"] = [line for line, _ in held]
    if short:
        warn(
            f"{place} {listing(short, 5)}: fewer than {needed} cells, so the last ones were read "
            "as missing. Check that the file is complete and that no cell was left out."
        )


def _to_columns(rows: Iterator[Row], width: int) -> tuple[list[int], list[pa.Array]]:
    """Columns of trimmed text, built in blocks because Python strings take much more memory."""
    lines: list[int] = []
    parts: list[list[pa.Array]] = [[] for _ in range(width)]
    while block := list(islice(rows, max(1, _CELLS_PER_BLOCK // width))):
        lines += [line for line, _ in block]
        flat = pa.array(list(chain.from_iterable(row for _, row in block)), pa.large_string())
        flat = pc.utf8_trim_whitespace(flat)
        if pc.any(pc.or_(pc.starts_with(flat, "'"), pc.starts_with(flat, "="))).as_py():
            flat = pc.replace_substring_regex(flat, _TEXT_GUARD, r"\1\2")
        flat = pc.if_else(pc.equal(flat, ""), None, flat)
        for position, part in enumerate(parts):
            part.append(flat.take(np.arange(position, len(flat), width)))
    if not lines:
        raise UnshortcutError("The table has no rows of data. Check its separator and its header.")
    return lines, [pa.concat_arrays(parts.pop(0)) for _ in range(width)]


def _is_remark(cells: list[str], width: int) -> bool:
    """A lone phrase, such as "Source: census", where a row should be."""
    if len(cells) >= width and (width < 4 or cells[-1] or cells[1]):
        return False
    lone = _count(cells) == 1 and not cells[0].lower().endswith(IMAGE_SUFFIXES)
    return lone and parse_number(cells[0].strip()) is None


def _holds_units(row: list[str], others: list[list[str]]) -> bool:
    """Whether a row has marks such as "kg" over every column of numbers, and nothing else."""
    marks = 0
    for position, cell in enumerate(row):
        below = [other[position] for other in others[:20] if any(other[position : position + 1])]
        is_numeric = bool(below) and all(parse_number(text) is not None for text in below)
        if is_numeric and _is_number(cell):
            return False
        if not is_numeric and cell and cell[0] not in "-[(":
            return False
        marks += is_numeric and not is_missing(cell) and cell != "NA"
    return marks > 0


def _is_heading(cells: list[str]) -> bool:
    texts = [cell.strip() for cell in cells if cell.strip()]
    plain = all(parse_number(t) is None and not t.lower().endswith(IMAGE_SUFFIXES) for t in texts)
    return plain and len(set(texts)) == len(texts) > 1


def _is_number(cell: str) -> bool:
    number = parse_number(cell)
    return number is not None and not math.isnan(number)


def _is_index(rows: list[list[str]]) -> bool:
    return len({cells[0] for cells in rows}) == len(rows) > 1


def _count(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _reach(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)


def _usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))
