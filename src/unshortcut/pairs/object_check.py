"""Does `--ignore background` keep what matters? The mask can miss a defect or a lesion."""

from dataclasses import replace

import numpy as np

from unshortcut.methods.options import Options
from unshortcut.methods.weighted import fit_balanced
from unshortcut.pairs.edits import MadePairs, object_only
from unshortcut.pairs.plan import PairPlan
from unshortcut.prepared import Prepared
from unshortcut.problem import Problem
from unshortcut.selection.groups import equalise
from unshortcut.specs import Hardware
from unshortcut.units import UNKNOWN, find_keys

_FEWEST_ROWS = 20
_EDGE_KEPT = 0.6  # of the whole images' lead over chance
_USEFUL_EDGE = 0.15


def object_warnings(
    prepared: Prepared, plan: PairPlan, made: MadePairs, hardware: Hardware
) -> list[str]:
    """Compare a head on the cut-out objects with one on the same images, whole."""
    sources = plan.editable.hashes[made.source[made.kind == "background"]]
    rows = np.unique(find_keys(sources, prepared.rows.inputs.hashes))
    whole = prepared.problem.take(rows[rows != UNKNOWN]).without_attributes()
    n_classes = len(np.unique(whole.y))
    if (
        not whole.n_classes
        or len(whole) < _FEWEST_ROWS
        or n_classes < 2
        or len(np.unique(whole.units)) < 2
    ):
        return []
    objects = object_only(
        prepared.rows.inputs.take(rows[rows != UNKNOWN]), prepared.encoder, hardware=hardware
    )
    before, after = _accuracy(whole), _accuracy(replace(whole, X=objects))
    chance = 1 / n_classes
    if before - chance < _USEFUL_EDGE or after - chance > _EDGE_KEPT * (before - chance):
        return []
    return [
        f"The cut-out object alone no longer predicts the label well ({after:.0%} over classes, "
        "against "
        f"{before:.0%} for whole images and {chance:.0%} for guessing). What matters may lie "
        "outside the mask, so that ignoring the background removes the signal. Look at the pairs "
        "with --contact-sheet."
    ]


def _accuracy(problem: Problem) -> float:
    scores = fit_balanced(problem, Options(alpha=(1e-2, 1e-3, 1e-4))).held_out
    assert scores is not None
    return float(equalise(problem.y, None, problem.weight) @ (scores.argmax(axis=1) == problem.y))
