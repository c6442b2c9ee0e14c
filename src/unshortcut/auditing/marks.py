"""A fixed mark, such as a logo or a tag, that many images of one class share."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from unshortcut._hashing import mix
from unshortcut._text import percent
from unshortcut.auditing.case import THUMBNAIL, Case, Lead, rate
from unshortcut.data import image_inputs, open_image

_SIDE = 32
_LEVELS = 4  # of each channel
_MOST_IMAGES = 1500
_LEAST_SHARE = 0.08  # of the class
_LEAST_ROWS = 10
_EXCLUSIVE = 8  # times as common as in the other classes, or elsewhere in the picture
_LARGEST = _SIDE**2 // 6
_SAME_COLOUR = 20
_PASTED = 60


def find_mark(case: Case) -> tuple[dict[str, Any] | None, list[Lead]]:
    rows = _even_sample(case)
    with ThreadPoolExecutor() as pool:
        images = pool.map(lambda item: open_image(item, _SIDE), case.rows.inputs.values[rows])
        pixels = np.array([np.asarray(image) for image in images])
    y = case.y[rows]
    found = _locate(pixels, y)
    if found is None:
        return None, []
    label, box, marked = found
    share, elsewhere = marked[y == label].mean(), marked[y != label].mean()
    carriers, victims = rows[marked & (y == label)], rows[~marked & (y != label)][:_PASTED]
    if not len(victims) or share < _EXCLUSIVE * elsewhere or len(carriers) < _LEAST_ROWS:
        return None, []

    size = getattr(case.encoder, "size", None) or THUMBNAIL
    left, top, right, bottom = (round(edge * size / _SIDE) for edge in box)
    mark = open_image(case.rows.inputs.values[carriers[0]], size).crop((left, top, right, bottom))
    pasted = [open_image(item, size).copy() for item in case.rows.inputs.values[victims]]
    for image in pasted:
        image.paste(mark, (left, top))
    pulled = case.decide_edited(case.encoder.encode(image_inputs(pasted)), victims) == label
    name, without = case.classes[label], rows[~marked & (y == label)]
    result = {
        "label": name,
        "box": [edge / _SIDE for edge in box],
        "share": share,
        "share_elsewhere": elsewhere,
        "accuracy_with": rate(case.right[carriers]),
        "accuracy_without": rate(case.right[without]) if len(without) else None,
        "pulled_when_pasted": rate(pulled & (case.decided[victims] != label)),
        "examples": [_outlined(case.example(row), box) for row in carriers[:6]],
    }
    evidence = (
        f"It is in {percent(share)} of that class and {percent(elsewhere)} of the others. Pasted "
        "on "
        f"other images, it turns {percent(result['pulled_when_pasted']['rate'])} of answers into "
        f"{name}."
    )
    caveat = "If it is not part of the thing itself, it is a shortcut: crop it out, or weaken it."
    what = f"a fixed mark on images of class {name}"
    return result, [Lead("suspect", "mark", what, evidence, ("--method", "fsr"), caveat)]


def _even_sample(case: Case) -> np.ndarray:
    order = np.argsort(mix(case.rows.inputs.hashes))
    quota = max(40, _MOST_IMAGES // len(case.classes))
    rows = np.concatenate([order[case.y[order] == label][:quota] for label in np.unique(case.y)])
    return rows[np.argsort(mix(case.rows.inputs.hashes[rows]))]


def _locate(pixels: np.ndarray, y: np.ndarray) -> tuple[int, tuple[int, ...], np.ndarray] | None:
    """The class, the box, and a mask of the images that carry the mark."""
    colours = (pixels // (256 // _LEVELS)).astype(int) @ [_LEVELS**2, _LEVELS, 1]
    cells = colours + _LEVELS**3 * np.arange(_SIDE**2).reshape(_SIDE, _SIDE)

    def counts(rows: np.ndarray) -> np.ndarray:
        flat = np.bincount(cells[rows].ravel(), minlength=_SIDE**2 * _LEVELS**3)
        return flat.reshape(_SIDE, _SIDE, -1)

    total, best = counts(np.ones(len(y), bool)), None
    for label in np.unique(y):
        n, inside = (y == label).sum(), counts(y == label)
        share, outside = inside / n, (total - inside + 1) / (len(y) - n + 1)
        # Sky or grass fills much of a picture. A mark's colour is common only where the mark is.
        local = share > _EXCLUSIVE / 2 * np.quantile(share, 0.6, axis=(0, 1))
        telling = (
            local & (share > _EXCLUSIVE * outside) & (share >= max(_LEAST_SHARE, _LEAST_ROWS / n))
        )
        strength = (share * telling).max(axis=2)
        regions, count = ndimage.label(strength > 0.6 * strength.max())
        for number, window in enumerate(ndimage.find_objects(regions)[:count], 1):
            region = regions == number
            if not 4 <= region.sum() <= _LARGEST:
                continue
            match = (colours[:, region] == (share * telling).argmax(axis=2)[region]).mean(axis=1)
            if (carriers := (match > 0.8) & (y == label)).sum() < _LEAST_ROWS:
                continue
            template = np.median(pixels[carriers][:, region], axis=0)
            marked = np.abs(pixels[:, region] - template).mean(axis=(1, 2)) < _SAME_COLOUR
            score = marked[y == label].mean() * np.sqrt(region.sum())
            if marked[carriers].mean() > 0.8 and (best is None or score > best[0]):
                box = (window[1].start, window[0].start, window[1].stop, window[0].stop)
                best = score, (int(label), box, marked)
    return best and best[1]


def _outlined(shown: dict[str, Any], box: tuple[int, ...]) -> dict[str, Any]:
    image: Image.Image = shown["_shown"].copy()
    corners = [
        edge * THUMBNAIL / _SIDE + pad for edge, pad in zip(box, (-4, -4, 3, 3), strict=True)
    ]
    ImageDraw.Draw(image).rectangle(corners, outline=(255, 0, 255), width=2)
    return shown | {"_shown": image}
