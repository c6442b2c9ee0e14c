"""`embed`: the features of every row, as an .npz that the other commands read."""

from pathlib import Path
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike, atomic_write
from unshortcut._result import say
from unshortcut.attributes import Resources, add_attributes
from unshortcut.data import Dataset, read_dataset
from unshortcut.data.checks import warn_of_leaks
from unshortcut.data.dataset import TRAIN
from unshortcut.data.summary import describe
from unshortcut.encoders import make_encoder
from unshortcut.encoders.spectra import keep_range
from unshortcut.fitting.prepare import protect_inputs, without_leaks, without_subject
from unshortcut.fitting.spectra import choose_steps
from unshortcut.prepared import take
from unshortcut.specs import EncoderSpec, Hardware, Roles, with_flags
from unshortcut.splitting import choose_folds, with_near_copies
from unshortcut.splitting.order import times_of


@with_flags()
def embed(
    data: Any,
    *,
    output: PathLike | None = None,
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
    protect_inputs(output, data, features)
    if output is not None and Path(output).suffix.lower() != ".npz":
        raise UnshortcutError(f"Features are written as NumPy arrays: end {output} in .npz.")
    dataset = keep_range(read_dataset(data, roles, need_labels=False), features)
    dataset = add_attributes(dataset, Resources(features, hardware, roles.encoding))
    if dataset.schema.kind == "table" and dataset.labelled.any():
        # Features would hide a leak, a subject or a date from the fit that follows.
        warn_of_leaks(dataset)
        dataset = without_subject(choose_folds(without_leaks(dataset)))
    say(*describe(dataset))
    features = choose_steps(dataset, None, features, seed=0)
    trains = dataset.within(TRAIN)
    learnt_from = take(dataset, trains) if trains.any() else dataset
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
        (first, values), *others = dataset.attributes.items()
        arrays["attribute"] = np.array([value or "" for value in values])
        if others:
            warn(f"An .npz holds one attribute, so only {first} is written.")
    if dataset.split is not None:
        arrays["split"] = dataset.split
    if dataset.unit is not None:
        arrays["unit"] = np.array([unit or "" for unit in dataset.unit])
    elif dataset.folds and dataset.folds.rule.near_copies:
        arrays["unit"] = np.array([f"copies-{key:x}" for key in dataset.folds.units])
    if time := dataset.schema.roles.time or (dataset.folds and dataset.folds.rule.time):
        arrays["split_time"] = times_of(dataset, time)
    return arrays
