"""A fixed mark, such as a logo or a tag, that many images of one class share."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.finding import Example, Finding, Lead, Rate, example
from unshortcut.auditing.survey import Survey
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs, open_image
from unshortcut.utils.formatting import percent
from unshortcut.utils.hashing import mix

_SIDE = 32  # marks are looked for in images of this size
_LEVELS = 4  # of each channel
_MOST_IMAGES = 1500
_LEAST_SHARE = 0.08  # of the class
_LEAST_ROWS = 10
_EXCLUSIVE = 8  # times as common as in the other classes, or elsewhere in the picture
_LARGEST = _SIDE**2 // 6
_SAME_COLOUR = 20
_PASTED = 60
_CAVEAT = "If it is not part of the thing itself, it is a shortcut: crop it out, or weaken it."

Box = list[float]  # left, top, right and bottom, as shares of the image's sides


@dataclass(frozen=True)
class Mark(Finding):
    label: Any
    box: Box
    share: float  # of the class's images
    share_elsewhere: float
    accuracy_with: Rate | None  # None if the model's sample has no such image
    accuracy_without: Rate | None
    pulled_when_pasted: Rate  # images of other classes whose answer the mark turns into this one
    examples: list[Example]

    title, template = "A fixed mark", "mark.html"


@dataclass(frozen=True)
class _Patch:
    """A place where many images of one class have the same colours."""

    score: float
    label: int
    box: Box
    region: np.ndarray  # a mask of the small image
    colours: np.ndarray  # of those pixels

    def is_in(self, pixels: np.ndarray) -> np.ndarray:
        """A mask of the small images, of any class, that have it."""
        return np.abs(pixels[:, self.region] - self.colours).mean(axis=(1, 2)) < _SAME_COLOUR


class MarkCheck(Check[Mark]):
    key = "mark"

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, ImageInputs)

    def run(self, context: Context) -> Mark | None:
        context.tested.append("a fixed mark, such as a logo or a tag")
        most = max(_MOST_IMAGES, 40 * len(context.classes))
        searched = Survey(context, most).rows
        pixels = _small_pixels(searched.inputs.values)
        patch = max(_patches(pixels, searched.y), key=lambda patch: patch.score, default=None)
        if patch is None:
            return None
        marked, in_class = patch.is_in(pixels), searched.y == patch.label
        share, elsewhere = marked[in_class].mean(), marked[~in_class].mean()
        order = np.argsort(mix(searched.inputs.hashes, context.request.seed), kind="stable")
        carriers = order[(marked & in_class)[order]]
        if share < _EXCLUSIVE * elsewhere or len(carriers) < _LEAST_ROWS:
            return None
        # What the model does with it is measured on the rows that it has answered.
        rows = context.sample(most)
        marked = patch.is_in(_small_pixels(context.rows.inputs.values[rows]))
        in_class = context.y[rows] == patch.label
        if not len(targets := rows[~marked & ~in_class][:_PASTED]):
            return None
        with_it, without = (context.right[rows[side & in_class]] for side in (marked, ~marked))
        source = searched.inputs.values[carriers[0]]
        mark = Mark(
            label=context.classes[patch.label],
            box=patch.box,
            share=share,
            share_elsewhere=elsewhere,
            accuracy_with=Rate.of(with_it) if len(with_it) else None,
            accuracy_without=Rate.of(without) if len(without) else None,
            pulled_when_pasted=_paste_test(context, patch, source, targets),
            examples=[_outlined(example(searched, row), patch.box) for row in carriers[:6]],
        )
        return replace(mark, leads=[replace(_lead(mark), rows=rows, against=marked != in_class)])


def _small_pixels(items: np.ndarray) -> np.ndarray:
    with ThreadPoolExecutor() as pool:
        return np.array(list(pool.map(lambda item: np.asarray(open_image(item, _SIDE)), items)))


def _patches(pixels: np.ndarray, y: np.ndarray) -> Iterator[_Patch]:
    colours = (pixels // (256 // _LEVELS)).astype(int) @ [_LEVELS**2, _LEVELS, 1]
    total = _colour_counts(colours)
    for label in np.unique(y):
        members = y == label
        shares = _telling_shares(_colour_counts(colours[members]), total, members)
        strength, usual = shares.max(axis=2), shares.argmax(axis=2)
        regions, _ = ndimage.label(strength > 0.6 * strength.max())
        for number, (down, across) in enumerate(ndimage.find_objects(regions), 1):
            region = regions == number
            if not 4 <= region.sum() <= _LARGEST:
                continue
            carriers = members & ((colours[:, region] == usual[region]).mean(axis=1) > 0.8)
            if carriers.sum() < _LEAST_ROWS:
                continue
            box = [edge / _SIDE for edge in (across.start, down.start, across.stop, down.stop)]
            patch = _Patch(0, label, box, region, np.median(pixels[carriers][:, region], axis=0))
            marked = patch.is_in(pixels)
            if marked[carriers].mean() > 0.8:
                yield replace(patch, score=marked[members].mean() * np.sqrt(region.sum()))


def _colour_counts(colours: np.ndarray) -> np.ndarray:
    """How many images have each colour at each place, as (side, side, colours)."""
    cells = colours + _LEVELS**3 * np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    return np.bincount(cells.ravel(), minlength=_SIDE**2 * _LEVELS**3).reshape(_SIDE, _SIDE, -1)


def _telling_shares(inside: np.ndarray, total: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The class's share of each place and colour, or 0 where that does not set the class apart."""
    n = members.sum()
    share, outside = inside / n, (total - inside + 1) / (len(members) - n + 1)
    # Sky or grass fills much of a picture. A mark's colour is common only where the mark is.
    local = share > _EXCLUSIVE / 2 * np.quantile(share, 0.6, axis=(0, 1))
    common = share >= max(_LEAST_SHARE, _LEAST_ROWS / n)
    return share * (local & common & (share > _EXCLUSIVE * outside))


