"""Prediction intervals for a regression, from held-out errors (split conformal prediction)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.dataset import Dataset

LEVEL = 0.95  # of a prediction interval
_FEWEST_ERRORS = 19  # that can promise that level


@dataclass(frozen=True, eq=False)
class HalfWidths:
    """Each target's half-width of a prediction interval, with coverage `LEVEL`."""

    widest: np.ndarray  # for a row whose attributes are not known
    by_value: Mapping[str, Mapping[str, Any]]  # by attribute, then by value

    @classmethod
    def of(
        cls,
        errors: np.ndarray,
        is_typical: np.ndarray,
        attributes: Mapping[str, np.ndarray],
        shift: np.ndarray | float = 0.0,
    ) -> "HalfWidths | None":
        """From held-out errors, which are NaN where a row has none. Too few give None.

        `is_typical` masks an even sample of the rows. `shift` is how much further pairs show that
        an answer may move.
        """
        sizes, by_value = np.abs(errors), {}
        scored = ~np.isnan(sizes).any(axis=1)
        if (scored & is_typical).sum() < _FEWEST_ERRORS:
            return None
        found = [_conformal(sizes[scored & is_typical])]
        for name, values in attributes.items():
            groups = pd.Series(values[scored]).groupby(values[scored]).indices
            own = {
                v: _conformal(sizes[scored][r])
                for v, r in groups.items()
                if len(r) >= _FEWEST_ERRORS
            }
            rest = scored & ~pd.Series(values).isin(own).to_numpy()
            found += [*own.values(), _conformal(sizes[rest]) if rest.any() else found[0]]
            by_value[name] = {value: np.hypot(margin, shift) for value, margin in own.items()}
        return cls(np.hypot(np.max(found, axis=0), shift), by_value)

    def of_rows(self, dataset: Dataset) -> np.ndarray:
        """(rows, targets): the widest that any of a row's attributes calls for."""
        unknown = np.full(len(dataset), None)
        each: list[Any] = [
            [margins.get(value, self.widest) for value in dataset.attributes.get(name, unknown)]
            for name, margins in self.by_value.items()
        ]
        return np.max(each or [np.tile(self.widest, (len(dataset), 1))], axis=0)


def _conformal(sizes: np.ndarray) -> np.ndarray:
    """The conformal quantile: the ceil(LEVEL × (n + 1))-th smallest size, or else the largest."""
    rank = int(np.ceil(round(LEVEL * (len(sizes) + 1), 9)))
    return np.asarray(np.sort(sizes, axis=0)[min(rank, len(sizes)) - 1])
