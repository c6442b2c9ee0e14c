"""What the edits share: which inputs are edited, under which cache keys, and their encoding."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import hash_bytes, mix
from unshortcut._progress import progress
from unshortcut.data import Inputs, image_inputs, open_image, text_inputs
from unshortcut.encoders.base import Encoder
from unshortcut.pairs.source import Materials, PairBatch, PairSource

_MOST_EDITS_OF_ONE_INPUT = 10
_VERSION = 1  # part of each cache key: raise it when an edit changes


class Edit(PairSource):
    """Pairs of an input and an edited copy of it."""

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        originals = encoder.encode(batch.first)
        if batch.first.kind == "text":
            return originals, encoder.encode(self.second_sides(batch, np.arange(len(batch))))
        return originals, encoder.encode_images(
            f"Encoding {self.name} pairs", batch.keys, batch.second
        )

    def second_sides(self, batch: PairBatch, some: np.ndarray) -> Inputs:
        as_inputs = text_inputs if batch.first.kind == "text" else image_inputs
        return as_inputs(map(batch.second, some))

    def describe(self, batch: PairBatch) -> str:
        n_inputs = len(np.unique(batch.first.hashes))
        note = f"Made {len(batch):,} {self.name} pairs from {n_inputs:,} {batch.first.kind}s"
        borrowed = self.borrows and batch.materials.like is not None
        return f"{note}, borrowing from the --like images" if borrowed else note

    def pictures(self, batch: PairBatch) -> list[tuple[Any, Any]]:
        pairs = []
        with progress("Editing images", len(batch)) as advance:
            for index in range(len(batch)):
                pairs.append(batch.pair(index))
                advance(1)
        return pairs


class ImageEdit(Edit):
    """An edit that `--ignore` names. Its pairs are keyed before they are made, and so cached."""

    def __init__(self, name: str, noun: str | None = None, *, borrows: bool = False) -> None:
        self.name, self.noun, self.borrows = name, noun or f"what {name} changes", borrows
        self.flags = ("--ignore", name)

    @abstractmethod
    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        """A function that makes edited image i. Its randomness must come from `keys[i]`."""

    def recipe(self) -> tuple[str, Any]:
        """A name and settings that decide the edited pixels. They go into the cache keys."""
        return self.name, False

    def with_own_keys(self, keys: np.ndarray, originals: Inputs, donors: Inputs) -> np.ndarray:
        """The cache keys, if more than the recipe and the two images decides the pixels."""
        return keys

    def make(self, materials: Materials) -> PairBatch:
        inputs, pool = materials.inputs, materials.donor_pool
        rows, turns, donors = self._choose(materials)
        name, settings = self.recipe()
        identity = repr((_VERSION, name, materials.seed, settings))
        keys = mix(inputs.hashes[rows] + mix(turns), hash_bytes(identity.encode()))
        if self.borrows:
            keys = mix(keys + pool.hashes[donors])
        originals, lenders = inputs.take(rows), pool.take(donors)
        keys = self.with_own_keys(keys, originals, lenders)
        edited = self.editor(originals, lenders, keys, materials)
        return PairBatch(
            self, materials, originals, edited, keys, rows, donors if self.borrows else None
        )

    def _choose(self, materials: Materials) -> tuple[np.ndarray, ...]:
        """For each pair: its input, how often that was edited before, and its donor."""
        rows = shuffled(materials.inputs, materials.seed)[: materials.n_pairs]
        donors = shuffled(materials.donor_pool, materials.seed)[: max(materials.n_pairs, 2)]
        n_turns = _MOST_EDITS_OF_ONE_INPUT
        if self.borrows:
            n_turns = min(n_turns, len(donors) - (materials.like is None))
        if n_turns < 1:
            raise UnshortcutError(
                f"--ignore {self.name} borrows from another image, and there is none. "
                "Give more images, or a folder of them with --like."
            )
        turn, place = np.divmod(np.arange(min(materials.n_pairs, n_turns * len(rows))), len(rows))
        return rows[place], turn, donors[(place + turn + 1) % len(donors)]


class PixelEdit(ImageEdit):
    """An edit by `function(image, rng)` or, if it borrows, by `function(image, donor, rng)`."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Image.Image],
        noun: str | None = None,
        *,
        borrows: bool = False,
        adds_cue: bool = False,
    ) -> None:
        super().__init__(name, noun, borrows=borrows)
        self.function, self.adds_cue = function, adds_cue

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        sides = (originals, donors) if self.borrows else (originals,)

        def edited(index: int) -> Image.Image:
            images = [open_image(side.values[index], materials.image_size) for side in sides]
            return self.function(*images, np.random.default_rng(keys[index]))

        return edited


def shuffled(inputs: Inputs, seed: int) -> np.ndarray:
    """One row for each distinct content, in an order that the content and the seed decide."""
    return np.unique(mix(inputs.hashes, seed), return_index=True)[1]


def distinct_results(
    source: Edit, materials: Materials, rows: np.ndarray, apply: Callable[[int, int], Any]
) -> PairBatch:
    """The first distinct results of `apply(row, turn)`, which gives None for "unchanged"."""
    found: dict[tuple[int, int], Any] = {}
    for row, turn in _while_growing(rows, found):
        if (result := apply(row, turn)) is not None:
            content = ascii(result).encode() if isinstance(result, str) else result.tobytes()
            found[row, hash_bytes(content)] = result
        if len(found) == materials.n_pairs:
            break
    edited = np.array([row for row, _ in found], int)
    keys = np.array([key for _, key in found], np.uint64)
    results = list(found.values())
    return PairBatch(
        source, materials, materials.inputs.take(edited), results.__getitem__, keys, edited
    )


def _while_growing(rows: np.ndarray, found: dict) -> Iterator[tuple[int, int]]:
    """Go over the rows again and again, while that adds to `found`."""
    for turn in range(_MOST_EDITS_OF_ONE_INPUT):
        count = len(found)
        yield from ((row, turn) for row in rows.tolist())
        if len(found) == count:
            return
