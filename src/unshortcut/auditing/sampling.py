"""The growing samples that an audit uses, where each row costs a pass through a network.

They are nested: each is a prefix of one random order, set by content and the seed. Edits use the
same order, so the rows that `fit` would edit are in all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unshortcut.auditing.association import Association, classes_of
from unshortcut.auditing.cells import possible_attributes
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.folds import in_turns
from unshortcut.core.inputs import TextInputs
from unshortcut.data.images import ImageInputs
from unshortcut.utils.hashing import mix

_FIRST_ROWS = {ImageInputs: 400, TextInputs: 2000}  # of the training rows
_GROWTH = (1, 2.5, 6.25)
_SET_ASIDE = 0.75  # of the sample size: a quota split evenly over classes, and one over groups
_LEAST_QUOTA = 0.05  # of the sample, for each class, and for each column's exceptions
_MOST_GROUPS = 60  # of one attribute; with more, it is nearer an id than a group
_NEARLY_ALL = 2 / 3
_EARLY_STAGES = 1 / 3  # of the significance level (alpha spending); the last stage has the rest

# Why a row was drawn. Rows with a reason up to each of these are a uniform sample of: all rows,
# each class, each group.
AT_RANDOM, FOR_ITS_CLASS, FOR_ITS_GROUP = range(3)


@dataclass(frozen=True)
class Stage:
    """One look of a sequential test. The stages share one significance level."""

    size: int
    share: float = 1.0  # of the significance level
    is_last: bool = True


def stages(sizes: Sequence[int], most: int) -> list[Stage]:
    """Those sizes that are well under `most`, and then `most`."""
    early = [size for size in sizes if size < _NEARLY_ALL * most]
    return [
        *(Stage(size, _EARLY_STAGES / len(early), False) for size in early),
        Stage(most, 1 - _EARLY_STAGES * bool(early)),
    ]


@dataclass(frozen=True)
class Sample:
    rows: Dataset  # with sampling weights in `weight`, unless it is the whole data
    population: Dataset
    reasons: np.ndarray
    stage: Stage

    @classmethod
    def whole(cls, rows: Dataset, share: float = 1.0) -> "Sample":
        return cls(rows, rows, np.full(len(rows), AT_RANDOM), Stage(len(rows), share))

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.population)


def first_size(rows: Dataset, at_least: int = 0) -> int:
    """The training rows in the first sample: all of them, unless that would be many more."""
    size = max(_FIRST_ROWS.get(type(rows.inputs), len(rows)), at_least)
    return size if size < _NEARLY_ALL * len(rows) else len(rows)


def samples(
    rows: Dataset, seed: int, at_least: int = 0, wanted: Sequence[np.ndarray] = ()
) -> Iterator[Sample]:
    """Growing samples of labelled rows. `wanted` are masks of rows that each needs enough of."""
    first = first_size(rows, at_least)
    most = first_size(rows, int(first * _GROWTH[-1]))
    for stage in stages([int(first * factor) for factor in _GROWTH], most):
        sample = _draw(rows, seed, stage, wanted) if stage.size < len(rows) else None
        if sample is None or len(sample.rows) > _NEARLY_ALL * len(rows):
            is_first = stage.size == first
            yield Sample.whole(rows, 1.0 if is_first else 1 - _EARLY_STAGES)
            return
        yield sample


def spread_evenly(order: np.ndarray, rows: Dataset, units: np.ndarray) -> np.ndarray:
    """These rows reordered, so that any prefix is spread evenly over classes and units."""
    for keys in (units, rows.schema.task.strata(rows.y)):
        order = in_turns(order, keys[order])
    return order


def _draw(rows: Dataset, seed: int, stage: Stage, wanted: Sequence[np.ndarray]) -> Sample:
    """Poisson sampling: a row is drawn if its random number is under its inclusion probability."""
    numbers, trains = mix(rows.inputs.hashes, seed) / 2.0**64, rows.within(TRAIN)
    trains = trains if trains.any() else ~trains
    classes, size = rows.schema.task.strata(rows.y), stage.size

    def chances(sets: np.ndarray, quota: float) -> np.ndarray:
        return _inclusion_probabilities(numbers, trains, sets, int(quota))

    quota = size * max(_SET_ASIDE / len(np.unique(classes)), _LEAST_QUOTA)
    by_group = [np.zeros(len(rows)), *(mask * chances(mask, size) for mask in wanted)]
    by_group += [mask * chances(mask, size * _LEAST_QUOTA) for mask in _exceptions(rows)]
    divisions = [_cells(classes, values) for values in rows.attributes.values()]
    divisions = [groups for groups in divisions if groups.max() < _MOST_GROUPS]
    n_groups = sum(groups.max() + 1 for groups in divisions)
    by_group += [chances(groups, size * _SET_ASIDE / n_groups) for groups in divisions]
    everyone = np.zeros(len(rows), int)
    chance = np.array([chances(everyone, size), chances(classes, quota), np.max(by_group, axis=0)])
    drawn = (numbers < chance).any(axis=0)
    weight, strata = drawn / chance.max(axis=0), _cells(classes, trains)
    # Post-stratify: the weights add up to each class's known size.
    weight *= (np.bincount(strata) / np.bincount(strata, weight).clip(1))[strata]
    reasons = (numbers < chance).argmax(axis=0)[drawn]
    return Sample(replace(rows.take(drawn), weight=weight[drawn]), rows, reasons, stage)


def _exceptions(rows: Dataset) -> list[np.ndarray]:
    """For each column, the rows in which it speaks against the label. Only they can test it."""
    views = [] if rows.schema.label_names else classes_of(rows)
    columns = possible_attributes(rows).values()
    return [Association.of(values, y).against for values in columns for y in views]


def _inclusion_probabilities(
    numbers: np.ndarray, trains: np.ndarray, sets: np.ndarray, quota: int
) -> np.ndarray:
    """For each row, the inclusion probability that draws `quota` of its set's training rows.

    Validation rows have the same one, unless that would draw more than `quota` of them.
    """
    place = pd.Series(numbers).groupby([sets, trains]).rank(method="min").to_numpy()
    beyond = pd.Series(np.where(place > quota, numbers, 1.0))
    of_training = beyond.where(trains, 1.0).groupby(sets).transform("min")
    return np.where(trains, of_training, beyond.groupby(sets).transform("min"))


def _cells(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return pd.factorize(classes * (codes.max() + 1) + codes)[0]
