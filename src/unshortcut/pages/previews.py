"""What a page shows of a row: a picture, an excerpt, or some cells by name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image

from unshortcut.data import Inputs, open_image

THUMBNAIL = 256  # the longer side; a click enlarges it
_EXCERPT = 280
_CELLS = 6
_HIDDEN: ContextVar[dict[str, int] | None] = ContextVar("hidden", default=None)


@contextmanager
def hiding_excerpts(hides: bool) -> Iterator[None]:
    """For --no-excerpts: within it, `quoted` gives no cell or phrase away."""
    token = _HIDDEN.set({} if hides else None)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


def quoted(text: str) -> str:
    """A cell or a phrase of the data, as a report may show it. Equal ones get the same stand-in."""
    hidden = _HIDDEN.get()
    return text if hidden is None else f"hidden {hidden.setdefault(text, len(hidden) + 1)}"


def preview(inputs: Inputs, row: int, columns: Sequence[str] = ()) -> Any:
    """`columns` are the cells to show of a table or an array."""
    if inputs.kind == "image":
        return thumbnail(inputs.values[row])
    if inputs.kind == "text":
        return excerpt(inputs.values[row])
    if inputs.kind == "table":
        cells = inputs.values.iloc[row]
        return {name: cells[name] for name in list(columns or cells.index)[:_CELLS]}
    # An array's columns are called "feature 0", "feature 1", ...
    return {name: float(inputs.values[row, int(name.split()[1])]) for name in columns[:_CELLS]}


def thumbnail(item: Any) -> Image.Image:
    """The image in its own shape, because the shape may be the shortcut."""
    image = open_image(item)
    scale = THUMBNAIL / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), reducing_gap=2)


def excerpt(text: str, around: int = 0) -> str:
    start = max(0, around - _EXCERPT // 2)
    end = start + _EXCERPT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
