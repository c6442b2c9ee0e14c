"""Pairs that the user brings: in files of their own, or as rows of the data that share an id."""

import numpy as np

from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset, Pairs
from unshortcut.core.duplicates import chances_of_equal_row
from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.recipe import PairSpec, Roles
from unshortcut.data.pairs import pair_rows, read_pairs
from unshortcut.encoders.base import Encoder
from unshortcut.hints.pairs import Materials, PairBatch, PairSource
from unshortcut.utils.errors import UnshortcutError

_CHANCE_MATCHES = 0.01  # that a row may expect among the others


class GivenPairs(PairSource):
    name, noun = "pairs", "what differs within the pairs"

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self.notes = (f"Given pairs: {len(pairs.a):,}", *pairs.notes)

    def make(self, materials: Materials) -> PairBatch:
        a, b = self.pairs.a, self.pairs.b
        return PairBatch(self, materials, a, b.values.__getitem__, b.hashes)

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        return encoder.encode(self.pairs.a), encoder.encode(self.pairs.b)


def given_sources(dataset: Dataset, spec: PairSpec, reading: Roles) -> list[PairSource]:
    """The pairs of `--pairs`, or else those of `--pair-id`, or none."""
    if spec.pairs is not None:
        pairs = read_pairs(
            spec.pairs,
            dataset.schema,
            pair_id=spec.pair_id,
            skip_bad=reading.skip_bad,
            encoding=reading.encoding,
            separator=reading.separator,
            root=reading.root,
        )
    elif spec.pair_id is not None:
        rows = dataset.take(~dataset.within(TEST))
        first, second = pair_rows(rows)
        pairs = Pairs(rows.inputs.take(first), rows.inputs.take(second))
    else:
        return []
    return [GivenPairs(without_held_out_rows(pairs, dataset))]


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
        if (part := rows.one_label(index)).labelled.any():
            refuse_changed_labels(part.take(part.labelled), a_hashes, b_hashes)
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
