"""Cutting the object out of an image, and putting it on another image's background."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from unshortcut.data.dataset import Inputs
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import Runner
from unshortcut.encoders.images import DEFAULT_IMAGE_ENCODER, ImageEncoder, image_encoder
from unshortcut.pairs.edits.pixels import GREY
from unshortcut.specs import Hardware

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


def attention_maps(inputs: Inputs, encoder: Encoder | None, hardware: Hardware) -> np.ndarray:
    """DINOv2-small's attention for each image, as (images, patches, patches)."""
    finder = _finder(encoder, hardware)

    def make_runner() -> Runner:
        plain = finder.runner
        from unshortcut.encoders.attention import AttentionRunner

        return AttentionRunner(**vars(plain))

    maps = finder.run(
        "Finding the objects",
        inputs.hashes,
        lambda row: np.asarray(open_image(inputs.values[row], finder.size)),
        variant="attention",
        make_runner=make_runner,
    )
    side = round(maps.shape[1] ** 0.5)
    return maps.reshape(len(inputs), side, side)


def _finder(encoder: Encoder | None, hardware: Hardware) -> ImageEncoder:
    """The user's own copy of DINOv2-small if that is their encoder, so that it works offline."""
    if isinstance(encoder, ImageEncoder) and not encoder.weights:
        network = encoder.config.get("model_type"), encoder.config.get("hidden_size")
        if network == ("dinov2", 384):
            return replace(encoder, size=_MASK_SIZE, hardware=hardware)
    return image_encoder(DEFAULT_IMAGE_ENCODER, _MASK_SIZE, hardware)
