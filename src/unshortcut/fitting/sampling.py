"""`--max-rows`: fitting on a sample in which the small groups are whole.

Each drawn row's weight is the number of rows that it stands for, so every method sees the groups
in their true proportions. The draw needs no features, and follows the rows' content and the seed.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut._hashing import mix
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.folds import N_FOLDS
from unshortcut.identity import unit_of_rows
from unshortcut.prepared import take
from unshortcut.units import UNKNOWN, find_keys

_VALIDATION_SHARE = 0.2
_FEWEST_UNITS = 2  # of a group: one to train on while another is held out


@dataclass(frozen=True)
class Sampler:
    """Gives a data set its `weight`: 0 for a row that is passed over, and for a test row."""

    max_rows: int
    seed: int
    train_on_val: bool = False
    hide_attributes: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.max_rows, int | np.integer) or self.max_rows < 2 * N_FOLDS:
            raise UnshortcutError(
                f"--max-rows is a whole number of rows, {2 * N_FOLDS} or more, not {self.max_rows}."
            )

    def thins(self, dataset: Dataset) -> bool:
        labelled = dataset.labelled[~dataset.within(TEST)]
        return bool(max(labelled.sum(), (~labelled).sum()) > self.max_rows)

    def __call__(self, dataset: Dataset) -> Dataset:
        if not self.thins(dataset):
            return dataset
        labelled, offered = dataset.labelled, ~dataset.within(TEST)
        keys = mix(mix(unit_of_rows(dataset), self.seed))
        validates = labelled & dataset.within(VAL) & (not self.train_on_val)
        trains = labelled & offered & ~validates
        spare = max(int(_VALIDATION_SHARE * self.max_rows), self.max_rows - int(trains.sum()))
        weight = np.zeros(len(dataset))
        for rows, most in ((validates, spare), (trains, self.max_rows)):
            if rows.any():
                most -= int(np.count_nonzero(weight))
                weight[rows] = _weights(keys[rows], self._groups(dataset, rows, most), most)
        if (count := np.count_nonzero(weight)) > self.max_rows:
            warn(
                f"--max-rows {self.max_rows} became {count:,} rows, since every group keeps "
                f"{_FEWEST_UNITS} rows or whole units. Raise it, or name a finer --unit."
            )
        if (rest := offered & ~labelled).any():
            weight[rest] = self._unlabelled_weights(keys[rest], keys[trains], weight[trains])
        return replace(dataset, weight=weight)

    def _groups(self, dataset: Dataset, rows: np.ndarray, most: int) -> np.ndarray:
        """By class, and by each further division that leaves a group a row for every fold."""
        groups = dataset.schema.task.strata(dataset.y[rows])
        divisions = [] if dataset.pair_id is None else [pd.isna(dataset.pair_id)]
        divisions += [] if self.hide_attributes else dataset.attributes.values()
        for values in divisions:
            codes = pd.factorize(values[rows], sort=True)[0] + 1
            found, finer = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)
            groups = finer if N_FOLDS * len(found) <= most else groups
        return groups

    def _unlabelled_weights(
        self, keys: np.ndarray, labelled_keys: np.ndarray, labelled_weight: np.ndarray
    ) -> np.ndarray:
        """A row goes with the labelled rows of its unit. The others have `max_rows` to share."""
        mate = find_keys(keys, labelled_keys)
        weight, alone = labelled_weight[mate], mate == UNKNOWN
        if alone.any():
            weight[alone] = _weights(keys[alone], np.zeros(alone.sum(), int), self.max_rows)
        return weight


def _weights(keys: np.ndarray, groups: np.ndarray, most: int) -> np.ndarray:
    """Draw whole units, in the order of their keys. A unit counts towards its smallest group."""
    _, unit_of, unit_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    by_size = np.argsort(np.argsort(np.bincount(groups), kind="stable"))
    group = np.full(len(unit_sizes), len(by_size))
    np.minimum.at(group, unit_of, by_size[groups])
    sizes, in_group = np.bincount(group, unit_sizes), pd.Series(unit_sizes).groupby(group)
    fits = in_group.cumsum().to_numpy() <= _quotas(sizes, most)[group]
    drawn = fits | (in_group.cumcount().to_numpy() < _FEWEST_UNITS)
    return (drawn * sizes[group] / np.bincount(group, unit_sizes * drawn)[group])[unit_of]


def _quotas(sizes: np.ndarray, most: int) -> np.ndarray:
    """One ceiling for all groups, as high as `most` allows.

    No group falls below half of its proportional share, or a few rows would stand for most.
    """

    def under(ceiling: int) -> np.ndarray:
        return np.minimum(sizes, np.maximum(ceiling, sizes * most // (2 * sizes.sum())))

    return under(bisect_right(range(1, most + 1), most, key=lambda ceiling: under(ceiling).sum()))


def is_drawn(dataset: Dataset) -> np.ndarray:
    """A mask of the rows that a fit may use."""
    return ~dataset.within(TEST) if dataset.weight is None else dataset.weight > 0


def without_passed_over(dataset: Dataset) -> Dataset:
    """Validation and test rows all stay, so that pairs can still be checked against them."""
    return take(dataset, is_drawn(dataset) | ~dataset.within(TRAIN))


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
