"""Which part of the pictures the model rests on: a fixed mark, the middle, or the surroundings."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import (
    FEWEST_AGAINST,
    NOTICEABLE,
    TELLING,
    Cue,
    classes_of,
    largest_classes,
)
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Example, Reliance
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs, open_image
from unshortcut.encoders.words import unit_length

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the sides

_SIDE = 64
_MIDDLE: Box = (0.2, 0.2, 0.8, 0.8)
_COVERED = 48  # images, for each cover
_LARGEST = 1 / 6  # of the picture
_ALIKE = 0.3  # the least correlation with the pattern. A date's digits differ, so it is low
_TWO_WAYS = 0.2  # its edges across their main direction, as a share of those along it
_EXCLUSIVE = 8  # times as common in its class as in the others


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


def find_mark(pixels: np.ndarray, y: np.ndarray) -> Mark | None:
    detail = pixels - ndimage.gaussian_filter(pixels.astype(np.float32), (0, 1.5, 1.5, 0))
    classes = (y == label for label in largest_classes(y))
    marks = [
        _mark_of(detail, members) for members in classes if FEWEST_AGAINST <= members.sum() < len(y)
    ]
    return max(filter(None, marks), key=lambda mark: mark.holders.sum(), default=None)


def _mark_of(detail: np.ndarray, members: np.ndarray) -> Mark | None:
    """Averaging over a class blurs its subjects' edges away, and leaves those of a fixed mark."""
    pattern = detail[members].mean(axis=0) - detail[~members].mean(axis=0)
    energy = ndimage.gaussian_filter(np.square(pattern).sum(axis=2), 1.5)
    regions = ndimage.label(energy >= energy.max() / 4)[0]
    region = regions == regions.ravel()[energy.argmax()]
    ((down, across),) = ndimage.find_objects(region.astype(int))
    # Subjects that are framed alike share a line, but a mark has edges in both directions.
    slopes = np.array([each[region].ravel() for each in np.gradient(pattern, axis=(0, 1))])
    weaker, stronger = np.linalg.eigvalsh(slopes @ slopes.T)
    if region[down, across].size > _LARGEST * region.size or weaker <= _TWO_WAYS * stronger:
        return None
    parts = unit_length(np.r_[pattern[None], detail][:, region].reshape(len(detail) + 1, -1))
    alike = parts[1:] @ parts[0]
    holders = alike > max(_ALIKE, np.quantile(alike[members], 0.9) / 2)
    inside, outside = holders[members].mean(), (holders[~members].sum() + 1) / (~members).sum()
    if holders[members].sum() < FEWEST_AGAINST or inside < max(NOTICEABLE, _EXCLUSIVE * outside):
        return None
    return Mark(
        (across.start / _SIDE, down.start / _SIDE, across.stop / _SIDE, down.stop / _SIDE), holders
    )


def region_reliance(audited: Audited, pixels: np.ndarray) -> list[Reliance]:
    metric, score = audited.metric, audited.score.value
    # The usual colour of these images adds less evidence of its own than black or grey would.
    colour = tuple(pixels.mean(axis=(0, 1, 2)).astype(int).tolist())

    def loss(rows: np.ndarray, box: Box, *, outside: bool = False) -> float:
        size = audited.encoder.image_size
        images = (open_image(item, size) for item in audited.rows.inputs.values[rows])
        edited = ImageInputs.of(covered(image, box, colour, outside=outside) for image in images)
        return audited.loss(audited.row_scores_on(edited, rows)).value

    some = metric.shuffled[:_COVERED]
    middle, around = (score - loss(some, _MIDDLE, outside=outside) for outside in (True, False))
    middle, around = np.clip([middle, around], 0 if metric.is_accuracy else -np.inf, 1)
    found = [
        Reliance("the middle of the picture", middle, around),
        Reliance("the background, around the middle", around, middle),
    ]
    found.sort(key=lambda row: -(row.alone or 0))
    if mark := find_mark(pixels, classes_of(audited.rows)[0]):
        found.append(_mark_reliance(audited, mark, max(score - loss(some, mark.box), 0)))
    return found


def _mark_reliance(audited: Audited, mark: Mark, without: float) -> Reliance:
    """At the edge it is an artefact. In the middle it may be part of the subject."""
    cue = Cue.of(mark.holders, audited.rows)
    what = f"a fixed mark, such as a stamp or a logo, at the {mark.place or 'centre'}"
    is_plain = bool(mark.place) and cue.separation.max() >= TELLING
    lead = Evidence(audited, cue).lead("mark", what, "The mark", is_plain=is_plain)
    lead = replace(
        lead,
        examples=[_outlined(each, mark.box) for each in lead.examples],
        remedies=[
            Recipe.of(ignore=["text"]),
            *[Recipe.of(method="fsr")] * audited.metric.is_accuracy,
        ],
        to_settle="Crop or paint that place out of every image, and audit again.",
    )
    return Reliance(what, audited.metric.alone({"": mark.holders}), without, lead=lead)


def covered(
    image: Image.Image, box: Sequence[float], colour: tuple[int, ...], *, outside: bool = False
) -> Image.Image:
    mask = Image.new("L", image.size, 255 * outside)
    mask.paste(255 * (not outside), tuple(round(edge) for edge in np.multiply(box, 2 * image.size)))
    return Image.composite(Image.new("RGB", image.size, colour), image, mask)


def _outlined(row: Example, box: Box) -> Example:
    image = row.shown.copy()
    corners = np.multiply(box, 2 * image.size) + np.array([-2, -2, 1, 1])
    ImageDraw.Draw(image).rectangle(corners.tolist(), outline=(255, 0, 255), width=2)
    return replace(row, shown=image)
