"""A picture of some pairs, so that the user sees what is being ignored."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unshortcut.data.images import ImageInputs, open_image
from unshortcut.hints.pairs import MadePairs, PairBatch
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike, atomic_write

_COLUMNS, _TILE, _GAP, _HEADING = 8, 144, 6, 30
_FEWEST_BANDS = 3  # with few kinds, each gets several bands


def contact_sheet(made: MadePairs, path: PathLike) -> None:
    """Write an image file with bands of pairs for each edit: originals above, edits below."""
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise UnshortcutError(f"Cannot write the contact sheet {path}. End its name with .png.")
    if not isinstance(made.edited[0].first, ImageInputs):
        raise UnshortcutError("A contact sheet shows images, and these pairs are texts. Omit it.")
    most = _COLUMNS * max(1, _FEWEST_BANDS // len(made.edited))
    bands = [
        _band(batch, range(len(batch))[start : start + _COLUMNS])
        for batch in made.edited
        for start in range(0, min(most, len(batch)), _COLUMNS)
    ]
    with atomic_write(path) as partial:
        Image.fromarray(np.vstack([np.asarray(band) for band in bands])).save(partial)


def _band(batch: PairBatch, shown: range) -> Image.Image:
    step = _TILE + _GAP
    band = Image.new("RGB", (_GAP + _COLUMNS * step, _HEADING + 2 * step), "white")
    below = "a likeness of the edit" if batch.source.likeness else "the edit"
    title = f"{batch.source.name}: the original above, {below} below"
    ImageDraw.Draw(band).text((_GAP, _GAP), title, "black", ImageFont.load_default(16))
    for column, index in enumerate(shown):
        for row, side in enumerate(batch.pair(index)):
            tile = open_image(side, batch.materials.image_size).resize((_TILE, _TILE))
            band.paste(tile, (_GAP + column * step, _HEADING + row * step))
    return band
