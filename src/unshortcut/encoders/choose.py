"""Picking the encoder for some inputs, and bringing back the one in a model file."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from unshortcut._errors import UnshortcutError
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.checkpoint import find_checkpoint
from unshortcut.encoders.direct import ArrayEncoder, FunctionEncoder
from unshortcut.encoders.images import (
    DEFAULT_IMAGE_ENCODER,
    ImageEncoder,
    check_size,
    image_encoder,
)
from unshortcut.encoders.table import Scale, TableEncoder
from unshortcut.encoders.text import DEFAULT_TEXT_ENCODER, TextEncoder
from unshortcut.specs import Hardware


def make_encoder(
    inputs: Inputs,
    schema: Schema,
    *,
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    scale: str = "auto",
    hardware: Hardware = Hardware(),
) -> Encoder:
    """The encoder for this kind of input. Only a table's encoder learns from `inputs`."""
    if image_size is not None and inputs.kind != "image":
        raise UnshortcutError(
            f"--image-size is for images, but the input is of kind {inputs.kind!r}. Leave it "
            "out, or name a column of image paths with --input."
        )
    if inputs.kind in ("array", "table"):
        if encoder is not None:
            raise UnshortcutError(
                f"--encoder is for images and text, but the input is of kind {inputs.kind!r}. "
                "Leave it out, or name a column of image paths or of text with --input."
            )
        if inputs.kind == "array":
            return ArrayEncoder(inputs.values.shape[1])
        return TableEncoder.fit(inputs, schema, scale=cast(Scale, scale))  # it checks the name
    if callable(encoder):
        check_size(image_size)
        name = getattr(encoder, "__name__", type(encoder).__name__)
        return FunctionEncoder(encoder, name, image_size)
    if inputs.kind == "image":
        return image_encoder(os.fspath(encoder or DEFAULT_IMAGE_ENCODER), image_size, hardware)
    checkpoint, _ = find_checkpoint(os.fspath(encoder or DEFAULT_TEXT_ENCODER), "text")
    return TextEncoder(checkpoint, hardware)


def restore_encoder(
    state: EncoderState,
    *,
    hardware: Hardware = Hardware(),
    encoder: str | Callable | None = None,
) -> Encoder:
    """Rebuild a saved encoder. `encoder` is its function again, or the folder that it moved to."""
    saved, kind = state.config, state.config.get("type")
    if kind == "function" and (encoder is None or callable(encoder)):
        return FunctionEncoder(encoder, saved["name"], saved["size"], saved["width"])
    restored: Encoder
    if kind == "image":
        restored = ImageEncoder.from_state(state, hardware)
    elif kind == "text":
        restored = TextEncoder.from_state(state, hardware)
    elif kind == "table":
        restored = TableEncoder.from_state(state)
    elif kind == "array":
        restored = ArrayEncoder(saved["width"])
    elif kind == "function":
        raise UnshortcutError(
            f"This model's encoder is the function {saved['name']}. Pass that, not {encoder!r}."
        )
    else:
        raise UnshortcutError(
            f"The model's encoder is of unknown type {kind!r}. Upgrade unshortcut."
        )
    if encoder is None:
        return restored
    if callable(encoder) or state.arrays or not isinstance(restored, ImageEncoder | TextEncoder):
        raise UnshortcutError(
            f"This model has its own encoder ({restored.describe()}), which cannot be replaced. "
            "Leave out the encoder."
        )
    extra = "vision" if kind == "image" else "text"
    return replace(restored, checkpoint=restored.checkpoint.moved_to(os.fspath(encoder), extra))
