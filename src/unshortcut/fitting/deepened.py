"""Telling the user when a fit has moved from the shortcut that they named to something else."""

from dataclasses import replace

import numpy as np

from unshortcut.data import Dataset
from unshortcut.evaluation.reliance import deeper_reliance, describe_reliance
from unshortcut.identity import folds_of
from unshortcut.prepared import take
from unshortcut.problem import FitResult
from unshortcut.tasks.scoring import Decision


def with_deeper_reliance(rows: Dataset, fit: FitResult, plain: FitResult) -> FitResult:
    """The fit of these labelled rows, with a note on what it leans on more than `plain`."""
    if fit.held_out is None or plain.held_out is None or not rows.schema.classes:
        return fit
    scored = ~np.isnan(fit.held_out[:, 0] + plain.held_out[:, 0])
    ours, theirs = (
        rows.schema.task.decide(scores[scored], Decision(offsets))
        for scores, offsets in ((fit.held_out, fit.offsets), (plain.held_out, plain.offsets))
    )
    rows = take(rows, scored)
    if not (found := deeper_reliance(rows, folds_of(rows).draws, ours, theirs)):
        return fit
    note = describe_reliance(found, "the plain model")
    return replace(
        fit,
        diagnostics={**fit.diagnostics, "leans_more_on": found},
        notes=(*fit.notes, note),
        # To make more of a table's other inputs is what a repair is for, so that is no alarm.
        warnings=fit.warnings if found[0]["is_input"] else (*fit.warnings, note),
    )
