"""Inputs -> features. Nothing here imports torch until a network has to run."""

from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.choose import make_encoder, restore_encoder
from unshortcut.encoders.images import ImageEncoder, image_encoder, weak_view
from unshortcut.specs import Hardware

__all__ = [
    "Encoder",
    "EncoderState",
    "Hardware",
    "ImageEncoder",
    "image_encoder",
    "make_encoder",
    "restore_encoder",
    "weak_view",
]
