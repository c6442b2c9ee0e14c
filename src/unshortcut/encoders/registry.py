"""Picking the encoder for some inputs, and bringing back the one in a model file."""

import os

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import EncoderSpec, Hardware
from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.direct import ArrayEncoder, FunctionEncoder
from unshortcut.encoders.images import (
    DEFAULT_IMAGE_ENCODER,
    ImageEncoder,
    check_size,
    image_encoder,
)
from unshortcut.encoders.spectra import SpectrumEncoder, asks_for_spectra
from unshortcut.encoders.table import TableEncoder
from unshortcut.encoders.text import (
    DEFAULT_TEXT_ENCODER,
    TextEncoder,
    TextPairEncoder,
    text_encoder,
)
from unshortcut.utils.errors import UnshortcutError

ENCODERS: dict[str, type[Encoder]] = {
    kind.type_name: kind
    for kind in (
        ArrayEncoder,
        FunctionEncoder,
        ImageEncoder,
        SpectrumEncoder,
        TableEncoder,
        TextEncoder,
        TextPairEncoder,
    )
}


def make_encoder(
    inputs: Inputs,
    schema: Schema,
    spec: EncoderSpec = EncoderSpec(),
    hardware: Hardware = Hardware(),
    units: np.ndarray | None = None,
) -> Encoder:
    """The encoder for this kind of input. Only those of tables and spectra learn from `inputs`.

    `units` name the rows' subjects, of whom a table's encoder keeps nothing.
    """
    encoder, image_size = spec.encoder, spec.image_size
    if image_size is not None and inputs.kind != "image":
        raise UnshortcutError(
            f"--image-size is for images, but the input is of kind {inputs.kind!r}. Leave it "
            "out, or name a column of image paths with --input."
        )
    if encoder is not None and inputs.kind in ("array", "table"):
        raise UnshortcutError(
            f"--encoder is for images and text, but the input is of kind {inputs.kind!r}. "
            "Leave it out, or name a column of image paths or of text with --input."
        )
    if asks_for_spectra(spec):
        return SpectrumEncoder.fit(inputs, schema, spec, units)
    if inputs.kind == "array":
        return ArrayEncoder(inputs.values.shape[1])
    if inputs.kind == "table":
        return TableEncoder.fit(inputs, schema, scale=spec.scale, units=units)
    made: Encoder
    if callable(encoder):
        check_size(image_size)
        name = getattr(encoder, "__name__", type(encoder).__name__)
        made = FunctionEncoder(encoder, name, image_size)
    elif inputs.kind == "image":
        made = image_encoder(os.fspath(encoder or DEFAULT_IMAGE_ENCODER), image_size, hardware)
    else:
        made = text_encoder(os.fspath(encoder or DEFAULT_TEXT_ENCODER), hardware)
    is_pair = inputs.kind == "text" and schema and len(schema.input_columns) == 2
    return TextPairEncoder(made) if is_pair else made


def restore_encoder(state: EncoderState) -> Encoder:
    """Rebuild a saved encoder. No network is loaded until it has something new to encode."""
    name = state.config["type"]
    if name not in ENCODERS:
        raise UnshortcutError(
            f"The model's encoder is of unknown type {name!r}. Upgrade unshortcut."
        )
    return ENCODERS[name].from_state(state)
