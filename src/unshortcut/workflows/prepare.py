"""From a user's files to a `Problem`: the steps that fit, compare, audit and embed share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, warn
from unshortcut.data import Dataset, Roles, Schema, read_dataset
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.encoders import Hardware, make_encoder, weak_view
from unshortcut.encoders.base import Encoder
from unshortcut.methods.account import check_labels
from unshortcut.methods.folds import deal
from unshortcut.methods.groups import group_indices
from unshortcut.methods.options import check_choice
from unshortcut.methods.problem import (
    Problem,
    attribute_codes,
    content_units,
    join_units,
    unit_keys,
)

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


def hold_out(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Mark a share of the labelled training rows as test rows, by content and by whole units."""
    assert dataset.split is not None
    if not 0 < share < 1:
        raise UnshortcutError(f"--holdout is a share between 0 and 1, such as 0.2, not {share}.")
    if dataset.within(TEST).any():
        raise UnshortcutError("The data already has test rows. Leave out --holdout.")
    rows = np.flatnonzero(dataset.labelled & dataset.within(TRAIN))
    problem = as_problem(dataset.take(rows), np.empty((len(rows), 0)), seed=seed)
    place = deal(problem.units, group_indices(problem), seed + 1)
    chosen = np.floor((place + 1) * share) > np.floor(place * share)
    if chosen.all() or not chosen.any():
        raise UnshortcutError(
            f"--holdout {share} of {place.max() + 1} rows or units leaves one side empty. Change "
            "the share, or leave it out to cross-validate."
        )
    if not share / 2 < chosen.mean() < 2 * share:
        warn(
            f"--holdout {share} set aside {chosen.mean():.0%} of the rows, since units stay whole. "
            "If the unit is a site, make it the --attribute instead."
        )
    split = dataset.split.copy()
    split[rows[chosen]] = TEST
    return replace(dataset, split=split)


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


def take(dataset: Dataset, mask: np.ndarray) -> Dataset:
    """The masked rows, without copying a large array when that is all of them."""
    return dataset if mask.all() else dataset.take(mask)


def head_scale(dataset: Dataset, scale: str) -> str:
    """How the head scales features. A table's encoder has already dealt with its units."""
    return "global" if dataset.schema.kind == "table" else scale


def with_weak_view(prepared: Prepared, hardware: Hardware) -> Problem:
    """For images, add the features in which FSR looks for the strongest feature."""
    if (
        prepared.rows.schema.kind != "image"
        or prepared.encoder.state().config["type"] == "function"
    ):
        return prepared.problem
    return replace(prepared.problem, view=weak_view(hardware).encode(prepared.rows.inputs))
