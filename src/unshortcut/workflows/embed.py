"""`embed`: the features of every row, as an .npz that the other commands read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike, atomic_write, check_writable
from unshortcut._result import say
from unshortcut.data import Dataset, read_dataset
from unshortcut.data.dataset import TRAIN
from unshortcut.data.summary import describe
from unshortcut.encoders import make_encoder
from unshortcut.prepared import take
from unshortcut.specs import Hardware
from unshortcut.workflows.prepare import Names, make_roles


def embed(
    data: Any,
    *,
    output: PathLike | None = None,
    label: Names = None,
    attribute: Names = None,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    drop: Names = None,
    task: str = "classification",
    no_header: bool = False,
    skip_bad: bool = False,
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    scale: str = "auto",
    device: str = "auto",
    ray: str | None = None,
) -> dict[str, np.ndarray]:
    """Encode every row. Labels are optional. The keywords are the flags of `unshortcut embed`.

    Returns
    -------
    dict of arrays
        `X` and `name`, with `y`, `attribute`, `split` and `unit` where the data has them.
    """
    if output is not None:
        check_writable(output, inputs=(data,))
        if Path(output).suffix.lower() != ".npz":
            raise UnshortcutError(f"Features are written as NumPy arrays: end {output} in .npz.")
    roles = make_roles(
        label=label, attribute=attribute, split=split, unit=unit, input=input, drop=drop,
        task=task, no_header=no_header, skip_bad=skip_bad,
    )  # fmt: skip
    dataset = read_dataset(data, roles, need_labels=False)
    say(*describe(dataset))
    trains = dataset.within(TRAIN)
    fitted = make_encoder(
        (take(dataset, trains) if trains.any() else dataset).inputs,
        dataset.schema,
        encoder=encoder,
        image_size=image_size,
        scale=scale,
        hardware=Hardware(device, ray),
    )
    say(f"Features: {fitted.describe()}")
    arrays = {
        "X": fitted.encode(dataset.inputs),
        "name": dataset.names.astype(str),
        **_roles(dataset),
    }
    if output is not None:
        with atomic_write(output) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return arrays


def _roles(dataset: Dataset) -> dict[str, np.ndarray]:
    arrays, classes = {}, dataset.schema.classes
    if dataset.labelled.any() and not classes:
        arrays["y"] = dataset.y[:, 0] if dataset.y.shape[1] == 1 else dataset.y
    elif dataset.labelled.any():
        arrays["y"] = np.array(classes if dataset.labelled.all() else [*map(str, classes), ""])[
            dataset.y
        ]
    if dataset.attributes:
        (first, values), *others = dataset.attributes.items()
        arrays["attribute"] = np.array([value or "" for value in values])
        if others:
            warn(f"An .npz holds one attribute, so only {first} is written.")
    if dataset.split is not None:
        arrays["split"] = dataset.split
    if dataset.unit is not None:
        arrays["unit"] = dataset.unit.astype(str)
    return arrays
