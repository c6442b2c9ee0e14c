"""What a method is told, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.duplicates import content_units
from unshortcut.core.folds import UNKNOWN, Folds, find_keys, join_units
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.classification import Classification
from unshortcut.core.tasks.regression import Regression
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import content_salts, hash_rows

_MANY_VALUES = 50


@dataclass(frozen=True)
class PairSet:
    """Features of inputs that must get the same answer."""

    a: np.ndarray
    b: np.ndarray
    # The row of the problem that each pair was made from, or UNKNOWN. It shares that row's fold.
    source: np.ndarray
    # Pairs with equal keys share a fold, for those without a source row.
    keys: np.ndarray
    kinds: np.ndarray  # for each pair, the index of the edit or the file that it came from
    join_rows: bool = False  # whether most are of two different rows of the problem

    def __len__(self) -> int:
        return len(self.a)

    def differences(self) -> np.ndarray:
        return self.a.astype(np.float64) - self.b

    def held_out(
        self, held_rows: np.ndarray, in_folds: np.ndarray, fold: int, n_folds: int, seed: int
    ) -> np.ndarray:
        """A mask of the pairs that go with this fold's rows. `in_folds` masks those of any fold."""
        sources = np.where(in_folds[self.source], self.source, UNKNOWN)
        return Folds(self.keys).held_pairs(sources, held_rows, fold, n_folds, seed)

    def take(self, rows: np.ndarray) -> "PairSet":
        return PairSet(
            self.a[rows],
            self.b[rows],
            self.source[rows],
            self.keys[rows],
            self.kinds[rows],
            self.join_rows,
        )


@dataclass(frozen=True)
class Problem:
    """Training and validation rows as arrays. Test rows never get here."""

    X: np.ndarray  # unscaled, of any float type, perhaps memory-mapped; never changed
    y: np.ndarray  # in the task's form, such as class indices
    task: Task
    weight: np.ndarray  # positive
    trains: np.ndarray  # False for a validation row, which may only choose settings
    attributes: np.ndarray  # (rows, attributes) of value indices, UNKNOWN where missing
    units: np.ndarray  # uint64 keys from content or names; equal keys stay in one fold
    pairs: PairSet | None = None
    order: np.ndarray | None = None  # if set, folds are stretches of it
    view: np.ndarray | None = None  # weak features of the same rows, for FSR
    surroundings: np.ndarray | None = None  # the same, of images with their middle painted out
    seed: int = 0
    # A number of folds or a list of (train, held) indices, in place of five folds by content.
    # "validation" is one fold: train on the training rows, and hold out the validation rows.
    cv: Any = None
    is_table: bool = False  # each column has its own meaning, unlike a spectrum's or an embedding's
    categories: Sequence[slice] = ()  # runs of one-hot features that each stand for one column
    # Only for messages.
    attribute_names: Sequence[str] = ()
    value_names: Sequence[Sequence[str]] = ()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def folds(self) -> Folds:
        return Folds(self.units, self.order)

    @property
    def n_classes(self) -> int:
        return len(self.task.classes)

    @property
    def has_attribute(self) -> bool:
        return bool((self.attributes != UNKNOWN).any())

    @property
    def pair_sides(self) -> tuple[np.ndarray, ...]:
        return () if self.pairs is None else (self.pairs.a, self.pairs.b)

    def class_name(self, index: int) -> str:
        return str(self.task.classes[index])

    def attribute_name(self, index: int) -> str:
        return self.attribute_names[index] if self.attribute_names else "attribute"

    def group_name(self, label: int, attribute: int, value: int) -> str:
        value_name = self.value_names[attribute][value] if self.value_names else value
        return f"{self.class_name(label)}, {self.attribute_name(attribute)}={value_name}"

    def with_pairs(
        self,
        a: np.ndarray,
        b: np.ndarray,
        a_keys: np.ndarray,
        b_keys: np.ndarray,
        keys: np.ndarray,
        kinds: np.ndarray | None = None,
    ) -> "Problem":
        """With these pairs, each tied to any row whose key it has. Rows of a pair share a unit."""
        a_rows, b_rows = find_keys(a_keys, keys), find_keys(b_keys, keys)
        both = (a_rows != UNKNOWN) & (b_rows != UNKNOWN)
        kinds = np.zeros(len(a), int) if kinds is None else kinds
        join_rows = bool(2 * (both & (a_rows != b_rows)).sum() > len(a))
        pairs = PairSet(a, b, np.where(a_rows != UNKNOWN, a_rows, b_rows), a_keys, kinds, join_rows)
        return replace(self, pairs=pairs, units=join_units(self.units, a_rows[both], b_rows[both]))

    def without_attributes(self) -> "Problem":
        return replace(self, attributes=self.attributes[:, :0])

    def without_hint(self) -> "Problem":
        return replace(self.without_attributes(), pairs=None, view=None, surroundings=None)

    def take(self, rows: np.ndarray) -> "Problem":
        """The rows with these indices. Every pair is kept."""
        pairs = self.pairs
        if pairs is not None:
            position = np.full(len(self) + 1, UNKNOWN)
            position[rows] = np.arange(len(rows))
            pairs = replace(pairs, source=position[pairs.source])
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            weight=self.weight[rows],
            trains=self.trains[rows],
            attributes=self.attributes[rows],
            units=self.units[rows],
            order=None if self.order is None else self.order[rows],
            pairs=pairs,
            view=None if self.view is None else self.view[rows],
            surroundings=None if self.surroundings is None else self.surroundings[rows],
        )


def make_problem(
    X: np.ndarray,
    y: np.ndarray,
    *,
    task: Task | None = None,
    weight: np.ndarray | None = None,
    trains: np.ndarray | None = None,
    attributes: np.ndarray | None = None,
    units: np.ndarray | None = None,
    pairs: tuple[np.ndarray, np.ndarray] | None = None,
    **fields: Any,
) -> Problem:
    """Fill in the defaults of a `Problem`. Pairs are tied to the rows that they repeat.

    Without a task, a flat `y` holds class indices and one with columns holds targets.
    """
    n = len(y)
    if task is None:
        task = Classification(tuple(range(y.max() + 1))) if y.ndim == 1 else Regression()
    weight = np.ones(n) if weight is None else weight
    salts = content_salts(X, weight)
    keys = hash_rows(X, salts)
    units = content_units(X, keys, y) if units is None else units
    trains = np.ones(n, bool) if trains is None else trains
    attributes = np.empty((n, 0), int) if attributes is None else attributes.reshape(n, -1)
    problem = Problem(X, y, task, weight, trains, attributes, units, **fields)
    if pairs is None:
        return problem
    return problem.with_pairs(*pairs, hash_rows(pairs[0], salts), hash_rows(pairs[1], salts), keys)


def attribute_codes(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `Problem` that describe these attributes. None and NaN are missing."""
    codes, value_names = [], []
    for name, values in columns.items():
        code, names = pd.factorize(
            pd.Series(values, dtype=object).map(str, na_action="ignore"), sort=True
        )
        if len(names) > max(_MANY_VALUES, len(values) / 4):
            raise UnshortcutError(
                f"{name} has {len(names):,} different values in {len(values):,} rows, too many to "
                "form groups. Bin it if it is a measurement; if it is an id, it is a unit."
            )
        codes.append(code)
        value_names.append(list(names))
    if not codes:
        return {}
    return {
        "attributes": np.stack(codes, axis=1),
        "attribute_names": list(columns),
        "value_names": value_names,
    }
