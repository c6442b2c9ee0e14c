"""Opening images as a viewer shows them, and finding the broken ones early."""

import io
import os
import re
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from unshortcut._errors import UnshortcutError, listing
from unshortcut._files import PathLike
from unshortcut._hashing import hash_bytes
from unshortcut._progress import progress
from unshortcut.data.dataset import PAIR_SEPARATOR, Inputs, object_array

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
)
MAX_PIXELS = 200_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_FILES_PER_TASK = 64
_PIXEL_LIMIT_LOCK = threading.Lock()


def open_image(item: PathLike | bytes | Image.Image, size: int | None = None) -> Image.Image:
    """A new RGB image, upright and on white. With `size`, all of it resized to size × size."""
    try:
        if isinstance(item, Image.Image):
            image = _to_rgb(ImageOps.exif_transpose(item))
        else:
            image = _identify(item if isinstance(item, bytes) else Path(item).read_bytes())
            if size:
                # A big JPEG is decoded at a fraction of its size, which leaves bicubic enough.
                image.draft(None, (2 * size, 2 * size))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            image = _to_rgb(image)
    except Exception as error:  # Pillow's decoders raise many types
        name = "an image" if isinstance(item, bytes) else f"the image {item}"
        raise UnshortcutError(
            f"Cannot read {name}: {_cause(error)}. Replace or remove it."
        ) from error
    return image.resize((size, size), Image.Resampling.BICUBIC) if size else image


class Header(NamedTuple):
    """What an image's file says of itself."""

    width: int  # once upright
    height: int
    format: str | None
    quantization: Sequence[int]  # a JPEG's table for brightness; empty for other formats


def read_header(item: PathLike | Image.Image) -> Header:
    image = item if isinstance(item, Image.Image) else _identify(Path(item).read_bytes())
    is_turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    width, height = image.size[::-1] if is_turned else image.size
    return Header(width, height, image.format, getattr(image, "quantization", {}).get(0, ()))


def image_inputs(items: Iterable[PathLike | Image.Image]) -> Inputs:
    """Inputs from paths or Pillow images. Every unreadable one is named in one error."""
    inputs, faults = scan_images(items)
    if faults:
        raise UnshortcutError(f"{describe_faults(faults, inputs.values)}. Replace or remove them.")
    return inputs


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


def scan_images(items: Iterable[Any]) -> tuple[Inputs, dict[int, str]]:
    """Hash and check each image in one pass. Returns what is wrong with the bad ones, by row."""
    values = object_array(os.fspath(x) if isinstance(x, os.PathLike) else x for x in items)
    tasks = [values[i : i + _FILES_PER_TASK] for i in range(0, len(values), _FILES_PER_TASK)]
    found: list[int | str] = []
    Image.init()
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        with progress("Checking images", len(values)) as advance:
            for results in pool.map(lambda task: [_key_or_fault(item) for item in task], tasks):
                found += results
                advance(len(results))
    finally:
        pool.shutdown(cancel_futures=True)
    keys = np.array([0 if isinstance(key, str) else key for key in found], np.uint64)
    faults = {row: fault for row, fault in enumerate(found) if isinstance(fault, str)}
    return Inputs("image", values, keys), faults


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


def _key_or_fault(item: Any) -> int | str:
    if item is None:
        return "no path is given"
    try:
        if isinstance(item, Image.Image):
            image = open_image(item)
            return hash_bytes(repr(image.size).encode() + image.tobytes())
        content = Path(item).read_bytes()
        image = _identify(content)
        # Where a file is plainly complete, it is spared being decoded twice.
        if image.format == "PNG":
            image.verify()
        elif image.format != "WEBP" and not (
            image.format == "JPEG" and content.endswith(b"\xff\xd9")
        ):
            image.draft(None, (1, 1))
            image.load()
        return hash_bytes(content)
    except Exception as error:  # Pillow's decoders raise many types
        return _cause(error)


def _identify(content: bytes) -> Image.Image:
    """`Image.open`, with our limit on size: Pillow's own is lower, and is a global setting."""
    Image.init()
    with _PIXEL_LIMIT_LOCK:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(
                io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN]
            )
        except Image.UnidentifiedImageError:
            if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                raise ValueError("a web page, not an image") from None
            unknown = "damaged, or not in a known image format; convert it to PNG or JPEG"
            raise ValueError(unknown if content else "an empty file") from None
        finally:
            Image.MAX_IMAGE_PIXELS = before
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(
            f"{image.width:,} × {image.height:,} pixels is over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; shrink it or cut it into tiles"
        )
    return image


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, Image.DecompressionBombError):
        return "too many pixels for this format; shrink it or cut it into tiles"
    return str(error) if isinstance(error, ValueError) else f"truncated or damaged: {error}"


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(np.asarray(image))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(pixels: np.ndarray) -> Image.Image:
    white = 1.0 if pixels.dtype.kind == "f" else 65535.0
    levels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    black, white = min(0.0, float(levels.min())), max(white, float(levels.max()))
    return Image.fromarray(np.rint((levels - black) * (255 / (white - black))).astype(np.uint8))
