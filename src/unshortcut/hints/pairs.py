"""What every kind of pair offers: how it is made, encoded, drawn and described."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware, PairSpec, Recipe
from unshortcut.encoders.base import Encoder


@dataclass(frozen=True)
class Materials:
    """What pairs are made from, and for which encoder."""

    inputs: Inputs  # those that may be edited
    like: Inputs | None = None  # the images to borrow from, if not from `inputs`
    n_pairs: int = PairSpec.n_pairs
    labels: Mapping[int, int] = field(default_factory=dict)  # class indices, by an input's hash
    seed: int = 0
    hardware: Hardware = Hardware()
    encoder: Encoder | None = None
    image_size: int | None = None  # of edited images; None keeps each one's own

    @property
    def donor_pool(self) -> Inputs:
        return self.inputs if self.like is None else self.like

    def classes_of(self, inputs: Inputs) -> np.ndarray:
        return np.array([self.labels.get(key, UNKNOWN) for key in inputs.hashes.tolist()], int)


@dataclass(frozen=True)
class PairBatch:
    """The pairs of one source, not yet encoded."""

    source: "PairSource"
    materials: Materials
    first: Inputs
    second: Callable[[int], Any]  # makes the other side of pair i: an image, a path or a text
    keys: np.ndarray  # of the second sides; equal keys mean equal content
    rows: np.ndarray | None = None  # if edited: where each first side is in `materials.inputs`
    donors: np.ndarray | None = None  # if borrowing: where each donor is in `donor_pool`

    def __len__(self) -> int:
        return len(self.first)

    @property
    def origins(self) -> tuple[np.ndarray, np.ndarray]:
        """For each side, the hashes of the inputs that it is, or is an edited copy of."""
        return self.first.hashes, self.keys if self.rows is None else self.first.hashes

    def pair(self, index: int) -> tuple[Any, Any]:
        """Both sides, as texts or as anything that `open_image` takes."""
        return self.first.values[index], self.second(index)


class PairSource(ABC):
    """One kind of pair."""

    name: str  # in messages and in JSON
    noun: str  # what its pairs differ in; completes "The model leans on ..."
    remedy = Recipe()  # what asks a fit for these pairs, where they are not the user's own files
    notes: tuple[str, ...] = ()  # what was understood in reading it
    borrows = False  # whether it takes something from another image, the donor
    likeness = ""  # if its pictures only resemble what is encoded: why
    training_note = ""  # if a network that trains on its pictures gets something else: what

    @abstractmethod
    def make(self, materials: Materials) -> PairBatch:
        """Choose the pairs. Content and the seed decide, never an input's position."""

    @abstractmethod
    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        """The features of the first sides and of the second."""

    def describe(self, batch: PairBatch) -> str | None:
        """What was made, as a sentence without its full stop."""
        return None

    def pictures(self, batch: PairBatch) -> list[tuple[Any, Any]]:
        """Every pair, for a network to train on."""
        return [batch.pair(index) for index in range(len(batch))]


@dataclass(frozen=True)
class MadePairs:
    """Batches of pairs, and the features of their first sides (`a`) and second (`b`), in order."""

    batches: tuple[PairBatch, ...]
    a: np.ndarray
    b: np.ndarray

    @property
    def edited(self) -> list[PairBatch]:
        """The batches that edits made, as opposed to those that were given."""
        return [batch for batch in self.batches if batch.rows is not None]

    @property
    def notes(self) -> list[str]:
        return [f"{note}." for batch in self.batches if (note := batch.source.describe(batch))]
