"""Writing a repaired model: whole or not at all, and only once it is checked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unshortcut._errors import UnshortcutError, listing
from unshortcut._files import PathLike, atomic_write, check_outputs
from unshortcut.external.base import ExternalModel, Layer
from unshortcut.external.bound import ROUNDING, BoundModel, sample_rows
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.external.registry import WEIGHTS
from unshortcut.external.repair_rows import attach

_CHECKED_ROWS = 16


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
    if path.is_dir() and not (path / "config.json").is_file():
        _refuse_other_files(path, [])


def write_checked(bound: BoundModel, layer: Layer, rows: str, output: PathLike | None) -> str:
    """Write the model, unless `output` is None. Returns a sentence on the check that it passed.

    `rows` is the record of the rows that repaired it.
    """
    if output is None:
        return _check(bound, layer, None)
    is_folder = bound.model.saves_as == "folder"
    with (_atomic_folder if is_folder else atomic_write)(output) as partial:
        bound.model.write(layer, partial)
        attach(partial, rows)
        return _check(bound, layer, partial)


def _check(bound: BoundModel, layer: Layer, path: Path | None) -> str:
    """Run the whole repaired model with its own library, against the answers that were scored."""
    asker, dataset = bound.scorer.asker, bound.dataset
    inputs = dataset.inputs.take(sample_rows(dataset, _CHECKED_ROWS))
    outputs = asker.ask(
        lambda batch: bound.model.outputs_with(layer, path, batch), asker.batch(inputs)
    )
    if not (gap := layer.gap(ExternalEncoder(asker).encode(inputs), outputs)) <= ROUNDING:
        raise UnshortcutError(
            f"The repaired model's outputs are {gap:.0%} off what was fitted, so nothing was "
            "written. Its last layer may share its weights, or compute them. Make that a plain "
            "linear layer, or make a new model with `unshortcut fit`."
        )
    return (
        f"Checked: run whole by its own library on {len(inputs)} rows, the repaired model gives "
        f"the fitted outputs to within {gap:.0e}."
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
                _refuse_other_files(target, [file.name for file in new.iterdir()])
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


def _refuse_other_files(folder: Path, replaced: list[str]) -> None:
    if others := sorted({file.name for file in folder.iterdir()} - {*replaced}):
        raise UnshortcutError(
            f"The folder {folder} holds other files ({listing(others, 3)}). Choose a new name."
        )
