"""From a user's files to a `Problem`: the steps that fit, compare, audit and embed share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, check_choice, warn
from unshortcut.data import Dataset, Schema, read_dataset
from unshortcut.data.dataset import TEST, TRAIN
from unshortcut.encoders import make_encoder
from unshortcut.encoders.base import Encoder
from unshortcut.methods.account import check_labels
from unshortcut.prepared import Prepared, as_problem, take
from unshortcut.specs import Hardware, Roles

Names = str | int | Sequence[str | int] | None


def make_roles(
    *,
    label: Names = None,
    attribute: Names = None,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    pair_id: str | None = None,
    drop: Names = None,
    task: str = "classification",
    no_header: bool = False,
    skip_bad: bool = False,
) -> Roles:
    check_choice("task", task, ("classification", "regression"))
    split, unit, input, pair_id = (
        None if n is None else str(n) for n in (split, unit, input, pair_id)
    )
    return Roles(
        _as_names(label), _as_names(attribute), split, unit, input, pair_id, _as_names(drop),
        "regression" if task == "regression" else "classification", no_header, skip_bad,
    )  # fmt: skip


def _as_names(names: Names) -> tuple[str, ...]:
    if names is None:
        return ()
    if hasattr(names, "shape") and not isinstance(names, pd.Index | np.integer):
        raise UnshortcutError(
            "A role such as label or attribute takes the name of a column, not its values. For "
            'arrays, pass the data as {"X": X, "y": y, "attribute": attribute}.'
        )
    return (str(names),) if isinstance(names, str | int | np.integer) else tuple(map(str, names))


def read_training_data(
    data: Any,
    roles: Roles,
    *,
    no_attribute: bool = False,
    pair_id: str | None = None,
    like: Schema | None = None,
) -> Dataset:
    """The data with a split for every row: training, unless the file says otherwise.

    `pair_id` may only join two tables of pairs. If the data has that column too, it is no input.
    """
    dataset = read_dataset(data, roles, like=like)
    if like is None and pair_id in (*dataset.schema.numeric, *dataset.schema.categorical):
        dataset = read_dataset(data, replace(roles, drop=(*roles.drop, str(pair_id))))
    if no_attribute and dataset.attributes:
        hidden = f"The attribute {', '.join(dataset.attributes)} is hidden from the fit."
        dataset = replace(dataset, attributes={}, notes=(*dataset.notes, hidden))
    if dataset.split is None:
        return replace(dataset, split=np.full(len(dataset), TRAIN))
    if not (dataset.labelled & dataset.within(TRAIN)).any():
        raise UnshortcutError(
            "The split leaves no labelled training rows. Mark some rows as train (or 0), or leave "
            "the split out."
        )
    _warn_of_split_units(dataset)
    return dataset


def check_two_classes(dataset: Dataset) -> None:
    """Refuse a classification with one class to learn, before any encoding."""
    trains = dataset.labelled & dataset.within(TRAIN)
    if dataset.schema.classes and len(np.unique(dataset.y[trains])) < 2:
        check_labels(as_problem(dataset.take(trains), np.empty((trains.sum(), 0))))


def _warn_of_split_units(dataset: Dataset) -> None:
    if dataset.unit is None:
        return
    straddling = set(dataset.unit[dataset.within(TEST)]) & set(dataset.unit[~dataset.within(TEST)])
    if straddling:
        warn(
            f"{len(straddling):,} units, such as {min(straddling)}, have rows both inside and "
            "outside the test split, so test figures may be too good. Split by unit."
        )


def prepare(
    dataset: Dataset,
    *,
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    scale: str = "auto",
    hardware: Hardware = Hardware(),
    seed: int = 0,
    ready: Encoder | None = None,
) -> Prepared:
    """Encode what a method may see. Test rows are dropped here, before anything is learnt."""
    rows = take(dataset, dataset.labelled & ~dataset.within(TEST))
    unencoded = as_problem(rows, np.empty((len(rows), 0)), seed=seed)  # its errors come first
    fitted = ready or make_encoder(
        take(rows, rows.within(TRAIN)).inputs,
        rows.schema,
        encoder=encoder,
        image_size=image_size,
        scale=scale,
        hardware=hardware,
    )
    return Prepared(rows, fitted, replace(unencoded, X=fitted.encode(rows.inputs)))


def head_scale(dataset: Dataset, scale: str) -> str:
    """How the head scales features. A table's encoder has already dealt with its units."""
    return "global" if dataset.schema.kind == "table" else scale
