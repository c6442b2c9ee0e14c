"""What a method is told, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import content_salts, hash_rows
from unshortcut.copies import content_units
from unshortcut.folds import Folds
from unshortcut.heads import Head
from unshortcut.tasks import Classification, Regression, Task
from unshortcut.units import UNKNOWN, find_keys, join_units

_MANY_VALUES = 50
# In a regression's diagnostics: for each target, the root mean square gap within held-out pairs.
PAIR_GAP = "held_out_pair_gap"


@dataclass(frozen=True)
class PairSet:
    """Features of inputs that must get the same answer."""

    a: np.ndarray
    b: np.ndarray
    # The row of the problem that each pair was made from, or UNKNOWN. It shares that row's fold.
    source: np.ndarray
    # Pairs with equal keys share a fold, for those without a source row.
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.a)

    def differences(self) -> np.ndarray:
        return self.a.astype(np.float64) - self.b

    def deal(self, row_folds: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
        """Each pair's fold: that of its source row or, if that has none (UNKNOWN), a random one."""
        own = np.append(row_folds, UNKNOWN)[self.source]
        return np.where(own == UNKNOWN, Folds(self.keys).deal(n_folds, seed=seed), own)

    def take(self, rows: np.ndarray) -> "PairSet":
        return PairSet(self.a[rows], self.b[rows], self.source[rows], self.keys[rows])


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

    def without_attributes(self) -> "Problem":
        return replace(self, attributes=self.attributes[:, :0])

    def without_hint(self) -> "Problem":
        return replace(self.without_attributes(), pairs=None, view=None)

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
    pair_set = None
    if pairs is not None:
        a_keys, b_keys = (hash_rows(side, salts) for side in pairs)
        a_rows, b_rows = find_keys(a_keys, keys), find_keys(b_keys, keys)
        both = (a_rows != UNKNOWN) & (b_rows != UNKNOWN)
        units = join_units(units, a_rows[both], b_rows[both])
        pair_set = PairSet(*pairs, np.where(a_rows != UNKNOWN, a_rows, b_rows), a_keys)
    return Problem(
        X,
        y,
        task,
        weight,
        np.ones(n, bool) if trains is None else trains,
        np.empty((n, 0), int) if attributes is None else attributes.reshape(n, -1),
        units,
        pairs=pair_set,
        **fields,
    )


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


@dataclass(frozen=True)
class FitResult:
    """A fitted head, with what the user is told about it."""

    head: Head
    method: str
    balanced: bool = False  # whether it answers as if classes were equally common
    settings: dict[str, Any] = field(default_factory=dict)  # JSON: what was chosen
    diagnostics: dict[str, Any] = field(default_factory=dict)  # JSON: what was measured
    notes: tuple[str, ...] = ()  # what it chose and why, in plain sentences
    warnings: tuple[str, ...] = ()
    # Scores for each row from a model that did not train on it; NaN where there is none.
    held_out: np.ndarray | None = None
    row_weights: np.ndarray | None = None  # of the final fit; 0 for validation rows
    removed: np.ndarray | None = None  # orthonormal rows: the directions that the head ignores
    # Once the head's probabilities are at the real rates: added to its scores in order to answer.
    offsets: np.ndarray | None = None
    margins: np.ndarray | None = None  # FSR: held out, under the strongest feature alone

    def shifted(self, shift: np.ndarray) -> "FitResult":
        """With this added to its head's scores, and to its held-out ones."""
        held_out = None if self.held_out is None else self.held_out + shift
        return replace(self, head=self.head.shifted(shift), held_out=held_out)
