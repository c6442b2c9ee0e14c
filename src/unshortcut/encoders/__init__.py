"""Inputs -> features. Nothing here imports torch until a network has to run."""

from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.images import ImageEncoder, attention_maps, image_encoder, weak_view
from unshortcut.encoders.registry import make_encoder, restore_encoder
from unshortcut.specs import Hardware

__all__ = [
    "Encoder",
    "EncoderState",
    "Hardware",
    "ImageEncoder",
    "attention_maps",
    "image_encoder",
    "make_encoder",
    "restore_encoder",
    "weak_view",
]
