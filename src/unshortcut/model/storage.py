"""The model file: safetensors, with a JSON card in its metadata. No code is stored or run."""

import json
import os
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import unshortcut
from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike, atomic_write
from unshortcut._json import to_json
from unshortcut.data import schema_from_json, schema_to_json
from unshortcut.encoders import restore_encoder
from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.heads.head import Head, KernelHead, LinearHead, MLPHead
from unshortcut.model.model import Model, ModelContents, Predictor, Threshold
from unshortcut.specs import Hardware

FORMAT_VERSION = 1
_CARD_KEY = "unshortcut"
_HEADS: dict[str, type[Head]] = {"linear": LinearHead, "mlp": MLPHead, "kernel": KernelHead}
Arrays = dict[str, np.ndarray]


def save(parts: ModelContents, path: PathLike) -> None:
    arrays = {"trained_rows": parts.trained_rows, "trained_units": parts.trained_units}
    arrays |= {f"rows.{name}": array for name, array in parts.row_record.items()}
    card = {
        "format_version": FORMAT_VERSION,
        "written_by": f"unshortcut {unshortcut.__version__}",
        **parts.card,
        "schema": schema_to_json(parts.schema),
        "encoder": _store_encoder(parts.robust.encoder, "encoder", arrays),
        "head": _store_head(parts.robust, "head", arrays),
        "plain_head": _store_head(parts.plain, "plain_head", arrays),
    }
    if parts.plain.encoder is not parts.robust.encoder:
        card["plain_encoder"] = _store_encoder(parts.plain.encoder, "plain_encoder", arrays)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    card["checksum"] = _checksum(arrays)
    content = safetensors.numpy.save(arrays, {_CARD_KEY: json.dumps(to_json(card))})
    with atomic_write(path) as partial:
        partial.write_bytes(content)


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
    if isinstance(source, Model):
        return source._parts
    if not isinstance(source, str | os.PathLike):
        raise UnshortcutError(
            "The model must come from unshortcut.fit or be a model file, not a "
            f"{type(source).__name__}."
        )
    card, arrays = _read(Path(source))
    try:
        if card.pop("checksum") != _checksum(arrays):
            raise ValueError("its numbers do not match their checksum")
        restored = {
            name: _restore_encoder(
                EncoderState(card.pop(name), _under(name, arrays)), hardware, encoder
            )
            for name in ("encoder", "plain_encoder")
            if name in card
        }
        robust = _restore_head(restored["encoder"], card.pop("head"), _under("head", arrays))
        plain = _restore_head(
            restored.get("plain_encoder", robust.encoder),
            card.pop("plain_head"),
            _under("plain_head", arrays),
        )
        return ModelContents(
            schema_from_json(card.pop("schema")),
            robust,
            plain,
            arrays["trained_rows"],
            arrays["trained_units"],
            card,
            _under("rows", arrays),
        )
    except UnshortcutError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UnshortcutError(
            f"The model file {source} is damaged ({error!r}). Copy it again, or fit it again."
        ) from error


def _read(path: Path) -> tuple[dict[str, Any], Arrays]:
    if not path.is_file():
        what = "is a folder, not a model file" if path.is_dir() else "does not exist"
        raise UnshortcutError(
            f"The model {path} {what}. Give the file that `unshortcut fit -o` wrote."
        )
    try:
        with safetensors.safe_open(path, "np") as file:
            card = json.loads((file.metadata() or {})[_CARD_KEY])
            version, names = int(card["format_version"]), file.keys()
            arrays = (
                {name: file.get_tensor(name) for name in names} if version <= FORMAT_VERSION else {}
            )
    except OSError as error:
        raise UnshortcutError(f"Cannot read the model {path}: {error}.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        with path.open("rb") as start:
            is_ours = f'"{_CARD_KEY}"'.encode() in start.read(64)
        cause = (
            "is truncated or damaged" if is_ours else "is not an unshortcut model, or is truncated"
        )
        raise UnshortcutError(
            f"{path} {cause}. Give the whole file that `unshortcut fit -o` wrote; on the command "
            "line, the model comes before the data."
        ) from error
    if version > FORMAT_VERSION:
        raise UnshortcutError(
            f"{path} has the newer format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade unshortcut."
        )
    return card, arrays


def _store_encoder(encoder: Encoder, prefix: str, arrays: Arrays) -> dict[str, Any]:
    state = encoder.state()
    arrays.update({f"{prefix}.{name}": array for name, array in state.arrays.items()})
    return state.config


def _restore_encoder(
    state: EncoderState, hardware: Hardware, source: str | Callable | None
) -> Encoder:
    restored = restore_encoder(state).on(hardware)
    return restored if source is None else restored.with_source(source)


def _store_head(predictor: Predictor, prefix: str, arrays: Arrays) -> dict[str, Any]:
    head, threshold = predictor.head, predictor.threshold
    config: dict[str, Any] = {
        "type": next(name for name, kind in _HEADS.items() if isinstance(head, kind)),
        "threshold": threshold and asdict(threshold),
    }
    for name, value in vars(head).items():
        if isinstance(value, np.ndarray):
            arrays[f"{prefix}.{name}"] = value
        else:
            config[name] = value
    return config


def _restore_head(encoder: Encoder, config: dict[str, Any], arrays: Arrays) -> Predictor:
    kind, threshold = _HEADS[config.pop("type")], config.pop("threshold")
    return Predictor(encoder, kind(**config, **arrays), threshold and Threshold(**threshold))  # type: ignore[arg-type]


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
