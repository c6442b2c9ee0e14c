"""What the edits share: which inputs are edited, under which cache keys, and their encoding."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from unshortcut.core.inputs import Inputs, TextInputs
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder
from unshortcut.hints.pairs import Materials, PairBatch, PairSource
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import hash_bytes, mix
from unshortcut.utils.messages import progress

_MOST_EDITS_OF_ONE_INPUT = 10
_VERSION = 1  # part of each cache key: raise it when an edit changes


class Edit(PairSource):
    """Pairs of an input and an edited copy of it."""

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        originals = encoder.encode(batch.first)
        if isinstance(batch.first, TextInputs):
            return originals, encoder.encode(TextInputs.of(map(batch.second, range(len(batch)))))
        return originals, encoder.encode_images(
            f"Encoding {self.name} pairs", batch.keys, batch.second
        )

    def describe(self, batch: PairBatch) -> str:
        n_inputs = len(np.unique(batch.first.hashes))
        note = f"Made {len(batch):,} {self.name} pairs from {n_inputs:,} {batch.first.noun}"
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
        self.remedy = Recipe.of(ignore=(name,))

    @abstractmethod
    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        """A function that makes edited image i. Its randomness must come from `keys[i]`."""

    def cache_identity(self) -> tuple[str, Any]:
        """A name and settings that decide the edited pixels. They go into the cache keys."""
        return self.name, False

    def with_own_keys(self, keys: np.ndarray, originals: Inputs, donors: Inputs) -> np.ndarray:
        """The cache keys, with whatever else decides the pixels, such as a mask."""
        return keys

    def make(self, materials: Materials) -> PairBatch:
        inputs, pool = materials.inputs, materials.donor_pool
        rows, turns, donors = self._choose(materials)
        name, settings = self.cache_identity()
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
    """An edit by `function(image, rng)` or, if it borrows, by `function(image, donor, rng)`.

    `noun` completes "The model leans on ...".
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Image.Image],
        noun: str | None = None,
        *,
        borrows: bool = False,
    ) -> None:
        super().__init__(name, noun, borrows=borrows)
        self.function = function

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


class FunctionEdit(Edit):
    """The function gets a text, or an image at its full size, and returns an edited copy."""

    def __init__(self, function: Callable) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.noun, self.remedy = f"what {self.name} changes", Recipe.of(ignore=(function,))

    def make(self, materials: Materials) -> PairBatch:
        inputs = materials.inputs

        def apply(row: int, turn: int) -> str | Image.Image | None:
            if isinstance(inputs, TextInputs):
                return self._edited_text(inputs.values[row])
            return self._edited_image(open_image(inputs.values[row]), materials.image_size)

        batch = distinct_results(self, materials, shuffled(inputs, materials.seed), apply)
        if not len(batch):
            raise UnshortcutError(
                f"The edit {self.name} changed none of the inputs, so it makes no pairs. "
                "It must return an edited copy."
            )
        return batch

    def _edited_text(self, text: str) -> str | None:
        result = self._call(text, str, "a string")
        return None if result == text else result

    def _edited_image(self, image: Image.Image, size: int | None) -> Image.Image | None:
        result = self._call(image.copy(), Image.Image, "a Pillow image")
        unchanged = np.array_equal(np.asarray(open_image(result)), np.asarray(image))
        return None if unchanged else open_image(result, size)

    def _call(self, original: Any, wanted: type, in_words: str) -> Any:
        result = self.function(original)
        if not isinstance(result, wanted):
            raise UnshortcutError(
                f"The edit {self.name} returned {type(result).__name__}. It must return {in_words}."
            )
        return result
