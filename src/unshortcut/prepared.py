"""A data set's rows as the arrays that methods work on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.encoders import weak_view
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.table import TableEncoder
from unshortcut.identity import folds_of
from unshortcut.problem import Problem, attribute_codes
from unshortcut.specs import Hardware


def as_problem(rows: Dataset, features: np.ndarray, *, seed: int = 0) -> Problem:
    """Labelled rows, none of them test rows, with their features."""
    fields: dict[str, Any] = {"attributes": np.empty((len(rows), 0), int)}
    folds = folds_of(rows)
    return Problem(
        X=features,
        y=rows.y,
        task=rows.schema.task,
        weight=np.ones(len(rows)) if rows.weight is None else rows.weight,
        trains=~rows.within(VAL),
        units=folds.units,
        order=folds.order,
        seed=seed,
        **fields | attribute_codes(rows.attributes),
    )


def with_features(problem: Problem, rows: Dataset, encoder: Encoder) -> Problem:
    """The problem of these rows with their features, and with how a table's columns lie there."""
    spans = encoder.column_spans
    return replace(
        problem,
        X=encoder.encode(rows.inputs),
        is_table=isinstance(encoder, TableEncoder) and encoder.standardised,
        categories=[spans[name] for name in sorted(rows.schema.categorical) if name in spans],
    )


@dataclass(frozen=True)
class Prepared:
    rows: Dataset  # the labelled training and validation rows, in the problem's order
    encoder: Encoder
    problem: Problem
    scale: str = "auto"  # how a head scales the features


def take(dataset: Dataset, mask: np.ndarray) -> Dataset:
    """The masked rows, without copying a large array when that is all of them."""
    return dataset if mask.all() else dataset.take(mask)


def with_weak_view(prepared: Prepared, hardware: Hardware) -> Problem:
    """For images, add the features in which FSR looks for the strongest feature."""
    if prepared.rows.schema.kind != "image" or prepared.encoder.is_function:
        return prepared.problem
    return replace(prepared.problem, view=weak_view(hardware).encode(prepared.rows.inputs))
