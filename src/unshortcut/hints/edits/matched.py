"""Matched edits: an image is given the very thing that marks another class."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # which loads each of its parts on first use
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.inputs import Inputs
from unshortcut.data.images import Header, open_image, read_header
from unshortcut.hints.edits.base import ImageEdit, before_resizing, class_by_class
from unshortcut.hints.edits.pixels import Rng, as_floats, bars_of, inside, style
from unshortcut.hints.marks import Box, Mark, find_mark, is_grey, small_pixels
from unshortcut.hints.pairs import Materials, PairBatch
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import hash_bytes
from unshortcut.utils.threads import in_threads

_SIDE = 224  # at which bars are measured
_SEAM, _STEP = 0.025, 16  # this far past a real bar, most of a line differs by so many levels
_INWARDS = np.array([1, 1, -1, -1])
_BLUR_RADII = np.geomspace(0.002, 0.02, 9)  # as shares of the side
_ENLARGING = (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS)
_SEARCHED, _A_CLASS = 600, 20  # images, for a stamp
_MARGIN = 0.03  # of the side, round a stamp


class Compression(NamedTuple):
    quantization: tuple[tuple[int, ...], ...]  # empty unless the file is a JPEG
    subsampling: int

    @classmethod
    def of(cls, header: Header) -> "Compression":
        return cls(header.quantization, header.subsampling)

    @property
    def coarseness(self) -> int:
        return sum(self.quantization[0]) if self.quantization else 0

    def applied_to(self, image: Image.Image) -> Image.Image:
        if not self.quantization:
            return image
        tables = [list(table) for table in self.quantization]
        image.save(file := io.BytesIO(), "JPEG", qtables=tables, subsampling=self.subsampling)
        return open_image(file.getvalue())


@dataclass(frozen=True)
class Traits:
    """What the source of an image decided: all that its header and its borders show."""

    size: tuple[int, int]
    compression: Compression
    is_grey: bool
    bars: Box
    bar_colour: tuple[int, ...]
    bars_may_cover: bool  # or else they are a margin, such as the black round a scan

    @classmethod
    def of(cls, item: Any) -> Self:
        image = before_resizing(item, _SIDE // 2)
        pixels = as_floats(image)
        bars, colour, is_straight = bars_of(pixels), (), False
        if any(bars):
            side = int(np.argmax(bars))
            lines = (pixels.swapaxes(0, 1), pixels)[side % 2][:: 1 if side < 2 else -1]
            colour = tuple(np.median(lines[0], axis=0).astype(int).tolist())
            beyond = lines[int((bars[side] + _SEAM) * len(lines))]
            is_straight = bool(np.median(np.abs(beyond - colour)) > _STEP)
        header = read_header(item)
        return cls(header[:2], Compression.of(header), is_grey(pixels), bars, colour, is_straight)

    def matched_to(self, other: Self) -> Self:
        """The other's, as far as this image can take them: lost detail and colour stay lost."""
        scale = min(1, *np.divide(self.size, other.size))
        width, height = (max(1, round(scale * side)) for side in other.size)
        is_coarser = other.compression.coarseness > self.compression.coarseness
        kept = (width, height) == self.size and other.bars == self.bars and not is_coarser
        return replace(
            other,
            size=(width, height),
            compression=self.compression if kept else other.compression,
            is_grey=self.is_grey or other.is_grey,
        )

    def given_to(self, image: Image.Image, own: Self, *, covers: bool) -> Image.Image:
        """Bars cover the picture's edge or push it inwards, and a file does not say which."""
        picture, box = image.crop(inside(own.bars, image.size)), inside(self.bars, self.size)
        if covers and self.bars_may_cover:
            picture = ImageOps.fit(picture, self.size).crop(box)
        image = Image.new("RGB", self.size, self.bar_colour or None)
        image.paste(ImageOps.fit(picture, (box[2] - box[0], box[3] - box[1])), box)
        return self.compression.applied_to(image.convert("L") if self.is_grey else image)


