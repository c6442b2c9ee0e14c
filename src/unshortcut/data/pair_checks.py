"""Whether the two sides of pairs line up, and agree in their labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from unshortcut._errors import UnshortcutError, listing
from unshortcut.data.dataset import Dataset, Schema
from unshortcut.data.labels import attribute_values, label_key
from unshortcut.data.table import Table


def match_keys(
    what: str, sides: Mapping[str, Sequence[tuple[str | None, str]]]
) -> list[np.ndarray]:
    """Each side's rows in the order of their keys, which must match one to one.

    A side lists, for each row, its key and how a message shows it.
    """
    counts = [Counter(key for key, _ in rows) for rows in sides.values()]
    problems = []
    for (side, rows), own, other in zip(sides.items(), counts, counts[::-1], strict=True):
        faults = {
            "missing in": [shown for key, shown in rows if key is None],
            "repeated in": [key for key, count in own.items() if key and count > 1],
            "only in": [shown for key, shown in rows if key and key not in other],
        }
        problems += [
            f"{how} {side}: {listing(which, 20)}" for how, which in faults.items() if which
        ]
    if problems:
        raise UnshortcutError(
            f"The {what} of the pairs do not match ({'; '.join(problems)}). "
            "Each must be on both sides, once: rename or remove these."
        )
    return [np.argsort(np.array([key for key, _ in rows])) for rows in sides.values()]


def refuse_misaligned(a: Dataset, b: Dataset) -> None:
    if len(a) != len(b):
        raise UnshortcutError(
            f"The sides of the pairs have {len(a):,} and {len(b):,} rows. Give both the same rows "
            "in the same order, or join two tables with --pair-id."
        )
    frames = [side.other_columns for side in (a, b) if side.other_columns is not None]
    for name in sorted(set.intersection(*(set(frame) for frame in frames))):
        left, right = (frame[name].dropna().tolist() for frame in frames)
        if left != right and len(set(left)) == len(a) > 2 and set(left) == set(right):
            raise UnshortcutError(
                f"The two sides of the pairs list {name!r} in different orders, so their rows do "
                f"not line up. Pass --pair-id {name}, or remove that column."
            )


def refuse_changed_labels(a: Dataset, rows_a: np.ndarray, b: Dataset, rows_b: np.ndarray) -> None:
    y_a, y_b = a.y[rows_a], b.y[rows_b]
    same = np.isclose(y_a, y_b, rtol=1e-4, atol=0).all(axis=1) if y_a.ndim == 2 else y_a == y_b
    changed = np.flatnonzero(~same & a.labelled[rows_a] & b.labelled[rows_b])

    def describe(side: Dataset, row: int) -> str:
        y = side.y[row]
        return f"{side.names[row]} [{listing(y) if y.ndim else side.schema.classes[y]}]"

    changed = changed[np.argsort(rows_a[changed])]
    _refuse_changes(
        [f"{describe(a, rows_a[i])} with {describe(b, rows_b[i])}" for i in changed], len(rows_a)
    )


def refuse_changed_label_columns(table: Table, like: Schema, sides: list[str]) -> None:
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
        _refuse_changes(changed, len(table))


def _refuse_changes(changed: list[str], pairs: int) -> None:
    if changed:
        raise UnshortcutError(
            f"{len(changed):,} of {pairs:,} pairs have different labels: {listing(changed, 5)}. "
            "Both sides of a pair must get the same answer, or the model is taught to ignore what "
            "decides it. Remove those pairs; to keep related rows together, use --unit."
        )
