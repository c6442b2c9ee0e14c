"""A picture of some pairs, so that the user sees what is being ignored."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike, atomic_write, check_writable
from unshortcut.pairs.edits.pairs import MadePairs

_COLUMNS, _TILE, _GAP, _HEADING = 8, 144, 6, 30
_FEWEST_BANDS = 3  # with few kinds, each gets several bands


def contact_sheet(pairs: MadePairs, path: PathLike) -> None:
    """Write an image file with bands of pairs for each kind: originals above, edits below."""
    check_writable(path)
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise UnshortcutError(f"Cannot write the contact sheet {path}. End its name with .png.")
    if isinstance(pairs.examples([0])[0][0], str):
        raise UnshortcutError("A contact sheet shows images, and these pairs are texts. Omit it.")
    kinds = list(dict.fromkeys(pairs.kind))
    most = _COLUMNS * max(1, _FEWEST_BANDS // len(kinds))
    bands = []
    for kind in kinds:
        shown = np.flatnonzero(pairs.kind == kind)[:most]
        bands += [
            _band(kind, pairs.examples(shown[start : start + _COLUMNS]))
            for start in range(0, len(shown), _COLUMNS)
        ]
    with atomic_write(path) as partial:
        Image.fromarray(np.vstack([np.asarray(band) for band in bands])).save(partial)


def _band(kind: str, examples: list[tuple[Image.Image, Image.Image]]) -> Image.Image:
    step = _TILE + _GAP
    band = Image.new("RGB", (_GAP + _COLUMNS * step, _HEADING + 2 * step), "white")
    below = "a likeness of the edit" if kind == "style" else "the edit"
    title = f"{kind}: the original above, {below} below"
    ImageDraw.Draw(band).text((_GAP, _GAP), title, "black", ImageFont.load_default(16))
    for column, pair in enumerate(examples):
        for row, image in enumerate(pair):
            band.paste(image.resize((_TILE, _TILE)), (_GAP + column * step, _HEADING + row * step))
    return band
