"""A torch `Dataset`, or a Hugging Face one with images or splits, as a source."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unshortcut.core.recipe import Roles
from unshortcut.data.table import Source, frame_table
from unshortcut.utils.errors import UnshortcutError

_PARTS = ("input", "label", "attribute")  # of an item that is a tuple
_NOT_PIXELS = (
    "The dataset gives images as tensors that are already normalised, and edits need the images "
    "themselves. Give it without its transform; your own model takes that as transform=."
)


def unpack_dataset(source: Any) -> Any:
    """A `Source` of images, a data frame or a dict of arrays. Anything else comes back as it is."""
    bases = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    if ("datasets", "DatasetDict") in bases:
        parts = [_hub_frame(part).assign(split=name) for name, part in source.items()]
        return _as_source(pd.concat(parts, ignore_index=True))
    if ("datasets", "Dataset") in bases:
        return _as_source(_hub_frame(source))
    if ("torch", "Dataset") in bases:
        return _torch_source(source, is_stream=("torch", "IterableDataset") in bases)
    return source


def _hub_frame(dataset: Any) -> pd.DataFrame:
    frame = dataset.to_pandas()
    for name, feature in dataset.features.items():
        if type(feature).__name__ == "Image":
            images = (
                _file(cell["path"]) if cell and not cell["bytes"] else feature.decode_example(cell)
                for cell in frame[name]
            )
            frame[name] = np.fromiter(images, object)
        elif type(feature).__name__ == "ClassLabel" and (frame[name] < 0).any():
            frame[name] = frame[name].where(frame[name] >= 0)  # -1 marks a row without a label
    return frame


def _file(path: str) -> Path:
    """An image that stays on disk."""
    return Path(path).absolute()


def _torch_source(dataset: Any, *, is_stream: bool) -> Any:
    dataset = _untransformed(dataset)
    items = list(dataset) if is_stream else [dataset[index] for index in range(len(dataset))]
    if not items:
        raise UnshortcutError("The dataset is empty. Give at least one row.")
    records = [_record(item) for item in items]
    columns = {name: [_cell(record[name]) for record in records] for name in records[0]}
    if isinstance(columns.get("input", [None])[0], np.ndarray):
        keys = {"input": "X", "label": "y"}
        return {keys.get(name, name): np.array(values) for name, values in columns.items()}
    arrays = {name: np.fromiter(values, object) for name, values in columns.items()}
    return _as_source(pd.DataFrame(arrays).infer_objects())


def _untransformed(dataset: Any) -> Any:
    """A copy that gives its images as they are; for an ImageFolder, as files."""
    dataset = copy.copy(dataset)
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):  # a Subset
        dataset.dataset = _untransformed(dataset.dataset)
    elif hasattr(dataset, "cumulative_sizes"):
        dataset.datasets = list(map(_untransformed, dataset.datasets))
    elif type(getattr(dataset, "transform", None)).__module__.startswith("torchvision"):
        dataset.transform = _unchanged
    if type(dataset).__name__ == "ImageFolder":
        dataset.loader, dataset.transform = _file, None
    return dataset


def _unchanged(image: Any) -> Any:
    return image


def _record(item: Any) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    parts = item if isinstance(item, tuple | list) else [item]
    names = [*_PARTS, *(f"item {at}" for at in range(len(_PARTS), len(parts)))]
    return dict(zip(names, parts, strict=False))


def _cell(value: Any) -> Any:
    value = value.detach().cpu().numpy() if hasattr(value, "detach") else value
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim < 2:
        return value.item() if value.size == 1 else value
    if value.dtype != np.uint8 and not (value.min() >= 0 and value.max() <= 1):
        raise UnshortcutError(_NOT_PIXELS)
    pixels = value if value.dtype == np.uint8 else np.rint(255 * value).astype(np.uint8)
    pixels = np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 and len(pixels) in (1, 3) else pixels
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _as_source(frame: pd.DataFrame) -> Any:
    first = frame.iloc[0] if len(frame) else {}
    names = [name for name, cell in first.items() if isinstance(cell, Image.Image | Path)]
    if not names:
        return frame
    table = frame_table(frame.drop(columns=names), "The dataset")
    table.notes += [f"Took {names[0]!r} as the images."] * (len(names) > 1)
    supplied = Roles(attribute=("attribute",))
    return Source(table, images=list(frame[names[0]]), supplied=supplied)
