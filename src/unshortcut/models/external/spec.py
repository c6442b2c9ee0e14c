"""What a user says about their own model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from unshortcut.core.flags import changed_flags, flag
from unshortcut.utils.errors import UnshortcutError


@dataclass(frozen=True)
class ExternalSpec:
    """Whatever is left out comes from the model's own files, or is assumed aloud."""

    architecture: str | None = flag(
        None, "NAME", "For a file of torch weights: the timm or torchvision model, as in resnet18."
    )
    classes: Any = flag(
        None,
        "A,B,...",
        "Your model's classes in the order of its outputs, or a file with one a line.",
        typed=list[str],
    )
    label_map: str | Sequence[str] | Mapping[Any, Any] | None = flag(
        None, "LABEL=CLASS,...", "Your model's name for a label of the data.", typed=list[str]
    )
    columns: str | Sequence[str] | None = flag(
        None, "COL,...", "The columns that your model reads, in its order.", typed=list[str]
    )
    input_size: int | None = flag(
        None, "PIXELS", "The side of the images that your model takes.", typed=int
    )
    crop: float | None = flag(
        None, "SHARE", "Crop to this share of the shorter side first, as in 0.875.", typed=float
    )
    normalize: str | Sequence[float] | None = flag(
        None,
        "HOW",
        "Your model's pixels: imagenet, unit (0 to 1), signed (-1 to 1), raw (0 to 255), caffe, "
        "or three means and three deviations.",
    )
    transform: Callable | None = flag(
        None, None, "From a Pillow image to your model's input.", typed=None
    )

    def __post_init__(self) -> None:
        if self.input_size is not None and not 1 <= self.input_size <= 4096:
            raise UnshortcutError(f"--input-size is from 1 to 4096 pixels, not {self.input_size}.")
        if self.crop is not None and not 0.1 <= self.crop <= 1:
            raise UnshortcutError(f"--crop is a share from 0.1 to 1, not {self.crop}.")
        if self.transform is not None and self.describes_pixels:
            raise UnshortcutError("transform replaces input_size, crop and normalize. Give either.")

    @property
    def describes_pixels(self) -> bool:
        return any(each is not None for each in (self.input_size, self.crop, self.normalize))


def as_flags(spec: ExternalSpec) -> dict[str, Any]:
    """What was given, as a command line would hold it. A list repeats its flag."""
    flags = changed_flags(spec)
    if isinstance(spec.label_map, Mapping):
        flags["label_map"] = [f"{label}={name}" for label, name in spec.label_map.items()]
    if not isinstance(spec.normalize, str | None):
        flags["normalize"] = ",".join(map(str, spec.normalize))
    for name in {"classes", "columns"} & flags.keys():
        if not isinstance(flags[name], str | os.PathLike):
            flags[name] = [str(item) for item in flags[name]]
    return flags
