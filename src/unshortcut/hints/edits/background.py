"""Cutting the object out of an image, and putting it on another image's background."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # which loads each of its parts on first use
from PIL import Image, ImageChops, ImageFilter

from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.images import MASK_SIZE, attention_maps
from unshortcut.hints.edits.base import ImageEdit
from unshortcut.hints.edits.pixels import GREY, as_floats
from unshortcut.hints.masks import Masks
from unshortcut.hints.pairs import Materials, PairBatch
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import hash_bytes, mix

_MARGIN = 0.02  # of the image's side, round a user's mask
_SIDE = 64  # of the masks as they are found by colour, and judged
_RIM = np.pad(np.zeros((_SIDE - 8, _SIDE - 8), bool), 4, constant_values=True)
_GROUND_SHARE = 0.7  # of the rim, at least: the object and its shadow may touch the rest
_ALIKE, _UNLIKE = 3.5, 4.5  # standard deviations from the ground's colour
_EVEN = 8  # levels: the deviation of a ground that holds nothing else
_NOISE = 2  # levels, so that a perfectly even ground has a deviation too


@dataclass(frozen=True)
class Cutter:
    """How an image and its attention become a mask. Lengths are in patches."""

    mass: float = 0.65  # the share of attention that the object holds
    hidden_mass: float = 0.85  # more, where no part of the object may stay behind
    smoothing: float = 0.8
    softening: float = 0.25

    def find(self, image: Image.Image, attention: np.ndarray) -> np.ndarray:
        """Which pixels belong to the object."""
        return self._mask(image, attention, self.mass)

    def finds_one_object(self, item: Any, attention: np.ndarray) -> bool:
        return _is_one_object(self.find(open_image(item, _SIDE), attention))

    def paste(self, image: Image.Image, attention: np.ndarray, ground: Image.Image) -> Image.Image:
        mask = Image.fromarray(self.find(image, attention).astype(np.uint8) * 255)
        radius = self.softening * min(image.size) / len(attention)
        soft = mask.filter(ImageFilter.GaussianBlur(radius))
        return Image.composite(image, ground.resize(image.size), soft)

    def cut_out(self, image: Image.Image, attention: np.ndarray) -> Image.Image:
        return self.paste(image, attention, Image.new("RGB", image.size, GREY))

    def paint_out(self, image: Image.Image, attention: np.ndarray) -> Image.Image:
        image = _within_limit(image)
        margin = 0.5 * min(image.size) / len(attention)
        return _painted_out(image, self._mask(image, attention, self.hidden_mass), margin)

    def _mask(self, image: Image.Image, attention: np.ndarray, mass: float) -> np.ndarray:
        """Attention shreds a large, even object. On a plain ground, colour outlines it better."""
        if (by_colour := self._by_colour(image, attention)) is not None:
            return _resized(by_colour, image.size) > 0.5
        smooth = scipy.ndimage.gaussian_filter(attention, self.smoothing)
        ranked = np.sort(smooth, axis=None)[::-1]
        level = ranked[np.searchsorted(np.cumsum(ranked), mass * ranked.sum())]
        return _resized(smooth, image.size) >= level

    def _by_colour(self, image: Image.Image, attention: np.ndarray) -> np.ndarray | None:
        """The piece that stands out from the rim, if it holds the attention or the rest is even."""
        pixels = as_floats(image.resize((_SIDE, _SIDE), Image.Resampling.BOX))
        pieces = scipy.ndimage.label(_unlike_the_rim(pixels))[0]
        shares = _resized(attention / attention.mean() / _SIDE**2, (_SIDE, _SIDE))
        attended = np.bincount(pieces.ravel(), shares.ravel(), minlength=2)[1:].argmax() + 1
        mask = np.asarray(scipy.ndimage.binary_fill_holes(pieces == attended))
        if not _is_one_object(mask):
            return None
        is_even = pixels[~scipy.ndimage.binary_dilation(mask)].std(axis=0).max() <= _EVEN
        return mask if is_even or shares[mask].sum() >= self.mass else None


CUTTER = Cutter()


class Background(ImageEdit):
    """Keeps the object that a network finds, and takes the rest from the donor."""

    def __init__(self) -> None:
        super().__init__("background", "the background", borrows=True)

    def cache_identity(self) -> tuple[str, Any]:
        return self.name, CUTTER

    def variants(
        self, originals: Inputs, donors: Inputs, turn: int, materials: Materials
    ) -> np.ndarray:
        return mix(donors.hashes) * shows_one_object(originals, materials)

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        size = materials.image_size
        own, other = attention_of(originals, materials), attention_of(donors, materials)

        def composite(index: int) -> Image.Image:
            ground = CUTTER.paint_out(open_image(donors.values[index], size), other[index])
            return CUTTER.paste(open_image(originals.values[index], size), own[index], ground)

        return composite


class MaskedBackground(ImageEdit):
    """Keeps what the user's mask marks, and takes the rest from the donor."""

    def __init__(self, masks: Masks) -> None:
        super().__init__("mask", "what lies outside the masks", borrows=True)
        self.masks, self.remedy, self.notes = masks, Recipe.of(mask=masks.column), masks.notes

    def make(self, materials: Materials) -> PairBatch:
        masked = np.flatnonzero(self.masks.keys(materials.inputs))
        if len(masked) < 1 + (materials.like is None):
            raise UnshortcutError(
                f"--mask needs two training images with a mask in {self.masks.column!r}, and "
                f"found {len(masked)}. Mark more, or use --ignore background without --mask."
            )
        batch = super().make(replace(materials, inputs=materials.inputs.take(masked)))
        assert batch.rows is not None and batch.donors is not None
        donors = masked[batch.donors] if materials.like is None else batch.donors
        return replace(batch, materials=materials, rows=masked[batch.rows], donors=donors)

    def variants(
        self, originals: Inputs, donors: Inputs, turn: int, materials: Materials
    ) -> np.ndarray:
        return mix(mix(donors.hashes + self.masks.keys(originals)) + self.masks.keys(donors))

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        def composite(index: int) -> Image.Image:
            image = open_image(originals.values[index], materials.image_size)
            ground = _within_limit(open_image(donors.values[index], materials.image_size))
            if (theirs := self.masks.draw(donors.hashes[index], ground.size)) is not None:
                ground = _painted_out(ground, theirs, _MARGIN * min(ground.size))
            inside = self.masks.draw(originals.hashes[index], image.size)
            assert inside is not None
            # The seam is softened outwards only, so that the smallest marked thing stays whole.
            hard = Image.fromarray(inside.astype(np.uint8) * 255)
            soft = hard.filter(ImageFilter.GaussianBlur(_MARGIN * min(image.size) / 2))
            kept = ImageChops.lighter(hard, ImageChops.add(soft, soft))
            return Image.composite(image, ground.resize(image.size), kept)

        return composite


