"""The file of interchangeable terms."""

import csv
import re
import unicodedata
from pathlib import Path

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut.data.delimited import read_lines
from unshortcut.data.formats import existing_path


def read_swaps(path: PathLike) -> list[tuple[str, ...]]:
    """One set of terms a line. Blank lines and those that start with "# " are skipped."""
    if not Path(path).exists():
        raise UnshortcutError(
            f"There is no file {path}. --swap takes a file with a set of terms on each line, such "
            "as: he, she"
        )
    lines = [line.strip(",;|\t ") for line in read_lines(existing_path(path))[0]]
    numbered = {
        number: line
        for number, line in enumerate(lines, 1)
        if line and not re.match(r"\s*(#+(\s|$)|sep=.?$)", line)
    }
    has_separators = any(re.search(r"[,;|\t]", line) for line in numbered.values())
    swaps = []
    for number, line in numbered.items():
        separators = [mark for mark in "\t|;," if mark in re.sub(r'"[^"]*"', "", line)]
        separator = separators[0] if separators else "," if has_separators else " "
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        terms = tuple(
            dict.fromkeys(
                filter(
                    None, (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
                )
            )
        )
        if len(terms) < 2:
            raise UnshortcutError(
                f"{path}, line {number} has just one term, {line!r}. Put two or more "
                "interchangeable terms on each line, with commas between them: he, she"
            )
        swaps.append(terms)
    if not swaps:
        raise UnshortcutError(f"{path} has no terms. Write a set on each line, such as: he, she")
    return swaps
