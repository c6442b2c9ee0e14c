"""The model file: safetensors, with a JSON card in its metadata. No code is stored or run."""

import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from unshortcut import __version__
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.formatting import to_json

FORMAT_VERSION = 3
_CARD_KEY = "unshortcut"
_BLANK = "0" * 64  # stands in the checksum's place while the file is hashed

Card = dict[str, Any]
Arrays = dict[str, np.ndarray]


def write_model_file(path: PathLike, card: Card, arrays: Arrays) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"unshortcut {__version__}",
        "checksum": _BLANK,
    }
    card = header | {key: value for key, value in card.items() if key not in header}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(arrays, {_CARD_KEY: json.dumps(to_json(card))})
    checksum = hashlib.sha256(content).hexdigest()
    with atomic_write(path) as partial:
        partial.write_bytes(content.replace(_BLANK.encode(), checksum.encode(), 1))


def read_model_file(path: Path) -> tuple[Card, Arrays]:
    """The card and the arrays, once their checksum has been verified."""
    if not path.is_file():
        what = "is a folder, not a model file" if path.is_dir() else "does not exist"
        raise UnshortcutError(
            f"The model {path} {what}. Give the file that `unshortcut fit -o` wrote, or yours."
        )
    try:
        card, content = _read_card(path), path.read_bytes()
    except OSError as error:
        raise UnshortcutError(f"Cannot read the model {path}: {error}.") from error
    version, checksum = card["format_version"], card.pop("checksum", None)
    whole = isinstance(checksum, str) and checksum == _file_checksum(content, checksum)
    if version > FORMAT_VERSION:
        raise UnshortcutError(
            f"{path} {'' if whole else 'is damaged, or '}has the newer format version {version}, "
            f"and this release reads up to {FORMAT_VERSION}. Upgrade unshortcut."
        )
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, "its numbers cannot be read") from error
    if not (checksum == _format_1_checksum(arrays) if version == 1 else whole):
        raise damaged(path, "it does not match its checksum")
    return card, arrays


def damaged(path: Path, cause: str) -> UnshortcutError:
    return UnshortcutError(
        f"The model file {path} is damaged ({cause}). Copy it again, or fit it again."
    )


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays that `prefixed` named, by their own names."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _read_card(path: Path) -> Card:
    """Reads the header alone, because a wrong file may be a whole data set."""
    try:
        with safetensors.safe_open(path, "np") as file:
            card = json.loads((file.metadata() or {})[_CARD_KEY])
        return card | {"format_version": int(card["format_version"])}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        with path.open("rb") as start:
            is_ours = f'"{_CARD_KEY}"'.encode() in start.read(64)
        if path.suffix.lower() == ".onnx" and not is_ours:
            raise UnshortcutError(
                f"{path} is not an unshortcut model. Run an ONNX file with onnxruntime; audit, "
                "evaluate and repair take one as your own model."
            ) from error
        raise UnshortcutError(
            f"{path} {'' if is_ours else 'is not an unshortcut model, or '}is truncated or "
            "damaged. Give the whole file that `unshortcut fit -o` wrote; on the command line, "
            "the model comes before the data."
        ) from error


def _file_checksum(content: bytes, stored: str) -> str:
    blanked = content.replace(stored.encode(errors="replace"), _BLANK.encode(), 1)
    return hashlib.sha256(blanked).hexdigest()


def _format_1_checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
