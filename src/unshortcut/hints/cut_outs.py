"""Whether cutting out the object suits these images. `fit` and `audit` both ask here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.groups import equalise
from unshortcut.core.problem import Problem
from unshortcut.encoders.rows import EncodedRows
from unshortcut.hints.edits.background import encode_objects, shows_one_object
from unshortcut.hints.edits.base import shuffled
from unshortcut.hints.pairs import Materials
from unshortcut.methods.balancing import fit_balanced
from unshortcut.methods.settings import LearnerSettings
from unshortcut.utils.errors import UnshortcutError

_FEWEST_JUDGED, _MOST_JUDGED = 48, 200  # images, whatever the number of pairs
_FEWEST_WHOLE = 40  # where most are not: only the whole ones make pairs
_FEWEST_ROWS = 20
_USEFUL_LEAD = 0.15  # the least accuracy above chance that whole images must reach
_LEAD_KEPT = 0.6  # the share of that margin which the cut-outs must keep
_FIRST_JUDGED, _PLAINLY_KEPT = 64, 0.9  # if so few keep this share, no more are encoded


def cut_out_objection(materials: Materials, encoded: EncodedRows | None = None) -> str | None:
    """Why `--ignore background` does not suit the images, as a sentence; None if it does.

    Enough cut-outs must look like one object. With `encoded`, they must also keep the label.
    """
    order = shuffled(materials.inputs, materials.seed)
    if shows_one_object(materials.inputs.take(order[:_FEWEST_JUDGED]), materials).mean() < 0.5:
        is_whole = shows_one_object(materials.inputs.take(order[:_MOST_JUDGED]), materials)
        if len(order := order[:_MOST_JUDGED][is_whole]) < _FEWEST_WHOLE:
            return (
                f"In {(~is_whole).sum()} of {len(is_whole)} images, no one prominent object can be "
                "cut out: it is in pieces, or it reaches the image's edge."
            )
    if encoded is None or not encoded.rows.schema.classes:
        return None
    judged = order[: np.clip(materials.n_pairs, _FEWEST_JUDGED, _MOST_JUDGED)]
    rows = find_keys(materials.inputs.hashes[judged], encoded.rows.inputs.hashes)
    return _lost_label(encoded, rows[rows != UNKNOWN], materials)


def refuse_bad_cut_outs(materials: Materials, encoded: EncodedRows | None = None) -> None:
    if objection := cut_out_objection(materials, encoded):
        raise UnshortcutError(
            f"{objection} So --ignore background would remove what the label depends on. Leave "
            "it out, or mark what may matter with --mask."
        )


def _lost_label(encoded: EncodedRows, rows: np.ndarray, materials: Materials) -> str | None:
    """A sentence if the cut-outs predict the label far worse than whole images do, or None."""
    first = _accuracies(encoded, rows[:_FIRST_JUDGED], materials)
    if first and first.lead_kept > _PLAINLY_KEPT:
        return None
    found = _accuracies(encoded, rows, materials) if len(rows) > _FIRST_JUDGED else first
    if not found or found.lead_kept > _LEAD_KEPT:
        return None
    return (
        f"The cut-out object alone no longer predicts the label well: {found.cut_out:.0%} over "
        f"classes, against {found.whole:.0%} for whole images and {found.chance:.0%} for guessing."
    )


class _Accuracies(NamedTuple):
    chance: float
    whole: float
    cut_out: float

    @property
    def lead_kept(self) -> float:
        return (self.cut_out - self.chance) / (self.whole - self.chance)


def _accuracies(encoded: EncodedRows, rows: np.ndarray, materials: Materials) -> _Accuracies | None:
    """None if even the whole images say too little to judge by."""
    rows = np.unique(rows)
    whole = encoded.problem.take(rows).without_attributes()
    n_classes = len(np.unique(whole.y))
    if len(whole) < _FEWEST_ROWS or n_classes < 2 or len(np.unique(whole.units)) < 2:
        return None
    chance, before = 1 / n_classes, _balanced_accuracy(whole)
    if before - chance < _USEFUL_LEAD:
        return None
    objects = encode_objects(encoded.rows.inputs.take(rows), encoded.encoder, materials)
    return _Accuracies(chance, before, _balanced_accuracy(replace(whole, X=objects)))


def _balanced_accuracy(problem: Problem) -> float:
    scores = fit_balanced(problem, LearnerSettings(alpha=(1e-2, 1e-3, 1e-4))).held_out
    assert scores is not None
    return float(equalise(problem.y, None, problem.weight) @ (scores.argmax(axis=1) == problem.y))
