"""Files of torch weights: read as weights only, and rewritten with all else left as it was."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from unshortcut.encoders.loading import Tensors
from unshortcut.models.external.base import failing_as, runs_code
from unshortcut.utils.errors import UnshortcutError

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "model_state", "weights")


def read_checkpoint(path: Path) -> Any:
    with failing_as(f"Cannot read {path} as weights", "Check that the file is whole."):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load(path.read_bytes())
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                    raise runs_code(path, "TorchScript", f"torch.jit.load({str(path)!r})")
        try:
            return torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if "GLOBAL" not in str(error):  # which is how torch reports a class or a function
                raise ValueError("it is not a file that torch.save wrote") from error
            loading = f"torch.load({str(path)!r}, weights_only=False)"
            raise runs_code(path, "a pickle of more than weights", loading) from None


def write_checkpoint(content: Any, path: Path, like: Path | None = None) -> None:
    """By the path's suffix. A safetensors file keeps the metadata of `like`."""
    if path.suffix.lower() != ".safetensors":
        torch.save(content, path)
        return
    metadata = None
    if like is not None and like.suffix.lower() == ".safetensors":
        with safetensors.safe_open(like, "pt") as file:
            metadata = file.metadata()
    tensors = {name: t.cpu().contiguous().clone() for name, t in weights_in(content, path).items()}
    path.write_bytes(safetensors.torch.save(tensors, metadata))


def weights_in(content: Any, path: Path) -> Tensors:
    """The state dict itself, which a training loop may have saved beside other things."""
    if isinstance(content, dict):
        for key in _WRAPPERS:
            if isinstance(content.get(key), Mapping):
                return weights_in(content[key], path)
        if content and all(isinstance(value, torch.Tensor) for value in content.values()):
            return content
    raise UnshortcutError(
        f"{path} holds no state dict, by itself or under one of the keys {', '.join(_WRAPPERS)}. "
        "Save the weights with torch.save(model.state_dict(), FILE)."
    )


def replace_tensors(stored: Tensors, new: Tensors) -> None:
    """Put in those of the new tensors that it has a place for, in that place's shape and type."""
    for name in stored.keys() & new.keys():
        stored[name] = new[name].reshape(stored[name].shape).to(stored[name].dtype)
