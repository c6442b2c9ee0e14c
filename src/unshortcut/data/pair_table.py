"""A table in which each row is a pair: two columns of image paths or of text."""

import re
from contextlib import suppress
from pathlib import Path

from unshortcut._errors import UnshortcutError, listing
from unshortcut.data.dataset import Schema
from unshortcut.data.formats import load_table
from unshortcut.data.images import IMAGE_SUFFIXES
from unshortcut.data.pair_checks import refuse_changed_label_columns
from unshortcut.data.table import Table
from unshortcut.data.table_inputs import holds_paths, image_paths, mean_words

_HEADING = re.compile(
    r"(\d|a|b|x|y|left|right|first|second|before|after|source|target|orig(inal)?|edit(ed)?|text|"
    r"sentence|review|paraphrase|swapped|counterfactual)([ _.-]?(\d+|a|b|text))?",
    re.IGNORECASE,
)


def load_pair_table(path: Path, like: Schema) -> Table:
    """The table, whether its first row is a header or a pair."""
    with suppress(UnshortcutError):  # which the second reading raises again, unless it has one row
        table = load_table(path)
        headings = side_columns(table, like)
        if table.is_keyed or _are_headings(table, headings, like):
            table.notes.append(f"Took the pairs from the columns {listing(map(repr, headings))}.")
            return table
    table = load_table(path, no_header=True)
    if len(table) == 1 and all(_HEADING.fullmatch(c.texts()[0]) for c in table.columns.values()):
        raise UnshortcutError(f"{path} has a header and no pairs. Add a row for each pair.")
    return table


def side_columns(table: Table, like: Schema) -> list[str]:
    if like.kind == "image":
        return [name for name, column in table.columns.items() if holds_paths(column)]
    words = {name: mean_words(column) for name, column in table.columns.items()}
    least = max(words.values(), default=0) / (5 if len(words) == 2 else 2)
    return [name for name, count in words.items() if count > least and name not in like.roles.label]


def table_sides(table: Table, like: Schema, skip_bad: bool) -> list[list[str | None]]:
    """The two lists of paths or texts."""
    names = side_columns(table, like)
    if len(names) != 2:
        what = "image paths" if like.kind == "image" else "text"
        raise UnshortcutError(
            f"Pairs need exactly two columns of {what}, and {table.source} has {len(names)} among "
            f"{listing(table.columns)}. Keep one for each side, or name a column that links its "
            "rows with --pair-id."
        )
    refuse_changed_label_columns(table, like, names)
    cells = [table.columns[name].texts() for name in names]
    half = (cells[0] == "") | (cells[1] == "")
    if half.all() or (half.any() and not skip_bad):
        raise UnshortcutError(
            f"{table.source}: one side of the pair is empty at {listing(table.names[half])}. "
            "Fill it in, or pass --skip-bad to go on without those rows."
        )
    if half.any():
        table.notes.append(f"Skipped pairs with an empty side: {listing(table.names[half])}.")
    if like.kind == "image":
        return [image_paths(side[~half], table.folder) for side in cells]
    return [list(side[~half]) for side in cells]


def _are_headings(table: Table, names: list[str], like: Schema) -> bool:
    if like.kind == "image":
        return not any(name.lower().endswith(IMAGE_SUFFIXES) for name in names)

    def stands_out(name: str) -> bool:
        words = len(name.split())
        return words <= 3 and name[-1] not in ".!?" and mean_words(table.columns[name]) > 2 * words

    return all(map(_HEADING.fullmatch, names)) or all(map(stands_out, names))
