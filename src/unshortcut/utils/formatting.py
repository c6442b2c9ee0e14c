"""Figures and tables as plain text, and values as strict JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

from unshortcut.utils.errors import printable


def percent(share: float | None, interval: Sequence[float] | None = None) -> str:
    if share is None:
        return "-"
    bounds = f" [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]" if interval else ""
    return f"{100 * share:.1f}%{bounds}"


def number(value: float | None, interval: Sequence[float] | None = None, form: str = ".3g") -> str:
    if value is None:
        return "-"

    def show(one: float) -> str:
        return f"{one:,.0f}" if form == ".3g" and 999.5 <= abs(one) < 1e12 else format(one, form)

    return show(value) + (f" [{show(interval[0])}, {show(interval[1])}]" if interval else "")


def points(change: float, interval: Sequence[float] | None = None) -> str:
    """A change of a share, in percentage points."""
    bounds = f" [{100 * interval[0]:+.1f}, {100 * interval[1]:+.1f}]" if interval else ""
    return f"{100 * change:+.1f} points{bounds}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]], *, left: int = 1) -> str:
    """Aligned columns, the first `left` of them to the left. Nothing is cut to fit a width."""
    cells = [[printable(" ".join(str(cell).split())) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index < left else padding + cell

    return "\n".join("  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in cells)


def to_json(value: Any) -> Any:
    """Lists, dicts and Python scalars. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
