"""A repaired model carries hashes of the rows that repaired it, so that no test uses those.

They go where the model's own library passes over them: in a file's metadata, in a text file of a
folder, or in an attribute of an object. Each repair adds a line.
"""

import base64
import os
import zipfile
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from unshortcut._errors import require
from unshortcut.external.base import failing_as
from unshortcut.seen_rows import RowRecord

_KEY = "unshortcut_rows"
_FILE = f"{_KEY}.txt"


def read_records(model: Any) -> list[RowRecord]:
    with failing_as("Cannot read which rows repaired your model", "Copy it again."):
        contents = map(base64.b64decode, _read(model).split())
        return [RowRecord.from_arrays(safetensors.numpy.load(each)) for each in contents]


def with_record(model: Any, record: RowRecord) -> str:
    """The text that a repair of this model carries."""
    arrays = {name: array.copy(order="C") for name, array in record.arrays().items()}
    return f"{_read(model)}{base64.b64encode(safetensors.numpy.save(arrays)).decode()}\n"


def attach(model: Any, text: str) -> None:
    """To the path of a model that was just written, or to an object."""
    if hasattr(model, "metadata_props"):
        entries = {entry.key: entry.value for entry in model.metadata_props}
        require("onnx.helper", "onnx").set_model_props(model, entries | {_KEY: text})
    elif not isinstance(model, Path):
        setattr(model, f"_{_KEY}", text)
    elif model.is_dir():
        (model / _FILE).write_text(text)
    elif model.suffix.lower() == ".onnx":
        attach(proto := require("onnx", "onnx").load(model, format="protobuf"), text)
        model.write_bytes(proto.SerializeToString())
    elif model.suffix.lower() == ".safetensors":
        tensors = require("safetensors.torch", "vision")
        metadata = _metadata(model) | {_KEY: text}
        model.write_bytes(tensors.save(tensors.load(model.read_bytes()), metadata))
    else:
        with zipfile.ZipFile(model, "a") as archive:  # torch reads one folder of the archive
            archive.writestr(f"{archive.namelist()[0].partition('/')[0]}/{_FILE}", text)


def _read(model: Any) -> str:
    if not isinstance(model, str | os.PathLike):
        return str(getattr(model, f"_{_KEY}", ""))
    path = Path(model).expanduser()
    if not path.is_file():
        return (path / _FILE).read_text() if (path / _FILE).is_file() else ""
    if path.suffix.lower() == ".onnx":
        proto = require("onnx", "onnx").load(path, format="protobuf", load_external_data=False)
        return next((entry.value for entry in proto.metadata_props if entry.key == _KEY), "")
    if path.suffix.lower() == ".safetensors":
        return _metadata(path).get(_KEY, "")
    if not zipfile.is_zipfile(path):
        return ""
    with zipfile.ZipFile(path) as archive:
        return "".join(archive.read(n).decode() for n in archive.namelist() if n.endswith(_FILE))


def _metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "np") as file:
        return file.metadata() or {}
