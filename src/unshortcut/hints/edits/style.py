"""Edits that finish inside the encoder: swapping a layer's channel statistics; tangent Fourier."""

from typing import Any

import numpy as np
from PIL import Image

from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder
from unshortcut.hints.edits import pixels
from unshortcut.hints.edits.base import PixelEdit
from unshortcut.hints.pairs import PairBatch


class Style(PixelEdit):
    """Where there is no network to swap them in, the colour channels' statistics stand in."""

    likeness = "styles are swapped inside the network"
    training_note = "Style pairs for training swap colour statistics alone."

    def __init__(self) -> None:
        super().__init__("style", pixels.style, "the style", borrows=True)

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        if not encoder.swaps_styles:
            return super().encode(batch, encoder)
        assert batch.donors is not None
        donors, size = batch.materials.donor_pool.take(batch.donors), encoder.image_size

        def with_donor(i: int) -> tuple[Image.Image, Image.Image]:
            return open_image(batch.first.values[i], size), open_image(donors.values[i], size)

        originals = encoder.encode(batch.first)
        return originals, encoder.encode_restyled("Encoding style pairs", batch.keys, with_donor)

    def describe(self, batch: PairBatch) -> str:
        note, encoder = super().describe(batch), batch.materials.encoder
        if encoder and not encoder.swaps_styles:
            note += ", by colour statistics alone, because a function has no layer to swap them in"
        return note


class TangentFourier(PixelEdit):
    training_note = "Tangent-Fourier pairs for training are plain Fourier pairs."

    def __init__(self) -> None:
        super().__init__("tangent-fourier", pixels.fourier, borrows=True)

    def cache_identity(self) -> tuple[str, Any]:
        return "fourier", False  # the pixels are the same, so the cache is shared

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        originals, edited = super().encode(batch, encoder)
        return originals, tangent(originals, edited)


def tangent(z: np.ndarray, z_edited: np.ndarray) -> np.ndarray:
    """Each row of `z_edited`, without the part of its move that runs along that row of `z`."""
    along = ((z_edited - z) * z).sum(-1) / ((z * z).sum(-1) + 1e-30)
    return z_edited - along[..., None] * z
