"""Whether the answer changes with what the user's pairs and edits change."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unshortcut.auditing.audited import Audited, PlainModel
from unshortcut.auditing.findings import EXAMPLES, NOT_IN_JSON, Example, Lead, Plot, Reliance
from unshortcut.auditing.request import Request
from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.inputs import TextInputs, excerpt, object_array
from unshortcut.data.images import ImageInputs, thumbnail
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.rows import EncodedRows, as_problem
from unshortcut.hints.cut_outs import cut_out_objection
from unshortcut.hints.edits.background import Background
from unshortcut.hints.pairs import PairBatch, PairSource
from unshortcut.utils.errors import UnshortcutError

_LEAST_FLIPS = 0.03
_SHIFT = 0.5  # of a regression's own error
_PLOTTED = 300


@dataclass(frozen=True)
class EditTest:
    edit: str
    n: int
    # The share of answers that flip; or a regression's typical move, over its typical error.
    moves: float
    reliance: Reliance = field(metadata=NOT_IN_JSON)
    # Of rows of numbers, second sides less first: for spectra, the difference spectrum.
    mean_difference: np.ndarray | None = None

    def outline(self) -> str:
        """SVG points in a box of 100 by 100."""
        assert self.mean_difference is not None
        values = self.mean_difference[:: -(-len(self.mean_difference) // _PLOTTED)]
        heights, places = (
            50 - 48 * values / (np.abs(values).max() or 1),
            np.linspace(0, 100, len(values)),
        )
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, heights, strict=True))


def edit_test(
    audited: Audited, source: PairSource, request: Request, plain: PlainModel
) -> EditTest:
    encoder = plain.encoder
    metric, plan, size = audited.metric, request.plan, audited.encoder.image_size
    materials = replace(
        plan.materials, inputs=audited.rows.inputs, seed=request.seed, hardware=request.hardware,
        encoder=encoder, image_size=size,
    )  # fmt: skip
    if isinstance(source, Background):
        trained = replace(materials, inputs=plain.rows.inputs, image_size=encoder.image_size)
        if why := cut_out_objection(trained, EncodedRows(plain.rows, encoder, plain.problem)):
            raise UnshortcutError(f"{why} Mark what may matter with --mask to test it.")
    batch = source.make(materials)
    if batch.rows is None:  # no fold trained on a pair from outside the data, so any will do
        first, second = (find_keys(keys, audited.rows.inputs.hashes) for keys in batch.origins)
        origins = np.where(first != UNKNOWN, first, second).clip(0)
    else:
        origins = batch.rows
    sides = source.encode(batch, audited.encoder)
    before, after = (audited.decide(audited.scores_of(X, origins)) for X in sides)
    if metric.is_accuracy:
        moved = 1.0 * (before != after)
        # An unsure model changes its answer under any edit, so the bar rises with its errors.
        flips = Estimate.of_mean(moved, batch.first.hashes, np.full(len(moved), 1 / len(moved)))
        moves, is_large = (
            flips.value,
            flips.is_clearly_above(_LEAST_FLIPS + (1 - audited.score.value) / 3),
        )
        sentence = f"Changing it flips {moves:.0%} of the answers."
    else:
        moved, errors = np.square(after - before), np.square(audited.answers - audited.rows.y)
        moves = float(np.sqrt(moved.mean(axis=0) / errors.mean(axis=0).clip(1e-300)).max())
        moved, is_large = moved.sum(axis=1), moves > _SHIFT
        sentence = f"Changing it moves the answer by {moves:.1f} times its usual error."
    without, lead = None, None
    if batch.rows is not None:
        row_scores = np.full(len(audited.rows), np.nan)
        row_scores[origins] = metric.row_scores(after, origins)
        without = audited.score.value - audited.loss(row_scores).value
    if is_large:
        # The user vouches for both sides of a pair or a swap. An edit may just spoil an image.
        is_sound = batch.rows is None or not isinstance(batch.first, ImageInputs)
        is_sound = is_sound or _keeps_label(audited, batch, encoder, row_scores)
        names = object_array(audited.rows.schema.classes) if metric.is_accuracy else None
        lead = Lead(
            *(
                "shortcut" if is_sound else "suspect",
                source.name,
                source.noun,
                sentence,
                moves / (1 + moves),
            ),
            ""
            if is_sound
            else "Does the edit spoil the images? A model that learns from the edited ones does no better on them.",
            plot=Plot("Pairs in which the answer", ["share"], {"changes much": [min(moves, 1)]}),
            pairs=[
                _pair(
                    batch,
                    at,
                    [
                        side[at].round(3).tolist() if names is None else names[side[at]]
                        for side in (before, after)
                    ],
                )
                for at in np.argsort(-moved, kind="stable")[: EXAMPLES // 2]
            ],
            remedies=[source.remedy],
            looks_real=not is_sound,
        )
    difference = (
        (sides[1] - sides[0]).mean(axis=0)
        if batch.first.is_tabular and audited.encoder is encoder
        else None
    )
    return EditTest(
        source.name, len(batch), moves, Reliance(source.noun, None, without, lead=lead), difference
    )


def _keeps_label(
    audited: Audited, batch: PairBatch, encoder: Encoder, row_scores: np.ndarray
) -> bool:
    """Whether a model that learns from the edited images does clearly better on them."""
    if batch.materials.image_size != encoder.image_size:
        batch = batch.source.make(replace(batch.materials, image_size=encoder.image_size))
    assert batch.rows is not None
    origins, once = np.unique(batch.rows, return_index=True)
    rows = replace(audited.rows.take(origins), split=None)
    problem = replace(as_problem(rows), X=batch.source.encode(batch, encoder)[1][once])
    try:
        taught = PlainModel.of(EncodedRows(rows, encoder, problem))
        return taught.loss(row_scores[origins]).is_clearly_above()
    except UnshortcutError:  # too few pairs to learn from
        return False


def _pair(batch: PairBatch, at: int, answers: list[Any]) -> tuple[Example, Example]:
    sides: tuple[Any, Any] = batch.pair(at) if not batch.first.is_tabular else (None, None)
    if isinstance(batch.first, ImageInputs):
        sides = thumbnail(sides[0]), thumbnail(sides[1])
    elif isinstance(batch.first, TextInputs):
        differs = next((at for at, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), 0)
        sides = excerpt(sides[0], differs), excerpt(sides[1], differs)
    first, second = (
        Example(f"answer: {answer}", None, side)
        for answer, side in zip(answers, sides, strict=True)
    )
    return first, second
