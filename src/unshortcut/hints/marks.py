"""Finding what a source leaves on its images: greyness, plain bars, and a stamp or a logo."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import scipy  # which loads each of its parts on first use

from unshortcut.core.groups import largest_classes
from unshortcut.core.inputs import Inputs
from unshortcut.data.images import open_image
from unshortcut.encoders.words import unit_length

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the sides

_FLAT = 5  # levels by which a line of a bar may vary on average, as JPEG smears it
_SIDE = 64
_FEWEST_HOLDERS, _LEAST_SHARE = 10, 0.15  # of a class
_LARGEST = 1 / 6  # of the picture
_ALIKE = 0.3  # the least correlation with the pattern. A date's digits differ, so it is low
_TWO_WAYS = 0.2  # its edges across their main direction, as a share of those along it
_EXCLUSIVE = 8  # times as common in its class as in the others


def is_grey(pixels: np.ndarray) -> bool:
    return bool(np.abs(np.diff(pixels[::4, ::4], axis=2)).mean() < 1)


def bar_widths(pixels: np.ndarray) -> Box:
    """How far bands of one colour reach in from each edge."""

    def band(lines: np.ndarray) -> float:
        departure = np.abs(lines - np.median(lines[0], axis=0)).mean(axis=(1, 2))
        return float(np.cumprod(departure <= _FLAT).mean())

    columns, rows = pixels.swapaxes(0, 1)[:, ::4], pixels[:, ::4]
    return band(columns), band(rows), band(columns[::-1]), band(rows[::-1])


@dataclass(frozen=True)
class Mark:
    """A place where many images of one class have the same fine pattern, as a logo has."""

    box: Box
    holders: np.ndarray  # a mask of the images

    @property
    def place(self) -> str:
        across, down = np.digitize(np.add(self.box[:2], self.box[2:]) / 2, [1 / 3, 2 / 3])
        return " ".join(filter(None, [("top", "", "bottom")[down], ("left", "", "right")[across]]))


def small_pixels(images: Inputs) -> np.ndarray:
    with ThreadPoolExecutor() as pool:
        return np.array(
            [*pool.map(lambda item: np.asarray(open_image(item, _SIDE)), images.values)]
        )


def find_mark(pixels: np.ndarray, y: np.ndarray, *, is_named: bool = False) -> Mark | None:
    """A mark that the user has named may be in any class, or in all but one."""
    detail = pixels - scipy.ndimage.gaussian_filter(pixels.astype(np.float32), (0, 1.5, 1.5, 0))
    classes = [y == label for label in (np.unique(y) if is_named else largest_classes(y))]
    marks = [
        _mark_of(detail, members, classes if is_named else [])
        for members in classes
        if _FEWEST_HOLDERS <= members.sum() < len(y)
    ]
    return max(filter(None, marks), key=lambda mark: mark.holders.sum(), default=None)


def _mark_of(detail: np.ndarray, members: np.ndarray, may_lack: list[np.ndarray]) -> Mark | None:
    """Averaging over a class blurs its subjects' edges away, and leaves those of a fixed mark."""
    pattern = detail[members].mean(axis=0) - detail[~members].mean(axis=0)
    energy = scipy.ndimage.gaussian_filter(np.square(pattern).sum(axis=2), 1.5)
    regions = scipy.ndimage.label(energy >= energy.max() / 4)[0]
    region = regions == regions.ravel()[energy.argmax()]
    ((down, across),) = scipy.ndimage.find_objects(region.astype(int))
    # Subjects that are framed alike share a line, but a mark has edges in both directions.
    slopes = np.array([each[region].ravel() for each in np.gradient(pattern, axis=(0, 1))])
    weaker, stronger = np.linalg.eigvalsh(slopes @ slopes.T)
    if region[down, across].size > _LARGEST * region.size or weaker <= _TWO_WAYS * stronger:
        return None
    parts = unit_length(np.r_[pattern[None], detail][:, region].reshape(len(detail) + 1, -1))
    alike = parts[1:] @ parts[0]
    holders = alike > max(_ALIKE, np.quantile(alike[members], 0.9) / 2)
    inside = holders[members].mean()
    outside = min((holders[rows].sum() + 1) / rows.sum() for rows in (~members, *may_lack))
    if holders[members].sum() < _FEWEST_HOLDERS or inside < max(_LEAST_SHARE, _EXCLUSIVE * outside):
        return None
    return Mark(
        (across.start / _SIDE, down.start / _SIDE, across.stop / _SIDE, down.stop / _SIDE), holders
    )
