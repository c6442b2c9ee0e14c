"""A line for each training row, for the user's own training loop."""

from functools import partial

import numpy as np
import pandas as pd

from unshortcut.auditing.check import Context
from unshortcut.auditing.contexts import plain_context
from unshortcut.auditing.report import Scores
from unshortcut.auditing.request import Request
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.methods.contradiction import contradiction_weights


def row_scores(context: Context, index: pd.Index | None = None) -> Scores:
    """A frame with this `index` or, if the audit saw a sample, a function that computes it."""
    if not context.drawn.is_whole:
        return partial(_of_every_row, context.request.for_every_row(), index)
    scores = _margins(context) if context.classes else _residuals(context)
    return scores if index is None else scores.set_axis(index)


def _of_every_row(request: Request, index: pd.Index | None) -> pd.DataFrame:
    return row_scores(plain_context(request), index)


def _residuals(context: Context) -> pd.DataFrame:
    plain, task = context.plain, context.rows.schema.task
    rows, answers = plain.encoded.rows, np.full(plain.encoded.rows.y.shape, np.nan)
    answers[plain.index] = context.answers
    columns = {"label": rows.y, "held_out_prediction": answers, "residual": answers - rows.y}
    n_targets = rows.y.shape[1]
    targets = task.labels if len(task.labels) == n_targets else range(n_targets)
    named = {
        f"{name}_{target}" if n_targets > 1 else name: column
        for name, values in columns.items()
        for target, column in zip(targets, values.T, strict=True)
    }
    frame = pd.DataFrame({"row": rows.names, **named})
    return frame[plain.encoded.problem.trains].reset_index(drop=True)


def _margins(context: Context) -> pd.DataFrame:
    plain = context.plain
    rows, trains = plain.encoded.rows, plain.encoded.problem.trains
    y, margins, answers = rows.y[trains], plain.strongest_margins[trains], np.full(len(rows), None)
    answers[plain.index] = np.array(context.classes, object)[context.answers]
    if len(plain.index) == len(rows):
        datamodels = context.datamodels
    else:  # the checks saw a sample
        X = plain.encoded.problem.X
        datamodels = Datamodels().fit(X if trains.all() else X[trains], y)
    return pd.DataFrame(
        {
            "row": rows.names[trains],
            "label": np.array(context.classes)[y],
            "held_out_prediction": answers[trains],
            "margin": margins,
            "flagged": margins < 0,
            "weight": contradiction_weights(y, margins, len(context.classes)),
            "influence": datamodels.outgoing_influence(),
        }
    )
