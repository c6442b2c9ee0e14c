"""`--max-rows`: fitting on a sample in which the small groups are whole.

Each drawn row's weight is the number of rows that it stands for, so every method sees the groups
in their true proportions. The draw needs no features, and follows the rows' content and the seed.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.duplicates import folds_of, unit_of_rows
from unshortcut.core.folds import FEWEST_SAMPLED_UNITS, N_FOLDS, UNKNOWN, find_keys
from unshortcut.core.recipe import Recipe
from unshortcut.utils.errors import listing, warn
from unshortcut.utils.hashing import mix

_VALIDATION_SHARE = 0.2


def is_too_large(dataset: Dataset, recipe: Recipe) -> bool:
    labelled, most = dataset.labelled[~dataset.within(TEST)], recipe.testing.max_rows
    return most is not None and bool(max(labelled.sum(), (~labelled).sum()) > most)


def draw_rows(dataset: Dataset, recipe: Recipe) -> Dataset:
    """The data with its `weight`: 0 for a row that is passed over, and for a test row."""
    max_rows, seed = recipe.testing.max_rows, recipe.seed
    if max_rows is None or not is_too_large(dataset, recipe):
        return dataset
    labelled, offered, folds = dataset.labelled, ~dataset.within(TEST), folds_of(dataset)
    validates = labelled & dataset.within(VAL) & (not recipe.testing.train_on_val)
    trains = labelled & offered & ~validates
    spare = max(int(_VALIDATION_SHARE * max_rows), max_rows - int(trains.sum()))
    weight = np.zeros(len(dataset))
    for rows, most in ((validates, spare), (trains, max_rows)):
        if rows.any():
            most -= int(np.count_nonzero(weight))
            weight[rows] = folds.take(rows).sample(_groups(dataset, rows, most, recipe), most, seed)
    if (count := np.count_nonzero(weight)) > max_rows:
        warn(
            f"--max-rows {max_rows} became {count:,} rows, since every group keeps "
            f"{FEWEST_SAMPLED_UNITS} rows or whole units. Raise it, or name a finer --unit."
        )
    # An unlabelled row goes with the labelled rows of its unit. The others share `max_rows`.
    rest = np.flatnonzero(offered & ~labelled)
    mate = find_keys(folds.units[rest], folds.units[trains])
    weight[rest] = weight[trains][mate]
    if len(alone := rest[mate == UNKNOWN]):
        weight[alone] = folds.take(alone).sample(np.zeros(len(alone), int), max_rows, seed)
    return replace(dataset, weight=weight)


def is_drawn(dataset: Dataset) -> np.ndarray:
    """A mask of the rows that a fit may use."""
    return ~dataset.within(TEST) if dataset.weight is None else dataset.weight > 0


def without_passed_over(dataset: Dataset) -> Dataset:
    """Drop the training rows that were not sampled. The rest stay, to check pairs against."""
    return dataset.take(is_drawn(dataset) | ~dataset.within(TRAIN))


def evenly_drawn(rows: Dataset) -> np.ndarray:
    """A mask (rows, labels or 1) of the labelled rows that a uniform sample would have too.

    Thresholds and intervals are quantiles, which must not lean towards the small groups. A
    threshold looks at one class at a time, so rare classes lose nothing.
    """
    if rows.weight is None:
        return np.ones((len(rows), 1), bool)
    chance = mix(unit_of_rows(rows), len(rows)) / 2.0**64
    y = rows.y.reshape(len(rows), -1)
    classes = y.T if y.dtype.kind != "f" else np.zeros((1, len(rows)))
    heaviest = [pd.Series(rows.weight).groupby(each).transform("max") for each in classes]
    return np.asarray(chance * heaviest <= rows.weight).T


def describe_sample(dataset: Dataset) -> list[str]:
    """A note on what was drawn from each group, if this is a sample."""
    offered, drawn = dataset.labelled & ~dataset.within(TEST), is_drawn(dataset)
    if drawn[offered].all():
        return []
    trains, classes = offered & dataset.within(TRAIN), dataset.schema.classes
    parts = [np.array([*map(str, classes)], object)[dataset.y[trains]]] if classes else []
    parts += [
        f"{name}=" + np.where(pd.isna(values), "unknown", values)[trains]
        for name, values in dataset.attributes.items()
        if pd.notna(values[offered & ~drawn]).any()  # else it was guessed after the draw
    ]
    note = (
        f"It learnt from a sample of {drawn[offered].sum():,} of the {offered.sum():,} labelled "
        "rows outside the test split, each weighted by the rows that it stands for."
    )
    if not parts:
        return [note]
    names = pd.Series(map(", ".join, zip(*parts, strict=True)))
    counts = pd.Series(drawn[trains]).groupby(names).agg(["sum", "size"])
    groups = (
        f"({name}: {'all' if n == size else f'{n:,} of'} {size:,})"
        for name, n, size in counts.sort_values("size", ascending=False, kind="stable").itertuples()
    )
    return [f"{note} Training rows by group: {listing(groups, 12)}."]


def _groups(dataset: Dataset, rows: np.ndarray, most: int, recipe: Recipe) -> np.ndarray:
    """By class, and by each further division that leaves a group a row for every fold."""
    groups = dataset.schema.task.strata(dataset.y[rows])
    divisions = [] if dataset.pair_id is None else [pd.isna(dataset.pair_id)]
    divisions += [] if recipe.no_attribute else dataset.attributes.values()
    for values in divisions:
        codes = pd.factorize(values[rows], sort=True)[0] + 1
        found, finer = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)
        groups = finer if N_FOLDS * len(found) <= most else groups
    return groups
