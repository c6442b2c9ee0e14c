"""How rows are divided: for a holdout, for cross-validation, to choose settings and in intervals.

A unit, such as a patient's rows or an image's copies, is never divided. Units are assigned at
random, by content and seed. If the rows have an order, each part is a contiguous block of it.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from unshortcut.utils.hashing import hash_bytes, mix

N_FOLDS = 5
FEWEST_SAMPLED_UNITS = 2  # of a group: one to train on while another is held out
_STRETCHES = 20  # blocks of ordered rows: enough for a standard error, yet nearly independent
UNKNOWN = -1


@dataclass(frozen=True)
class SplitRule:
    """What was found or named, as a model's card keeps it."""

    by: str = "random rows"  # or "later rows", or "stretches" of the file
    unit: str | None = None  # the column whose rows stay together
    time: str | None = None
    sites: tuple[str, ...] = ()  # the columns within whose values the stretches are cut
    by_class: bool = False  # whether they are cut within each class too
    near_copies: int = 0  # rows that have one
    reasons: tuple[str, ...] = ()  # clauses, for all but the near copies
    inferred: bool = False  # whether --random-split would change it

    def __str__(self) -> str:
        copies = f"{self.near_copies:,} near copies stay together"
        reasons = [*self.reasons, *[copies] * bool(self.near_copies)]
        known = " If you will predict on known subjects, --random-split suits you."
        return f"Split: {'; '.join(reasons)}.{known * self.inferred}"

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        values = {name: stored[name] for name in stored.keys() - {"summary"}}
        rule = cls(**values)
        return replace(rule, sites=tuple(rule.sites), reasons=tuple(rule.reasons))


@dataclass(frozen=True)
class Folds:
    units: np.ndarray  # a key for each row
    order: np.ndarray | None = None  # any numbers that rise with time
    rule: SplitRule = SplitRule()

    def take(self, rows: np.ndarray) -> Self:
        order = None if self.order is None else self.order[rows]
        return replace(self, units=self.units[rows], order=order)

    @property
    def clusters(self) -> np.ndarray:
        """A key for each row, shared by those that an interval must count as one."""
        return self.units if self.order is None else (self._positions() * _STRETCHES).astype(int)

    def assign(self, n_folds: int, strata: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
        """Each row's fold. Random folds get even shares of every stratum."""
        if self.order is not None:
            return (self._positions() * n_folds).astype(int)
        return self._shuffled(strata, seed) % n_folds

    def set_aside(
        self, share: float, strata: np.ndarray | None = None, seed: int = 0
    ) -> np.ndarray:
        """A mask of about this share of the units: the latest, if they have an order."""
        if self.order is not None:
            # Rows of one moment go to one side.
            positions = pd.Series(self._positions()).groupby(self._starts()).transform("mean")
            return np.asarray(positions >= min(1 - share, positions.max()))
        place = self._shuffled(strata, seed)
        return np.floor((place + 1) * share) > np.floor(place * share)

    def sample(self, groups: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
        """Draw about `most` rows, by whole units, with the small groups whole.

        Returns each row's sampling weight, which is 0 if it is not drawn. A unit counts
        towards its smallest group.
        """
        keys = mix(mix(self.units, seed))
        _, unit_of, unit_sizes = np.unique(keys, return_inverse=True, return_counts=True)
        by_size = np.argsort(np.argsort(np.bincount(groups), kind="stable"))
        group = np.full(len(unit_sizes), len(by_size))
        np.minimum.at(group, unit_of, by_size[groups])
        sizes, in_group = np.bincount(group, unit_sizes), pd.Series(unit_sizes).groupby(group)
        fits = in_group.cumsum().to_numpy() <= _quotas(sizes, most)[group]
        drawn = fits | (in_group.cumcount().to_numpy() < FEWEST_SAMPLED_UNITS)
        return (drawn * sizes[group] / np.bincount(group, unit_sizes * drawn)[group])[unit_of]

    def held_pairs(
        self, sources: np.ndarray, held_rows: np.ndarray, fold: int, n_folds: int, seed: int
    ) -> np.ndarray:
        """For the `Folds` of some pairs: a mask of those that this fold holds out.

        A pair goes with the row that it was made from, its source. Without one (UNKNOWN), it is
        dealt to a fold at random.
        """
        at_random = self.assign(n_folds, seed=seed) == fold
        return np.where(sources == UNKNOWN, at_random, held_rows[sources])

    def _starts(self) -> np.ndarray:
        """A unit stands in the order where it first appears."""
        return pd.Series(self.order).groupby(self.units).transform("min").to_numpy()

    def _positions(self) -> np.ndarray:
        """The share of the rows that come before the middle of each row's unit."""
        places = np.argsort(np.lexsort((mix(self.units), self._starts()))) + 0.5
        return pd.Series(places / len(places)).groupby(self.units).transform("mean").to_numpy()

    def _shuffled(self, strata: np.ndarray | None, seed: int) -> np.ndarray:
        """Each row's unit's place in a random order that keeps each stratum's units together."""
        strata = np.zeros(len(self.units), int) if strata is None else strata
        unique, unit_of = np.unique(mix(self.units, seed), return_inverse=True)
        # Strata are told apart by a key of their own rows: their numbering follows label names.
        stratum_key = np.zeros(strata.max() + 1, np.uint64)
        members = np.unique(strata * len(unique) + unit_of)
        np.add.at(stratum_key, members // len(unique), unique[members % len(unique)])
        size = np.bincount(members // len(unique))
        stratum_place = np.argsort(np.lexsort((stratum_key, size)))
        rarest = np.full(len(unique), len(size))
        np.minimum.at(rarest, unit_of, stratum_place[strata])
        return np.argsort(np.argsort(rarest, kind="stable"))[unit_of]


def unit_keys(names: np.ndarray) -> np.ndarray:
    """A key for each row's unit, from its name."""
    codes, unique = pd.factorize(names, use_na_sentinel=False)
    return np.array([hash_bytes(str(name).encode()) for name in unique], np.uint64)[codes]


def join_units(units: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge the units of linked rows. A merged unit takes the smallest of its keys."""
    if not len(first):
        return units
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys, unit_of = np.unique(units, return_inverse=True)
    links = (np.ones(len(first)), (unit_of[first], unit_of[second]))
    _, component = connected_components(coo_array(links, shape=(len(keys),) * 2), directed=False)
    _, smallest = np.unique(component, return_index=True)
    return keys[smallest][component[unit_of]]


def in_turns(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The rows reordered so that their keys take turns: each key's first, then each second."""
    return rows[np.argsort(occurrences(keys), kind="stable")]


def find_keys(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The index of each wanted key, or UNKNOWN."""
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, UNKNOWN)


def repeated(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows whose key another row has too."""
    _, content, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    return repeats[content] > 1


def occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how often it came before."""
    if not repeated(keys).any():
        return np.zeros(len(keys), int)
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()


def _quotas(sizes: np.ndarray, most: int) -> np.ndarray:
    """One ceiling for all groups, as high as `most` allows.

    No group falls below half of its proportional share, or a few rows would stand for most.
    """

    def under(ceiling: int) -> np.ndarray:
        return np.minimum(sizes, np.maximum(ceiling, sizes * most // (2 * sizes.sum())))

    return under(bisect_right(range(1, most + 1), most, key=lambda ceiling: under(ceiling).sum()))
