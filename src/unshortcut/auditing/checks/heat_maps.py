"""Where in an image the answer comes from, found by covering one part at a time."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.explained_rows import (
    Explained,
    relative,
    rows_to_explain,
    support_lost,
)
from unshortcut.auditing.finding import Finding, as_json
from unshortcut.data.images import ImageInputs, open_image, thumbnail

_CELLS = 6  # each way; a cover hides 2 × 2 of them
_CORNERS = np.array(list(product(range(_CELLS - 1), repeat=2)))
_TILES = _CORNERS[(_CORNERS % 2 == 0).all(axis=1)]
USUAL_COVERS = 90  # on all the images together
_HOT = (255, 40, 0)


@dataclass(frozen=True)
class HeatMap(Explained):
    heat: list[list[float]]  # rows of cells from the top left, from 0 to 1


@dataclass(frozen=True)
class HeatMaps(Finding):
    rows: list[HeatMap]

    title, template = "Where the model looks", "heat_maps.html"

    def json(self) -> Any:
        return as_json(self.rows)


class HeatMapCheck(Check[HeatMaps]):
    key, empty = "heat_maps", ()

    def applies(self, context: Context) -> bool:
        is_shown = context.request.model is None or not context.is_plain
        return isinstance(context.inputs, ImageInputs) and is_shown

    def run(self, context: Context) -> HeatMaps:
        pictures = {
            row: thumbnail(context.rows.inputs.values[row]) for row in rows_to_explain(context)
        }
        # The usual colour of these images adds less evidence of its own than black or grey would.
        colours = [np.asarray(picture).mean((0, 1)) for picture in pictures.values()]
        cover = tuple(np.mean(colours, axis=0).astype(int).tolist())
        return HeatMaps([_heat_map(context, *item, cover) for item in pictures.items()])


def _heat_map(context: Context, row: int, picture: Image.Image, cover: tuple[int, ...]) -> HeatMap:
    image = open_image(context.rows.inputs.values[row], context.image_size)

    def hide(corners: np.ndarray) -> tuple[np.ndarray, bool]:
        covered = ImageInputs.of(_covered(image, top, left, cover) for top, left in corners)
        return support_lost(context, row, covered)

    # Covers first tile the image. Others then overlap the one that cost most, so that a mark on
    # its edge is hidden whole by one.
    by_tile, flips = hide(_TILES)
    around = _CORNERS[np.abs(_CORNERS - _TILES[by_tile.argmax()]).max(axis=1) == 1]
    nearby, flips_nearby = hide(around)
    # What a cover does wherever it lies says nothing about the place.
    lost = np.r_[by_tile, nearby] - np.median(by_tile)
    total, count = np.zeros((2, _CELLS, _CELLS))
    for (top, left), amount in zip([*_TILES, *around], lost, strict=True):
        total[top : top + 2, left : left + 2] += amount
        count[top : top + 2, left : left + 2] += 1
    heat = relative(total / count)
    return HeatMap(
        context.rows.names[row],
        context.classes[context.y[row]],
        shown=(picture, _painted(picture, heat)),
        predicted=context.classes[context.answers[row]],
        flips=flips or flips_nearby,
        heat=heat.round(2).tolist(),
    )


def _covered(image: Image.Image, top: int, left: int, colour: tuple[int, ...]) -> Image.Image:
    covered, (width, height) = image.copy(), np.divide(image.size, _CELLS)
    box = (left * width, top * height, (left + 2) * width, (top + 2) * height)
    covered.paste(colour, tuple(round(edge) for edge in box))
    return covered


def _painted(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture in grey, so that the only colour is the heat."""
    opacity = Image.fromarray((190 * heat**2).astype(np.uint8))
    smooth = opacity.resize(picture.size, Image.Resampling.BICUBIC)
    grey = picture.convert("L").convert("RGB")
    return Image.composite(Image.new("RGB", picture.size, _HOT), grey, smooth)