def _paste_test(context: Context, patch: _Patch, carrier: Any, targets: np.ndarray) -> Rate:
    """Copy the mark from one image on to others, at the size at which the model gets those."""
    items, size = context.rows.inputs.values, context.image_size

    def corners(image: Image.Image) -> Any:
        return [round(edge * side) for edge, side in zip(patch.box, 2 * image.size, strict=True)]

    source = open_image(carrier, size)
    mark, pasted = source.crop(corners(source)), [open_image(item, size) for item in items[targets]]
    for image in pasted:
        left, top, right, bottom = corners(image)
        image.paste(mark.resize((max(right - left, 1), max(bottom - top, 1))), (left, top))
    after = context.answers_on(ImageInputs.of(pasted), targets)
    return Rate.of((after == patch.label) & (context.answers[targets] != patch.label))


def _outlined(row: Example, box: Box) -> Example:
    image = row.shown.copy()
    corners = np.multiply(box, 2 * image.size) + np.array([-4, -4, 3, 3])
    ImageDraw.Draw(image).rectangle(corners.tolist(), outline=(255, 0, 255), width=2)
    return replace(row, shown=image)


def _lead(mark: Mark) -> Lead:
    evidence = (
        f"It is in {percent(mark.share)} of that class and {percent(mark.share_elsewhere)} of the "
        f"others. Pasted on other images, it turns {percent(mark.pulled_when_pasted.rate)} of "
        f"answers into {mark.label}."
    )
    what = f"a fixed mark on images of class {mark.label}"
    return Lead(
        "suspect",
        "mark",
        what,
        evidence,
        [Recipe.of(method="fsr"), Recipe.of(ignore="text")],
        _CAVEAT,
        strength=mark.share * mark.pulled_when_pasted.rate,
        pictures=mark.examples,
    )
