"""Which part of the pictures the model rests on: a fixed mark, the middle, or the surroundings."""

from dataclasses import replace

import numpy as np
from PIL import ImageDraw

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import TELLING, Cue
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Example, Reliance
from unshortcut.core.groups import classes_of
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import MIDDLE, ImageInputs, covered, open_image
from unshortcut.hints.marks import Box, Mark, find_mark

_COVERED = 48  # images, for each cover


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
    middle, around = (score - loss(some, MIDDLE, outside=outside) for outside in (True, False))
    middle, around = np.clip([middle, around], 0 if metric.is_accuracy else -np.inf, 1)
    found = [
        Reliance("the middle of the picture", middle, around),
        Reliance("the background (all but the middle)", around, middle),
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
            Recipe.of(ignore=["stamp"]),
            *[Recipe.of(method="fsr")] * audited.metric.is_accuracy,
        ],
        to_settle="Crop or paint that place out of every image, and audit again.",
    )
    return Reliance(what, audited.metric.alone({"": mark.holders}), without, lead=lead)


def _outlined(row: Example, box: Box) -> Example:
    image = row.shown.copy()
    corners = np.multiply(box, 2 * image.size) + np.array([-2, -2, 1, 1])
    ImageDraw.Draw(image).rectangle(corners.tolist(), outline=(255, 0, 255), width=2)
    return replace(row, shown=image)
