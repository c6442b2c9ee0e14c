"""A line for each training row, for the user's own training loop."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unshortcut.auditing.audited import PlainModel
from unshortcut.auditing.labels import auditable_labels
from unshortcut.auditing.sample import audited_rows
from unshortcut.core.dataset import Dataset
from unshortcut.core.recipe import Recipe
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.rows import EncodedRows, label_rows
from unshortcut.fitting.rows import encode_rows, without_subject
from unshortcut.leakage.choice import choose_folds
from unshortcut.methods.contradiction import contradiction_weights, strongest_feature_margins
from unshortcut.methods.fsr import FSR
from unshortcut.utils.messages import silently


def row_scores(
    dataset: Dataset, recipe: Recipe, encoder: Encoder | None, index: pd.Index | None = None
) -> pd.DataFrame:
    """With several labels, a line for each row and label."""
    rows = replace(audited_rows(dataset), attributes={}).with_roles(attribute=())
    with silently():
        rows = without_subject(choose_folds(rows, encoder.encode if encoder else None))
        encoded = encode_rows(rows, recipe, encoder)
        if rows.schema.label_names:
            frames = {
                name: _margins(label_rows(encoded, at), recipe)
                for at, name in auditable_labels(rows).items()
            }
            return pd.concat(frames, names=["of"]).reset_index("of").reset_index(drop=True)
        scores = _margins(encoded, recipe) if rows.schema.classes else _residuals(encoded)
    return scores if index is None else scores.set_axis(index)


def _residuals(encoded: EncodedRows) -> pd.DataFrame:
    rows, answers = encoded.rows, PlainModel.of(encoded).answers
    columns = {"label": rows.y, "held_out_prediction": answers, "residual": answers - rows.y}
    n_targets, labels = rows.y.shape[1], rows.schema.task.labels
    targets = labels if len(labels) == n_targets else range(n_targets)
    named = {
        f"{name}_{target}" if n_targets > 1 else name: column
        for name, values in columns.items()
        for target, column in zip(targets, values.T, strict=True)
    }
    return pd.DataFrame({"row": rows.names, **named})[encoded.problem.trains].reset_index(drop=True)


def _margins(encoded: EncodedRows, recipe: Recipe) -> pd.DataFrame:
    rows, X, trains = encoded.rows, encoded.problem.X, encoded.problem.trains
    with_view = encoded.with_weak_views(recipe.hardware, FSR.compared_with).problem
    y, margins = rows.y[trains], strongest_feature_margins(with_view, encoded.scale)[trains]
    classes = np.array(rows.schema.classes)
    return pd.DataFrame(
        {
            "row": rows.names[trains],
            "label": classes[y],
            "held_out_prediction": classes[PlainModel.of(encoded).served_answers[trains]],
            "margin": margins,
            "flagged": margins < 0,
            "weight": contradiction_weights(y, margins, len(classes)),
            "influence": Datamodels().fit(X if trains.all() else X[trains], y).outgoing_influence(),
        }
    )
