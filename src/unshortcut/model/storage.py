"""Opening a model, whether it is a file or what `fit` returned."""

import os
from collections.abc import Callable
from pathlib import Path

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike
from unshortcut.model.model import Model, ModelContents
from unshortcut.specs import Hardware


def load(path: PathLike, *, encoder: str | Callable | None = None, device: str = "auto") -> Model:
    """Open a model that `Model.save` or `unshortcut fit` wrote.

    Parameters
    ----------
    encoder : str or callable, optional
        The function that the model was fitted with, or the folder to which its encoder has moved.
    device : str, default="auto"
        "cpu", "cuda" or "mps".
    """
    return Model(open_contents(path, encoder=encoder, hardware=Hardware(device)))


def open_contents(
    source: Model | PathLike,
    *,
    encoder: str | Callable | None = None,
    hardware: Hardware = Hardware(),
) -> ModelContents:
    """The model's contents, with `encoder` and `hardware` applied. A `Model` is left as it is."""
    if isinstance(source, Model):
        contents = source._contents
    elif isinstance(source, str | os.PathLike):
        contents = ModelContents.load(Path(source))
    else:
        raise UnshortcutError(
            "The model must come from unshortcut.fit or be a model file, not a "
            f"{type(source).__name__}."
        )
    if encoder is not None:
        try:
            contents = contents.with_encoders(lambda own: own.with_source(encoder))
        except UnshortcutError as error:
            if not isinstance(source, Model):
                raise
            warn(f"The model keeps the encoder that it has, and yours is not used. {error}")
    return contents if hardware == Hardware() else _on(contents, hardware)


def _on(contents: ModelContents, hardware: Hardware) -> ModelContents:
    own = contents.robust.encoder
    if not own.uses_hardware and hardware != Hardware("cpu"):
        warn(
            f"--device and --ray have no effect on this model's encoder ({own.describe()}). They "
            "apply to pretrained and fine-tuned networks."
        )
    return contents.with_encoders(lambda each: each.on(hardware))
