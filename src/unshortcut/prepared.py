"""A data set's rows as the arrays that methods work on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.encoders import weak_view
from unshortcut.encoders.base import Encoder
from unshortcut.problem import Problem, attribute_codes
from unshortcut.specs import Hardware
from unshortcut.units import content_units, join_units, unit_keys


def unit_of_rows(dataset: Dataset) -> np.ndarray:
    """Keys that are equal for rows of one unit, of one pair id, or of the same content."""
    hashes = dataset.inputs.hashes
    units = hashes if dataset.unit is None else unit_keys(dataset.unit)
    if dataset.unit is None and dataset.schema.kind in ("table", "array"):
        units = content_units(
            hashes,
            dataset.y,
            *(unit_keys(values) % np.uint64(2**32) for values in dataset.attributes.values()),
        )
    if dataset.pair_id is not None:
        rows = np.flatnonzero(dataset.pair_id != None)  # noqa: E711  elementwise
        _, first, same = np.unique(unit_keys(dataset.pair_id[rows]), True, True)
        units = join_units(units, rows, rows[first][same])
    # In a table, equal rows of two units are a coincidence; an equal image or text is a copy.
    if dataset.unit is not None and dataset.schema.kind in ("image", "text"):
        _, first, same = np.unique(hashes, True, True)
        units = join_units(units, np.arange(len(hashes)), first[same])
    return units


def as_problem(rows: Dataset, features: np.ndarray, *, seed: int = 0) -> Problem:
    """Labelled rows, none of them test rows, with their features."""
    fields: dict[str, Any] = {"attributes": np.empty((len(rows), 0), int)}
    return Problem(
        X=features,
        y=rows.y,
        n_classes=len(rows.schema.classes),
        weight=np.ones(len(rows)),
        trains=~rows.within(VAL),
        units=unit_of_rows(rows),
        seed=seed,
        class_names=[str(name) for name in rows.schema.classes],
        **fields | attribute_codes(rows.attributes),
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
    if (
        prepared.rows.schema.kind != "image"
        or prepared.encoder.state().config["type"] == "function"
    ):
        return prepared.problem
    return replace(prepared.problem, view=weak_view(hardware).encode(prepared.rows.inputs))
