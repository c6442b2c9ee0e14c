"""Writing a repaired model, atomically and once checked, with a record of the rows it saw."""

import base64
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from unshortcut.leakage.seen_rows import RowRecord
from unshortcut.models.external.base import ExternalModel, Layer, failing_as
from unshortcut.models.external.binding import Binding, rows_by_class
from unshortcut.models.external.encoder import ROUNDING
from unshortcut.models.external.files import WEIGHTS, has_config, weight_files
from unshortcut.utils.errors import UnshortcutError, listing, require
from unshortcut.utils.files import PathLike, atomic_write, check_outputs

_CHECKED_ROWS = {False: 16, True: 1000}  # by whether they are a table's, and so cost little
_KEY = "unshortcut_rows"


def check_output(output: PathLike, model: ExternalModel, source: Any, inputs: list[Any]) -> None:
    """Refuse, before the long work, a name that does not suit the format or is an input's."""
    path, kind = Path(output), model.saves_as
    if kind is None:
        raise UnshortcutError(
            f"Only a pickle could hold {model.name}, so save it yourself: leave out the output, "
            "and take the result's `model`."
        )
    is_named = isinstance(source, str | os.PathLike)
    if is_named and path.resolve().is_relative_to(Path(source).expanduser().resolve()):
        raise UnshortcutError(f"Writing {path} would change your model. Choose another name.")
    if kind != "folder":
        suffixes = WEIGHTS if kind.lower() in WEIGHTS else (kind,)
        if path.suffix.lower() not in suffixes:
            raise UnshortcutError(f"The repaired model keeps its format: end {path} in {kind}.")
        check_outputs(path, [source, inputs])
        return
    if path.is_file() or path.suffix.lower() in (*WEIGHTS, ".onnx"):
        raise UnshortcutError(f"The repaired model is a folder, as yours is. {path} names a file.")
    check_outputs(path.resolve().with_name(f".{path.name}.partial"))
    if path.is_dir() and not has_config(path):
        _refuse_other_files(path, [])


def write_checked(binding: Binding, layer: Layer, rows: str, output: PathLike | None) -> str:
    """Write the model, unless `output` is None. Returns a sentence on the check that it passed.

    `rows` is the record of the rows that repaired it.
    """
    if output is None:
        return _check(binding, layer, None)
    is_folder = binding.model.saves_as == "folder"
    with (_atomic_folder if is_folder else atomic_write)(output) as path:
        binding.model.write(layer, path)
        attach(path, rows)
        return _check(binding, layer, path)


def _check(binding: Binding, layer: Layer, path: Path | None) -> str:
    """Load the repaired model as its user would, and run it whole against what was scored."""
    dataset, encoder = binding.dataset, binding.answering
    n_rows = _CHECKED_ROWS[dataset.inputs.is_tabular]
    inputs = dataset.inputs.take(rows_by_class(dataset, n_rows))
    with failing_as("The repaired model does not load", "Nothing was written."):
        loaded = replace(encoder, model=binding.model.reloaded(layer, path))
    features = binding.through_layer.encoder.encode(inputs)
    if not (gap := loaded.gap(layer, features, inputs)) <= ROUNDING:
        raise UnshortcutError(
            "Loaded by its own library, the repaired model does not answer as was fitted, so "
            "nothing was written. Its last layer may share its weights, or compute them. Make that "
            "a plain linear layer, or make a new model with `unshortcut fit`."
        )
    return (
        f"Checked: loaded by its own library and run on {len(inputs):,} of your rows, the repaired "
        f"model gives the fitted outputs {f'to within {gap:.0e}' if gap else 'exactly'}."
    )


@contextmanager
def _atomic_folder(path: PathLike) -> Iterator[Path]:
    target = Path(path).resolve()
    try:
        scratch = Path(tempfile.mkdtemp(".partial", f".{target.name}.", target.parent))
        new, old = scratch / "new", scratch / "old"
        try:
            new.mkdir()
            yield new
            if target.exists():
                _refuse_other_files(target, _names_in(new))
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise UnshortcutError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier folder of that name is "
            "intact. Check the free space, then run again."
        ) from error


def _names_in(folder: Path) -> list[str]:
    return [str(file.relative_to(folder)) for file in folder.rglob("*")]


def _refuse_other_files(folder: Path, replaced: list[str]) -> None:
    if others := sorted({*_names_in(folder)} - {*replaced}):
        raise UnshortcutError(
            f"The folder {folder} holds other files ({listing(others, 3)}). Choose a new name."
        )


def read_records(model: Any) -> list[RowRecord]:
    with failing_as("Cannot read which rows repaired your model", "Copy it again."):
        contents = map(base64.b64decode, _read(model).split())
        return [RowRecord.from_arrays(safetensors.numpy.load(each)) for each in contents]


def with_record(model: Any, record: RowRecord) -> str:
    """The model's stored row records as base64 lines, with `record` appended."""
    arrays = {name: array.copy(order="C") for name, array in record.arrays().items()}
    return f"{_read(model)}{base64.b64encode(safetensors.numpy.save(arrays)).decode()}\n"


def attach(model: Any, text: str) -> None:
    """Store the row records' `text` in a model: a path that was just written, or an object."""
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
    return next(iter(weight_files(path)), path)


def _metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "np") as file:
        return file.metadata() or {}
