"""What keeps pairs from doing harm: held-out rows, changed labels, and a cut-out that misses."""

from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.data import Dataset, Pairs
from unshortcut.data.checks import chances_of_equal_row
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.methods.settings import LearnerSettings
from unshortcut.methods.weighted import fit_balanced
from unshortcut.pairs.edits.base import CutOutEdit
from unshortcut.pairs.source import MadePairs, PairBatch
from unshortcut.prepared import Prepared
from unshortcut.problem import Problem
from unshortcut.selection.groups import equalise
from unshortcut.units import UNKNOWN, find_keys

_CHANCE_MATCHES = 0.01  # that a row may expect among the others
_FEWEST_ROWS = 20
_USEFUL_LEAD = 0.15  # of the whole images' accuracy over chance
_LEAD_KEPT = 0.6  # the share of that lead which the cut-outs must keep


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


def cut_out_warnings(prepared: Prepared, made: MadePairs) -> list[str]:
    """Warn where what an edit keeps no longer predicts the label, as if it missed a lesion."""
    return [
        warning
        for batch in made.batches
        if isinstance(batch.source, CutOutEdit)
        and (warning := _cut_out_warning(prepared, batch.source, batch))
    ]


def _cut_out_warning(prepared: Prepared, edit: CutOutEdit, batch: PairBatch) -> str | None:
    """Compare a head on the cut-out objects with one on the same images, whole."""
    rows = np.unique(find_keys(batch.first.hashes, prepared.rows.inputs.hashes))
    rows = rows[rows != UNKNOWN]
    whole = prepared.problem.take(rows).without_attributes()
    n_classes = len(np.unique(whole.y))
    too_few = len(whole) < _FEWEST_ROWS or n_classes < 2 or len(np.unique(whole.units)) < 2
    if too_few or not prepared.rows.schema.classes:
        return None
    objects = edit.encode_objects(
        prepared.rows.inputs.take(rows), prepared.encoder, batch.materials
    )
    before, after = _balanced_accuracy(whole), _balanced_accuracy(replace(whole, X=objects))
    chance = 1 / n_classes
    if before - chance < _USEFUL_LEAD or after - chance > _LEAD_KEPT * (before - chance):
        return None
    return (
        f"The cut-out object alone no longer predicts the label well ({after:.0%} over classes, "
        f"against {before:.0%} for whole images and {chance:.0%} for guessing). What matters may "
        f"lie outside the mask, so that ignoring {edit.noun} removes the signal. Look at the pairs "
        "with --contact-sheet."
    )


def _balanced_accuracy(problem: Problem) -> float:
    scores = fit_balanced(problem, LearnerSettings(alpha=(1e-2, 1e-3, 1e-4))).held_out
    assert scores is not None
    return float(equalise(problem.y, None, problem.weight) @ (scores.argmax(axis=1) == problem.y))
