"""Boxes as people write them in a cell. A whole column is read one way: the way that fits best."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OVERHANG = 0.05  # the share of its image's side by which a box may stick out
CORNERS, SIZE, CENTRE = (
    "left, top, right, bottom",
    "left, top, width, height",
    "centre x, centre y, width, height",
)
_LEFT, _TOP = "x|x0|x1|xmin|left", "y|y0|y1|ymin|top"
_NAMES = (
    (CORNERS, ("x0", "y0", "x1", "y1")),
    (CORNERS, (_LEFT, _TOP, "x2|xmax|right", "y2|ymax|bottom")),
    (
        CENTRE,
        (
            "cx|xc|xcent(er|re)|cent(er|re)x",
            "cy|yc|ycent(er|re)|cent(er|re)y",
            "w|width",
            "h|height",
        ),
    ),
    (SIZE, (_LEFT, _TOP, "w|width", "h|height")),
)


@dataclass(frozen=True)
class WrittenBoxes:
    numbers: np.ndarray  # (boxes, 4)
    layout: str | None  # what the four numbers are, if the cell names them


def parse_boxes(cell: str) -> WrittenBoxes:
    """Raises a ValueError with the cause."""
    named: dict[str, list[float]] = {}
    for name, number in re.findall(rf"([a-z]\w*)['\"]?\s*[:=]\s*['\"]?({_NUMBER})", cell.lower()):
        named.setdefault(name.replace("_", ""), []).append(float(number))
    for layout, patterns in _NAMES:
        found = [[named[key] for key in named if re.fullmatch(each, key)] for each in patterns]
        if all(found) and len({len(values[0]) for values in found}) == 1:
            return WrittenBoxes(np.transpose([values[0] for values in found]), layout)
    if re.sub(rf"{_NUMBER}|[\s,;|()\[\]{{}}]", "", cell):
        raise ValueError("neither the path of an image nor a box")
    numbers = np.array(re.findall(_NUMBER, cell), float)
    if len(numbers) % 4:
        raise ValueError(f"{len(numbers)} numbers, where each box has four")
    return WrittenBoxes(numbers.reshape(-1, 4), None)


def in_shares(written: Mapping[int, WrittenBoxes]) -> bool:
    """Whether the numbers are shares of the image's sides, and not pixels."""
    return all(boxes.numbers.max(initial=0) <= 1 + _OVERHANG for boxes in written.values())


def best_layouts(
    written: Mapping[int, WrittenBoxes], sizes: Mapping[int, tuple[int, int]]
) -> list[str]:
    """The layouts under which the most rows' boxes lie in their images; the usual one is first."""
    counts = {
        layout: sum(fits(corners(boxes, layout, sizes[row])) for row, boxes in written.items())
        for layout in (CORNERS, SIZE, CENTRE)
    }
    return [layout for layout, count in counts.items() if count == max(counts.values())]


def corners(boxes: WrittenBoxes, layout: str, size: tuple[int, int]) -> np.ndarray:
    """Left, top, right and bottom, as shares. `layout` serves where the cell names none."""
    first, second = np.hsplit(boxes.numbers / np.tile(size, 2), 2)
    layout = boxes.layout or layout
    if layout == CENTRE:
        first = first - second / 2
    return np.hstack([first, second if layout == CORNERS else first + second])


def fits(boxes: np.ndarray) -> bool:
    is_inside = (boxes >= -_OVERHANG).all() and (boxes <= 1 + _OVERHANG).all()
    return bool(is_inside and (boxes[:, 2:] > boxes[:, :2]).all())


def draw_boxes(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Every pixel that a box touches, in an image of this size."""
    inside = np.zeros(size[::-1], bool)
    pixels = (boxes.clip(0, 1) * np.tile(size, 2)).round(6)
    for (left, top), (right, bottom) in zip(
        np.floor(pixels[:, :2]).astype(int), np.ceil(pixels[:, 2:]).astype(int), strict=True
    ):
        inside[top:bottom, left:right] = True
    return inside
