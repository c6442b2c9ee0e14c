"""What every reader returns, and what a model remembers of it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut.folds import Folds
from unshortcut.specs import Roles
from unshortcut.tasks import Task, make_task

Kind = Literal["image", "text", "table", "array"]
TRAIN, VAL, TEST = 0, 1, 2
SPLIT_NAMES = ("train", "val", "test")
UNLABELLED = -1
PAIR_SEPARATOR = " \u241e "  # between a row's two texts: printable, and neither word nor space


@dataclass(frozen=True)
class ColumnFormat:
    """How a column of the training data wrote its numbers or its dates."""

    decimal: str = "."
    thousands: str | None = None  # the point or comma between thousands, if the column had one
    fractions: bool = True  # whether any number was not whole
    digits: tuple[int, int] = (1, 1)  # the fewest and the most before the decimal mark
    dates: str | None = None  # "ISO8601", "clock" or a pattern such as "%m/%d/%Y"; else numbers
    bounds: bool = False  # whether a cell such as <0.5 is read as 0.5


@dataclass(frozen=True)
class Schema:
    """What a model remembers, as JSON, in order to read later data the same way."""

    kind: Kind
    roles: Roles  # as resolved, with inferred columns filled in
    classes: tuple[Any, ...] = ()  # str, int, float or bool, sorted; empty for regression
    numeric: tuple[str, ...] = ()  # a table's input columns, by type
    categorical: tuple[str, ...] = ()
    width: int = 0  # an array's number of columns
    columns: tuple[str, ...] = ()  # all of a table's, in order, to place those of a headerless file
    # By numeric input, code or target. A model of format 1 has none, and each file shows its own.
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict, hash=False)
    # By name, the fitted state of each attribute that is a rule and not a column.
    rules: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)
    # The values that are black and white in images of more than eight bits, if the fit had any.
    pixel_range: tuple[float, float] | None = None
    label_names: tuple[str, ...] = ()  # for multilabel, where there are no classes
    # By label or column of labels: the cell, "blank" or "-1", that stands for no.
    implied_no: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def input_columns(self) -> tuple[str, ...]:
        if self.kind == "table":
            return (*self.numeric, *self.categorical)
        return () if self.kind == "array" else self.roles.inputs

    @property
    def layouts(self) -> list[list[str]]:
        """What a file without a header may hold: every column, all but the label, or the inputs."""
        inputs = set(self.input_columns)
        return [
            list(self.columns),
            [name for name in self.columns if name not in self.roles.label],
            [name for name in self.columns if name in inputs],
        ]

    @property
    def task(self) -> Task:
        return make_task(self.roles.task, self.classes, self.label_names or self.roles.label)


@dataclass(frozen=True)
class Inputs:
    """The things that an encoder turns into features.

    `values` is, by kind: an object array of what `open_image` takes; an object array of strings;
    a frame of the input columns (float with NaN, or str with None); a two-dimensional array.
    """

    kind: Kind
    values: Any
    hashes: np.ndarray  # uint64, of the content alone: never of a name, a label or a position

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, rows: np.ndarray) -> "Inputs":
        values = self.values.iloc[rows] if self.kind == "table" else self.values[rows]
        return Inputs(self.kind, values, self.hashes[rows])


@dataclass(frozen=True)
class Pairs:
    """Inputs that must get the same answer: `a[i]` and `b[i]`."""

    a: Inputs
    b: Inputs
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """Rows with their roles. Every array has one entry a row, in the order of the file."""

    schema: Schema
    inputs: Inputs
    names: np.ndarray  # how a message points at a row: a relative path, or "line 12"
    # Indices into `schema.classes`, or UNLABELLED. For regression, (rows, targets) with NaN.
    # For multilabel, (rows, labels) of 1, 0 or UNLABELLED.
    y: np.ndarray
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)  # str, or None if missing
    split: np.ndarray | None = None  # TRAIN, VAL or TEST
    unit: np.ndarray | None = None  # str, or None for a row that is a unit of its own
    pair_id: np.ndarray | None = None  # str, or None if missing
    other_columns: pd.DataFrame | None = None  # a table's columns that are not inputs
    notes: tuple[str, ...] = ()  # what was understood, counted, merged or skipped
    folder: Path = Path()  # where the table's relative paths start
    weight: np.ndarray | None = None  # in a sample: the rows that each stands for, or 0
    unit_is_inferred: bool = False  # so that --random-split would do without it
    folds: Folds | None = None  # how the rows are divided, once `splitting` has chosen

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labelled(self) -> np.ndarray:
        return self.schema.task.labelled(self.y)

    @property
    def caveats(self) -> list[str]:
        """What every report must say of how the attributes were made."""
        states = (self.schema.rules.get(name, {}) for name in self.attributes)
        return [state["caveat"] for state in states if "caveat" in state]

    def within(self, *splits: int) -> np.ndarray:
        """A mask of the rows in these splits. With no split, every row is a training row."""
        return np.isin(np.full(len(self), TRAIN) if self.split is None else self.split, splits)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The given rows, by index or by mask."""

        def cut(column: np.ndarray | None) -> np.ndarray | None:
            return None if column is None else column[rows]

        return replace(
            self,
            inputs=self.inputs.take(rows),
            names=self.names[rows],
            y=self.y[rows],
            attributes={name: values[rows] for name, values in self.attributes.items()},
            split=cut(self.split),
            unit=cut(self.unit),
            pair_id=cut(self.pair_id),
            weight=cut(self.weight),
            folds=self.folds and self.folds.take(rows),
            other_columns=None if self.other_columns is None else self.other_columns.iloc[rows],
        )


def schema_to_json(schema: Schema) -> dict[str, Any]:
    names = tuple(map(str, schema.roles.attribute))  # a function is stored by its name alone
    plain = replace(schema, roles=replace(schema.roles, attribute=names), rules={}, formats={})
    stored = _retyped(asdict(plain), tuple, list) | {"rules": dict(schema.rules)}
    # A wide table has thousands of formats, and few different ones.
    written = {form: _retyped(asdict(form), tuple, list) for form in set(schema.formats.values())}
    stored["formats"] = {name: written[form] for name, form in schema.formats.items()}
    for name in ("exact_labels", "time", "random_split", "keep"):
        if not stored["roles"][name]:
            del stored["roles"][name]
    for name in ("rules", "pixel_range"):
        if not stored[name]:
            del stored[name]
    if not schema.label_names:
        del stored["label_names"], stored["implied_no"]
    for name in ("encoding", "separator", "root", "categorical"):  # needed by one run alone
        del stored["roles"][name]
    return stored


def schema_from_json(stored: dict[str, Any]) -> Schema:
    try:
        fields = _retyped(stored | {"formats": {}}, list, tuple) | {
            "rules": stored.get("rules", {})
        }
        fields["roles"] = Roles(**fields["roles"])
        for name, form in stored.get("formats", {}).items():
            fields["formats"][name] = ColumnFormat(**form | {"digits": tuple(form["digits"])})
        return Schema(**fields)
    except (AttributeError, KeyError, TypeError) as error:
        raise UnshortcutError(
            f"The model's description of its data cannot be read ({error}). "
            "Upgrade unshortcut, or fit the model again."
        ) from error


def object_array(items: Iterable[Any]) -> np.ndarray:
    """One entry an item: `np.array` would unpack Pillow images into pixels."""
    return np.fromiter(items, dtype=object)


def _retyped(fields: dict[str, Any], old: type, new: type) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return _retyped(value, old, new)
        return new(value) if isinstance(value, old) else value

    return {name: convert(value) for name, value in fields.items()}
