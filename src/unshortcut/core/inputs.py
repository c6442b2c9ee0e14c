"""What an encoder turns into features: a class for each kind of input.

`ImageInputs` is in `data/images.py`, beside the code that decodes pictures.
"""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from unshortcut.utils.errors import listing
from unshortcut.utils.hashing import hash_bytes, hash_rows, mix

Kind = Literal["image", "text", "table", "array"]
PAIR_SEPARATOR = " \u241e "  # between a row's two texts: printable, and neither word nor space
_EXCERPT = 280  # characters
_CELLS_SHOWN = 6


class Inputs(ABC):
    kind: ClassVar[Kind]  # as a model file names it
    noun: ClassVar[str]  # in messages
    # Tables and arrays. They need no network, and two cases can have equal rows by chance.
    is_tabular: ClassVar[bool] = False
    batch_size: ClassVar[int]  # how many a user's model is given at once

    def __init__(self, values: Any, hashes: np.ndarray) -> None:
        self.values = values
        self.hashes = hashes  # uint64, of the content alone: never of a name, a label or a position

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.values[rows], self.hashes[rows])

    def item(self, row: int, image_size: int | None = None) -> Any:
        """One input, as a user's function gets it."""
        return self.values[row]

    def batch(self) -> Any:
        """All of them, as a user's model gets them."""
        return [self.item(row) for row in range(len(self))]

    @abstractmethod
    def preview(self, row: int, columns: Sequence[str] = ()) -> Any:
        """What a page shows of a row: a picture, an excerpt, or these cells by name."""

    def describe(self, columns: Sequence[str]) -> str:
        """For the summary of what was read. `columns` are those that they came from."""
        return self.noun + f" ({listing(columns)})" * bool(columns)

    def hashed_tag(self, name: str) -> list[str | None]:
        """A hash of each one's value for this DICOM tag. Only image files have any."""
        return []

    @property
    def cache_keys(self) -> np.ndarray:
        """Keys that differ wherever a user's function could tell two inputs apart."""
        return self.hashes

    @property
    def lengths(self) -> np.ndarray | None:
        """By which to sort inputs into batches, so that little is padding."""
        return None

    @property
    def columns(self) -> pd.DataFrame:
        """The inputs that have column names. Only a table has any."""
        return pd.DataFrame()

    def files(self) -> list[Any]:
        """The files that they are read from."""
        return []


class TextInputs(Inputs):
    """`values` is an object array of strings."""

    kind, noun, batch_size = "text", "texts", 32

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        values = object_array(unicodedata.normalize("NFC", text) for text in texts)
        # Spacing is left out of the hash, because it changes with the file's format.
        return cls(values, _text_keys(" ".join(text.split()) for text in values))

    def preview(self, row: int, columns: Sequence[str] = ()) -> str:
        return excerpt(self.values[row])

    @property
    def cache_keys(self) -> np.ndarray:
        return _text_keys(self.values)

    @property
    def lengths(self) -> np.ndarray:
        return np.array([*map(len, self.values)])


class ArrayInputs(Inputs):
    """`values` is a matrix of features, whose columns are called "feature 0", "feature 1", ..."""

    kind: ClassVar[Kind] = "array"
    noun, batch_size, is_tabular = "an array of features", 4096, True

    def batch(self) -> Any:
        return self.values

    def preview(self, row: int, columns: Sequence[str] = ()) -> dict[str, Any]:
        return {name: float(self.values[row, _place(name)]) for name in columns[:_CELLS_SHOWN]}

    def describe(self, columns: Sequence[str]) -> str:
        return f"{width:,} features" if (width := self.values.shape[1]) else ""

    def matrix(self) -> np.ndarray:
        """Every cell as a number, such that equal cells have equal numbers."""
        return self.values

    def some_columns(self, places: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.values[:, places], columns=[f"feature {at}" for at in places])

    def with_cells(self, cells: Mapping[str, Any]) -> "ArrayInputs":
        """A copy in which these columns hold these values. It keeps the rows' hashes."""
        values = np.array(self.values, float)
        for name, cell in cells.items():
            values[:, _place(name)] = cell
        return ArrayInputs(values, self.hashes)


