"""A repaired model carries hashes of the rows that repaired it, so that no test uses those.

They go where the model's own library passes over them: in a file's metadata, or in an attribute of
an object. Each repair adds a line.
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
    if hasattr(model, "opset_import"):
        entries = {entry.key: entry.value for entry in model.graph.metadata_props}
        require("onnx.helper", "onnx").set_metadata_props(model.graph, entries | {_KEY: text})
    elif not isinstance(model, Path):
        setattr(model, f"_{_KEY}", text)
    elif (path := _carrier(model)).suffix.lower() == ".onnx":
        attach(proto := require("onnx", "onnx").load(path, format="protobuf"), text)
        path.write_bytes(proto.SerializeToString())
    elif path.suffix.lower() == ".safetensors":
        tensors = require("safetensors.torch", "vision")
        metadata = _metadata(path) | {_KEY: text}
        path.write_bytes(tensors.save(tensors.load(path.read_bytes()), metadata))
    else:
        with zipfile.ZipFile(path, "a") as archive:  # torch reads one folder of the archive
            archive.writestr(f"{archive.namelist()[0].partition('/')[0]}/{_KEY}", text)


def _read(model: Any) -> str:
    if not isinstance(model, str | os.PathLike):
        return str(getattr(model, f"_{_KEY}", ""))
    if not (path := _carrier(Path(model).expanduser())).is_file():
        return ""
    if path.suffix.lower() == ".onnx":
        proto = require("onnx", "onnx").load(path, format="protobuf", load_external_data=False)
        return next((entry.value for entry in proto.graph.metadata_props if entry.key == _KEY), "")
    if path.suffix.lower() == ".safetensors":
        return _metadata(path).get(_KEY, "")
    if not zipfile.is_zipfile(path):
        return ""
    with zipfile.ZipFile(path) as archive:
        return "".join(archive.read(n).decode() for n in archive.namelist() if n.endswith(_KEY))


def _carrier(path: Path) -> Path:
    """The file itself, or the first of a folder's files of weights."""
    weights = [*sorted(path.glob("model*.safetensors")), *sorted(path.glob("pytorch_model*.bin"))]
    return next(iter(weights), path)


def _metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "np") as file:
        return file.metadata() or {}
