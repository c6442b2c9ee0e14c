"""Which inputs are edited and how. Content and the seed decide, never a position."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError, listing, suggestion
from unshortcut._hashing import hash_bytes, mix
from unshortcut.data.dataset import Inputs
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder
from unshortcut.pairs.edits import background, pixels
from unshortcut.pairs.edits.terms import Swapper
from unshortcut.specs import Hardware

IMAGE_EDITS = (
    *("background", "color", "lighting", "style", "fourier", "tangent-fourier"),
    *("strong", "blur", "noise", "jpeg"),
)
WITH_DONOR = ("background", "style", "fourier", "tangent-fourier")
_MOST_EDITS_OF_ONE_INPUT = 10
_RECIPES = 1  # part of each cache key: raise it when an edit changes


@dataclass(frozen=True)
class Edited:
    """One kind of edit, applied to some inputs."""

    kind: str
    source: np.ndarray  # indices into the inputs
    keys: np.ndarray  # uint64; equal keys mean equal results
    after: Callable[[int], Any]  # makes result i
    donor: Callable[[int], Image.Image] | None = None
    lender: np.ndarray | None = None  # for a background: the index of the image that gave it


@dataclass(frozen=True)
class Planner:
    inputs: Inputs
    size: int | None  # of edited images; None keeps each one's own
    like: Inputs | None
    n_pairs: int
    seed: int
    hardware: Hardware
    encoder: Encoder | None = None

    def plan(
        self, edits: Sequence[str | Callable], swaps: Sequence[Sequence[str]] = ()
    ) -> list[Edited]:
        kinds = check_edits(self.inputs, edits, swaps, self.like)
        if self.n_pairs < 1 or not len(self.inputs):
            raise UnshortcutError(
                f"Cannot make {self.n_pairs} pairs from {len(self.inputs)} inputs. "
                "Both must be at least 1."
            )
        plans = [self._by_function(k) if callable(k) else self._built_in(k) for k in kinds]
        return [*plans, self._by_swapping(Swapper(swaps))] if swaps else plans

    def before(self, row: int) -> Any:
        item = self.inputs.values[row]
        return open_image(item, self.size) if self.inputs.kind == "image" else item

    def _built_in(self, kind: str) -> Edited:
        recipe = kind.removeprefix("tangent-")
        rows = self._shuffled(self.inputs)[: self.n_pairs]
        pool = self.inputs if self.like is None else self.like
        lenders = self._shuffled(pool)[: max(self.n_pairs, 2)]
        rounds = _MOST_EDITS_OF_ONE_INPUT
        if kind in WITH_DONOR:
            rounds = min(rounds, len(lenders) - (self.like is None))
        if rounds < 1:
            raise UnshortcutError(
                f"--ignore {kind} borrows from another image, and there is none. "
                "Give more images, or a folder of them with --like."
            )
        turn, place = np.divmod(np.arange(min(self.n_pairs, rounds * len(rows))), len(rows))
        source, donors = rows[place], lenders[(place + turn + 1) % len(lenders)]
        settings = (_RECIPES, recipe, self.seed, kind == "background" and background.CUTTER)
        keys = mix(self.inputs.hashes[source] + mix(turn), hash_bytes(repr(settings).encode()))
        if kind in WITH_DONOR:
            keys = mix(keys + pool.hashes[donors])

        def donor(i: int) -> Image.Image:
            return open_image(pool.values[donors[i]], self.size)

        def after(i: int) -> Image.Image:
            images = [self.before(source[i]), *([donor(i)] if kind in WITH_DONOR else [])]
            return getattr(pixels, recipe)(*images, np.random.default_rng(keys[i]))

        if kind != "background":
            return Edited(kind, source, keys, after, donor)
        own, other = (
            background.attention_maps(side, self.encoder, self.hardware)
            for side in (self.inputs.take(source), pool.take(donors))
        )

        def composite(i: int) -> Image.Image:
            ground = background.CUTTER.paint_out(donor(i), other[i])
            return background.CUTTER.paste(self.before(source[i]), own[i], ground)

        return Edited(kind, source, keys, composite, lender=donors)

    def _by_function(self, function: Callable) -> Edited:
        name = getattr(function, "__name__", type(function).__name__)
        edited = self._changed(name, self._shuffled(self.inputs), self._applying(function, name))
        if not len(edited.source):
            raise UnshortcutError(
                f"The edit {name} changed none of the inputs, so it makes no pairs. "
                "It must return an edited copy."
            )
        return edited

    def _applying(self, function: Callable, name: str) -> Callable[[int, int], Any]:
        def apply(row: int, turn: int) -> Any:
            item, is_text = self.inputs.values[row], self.inputs.kind == "text"
            original = item if is_text else open_image(item)
            result = function(original if is_text else original.copy())
            if not isinstance(result, str if is_text else Image.Image):
                raise UnshortcutError(
                    f"The edit {name} returned {type(result).__name__}. It must return "
                    f"{'a string' if is_text else 'a Pillow image'}."
                )
            if is_text:
                return None if result == original else result
            same = np.array_equal(np.asarray(open_image(result)), np.asarray(original))
            return None if same else open_image(result, self.size)

        return apply

    def _by_swapping(self, swapper: Swapper) -> Edited:
        texts, hashes = self.inputs.values, self.inputs.hashes
        rows = np.array([r for r in self._shuffled(self.inputs) if swapper.finds(texts[r])], int)
        if not len(rows):
            terms = listing(repr(term) for terms in swapper.sets for term in terms)
            raise UnshortcutError(
                f"No text holds any of the --swap terms ({terms}), so there are no pairs. "
                "Check their spelling: only whole words and phrases match."
            )
        first_turn = mix(hashes, self.seed + 1) >> np.uint64(32)
        return self._changed(
            "swap", rows, lambda row, turn: swapper.swap(texts[row], int(first_turn[row]) + turn)
        )

    def _changed(self, kind: str, rows: np.ndarray, apply: Callable[[int, int], Any]) -> Edited:
        """The first distinct results of `apply(row, turn)`, keyed by their content."""
        found: dict[tuple[int, int], Any] = {}
        for row, turn in _rounds(rows, found):
            if (result := apply(row, turn)) is not None:
                found[row, _content_key(result)] = result
            if len(found) == self.n_pairs:
                break
        source = np.array([row for row, _ in found], int)
        keys = np.array([key for _, key in found], np.uint64)
        return Edited(kind, source, keys, list(found.values()).__getitem__)

    def _shuffled(self, inputs: Inputs) -> np.ndarray:
        """One row for each distinct content."""
        return np.unique(mix(inputs.hashes, self.seed), return_index=True)[1]


def _content_key(result: str | Image.Image) -> int:
    return hash_bytes(ascii(result).encode() if isinstance(result, str) else result.tobytes())


def _rounds(rows: np.ndarray, found: dict) -> Iterator[tuple[int, int]]:
    """Go over the rows again and again, while that adds to `found`."""
    for turn in range(_MOST_EDITS_OF_ONE_INPUT):
        count = len(found)
        yield from ((row, turn) for row in rows.tolist())
        if len(found) == count:
            return


def check_edits(
    inputs: Inputs,
    edits: Sequence[str | Callable],
    swaps: Sequence[Sequence[str]] = (),
    like: Inputs | None = None,
) -> list[str | Callable]:
    """The distinct edits under their proper names, or the reason why they cannot be made."""
    if inputs.kind not in ("image", "text"):
        raise UnshortcutError(
            f"--ignore and --swap edit images or text, but the input is of kind {inputs.kind!r}. "
            "Give --pairs or --attribute instead, or --drop the column that must not matter."
        )
    is_text = inputs.kind == "text"
    kinds = list(dict.fromkeys(e if callable(e) or is_text else _proper_name(e) for e in edits))
    if not kinds and not swaps:
        raise UnshortcutError("There is nothing to make pairs with. Give --ignore or --swap.")
    if is_text and (named := [kind for kind in kinds if isinstance(kind, str)]):
        raise UnshortcutError(
            f"--ignore {named[0]} edits images, but the input is text. For text, list "
            "interchangeable terms with --swap FILE or, in Python, pass a function."
        )
    if inputs.kind == "image" and swaps:
        raise UnshortcutError("--swap edits text, but the input is images. Use --ignore instead.")
    if like is not None and not any(kind in WITH_DONOR for kind in kinds):
        raise UnshortcutError(
            f"--like lends images to --ignore {listing(WITH_DONOR)}. Add one, or leave it out."
        )
    if like is not None and (like.kind != "image" or not len(like)):
        raise UnshortcutError("--like holds no images. Give a folder of unlabelled images.")
    return kinds


def _proper_name(edit: str) -> str:
    name = str(edit).strip().lower().replace("_", "-").replace("colour", "color")
    if name not in IMAGE_EDITS:
        raise UnshortcutError(f"Unknown --ignore kind {edit!r}. {suggestion(name, IMAGE_EDITS)}")
    return name