class TableInputs(ArrayInputs):
    """Named columns, held as arrays: a call to pandas takes longer than the work on one row.

    The frame of `values`, and the `hashes`, are made when they are first asked for.
    """

    kind, noun = "table", "a table of numbers and categories"

    def __init__(
        self,
        numeric: Sequence[str],
        numbers: np.ndarray,  # (rows, numeric) of floats, with NaN
        categories: Mapping[str, np.ndarray],  # of str, with None
        index: pd.Index | None = None,
    ) -> None:
        self.numeric, self.numbers, self.categories = tuple(numeric), numbers, categories
        self.index = pd.RangeIndex(len(numbers)) if index is None else index

    @classmethod
    def of(cls, frame: pd.DataFrame, numeric: Sequence[str], categorical: Sequence[str]) -> Self:
        categories = {name: frame[name].to_numpy(object, na_value=None) for name in categorical}
        return cls(numeric, frame[list(numeric)].to_numpy(float), categories, frame.index)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def values(self) -> pd.DataFrame:
        names = pd.Index(self.numeric, dtype=object)
        numbers = pd.DataFrame(self.numbers, self.index, names, copy=False)
        return pd.concat([numbers, pd.DataFrame(self.categories, self.index, dtype=object)], axis=1)

    @cached_property
    def hashes(self) -> np.ndarray:  # type: ignore[override]
        salts = np.array([hash_bytes(name.encode()) for name in self.numeric], np.uint64)
        keys = hash_rows(self.numbers, salts)
        for name, values in self.categories.items():
            codes, distinct = pd.factorize(values)
            cell_keys = [hash_bytes(f"{name}\0{value}".encode()) for value in (*distinct, "")]
            keys += mix(np.array(cell_keys, np.uint64))[codes]
        return keys

    @property
    def columns(self) -> pd.DataFrame:
        return self.values

    def take(self, rows: np.ndarray) -> Self:
        categories = {name: values[rows] for name, values in self.categories.items()}
        part = type(self)(self.numeric, self.numbers[rows], categories, self.index[rows])
        part.hashes = self.hashes[rows]
        return part

    def item(self, row: int, image_size: int | None = None) -> pd.Series:
        return self.values.iloc[row]

    def preview(self, row: int, columns: Sequence[str] = ()) -> dict[str, Any]:
        cells = self.item(row)
        return {name: cells[name] for name in list(columns or cells.index)[:_CELLS_SHOWN]}

    def describe(self, columns: Sequence[str]) -> str:
        kinds = {"numeric": self.numeric, "categorical": tuple(self.categories)}
        return "; ".join(
            f"{len(names):,} {kind} ({listing(names, 15)})"
            for kind, names in kinds.items()
            if names
        )

    def numbers_of(self, names: Sequence[str]) -> np.ndarray:
        if tuple(names) == self.numeric:
            return self.numbers
        position = {name: at for at, name in enumerate(self.numeric)}
        return self.numbers[:, [position[name] for name in names]]

    def matrix(self) -> np.ndarray:
        place = {name: at for at, name in enumerate(sorted([*self.numeric, *self.categories]))}
        cells = np.empty((len(self), len(place)), np.float32, order="F")
        cells[:, [place[name] for name in self.numeric]] = self.numbers
        for name, values in self.categories.items():
            cells[:, place[name]] = pd.factorize(values)[0]
        return cells

    def some_columns(self, places: np.ndarray) -> pd.DataFrame:
        return self.values.iloc[:, places]

    def with_cells(self, cells: Mapping[str, Any]) -> "TableInputs":
        frame = self.values.copy()
        for name, cell in cells.items():
            frame[name] = pd.Series(cell, frame.index, frame[name].dtype)
        changed = TableInputs.of(frame, self.numeric, list(self.categories))
        changed.hashes = self.hashes
        return changed


def excerpt(text: str, around: int = 0) -> str:
    start = max(0, around - _EXCERPT // 2)
    end = start + _EXCERPT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def object_array(items: Iterable[Any]) -> np.ndarray:
    """One entry an item: `np.array` would unpack Pillow images into pixels."""
    return np.fromiter(items, dtype=object)


def _text_keys(texts: Iterable[str]) -> np.ndarray:
    return np.array([hash_bytes(text.encode(errors="surrogatepass")) for text in texts], np.uint64)


def _place(name: str) -> int:
    return int(name.removeprefix("feature "))
