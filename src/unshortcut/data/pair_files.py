"""Files in which each line is a pair, or a set of interchangeable terms."""

import csv
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import object_array
from unshortcut.core.recipe import Roles
from unshortcut.data.decoding import IMAGE_SUFFIXES
from unshortcut.data.files import existing_path, load_table
from unshortcut.data.image_columns import image_items
from unshortcut.data.inference import holds_paths, mean_words
from unshortcut.data.labels import attribute_values, label_key
from unshortcut.data.table import Table
from unshortcut.data.text_files import read_lines, separator_character
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.files import PathLike

_COMMENT = re.compile(r"\s*(#+(\s|$)|sep=.?$)")
_HEADING = re.compile(
    r"(\d|a|b|x|y|left|right|first|second|before|after|source|target|orig(inal)?|edit(ed)?|text|"
    r"sentence|review|paraphrase|swapped|counterfactual)([ _.-]?(\d+|a|b|text))?",
    re.IGNORECASE,
)


def load_pair_table(path: Path, like: Schema, roles: Roles) -> Table:
    """The table, whether its first row is a header or a pair."""
    with suppress(UnshortcutError):  # which the second reading raises again, unless it has one row
        table = load_table(path, roles)
        headings = side_columns(table, like)
        if table.is_keyed or _are_headings(table, headings, like):
            table.notes.append(f"Took the pairs from the columns {listing(map(repr, headings))}.")
            return table
    table = load_table(path, replace(roles, no_header=True))
    if len(table) == 1 and all(_HEADING.fullmatch(c.texts()[0]) for c in table.columns.values()):
        raise UnshortcutError(f"{path} has a header and no pairs. Add a row for each pair.")
    return table


def side_columns(table: Table, like: Schema) -> list[str]:
    if like.kind == "image":
        return [name for name, column in table.columns.items() if holds_paths(column)]
    words = {name: mean_words(column) for name, column in table.columns.items()}
    least = max(words.values(), default=0) / (5 if len(words) == 2 else 2)
    return [name for name, count in words.items() if count > least and name not in like.roles.label]


def table_sides(table: Table, like: Schema, roles: Roles) -> list[list[Any]]:
    """The two lists of paths or texts."""
    names = side_columns(table, like)
    if len(names) != 2:
        what = "image paths" if like.kind == "image" else "text"
        raise UnshortcutError(
            f"Pairs need exactly two columns of {what}, and {table.source} has {len(names)} among "
            f"{listing(table.columns)}. Keep one for each side, or name a column that links its "
            "rows with --pair-id."
        )
    _refuse_changed_label_columns(table, like, names)
    cells = [table.columns[name].texts() for name in names]
    if like.kind == "image":
        cells = [object_array(image_items(table, name, roles.root)) for name in names]
    half = np.array([any(x is None or x == "" for x in pair) for pair in zip(*cells, strict=True)])
    if half.all() or (half.any() and not roles.skip_bad):
        raise UnshortcutError(
            f"{table.source}: one side of the pair is empty at {listing(table.names[half])}. "
            "Fill it in, or pass --skip-bad to go on without those rows."
        )
    if half.any():
        table.notes.append(f"Skipped pairs with an empty side: {listing(table.names[half])}.")
    return [list(side[~half]) for side in cells]


def read_swaps(
    path: PathLike, *, encoding: str | None = None, separator: str | None = None
) -> list[tuple[str, ...]]:
    """One set of terms a line. Blank lines and those that start with "# " are skipped."""
    if not Path(path).exists():
        raise UnshortcutError(
            f"There is no file {path}. --swap takes a file with a set of terms on each line, such "
            "as: he, she"
        )
    lines = [line.strip(",;|\t ") for line in read_lines(existing_path(path), encoding)]
    numbered = {
        number: line for number, line in enumerate(lines, 1) if line and not _COMMENT.match(line)
    }
    # --separator may be meant for the data alone, so the usual marks still count.
    marks = [separator_character(separator)] if separator else []
    marks += "\t|;,"
    if not any(mark in line for line in numbered.values() for mark in marks):
        marks = [" "]
    swaps = []
    for number, line in numbered.items():
        unquoted = re.sub(r'"[^"]*"', "", line)
        mark = next((mark for mark in marks if mark in unquoted), ",")
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
        tidy = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
        terms = tuple(dict.fromkeys(filter(None, tidy)))
        if len(terms) < 2:
            raise UnshortcutError(
                f"{path}, line {number} has just one term, {line!r}. Put two or more "
                "interchangeable terms on each line, with commas between them: he, she"
            )
        swaps.append(terms)
    if not swaps:
        raise UnshortcutError(f"{path} has no terms. Write a set on each line, such as: he, she")
    return swaps


def read_terms(path: PathLike, *, encoding: str | None = None) -> list[str]:
    """The distinct terms of a file, one to a line or several with commas between them."""
    lines = read_lines(existing_path(path), encoding)
    cells = (
        cell for line in lines if not _COMMENT.match(line) for cell in re.split("[,;|\t]", line)
    )
    tidy = (" ".join(unicodedata.normalize("NFC", cell).split()).strip('"') for cell in cells)
    terms = {term.casefold(): term for term in tidy if term}
    if not terms:
        raise UnshortcutError(f"{path} has no terms. Write a word or a phrase on each line.")
    return list(terms.values())


def refuse_changes(changed: list[str], pairs: int) -> None:
    if changed:
        raise UnshortcutError(
            f"{len(changed):,} of {pairs:,} pairs have different labels: {listing(changed, 5)}. "
            "Both sides of a pair must get the same answer, or the model is taught to ignore what "
            "decides it. Remove those pairs; to keep related rows together, use --unit."
        )


def _are_headings(table: Table, names: list[str], like: Schema) -> bool:
    if like.kind == "image":
        return not any(name.lower().endswith(IMAGE_SUFFIXES) for name in names)

    def stands_out(name: str) -> bool:
        words = len(name.split())
        return words <= 3 and name[-1] not in ".!?" and mean_words(table.columns[name]) > 2 * words

    return all(map(_HEADING.fullmatch, names)) or all(map(stands_out, names))


def _refuse_changed_label_columns(table: Table, like: Schema, sides: list[str]) -> None:
    """Where a table of pairs has a label for each side, such as label_a and label_b."""
    stems = {"label", *(name.lower() for name in like.roles.label)}
    names = [name for name in table.columns if stems & {*re.findall("[a-z]+", name.lower())}]
    if len(names) == 2 and not {*names} & {*sides}:
        rows = zip(
            table.names, *(attribute_values(table.columns[name]) for name in names), strict=True
        )
        changed = [
            f"{at} [{a}, {b}]" for at, a, b in rows if a and b and label_key(a) != label_key(b)
        ]
        refuse_changes(changed, len(table))
