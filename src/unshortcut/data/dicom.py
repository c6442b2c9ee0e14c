"""DICOM files, through pydicom: the picture that a viewer shows, and the tags beside it."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unshortcut.core.inputs import object_array
from unshortcut.data.bit_depth import source_of
from unshortcut.utils.errors import UnshortcutError, require, suggestion
from unshortcut.utils.hashing import hash_bytes

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_HEAD_BYTES = 132
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # of old files, which have no preamble
_BEYOND_ANY_WINDOW = np.array([-1e30, 1e30])


def is_dicom(content: bytes) -> bool:
    return content[128:_HEAD_BYTES] == b"DICM" or (
        content[:2] in _FIRST_GROUPS and content[3:4] == b"\0" and b"1.2.840." in content[:128]
    )


def is_dicom_file(path: str | Path) -> bool:
    try:
        if not Path(path).is_file():  # opening a pipe would wait for ever
            return False
        with Path(path).open("rb") as file:
            return is_dicom(file.read(_HEAD_BYTES))
    except (OSError, ValueError):
        return False


def holds_dicom(item: Any) -> bool:
    """Whether one of a data set's images is a DICOM file."""
    if isinstance(source := source_of(item), bytes):
        return is_dicom(source)
    return isinstance(source, str) and is_dicom_file(source)


def dicom_image(content: bytes, check_size: Callable[[int, int], None]) -> Image.Image:
    """The first frame: of eight bits if the file says how to show it, or else in its own units."""
    file = _read(io.BytesIO(content))
    if not any(key in file for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise ValueError("a DICOM file without pixels, such as a report or a plan")
    check_size(file.Columns, file.Rows)
    pixels = _first_frame(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = require("pydicom.pixels", "dicom").apply_color_lut(pixels, file)[..., :3]
        image = _scaled(colours, 0, 255 if colours.max() < 256 else 65535)
    elif pixels.ndim == 3:
        image = _scaled(pixels, 0, 2**file.BitsStored - 1)
    else:
        image = _grey_image(pixels, file)
    image.format = "DICOM"
    image.info["doubts"] = _doubts(file)
    return image


def tag_keyword(name: str, flag: str) -> str:
    """The standard's keyword for `dicom:NAME`, where NAME is one in any case, or 0008,0070."""
    dictionary = require("pydicom.datadict", "dicom")
    written = "".join(filter(str.isalnum, name.partition(":")[2])).lower()
    known = {keyword.lower(): keyword for keyword in dictionary.keyword_dict if keyword}
    known |= {f"{tag:08x}": keyword for keyword, tag in dictionary.keyword_dict.items() if keyword}
    if written not in known:
        fix = suggestion(written, dictionary.keyword_dict, "Give a keyword, such as Manufacturer.")
        raise UnshortcutError(f"{flag} {name!r} names no standard DICOM tag. {fix}")
    return known[written]


def names_tag(name: str | None) -> bool:
    return name is not None and name.lower().startswith("dicom:")


def read_tags(items: Iterable[Any], keywords: Sequence[str]) -> dict[str, np.ndarray]:
    """Each image's values of these tags, as a list of texts: empty where it has none."""
    # pydicom quotes any value that breaks the standard.
    with warnings.catch_warnings(action="ignore"):
        rows = [_tags(source_of(item), keywords) if holds_dicom(item) else {} for item in items]
    return {name: object_array(row.get(name, []) for row in rows) for name in keywords}


def hashed_ids(items: Iterable[Any], name: str) -> list[str | None]:
    """For each image, a code that stands for its value of `dicom:TAG`, which goes no further."""
    keyword = tag_keyword(name, "--unit")
    values = read_tags(items, [keyword])[keyword]
    return [f"unit-{hash_bytes('/'.join(v).encode()):016x}" if v else None for v in values]


def _read(stream: Any, **options: Any) -> Any:
    pydicom = require("pydicom", "dicom")
    file = pydicom.dcmread(stream, force=True, **options)
    if "TransferSyntaxUID" not in file.file_meta:
        is_implicit = file.original_encoding[0]
        syntax = "ImplicitVRLittleEndian" if is_implicit else "ExplicitVRLittleEndian"
        file.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    return file


def _tags(source: Any, keywords: Sequence[str]) -> dict[str, list[str]]:
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    file, found = _read(stream, stop_before_pixels=True), {}
    for keyword in keywords:
        value = file.get(keyword, file.file_meta.get(keyword))
        several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        texts = (str(part).strip() for part in (value if several else [value]) if part is not None)
        found[keyword] = list(filter(None, texts))
    return found


def _first_frame(file: Any) -> np.ndarray:
    try:
        return require("pydicom.pixels", "dicom").pixel_array(file, index=0)
    except (RuntimeError, NotImplementedError) as error:
        syntax = file.file_meta.TransferSyntaxUID.name
        needs_libjpeg = syntax.startswith(("JPEG Lossless", "JPEG Extended"))
        fix = "pip install pylibjpeg-libjpeg" if needs_libjpeg else "save it uncompressed"
        raise ValueError(f"damaged, or no installed decoder reads its {syntax}; {fix}") from error


def _grey_image(pixels: np.ndarray, file: Any) -> Image.Image:
    tools = require("pydicom.pixels", "dicom")
    # A file of several frames keeps its rescaling and its window one level down.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (file.get(groups) or [])[:1]:
            for part in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                file.update((group.get(part) or [{}])[0])
    for blank in [key for key in ("RescaleSlope", "RescaleIntercept") if file.get(key) is None]:
        file.pop(blank, None)
    levels = tools.apply_modality_lut(pixels, file)
    inverted = (
        file.PhotometricInterpretation == "MONOCHROME1"
        or file.get("PresentationLUTShape") == "INVERSE"
    )
    if file.get("VOILUTSequence"):
        ends = [0, 2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1]
        levels = tools.apply_voi(np.rint(levels).astype(np.int64), file)
    elif _has_window(file):
        with np.errstate(over="ignore"):
            ends = list(tools.apply_windowing(_BEYOND_ANY_WINDOW, file))
            levels = tools.apply_windowing(levels, file)
    elif pixels.dtype.kind == "u" and file.BitsStored <= 8:
        ends = sorted(tools.apply_modality_lut(np.array([0, 2**file.BitsStored - 1]), file))
    else:
        image = Image.fromarray(levels.astype(np.float32))
        image.info["inverted"] = inverted
        return image
    return _scaled(levels, *(ends[::-1] if inverted else ends))


def _has_window(file: Any) -> bool:
    centre, width = (np.ravel(file.get(key))[0] for key in ("WindowCenter", "WindowWidth"))
    is_linear = (file.get("VOILUTFunction") or "LINEAR") == "LINEAR"
    return None not in (centre, width) and (width >= 1 if is_linear else width > 0)


def _scaled(levels: np.ndarray, black: float, white: float) -> Image.Image:
    shares = (levels.astype(np.float32) - float(black)) / (float(white) - float(black))
    return Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))


def _doubts(file: Any) -> list[str]:
    doubts = []
    if int(file.get("NumberOfFrames") or 1) > 1:
        doubts.append("have several frames, and only the first is read. Save any other by itself")
    if file.get("BurnedInAnnotation") == "YES":
        doubts.append(
            "have text in their pixels, by their own tags. It may name the patient, and reports "
            "show images, so look at a report before you share it"
        )
    return doubts