def attention_of(inputs: Inputs, materials: Materials) -> np.ndarray:
    return attention_maps(inputs, materials.encoder, materials.hardware)


def shows_one_object(inputs: Inputs, materials: Materials) -> np.ndarray:
    maps = attention_of(inputs, materials)
    return np.array([*map(CUTTER.finds_one_object, inputs.values, maps)], bool)


def encode_objects(inputs: Inputs, encoder: Encoder, materials: Materials) -> np.ndarray:
    """The features of each image's object alone, on plain grey."""
    maps = attention_of(inputs, materials)
    keys = mix(inputs.hashes, hash_bytes(repr(("object", CUTTER)).encode()))

    def cut_out(row: int) -> Image.Image:
        return CUTTER.cut_out(open_image(inputs.values[row], encoder.image_size), maps[row])

    return encoder.encode_images("Encoding the cut-out objects", keys, cut_out)


def _is_one_object(mask: np.ndarray) -> bool:
    """An object is mostly one piece, and its background surrounds it.

    A mask strewn at random covers the image's rim as much as the rest, and one round a whole
    object covers none of it. The line is drawn halfway.
    """
    largest_piece = np.bincount(scipy.ndimage.label(mask)[0].ravel())[1:].max(initial=0)
    return bool(mask[_RIM].mean() < mask.mean() / 2 and largest_piece > mask.sum() / 2)


def _unlike_the_rim(pixels: np.ndarray) -> np.ndarray:
    rim = pixels[_RIM]
    distances = np.linalg.norm(rim - np.median(rim, axis=0), axis=1)
    is_ground = distances <= np.quantile(distances, _GROUND_SHARE)
    for _ in range(2):
        offsets = pixels - rim[is_ground].mean(axis=0)
        precision = np.linalg.inv(np.cov(rim[is_ground].T) + _NOISE**2 * np.eye(3))
        distances = np.sqrt(np.sum(offsets @ precision * offsets, axis=2))
        is_ground = distances[_RIM] < _ALIKE
    return np.asarray(scipy.ndimage.binary_opening(distances > _UNLIKE))


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype("f4")).resize(size, Image.Resampling.BICUBIC))


def _within_limit(image: Image.Image) -> Image.Image:
    return image.resize((MASK_SIZE, MASK_SIZE)) if max(image.size) > 512 else image


def _painted_out(image: Image.Image, mask: np.ndarray, margin: float) -> Image.Image:
    """Hide the mask and a margin: each pixel takes its mirror image in the nearest edge."""
    hidden = scipy.ndimage.distance_transform_edt(~mask) <= margin
    if hidden.all():
        return Image.new("RGB", image.size, GREY)
    edge = scipy.ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    last = np.array(hidden.shape)[:, None, None] - 1
    mirror = last - np.abs(last - np.abs(2 * edge - np.indices(hidden.shape)))
    rows, columns = np.where(hidden[tuple(mirror)], edge, mirror)
    return Image.fromarray(np.asarray(image)[rows, columns])
