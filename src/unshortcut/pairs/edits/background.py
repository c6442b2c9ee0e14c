"""Cutting the object out of an image, and putting it on another image's background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from unshortcut._hashing import hash_bytes, mix
from unshortcut.data.dataset import Inputs
from unshortcut.data.images import open_image
from unshortcut.encoders import attention_maps
from unshortcut.encoders.base import Encoder
from unshortcut.pairs.edits.base import CutOutEdit
from unshortcut.pairs.edits.pixels import GREY
from unshortcut.pairs.source import Materials

_MASK_SIZE = 224


@dataclass(frozen=True)
class Cutter:
    """How attention becomes a mask. Lengths are in patches."""

    mass: float = 0.65  # the share of attention that the object holds
    hidden_mass: float = 0.85  # more, where no part of the object may stay behind
    smoothing: float = 0.8
    softening: float = 0.25

    def paste(self, image: Image.Image, attention: np.ndarray, ground: Image.Image) -> Image.Image:
        mask = Image.fromarray(self._mask(attention, image.size, self.mass).astype(np.uint8) * 255)
        radius = self.softening * min(image.size) / len(attention)
        soft = mask.filter(ImageFilter.GaussianBlur(radius))
        return Image.composite(image, ground.resize(image.size), soft)

    def cut_out(self, image: Image.Image, attention: np.ndarray) -> Image.Image:
        return self.paste(image, attention, Image.new("RGB", image.size, GREY))

    def paint_out(self, image: Image.Image, attention: np.ndarray) -> Image.Image:
        """Hide the object: each of its pixels takes its mirror image in the nearest edge."""
        image = image.resize((_MASK_SIZE, _MASK_SIZE)) if max(image.size) > 512 else image
        margin = 0.5 * min(image.size) / len(attention)
        mask = self._mask(attention, image.size, self.hidden_mass)
        hidden = ndimage.distance_transform_edt(~mask) <= margin
        if hidden.all():
            return Image.new("RGB", image.size, GREY)
        edge = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
        last = np.array(hidden.shape)[:, None, None] - 1
        mirror = last - np.abs(last - np.abs(2 * edge - np.indices(hidden.shape)))
        rows, columns = np.where(hidden[tuple(mirror)], edge, mirror)
        return Image.fromarray(np.asarray(image)[rows, columns])

    def _mask(self, attention: np.ndarray, size: tuple[int, int], mass: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(attention, self.smoothing)
        ranked = np.sort(smooth, axis=None)[::-1]
        level = ranked[np.searchsorted(np.cumsum(ranked), mass * ranked.sum())]
        return np.asarray(Image.fromarray(smooth).resize(size, Image.Resampling.BICUBIC)) >= level


CUTTER = Cutter()


class Background(CutOutEdit):
    def __init__(self) -> None:
        super().__init__("background", "the background", borrows=True)

    def recipe(self) -> tuple[str, Any]:
        return self.name, CUTTER

    def editor(
        self, originals: Inputs, donors: Inputs, keys: np.ndarray, materials: Materials
    ) -> Callable[[int], Image.Image]:
        size = materials.image_size
        own, other = (
            attention_maps(side, _MASK_SIZE, materials.encoder, materials.hardware)
            for side in (originals, donors)
        )

        def composite(index: int) -> Image.Image:
            ground = CUTTER.paint_out(open_image(donors.values[index], size), other[index])
            return CUTTER.paste(open_image(originals.values[index], size), own[index], ground)

        return composite

    def encode_objects(self, inputs: Inputs, encoder: Encoder, materials: Materials) -> np.ndarray:
        maps = attention_maps(inputs, _MASK_SIZE, encoder, materials.hardware)
        keys = mix(inputs.hashes, hash_bytes(repr(CUTTER).encode()))

        def cut_out(row: int) -> Image.Image:
            return CUTTER.cut_out(open_image(inputs.values[row], materials.image_size), maps[row])

        return encoder.encode_images("Encoding the cut-out objects", keys, cut_out)
