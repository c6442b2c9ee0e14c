"""Picking the encoder for some inputs, and bringing back the one in a model file."""

import os

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import ArrayInputs, Inputs, TableInputs
from unshortcut.core.recipe import EncoderSpec, Hardware
from unshortcut.data.images import ImageInputs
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
    is_image = isinstance(inputs, ImageInputs)
    if spec.image_size is not None and not is_image:
        raise UnshortcutError(
            f"--image-size is for images, but the input is {inputs.noun}. Leave it out, or name a "
            "column of image paths with --input."
        )
    if spec.encoder is not None and inputs.is_tabular:
        raise UnshortcutError(
            f"--encoder is for images and text, but the input is {inputs.noun}. Leave it out, or "
            "name a column of image paths or of text with --input."
        )
    if asks_for_spectra(spec):
        return SpectrumEncoder.fit(inputs, schema, spec, units)
    if isinstance(inputs, TableInputs):
        return TableEncoder.fit(inputs, schema, scale=spec.scale, units=units)
    if isinstance(inputs, ArrayInputs):
        return ArrayEncoder(inputs.values.shape[1])
    made: Encoder
    if callable(source := spec.encoder):
        check_size(spec.image_size)
        name = getattr(source, "__name__", type(source).__name__)
        made = FunctionEncoder(source, name, spec.image_size)
    elif is_image:
        made = image_encoder(os.fspath(source or DEFAULT_IMAGE_ENCODER), spec.image_size, hardware)
    else:
        made = text_encoder(os.fspath(source or DEFAULT_TEXT_ENCODER), hardware)
    return TextPairEncoder(made) if len(schema.input_columns) == 2 else made


def restore_encoder(state: EncoderState) -> Encoder:
    """Rebuild a saved encoder. No network is loaded until it has something new to encode."""
    name = state.config["type"]
    if name not in ENCODERS:
        raise UnshortcutError(
            f"The model's encoder is of unknown type {name!r}. Upgrade unshortcut."
        )
    return ENCODERS[name].from_state(state)
