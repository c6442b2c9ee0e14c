"""What the edits share: which inputs are edited, under which cache keys, and their encoding."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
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
_CANDIDATES_A_PAIR = 4  # images: a matched edit may leave whole classes as they are
_AT_ONCE = 100  # candidates, since judging one may cost a pass through a network
_VERSION = 3  # part of each cache key: raise it when an edit changes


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

    def variants(
        self, originals: Inputs, donors: Inputs, turn: int, materials: Materials
    ) -> np.ndarray:
        """For each candidate, a hash of what else decides its pixels; 0 if it is not to be made."""
        return mix(mix(np.full(len(donors), turn + 1)) + donors.hashes * np.uint64(self.borrows))

    def make(self, materials: Materials) -> PairBatch:
        inputs, pool = materials.inputs, materials.donor_pool
        identity = hash_bytes(repr((_VERSION, *self.cache_identity(), materials.seed)).encode())
        found: dict[int, tuple[int, int]] = {}
        for rows, donors, turn in self._candidates(materials):
            variants = self.variants(inputs.take(rows), pool.take(donors), turn, materials)
            keys = mix(inputs.hashes[rows] + variants, identity)
            for at in np.flatnonzero(variants):
                found.setdefault(int(keys[at]), (rows[at], donors[at]))
            if len(found) >= materials.n_pairs:
                break
        keys = np.array([*found][: materials.n_pairs], np.uint64)
        rows, donors = np.array([*found.values()][: len(keys)], int).reshape(-1, 2).T
        originals = inputs.take(rows)
        edited = self.editor(originals, pool.take(donors), keys, materials)
        return PairBatch(
            self, materials, originals, edited, keys, rows, donors if self.borrows else None
        )

    def _candidates(self, materials: Materials) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Rows and their donors, with how often those rows came before.

        A donor is of another class, so that what it lends breaks any tie to the label.
        """
        n_pairs, seed = materials.n_pairs, materials.seed
        rows = class_by_class(materials.inputs, materials)[: _CANDIDATES_A_PAIR * n_pairs]
        donors, classes = rows[: max(n_pairs, 2)], materials.classes_of(materials.inputs)
        if materials.like is not None:
            donors = shuffled(materials.like, seed)[:n_pairs]
        elif self.borrows and len(rows) < 2:
            raise UnshortcutError(
                f"--ignore {self.name} borrows from another image, and there is none. "
                "Give more images, or a folder of them with --like."
            )
        for turn in range(_MOST_EDITS_OF_ONE_INPUT):
            lenders, usable = np.empty_like(rows), np.ones(len(rows), bool)
            for at, label in enumerate(labels := np.unique(classes[rows])):
                members, others = classes[rows] == label, donors
                if materials.like is None and (differs := classes[donors] != label).any():
                    others = donors[differs]
                first = at * len(donors) // len(labels) + turn + 1  # or all would share a few
                lenders[members] = others[(first + np.arange(members.sum())) % len(others)]
                usable[members] = turn < len(others) or not self.borrows
            if self.borrows and materials.like is None:
                usable &= lenders != rows
            for start in range(0, usable.sum(), _AT_ONCE):
                part = np.flatnonzero(usable)[start : start + _AT_ONCE]
                yield rows[part], lenders[part], turn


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
            images = [before_resizing(side.values[index], materials.image_size) for side in sides]
            edited = self.function(*images, np.random.default_rng(keys[index]))
            return open_image(edited, materials.image_size)

        return edited


def shuffled(inputs: Inputs, seed: int) -> np.ndarray:
    """One row for each distinct content, in an order that the content and the seed decide."""
    return np.unique(mix(inputs.hashes, seed), return_index=True)[1]


def class_by_class(inputs: Inputs, materials: Materials) -> np.ndarray:
    """As `shuffled`, with the classes taking turns, so that a rare one gets its share."""
    rows = shuffled(inputs, materials.seed)
    classes = pd.Series(materials.classes_of(inputs)[rows])
    return rows[np.argsort(classes.groupby(classes).cumcount().to_numpy(), kind="stable")]


def before_resizing(item: Any, image_size: int | None) -> Image.Image:
    """In its own shape and size, where a real cue arises. A huge one is shrunk, for speed."""
    image = open_image(item)
    if image_size and (factor := min(image.size) // (2 * image_size)) > 1:
        return image.reduce(factor)
    return image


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
