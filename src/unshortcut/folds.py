"""How rows are divided: for a holdout, for cross-validation, to choose settings and in intervals.

A unit, such as a patient's rows or an image's copies, is never divided. Units are dealt at random,
by their content and a seed, unless the rows have an order: then each part is a stretch of it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from unshortcut._hashing import mix

N_FOLDS = 5
_STRETCHES = 20  # as draws: enough for an error, and long enough to be nearly independent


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
        copies = f"{self.near_copies:,} near copies stay with their like"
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
    def draws(self) -> np.ndarray:
        """A key for each row, shared by those that an interval must count as one."""
        return self.units if self.order is None else (self._positions() * _STRETCHES).astype(int)

    def deal(self, n_folds: int, strata: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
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
