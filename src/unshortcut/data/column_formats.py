"""How a column writes its numbers or dates: learnt once, then applied to each cell alone."""

import re

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, warn
from unshortcut.data.cells import Column, is_missing
from unshortcut.data.table import Table

MOST_STRAY_CELLS = 0.2
_DAY_ZERO = pd.Timestamp("1899-12-30", tz="UTC")  # as spreadsheets count
_START = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/. ]\w{1,9}[-/. ]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}")
_NAMED = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_TIMES = ("", " %H:%M", " %H:%M:%S")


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


def holds_dates(column: Column) -> bool:
    return bool(_readings(column))


def day_numbers(column: Column, name: str) -> np.ndarray | None:
    """The days of a column whose cells are all dates in one format; otherwise None."""
    readings = _readings(column)
    if readings and not np.array_equal(readings[0], readings[-1], equal_nan=True):
        warn(
            f"Dates in {name!r}, such as {max(column.distinct[1])}, were read with the day first. "
            "If the month is first, write them as 2024-01-31."
        )
    return readings[0] if readings else None


def _readings(column: Column) -> list[np.ndarray]:
    if not column.numbers[1].any():
        return []
    codes, texts = column.distinct
    dates = [None if is_missing(text) or text == "NA" else text for text in texts]
    if not all(_START.match(text) for text in dates if text):
        return []

    def parse(*formats: str) -> np.ndarray | None:
        for day in formats:
            for time in ("",) if day == "ISO8601" else _TIMES:
                try:
                    moments = pd.to_datetime(dates, format=day + time, utc=True)
                    return ((moments - _DAY_ZERO) / pd.Timedelta(days=1)).to_numpy()[codes]
                except (ValueError, OverflowError):
                    continue
        return None

    if (days := parse("ISO8601", "%d.%m.%Y", *_NAMED)) is not None:
        return [days]
    return [days for days in (parse(*_DAY_FIRST), parse(*_MONTH_FIRST)) if days is not None]
