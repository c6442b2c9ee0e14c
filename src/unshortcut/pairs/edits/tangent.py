"""Fourier pairs that change the direction of the features, and not their length."""

from typing import Any

import numpy as np

from unshortcut.encoders.base import Encoder
from unshortcut.pairs.edits import pixels
from unshortcut.pairs.edits.base import PixelEdit
from unshortcut.pairs.source import PairBatch


class TangentFourier(PixelEdit):
    training_note = "Tangent-Fourier pairs for training are plain Fourier pairs."

    def __init__(self) -> None:
        super().__init__("tangent-fourier", pixels.fourier, borrows=True)

    def recipe(self) -> tuple[str, Any]:
        return "fourier", False  # the pixels are the same, so the cache is shared

    def encode(self, batch: PairBatch, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        originals, edited = super().encode(batch, encoder)
        return originals, tangent(originals, edited)


def tangent(z: np.ndarray, z_edited: np.ndarray) -> np.ndarray:
    """Each row of `z_edited`, without the part of its move that runs along that row of `z`."""
    along = ((z_edited - z) * z).sum(-1) / ((z * z).sum(-1) + 1e-30)
    return z_edited - along[..., None] * z
