"""From a table's column to its images: held in the cells, at their paths, or found under --root."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs, object_array
from unshortcut.data.bit_depth import fit_range, warn_of_lost_contrast, with_range
from unshortcut.data.cells import Column, canonical
from unshortcut.data.decoding import IMAGE_SUFFIXES, identify
from unshortcut.data.files import existing_path
from unshortcut.data.folders import list_images
from unshortcut.data.images import Unusable, image_paths, scan_images
from unshortcut.data.table import Table
from unshortcut.utils.errors import UnshortcutError, listing, warn

_SAMPLE_VALUES = 500
_MOST_SIBLINGS = 50


class ImageRoot:
    """The images under a folder, by the ends of their paths, with or without the extension."""

    def __init__(self, folder: str) -> None:
        self.folder = existing_path(folder).absolute()
        if not self.folder.is_dir():
            raise UnshortcutError(f"--root {folder} is a file. Give the folder of the images.")

    def find(self, cell: str) -> str | Unusable | None:
        """The image that a cell names. Of several, the one nearest to the root."""
        parts = _key(cell)
        # A path may start above the root, even on another machine, if it passes through it.
        starts = [0, *(at + 1 for at, part in enumerate(parts) if (part,) == self._own_name)]
        found = next(filter(None, (self._by_end.get(parts[at:]) for at in starts)), None)
        if not found:
            return None
        depth = min(path.count("/") for path in found)
        nearest = [path for path in found if path.count("/") == depth]
        suffix = Path(cell).suffix.lower()
        best = [path for path in nearest if suffix and path.lower().endswith(suffix)] or nearest
        if len(best) > 1:
            return Unusable(f"it may be {listing(best, 3)}; give a nearer --root, or whole paths")
        return f"{self.folder}/{best[0]}"

    def input_column(self, table: Table, names: Sequence[str]) -> str:
        """The column that names most images. Numbers such as ages may name a few by chance."""
        counts = {name: self._count_found(table.columns[name]) for name in names}
        best = [name for name in names if 0 < counts[name] == max(counts.values())]
        if len(best) == 1:
            return best[0]
        if best:
            problem = f"has several columns that name images under --root: {listing(best)}."
            raise table.error(problem, "Choose one with --input.")
        raise table.error(
            f"has no column that names the images under --root {self.folder}, such as "
            f"{next(iter(self._by_end.values()))[0]}.",
            "Check the folder, or name the column with --input.",
        )

    def _count_found(self, column: Column) -> float:
        texts = sorted(filter(None, column.distinct[1]))
        sample = texts[:: 1 + len(texts) // _SAMPLE_VALUES]
        return len(texts) * sum(self.find(x) is not None for x in sample) / max(1, len(sample))

    @cached_property
    def _own_name(self) -> tuple[str, ...]:
        return _key(self.folder.resolve().name)

    @cached_property
    def _by_end(self) -> dict[tuple[str, ...], list[str]]:
        index = defaultdict(list)
        for path in list_images(self.folder)[0]:
            parts = _key(path)
            for start in range(len(parts)):
                index[parts[start:]].append(path)
        return index


def image_items(table: Table, name: str, root: str | None) -> list[Any]:
    """What `scan_images` takes, for each row."""
    column = table.columns[name]
    cells = column.texts()
    held = [None] * len(cells) if column.images is None else column.images
    paths = image_paths(np.where([x is None for x in held], cells, ""), table.folder)
    items = [path if image is None else image for image, path in zip(held, paths, strict=True)]
    if root is None:
        return items
    finder = ImageRoot(root)

    def under_root(cell: str, beside: Any) -> Any:
        if not isinstance(beside, str) or (os.path.isabs(cell) and os.path.isfile(cell)):  # noqa: PTH113, PTH117
            return beside
        exact = f"{finder.folder}/{cell}"
        return exact if os.path.isfile(exact) else finder.find(cell) or beside  # noqa: PTH113

    return [under_root(cell, beside) for cell, beside in zip(cells, items, strict=True)]


def read_images(
    table: Table, items: list[Any], names: np.ndarray, schema: Schema, learns: np.ndarray | None
) -> tuple[Schema, Inputs, dict[int, str]]:
    """The images and their faults. A range of pixel values is learnt from the rows in `learns`."""
    inputs, faults, extents, doubts = scan_images(items)
    for doubt, rows in doubts.items():
        warn(f"{len(rows):,} images ({listing(names[rows], 3)}) {doubt}.")
    if learns is not None and (seen := [extents[row] for row in extents if learns[row]]):
        schema = replace(schema, pixel_range=fit_range(seen))
    if extents and schema.pixel_range:
        inputs = with_range(inputs, list(extents), schema.pixel_range)
        black, white = schema.pixel_range
        table.notes.append(
            f"In {len(extents):,} images of more than eight bits, {black:g} is black and "
            f"{white:g} is white."
        )
    warn_of_lost_contrast(extents, schema.pixel_range, names)
    return schema, inputs, faults


def mask_cells(table: Table, name: str, root: str | None) -> np.ndarray:
    """A column of masks as Pillow images or whole paths, where it would not lead to them."""
    items = zip(image_items(table, name, root), table.columns[name].texts(), strict=True)
    return object_array(
        identify(x) if isinstance(x, bytes) else cell if isinstance(x, Unusable) else x
        for x, cell in items
    )


def root_hint(table: Table, name: str) -> str:
    """Advice, if the column's first cell names an image in the table's folder or one beside it."""
    cell = max(table.columns[name].distinct[1][:2], key=len)
    if table.is_keyed and table.folder == Path():
        return ""  # a frame in memory has no folder
    try:
        below = (path for path in sorted(table.folder.iterdir()) if path.is_dir())
        for folder in (table.folder, *islice(below, _MOST_SIBLINGS)):
            paths = (folder / f"{cell}{end}" for end in ("", *IMAGE_SUFFIXES))
            if any(p.suffix.lower() in IMAGE_SUFFIXES and p.is_file() for p in paths):
                return f" {name!r} names images in {folder}: to use them, pass --root {folder}."
    except (OSError, ValueError):
        pass  # a text is often too long to be a file's name
    return ""


def _key(path: str) -> tuple[str, ...]:
    """A path's parts, without what tables lose: case, an image's extension and leading zeros."""
    path = canonical(path).casefold()
    stem = path.rpartition(".")[0] if path.endswith(IMAGE_SUFFIXES) else path
    parts = (part for part in re.split(r"[/\\]", stem) if part not in ("", "."))
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part for part in parts)
