"""Write every row's features to an .npz that the other commands read."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from unshortcut.commands.declaring import Data, command, output_flag
from unshortcut.commands.terminal import show_result
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.recipe import EncoderSpec, Hardware, Recipe, Roles
from unshortcut.data.reading import read_dataset
from unshortcut.data.summary import describe
from unshortcut.encoders.registry import make_encoder
from unshortcut.encoders.spectra import keep_range
from unshortcut.fitting.rows import protect_inputs, resources_of, without_leaks, without_subject
from unshortcut.fitting.spectra import choose_steps
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.leakage.choice import choose_folds, with_near_copies
from unshortcut.leakage.order import times_of
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.messages import say


def _show(arrays: dict[str, np.ndarray], output: Any, as_json: bool) -> None:
    rows, width = arrays["X"].shape
    text = f"Wrote {rows:,} rows of {width:,} features to {output}."
    show_result(
        {"output": output, "rows": rows, "features": width} if as_json else text, None, as_json
    )


@command(most_used=("output", "label", "encoder"), show=_show)
def embed(
    data: Data,
    *,
    output: Annotated[PathLike | None, output_flag("NPZ", "The .npz file to write.", ...)] = None,
    roles: Roles,
    features: EncoderSpec,
    hardware: Hardware,
) -> dict[str, np.ndarray]:
    """Encode every row. Labels are optional. The keywords are the flags of `unshortcut embed`.

    Returns
    -------
    dict of arrays
        `X` and `name`, with any `y`, `attribute`, `split`, `unit` and `split_time`.
        For multilabel, `y` has a column for each of `label_names`, with -1 where it is unknown.
    """
    recipe = Recipe(roles, features=features, hardware=hardware)
    protect_inputs(output, data, recipe)
    if output is not None and Path(output).suffix.lower() != ".npz":
        raise UnshortcutError(f"Features are written as NumPy arrays: end {output} in .npz.")
    dataset = keep_range(read_dataset(data, roles, need_labels=False), features)
    if len(dataset.schema.roles.attribute) > 1:
        raise UnshortcutError("An .npz holds one attribute. Give one --attribute, or fit on DATA.")
    dataset = add_attributes(dataset, resources_of(recipe))
    if dataset.schema.table_columns and dataset.labelled.any():
        # Features would hide a leak, a subject or a date from the fit that follows.
        dataset = without_subject(choose_folds(without_leaks(dataset)))
    say(*describe(dataset))
    features = choose_steps(dataset, None, recipe).features
    trains = dataset.within(TRAIN)
    learnt_from = dataset.take(trains) if trains.any() else dataset
    fitted = make_encoder(learnt_from.inputs, dataset.schema, features, hardware, learnt_from.unit)
    say(f"Features: {fitted.describe()}")
    X = fitted.encode(dataset.inputs)
    if dataset.unit is None and dataset.labelled.any() and fitted.is_pretrained:
        dataset = with_near_copies(dataset, dataset.labelled, lambda _: X[dataset.labelled])
    arrays = {"X": X, "name": dataset.names.astype(str), **_roles(dataset)}
    if output is not None:
        with atomic_write(output) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return arrays


def _roles(dataset: Dataset) -> dict[str, np.ndarray]:
    arrays, classes = {}, dataset.schema.classes
    if dataset.labelled.any() and not classes:
        arrays["y"] = dataset.schema.task.values(dataset.y)
    elif dataset.labelled.any():
        names = classes if dataset.labelled.all() else [*map(str, classes), ""]
        arrays["y"] = np.array(names)[dataset.y]
    if dataset.schema.label_names:
        arrays["label_names"] = np.array(dataset.schema.label_names)
    if dataset.attributes:
        (values,) = dataset.attributes.values()
        arrays["attribute"] = np.array([value or "" for value in values])
    if dataset.split is not None:
        arrays["split"] = dataset.split
    if dataset.unit is not None:
        arrays["unit"] = np.array([unit or "" for unit in dataset.unit])
    elif dataset.folds and dataset.folds.rule.near_copies:
        arrays["unit"] = np.array([f"copies-{key:x}" for key in dataset.folds.units])
    if time := dataset.schema.roles.time or (dataset.folds and dataset.folds.rule.time):
        arrays["split_time"] = times_of(dataset, time)
    return arrays
