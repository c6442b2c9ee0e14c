"""The answers of the model that the user runs today, given as a column."""

from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.dataset import UNLABELLED, Dataset
from unshortcut.core.tasks.scoring import Answers
from unshortcut.data.labels import match_labels
from unshortcut.models.thresholds import implied_positive
from unshortcut.utils.errors import UnshortcutError, suggestion


def own_column(dataset: Dataset, predictions: Any) -> pd.Series:
    """The answers for every row, from the name of a column or from the values themselves."""
    columns = dataset.other_columns
    if not isinstance(predictions, str | int):
        if np.ndim(predictions) != 1 or len(predictions) != len(dataset):
            raise UnshortcutError(
                f"predictions must be a column name, or one value for each of the {len(dataset):,} "
                "rows."
            )
        return pd.Series(np.asarray(predictions))
    name = str(predictions)
    if name in dataset.schema.table_columns:
        raise UnshortcutError(
            f"The model takes {name!r} as an input, so the two cannot be compared. Fit again with "
            f"--drop {name}."
        )
    if name not in columns:
        raise UnshortcutError(
            f"There is no column {name!r} for --predictions. {suggestion(name, columns)}"
        )
    return columns[name]


def own_answers(
    column: pd.Series, rows: Dataset, positive: int | None, threshold: float | None
) -> tuple[Answers, list[str]]:
    """The column as labels or, if it is not that, as scores for the positive class; with notes."""
    classes = rows.schema.classes
    if rows.schema.label_names:
        raise UnshortcutError(
            "--predictions takes one label at a time. Give one yes/no column as --label, with no "
            "model and without --task multilabel."
        )
    numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if not classes and not (numeric and rows.y.shape[1] == 1):
        raise UnshortcutError(
            "For regression, --predictions must be a column of numbers, for one target."
        )
    _refuse_missing(column.isna().to_numpy(), rows)
    if not classes:
        _refuse_missing(np.isinf(column.to_numpy(float)), rows)
        return Answers(column.to_numpy(float)[:, None]), []
    if len(classes) != 2 or not numeric or (threshold is None and set(column) <= set(classes)):
        labels = match_labels(column, classes)
        _refuse_missing(labels == UNLABELLED, rows)
        return Answers(labels), []
    if threshold is None:
        threshold = 0.5 if column.between(0, 1).all() else 0.0
    if positive is None:
        positive = implied_positive(classes, "The predictions are read as scores for")
    note = (
        f"The predictions are read as scores for class {classes[positive]}, which they answer "
        f"from {threshold:g} up (--positive and --threshold change that)."
    )
    scores = column.to_numpy(float)
    by_class = scores[:, None] * (np.arange(2) == positive)
    return Answers(np.where(scores >= threshold, positive, 1 - positive), scores, by_class), [note]


def _refuse_missing(missing: np.ndarray, rows: Dataset) -> None:
    if missing.any():
        raise UnshortcutError(
            f"The predictions are missing or infinite in {missing.sum():,} rows, such as "
            f"{rows.names[missing][0]}. Fill them in, or remove those rows."
        )
