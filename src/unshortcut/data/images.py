"""Opening images as a viewer shows them, and finding the broken ones early."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError, listing
from unshortcut._files import PathLike
from unshortcut._hashing import hash_bytes
from unshortcut._progress import progress
from unshortcut.data.bit_depth import (
    Extent,
    RangedImage,
    is_deep,
    measure_extent,
    source_of,
    to_eight_bits,
)
from unshortcut.data.dataset import PAIR_SEPARATOR, Inputs, object_array
from unshortcut.data.decoding import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from unshortcut.data.decoding import content_of, fault_of, identify, orientation, upright

_FILES_PER_TASK = 64
_DARK_COLOURS = (
    "hold 16-bit colour, of which only the top eight bits are read, and those are nearly black. "
    "Save them with eight bits a colour"
)


class Scan(NamedTuple):
    inputs: Inputs
    faults: dict[int, str]  # by row, what is wrong with each bad image
    extents: dict[int, Extent]  # by row, of the images with more than eight bits
    doubts: dict[str, list[int]]  # the rows of which each holds; it completes "These images ..."


@dataclass(frozen=True)
class Unusable:
    """Stands for an image that is known to be bad before any file is opened."""

    fault: str


class _Checked(NamedTuple):
    key: int = 0
    fault: str | None = None
    extent: Extent | None = None
    doubts: Sequence[str] = ()


def open_image(
    item: PathLike | bytes | Image.Image | RangedImage, size: int | None = None
) -> Image.Image:
    """A new RGB image, upright and on white. With `size`, all of it resized to size × size."""
    source = source_of(item)
    try:
        image = _identified(source)
        if size and image is not source:
            # A big JPEG is decoded at a fraction of its size, which leaves bicubic enough.
            image.draft(None, (2 * size, 2 * size))
        if is_deep(image := upright(image)):
            image = to_eight_bits(image, item.range if isinstance(item, RangedImage) else None)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB")
    except Exception as error:  # decoders raise many types
        name = "an image" if isinstance(source, bytes) else f"the image {source}"
        raise UnshortcutError(
            f"Cannot read {name}: {fault_of(error)}. Replace or remove it."
        ) from error
    return image.resize((size, size), Image.Resampling.BICUBIC) if size else image


class Header(NamedTuple):
    """What an image's file says of itself."""

    width: int  # once upright
    height: int
    format: str | None
    quantization: Sequence[int]  # a JPEG's table for brightness; empty for other formats


def read_header(item: PathLike | bytes | Image.Image | RangedImage) -> Header:
    image = _identified(source_of(item))
    width, height = image.size[::-1] if orientation(image) in (5, 6, 7, 8) else image.size
    return Header(width, height, image.format, getattr(image, "quantization", {}).get(0, ()))


def text_inputs(texts: Iterable[str]) -> Inputs:
    values = object_array(unicodedata.normalize("NFC", text) for text in texts)
    # Spacing is left out of the key, because it changes with the file's format.
    keys = [hash_bytes(" ".join(text.split()).encode(errors="surrogatepass")) for text in values]
    return Inputs("text", values, np.array(keys, np.uint64))


def joined_texts(*columns: Iterable[str]) -> list[str]:
    """One string a row, from one column of texts or from two."""
    if len(columns) == 1:
        return list(columns[0])
    mark = PAIR_SEPARATOR.strip()
    rows = zip(*columns, strict=True)
    return [PAIR_SEPARATOR.join(text.replace(mark, " ") for text in row) for row in rows]


def image_inputs(items: Iterable[PathLike | Image.Image]) -> Inputs:
    """Inputs from paths or Pillow images. Every unreadable one is named in one error."""
    inputs, faults, *_ = scan_images(items)
    if faults:
        raise UnshortcutError(f"{describe_faults(faults, inputs.values)}. Replace or remove them.")
    return inputs


def scan_images(items: Iterable[Any]) -> Scan:
    values = object_array(os.fspath(x) if isinstance(x, os.PathLike) else x for x in items)
    tasks = [values[i : i + _FILES_PER_TASK] for i in range(0, len(values), _FILES_PER_TASK)]
    found: list[_Checked] = []
    Image.init()
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        with progress("Checking images", len(values)) as advance:
            for results in pool.map(lambda task: [_check(item) for item in task], tasks):
                found += results
                advance(len(results))
    finally:
        pool.shutdown(cancel_futures=True)
    doubts = defaultdict(list)
    for row, each in enumerate(found):
        for doubt in each.doubts:
            doubts[doubt].append(row)
    return Scan(
        Inputs("image", values, np.array([each.key for each in found], np.uint64)),
        {row: each.fault for row, each in enumerate(found) if each.fault},
        {row: each.extent for row, each in enumerate(found) if each.extent},
        doubts,
    )


def describe_faults(faults: dict[int, str], names: Sequence[Any] | np.ndarray) -> str:
    bad = listing((f"{names[row]} ({fault})" for row, fault in faults.items()), 200)
    return f"{len(faults):,} of {len(names):,} images cannot be read: {bad}"


def image_paths(cells: Sequence[str] | np.ndarray, folder: Path) -> list[str | None]:
    """Where each image is: beside the table, or else under the working folder."""
    roots = (str(folder.absolute()), str(Path.cwd()))

    def locate(cell: str) -> str:
        if re.match(r"(https?|s3|gs)://", cell):
            raise UnshortcutError(
                f"{cell} is an address. Download the images, and give their paths."
            )
        plain = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111  (Path is 5× slower)
        forms = (cell, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD")))
        forms += (os.fsdecode(plain.encode()),)  # a UTF-8 name, where the locale is not
        places = [os.path.join(root, form) for root in roots for form in forms]  # noqa: PTH118
        return next(filter(os.path.exists, places), places[1])

    return [locate(cell) if cell else None for cell in cells]


def _identified(source: PathLike | bytes | Image.Image) -> Image.Image:
    return source if isinstance(source, Image.Image) else identify(content_of(source))


def _check(item: Any) -> _Checked:
    if item is None or isinstance(item, Unusable):
        return _Checked(fault=item.fault if item else "no path is given")
    try:
        return _check_pixels(item) if isinstance(item, Image.Image) else _check_file(item)
    except Exception as error:  # decoders raise many types
        if isinstance(error.__cause__, ImportError):
            raise  # a missing extra is no fault of the file
        return _Checked(fault=fault_of(error))


def _check_pixels(image: Image.Image) -> _Checked:
    shown = open_image(image)
    content = repr(shown.size).encode() + shown.tobytes()
    if not is_deep(image):
        return _Checked(hash_bytes(content))
    return _Checked(hash_bytes(content + image.tobytes()), extent=measure_extent(image))


def _check_file(item: PathLike | bytes) -> _Checked:
    content = content_of(item)
    image = identify(content)
    doubts = image.info["doubts"] if image.format == "DICOM" else []
    if image.format == "DICOM":  # a copy under another patient's name is still a copy
        form = image.size, image.mode, image.info.get("inverted")
        content = repr(form).encode() + image.tobytes()
    if is_deep(image):
        return _Checked(hash_bytes(content), extent=measure_extent(image), doubts=doubts)
    if image.mode == "RGB" and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP":
        doubts = [_DARK_COLOURS] * bool(np.asarray(image).max() < 16)
    # Where a file is plainly complete, it is spared being decoded twice.
    elif image.format == "PNG":
        image.verify()
    elif image.format != "WEBP" and not (image.format == "JPEG" and content.endswith(b"\xff\xd9")):
        image.draft(None, (1, 1))
        image.load()
    return _Checked(hash_bytes(content), doubts=doubts)
