"""What keeps pairs from doing harm: held-out rows, and changed labels."""

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.data import Dataset, Pairs
from unshortcut.data.checks import chances_of_equal_row
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.data.multilabel import one_label
from unshortcut.prepared import take
from unshortcut.units import UNKNOWN, find_keys

_CHANCE_MATCHES = 0.01  # that a row may expect among the others


def without_held_out_rows(pairs: Pairs, dataset: Dataset) -> Pairs:
    """Leave out the pairs that hold a validation or test row."""
    hashes = dataset.inputs.hashes
    off_limits = np.setdiff1d(hashes[dataset.within(VAL, TEST)], hashes[dataset.within(TRAIN)])
    clean = ~(np.isin(pairs.a.hashes, off_limits) | np.isin(pairs.b.hashes, off_limits))
    if clean.all():
        return pairs
    if not clean.any():
        raise UnshortcutError(
            "Every pair holds a validation or test row, and the fit may not learn from those. "
            "Make pairs from training rows, or from rows outside the data."
        )
    note = f"{(~clean).sum():,} more hold a validation or test row, and are left out."
    return Pairs(pairs.a.take(clean), pairs.b.take(clean), (*pairs.notes, note))


def refuse_changed_labels(rows: Dataset, a_hashes: np.ndarray, b_hashes: np.ndarray) -> None:
    """Raise if both sides of a pair are among the rows, under different labels."""
    for index in range(len(rows.schema.label_names)):
        if (part := one_label(rows, index)).labelled.any():
            refuse_changed_labels(take(part, part.labelled), a_hashes, b_hashes)
    if not rows.schema.classes:
        return
    a, b = (find_keys(hashes, rows.inputs.hashes) for hashes in (a_hashes, b_hashes))
    differ = np.flatnonzero((a != UNKNOWN) & (b != UNKNOWN) & (rows.y[a] != rows.y[b]))
    if len(differ):
        # Rows of a table can be equal by chance, and then content does not reveal the label.
        is_identified = chances_of_equal_row(rows) * len(rows) < _CHANCE_MATCHES
        differ = differ[is_identified[a[differ]] & is_identified[b[differ]]]
    if len(differ):
        raise UnshortcutError(
            f"{len(differ):,} pairs join rows with different labels, such as "
            f"{rows.names[a[differ[0]]]} and {rows.names[b[differ[0]]]}. The two sides "
            "of a pair must deserve the same answer: remove those pairs, or correct the labels."
        )