class Source(ImageEdit):
    """Gives an image the size, shape, JPEG quality, bars and greyness of its donor."""

    def __init__(self) -> None:
        super().__init__("source", "the images' source", borrows=True)
        self._known: dict[int, Traits] = {}  # by hash: an image comes up in every turn

    def _traits(self, images: Inputs) -> list[Traits]:
        keys = images.hashes.tolist()
        new = {k: x for k, x in zip(keys, images.values, strict=True) if k not in self._known}
        found = in_threads(Traits.of, [*new.values()], "Reading sources")
        self._known.update(zip(new, found, strict=True))
        return [self._known[key] for key in keys]

    def variants(
        self, originals: Inputs, donors: Inputs, turn: int, materials: Materials
    ) -> np.ndarray:
        def variant(own: Traits, lent: Traits) -> int:
            new = own.matched_to(lent)
            return (new != own) * hash_bytes(repr((new, new.bars_may_cover and turn % 2)).encode())

        return np.array([*map(variant, self._traits(originals), self._traits(donors))], np.uint64)

    def make(self, materials: Materials) -> PairBatch:
        # A new one, so that what it reads goes with its batch and not with the registry.
        if not len(batch := ImageEdit.make(Source(), materials)):
            raise UnshortcutError(
                "--ignore source found no difference to copy: the images have the same size, JPEG "
                "quality, bars and greyness. Leave it out, and run `unshortcut audit`."
            )
        return batch

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        own, lent = self._traits(originals), self._traits(donors)

        def edited(index: int) -> Image.Image:
            image, new = open_image(originals.values[index]), own[index].matched_to(lent[index])
            covers = np.random.default_rng(keys[index]).random() < 0.5
            return open_image(new.given_to(image, own[index], covers=covers), materials.image_size)

        return edited


class Stamp(ImageEdit):
    """Finds a fixed mark, and copies its place between images that have it and those that don't."""

    def __init__(self, mark: Mark | None = None) -> None:
        super().__init__("stamp", "a stamp or a logo", borrows=True)
        self.mark = mark

    def cache_identity(self) -> tuple[str, Any]:
        return self.name, self.mark and self.mark.box

    def make(self, materials: Materials) -> PairBatch:
        if self.mark:
            return super().make(materials)
        inputs = materials.inputs
        rows, classes = class_by_class(inputs, materials), materials.classes_of(inputs)
        rows = rows[classes[rows] != UNKNOWN]
        rows = rows[: max(_SEARCHED, _A_CLASS * len(set(classes[rows])))]
        pixels = small_pixels(inputs.take(rows))
        if not (len(rows) and (mark := find_mark(pixels, classes[rows], is_named=True))):
            raise UnshortcutError(
                "--ignore stamp found no mark that many images of one class have in the same "
                "place. For writing that moves about, use --ignore text."
            )
        return Stamp(mark).make(materials)

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        assert self.mark
        box, size = np.subtract(self.mark.box, _MARGIN * _INWARDS), materials.image_size

        def edited(index: int) -> Image.Image:
            image, donor = (
                before_resizing(side.values[index], size) for side in (originals, donors)
            )
            mask = Image.new("L", image.size)
            ImageDraw.Draw(mask).rectangle((box * (2 * image.size)).tolist(), 255)
            soft = mask.filter(ImageFilter.GaussianBlur(_MARGIN / 3 * min(image.size)))
            return open_image(Image.composite(donor.resize(image.size), image, soft), size)

        return edited


class Look(ImageEdit):
    """Gives an image its donor's brightness, contrast and tint, and no more detail than it has."""

    def __init__(self) -> None:
        super().__init__("look", "the overall look", borrows=True)

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        size = materials.image_size

        def edited(index: int) -> Image.Image:
            image, donor = (
                before_resizing(side.values[index], size) for side in (originals, donors)
            )
            rng = np.random.default_rng(keys[index])
            saving = Compression.of(read_header(donors.values[index]))
            wanted = _detail(donor.resize(image.size))
            for softer in _ever_softer(image, rng):
                if _detail(matched := saving.applied_to(style(softer, donor, rng))) <= wanted:
                    break
            return open_image(matched, size)

        return edited


def _ever_softer(image: Image.Image, rng: Rng) -> Iterator[Image.Image]:
    """As from a lens, or from having been enlarged."""
    is_lens, enlarging = rng.random() < 0.5, _ENLARGING[rng.integers(len(_ENLARGING))]
    yield image
    for radius in (min(image.size) * _BLUR_RADII).tolist():
        if is_lens:
            yield image.filter(ImageFilter.GaussianBlur(radius))
        else:
            small = np.ceil(np.divide(image.size, 1 + 2 * radius)).astype(int).tolist()
            yield image.resize(small).resize(image.size, enlarging)


def _detail(image: Image.Image) -> float:
    """The size of the smallest bends in brightness, against that of the contrast."""
    levels = as_floats(image.convert("L"))
    return float(scipy.ndimage.laplace(levels).std() / (levels.std() + 1e-3))
