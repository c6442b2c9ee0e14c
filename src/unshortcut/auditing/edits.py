"""Whether the answer changes with what the user's pairs and edits change."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unshortcut.auditing.audited import Audited, PlainModel
from unshortcut.auditing.findings import EXAMPLES, NOT_IN_JSON, Example, Lead, Plot, Reliance
from unshortcut.auditing.request import Request
from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.inputs import TextInputs, excerpt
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
_SPOILS = "Does the edit spoil the images? A model that learns from them does no better on them."


class _Change(NamedTuple):
    size: float
    is_large: bool
    by_pair: np.ndarray
    sentence: str
    plot: Plot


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
    batch, rows = _make(audited, source, request, plain), audited.rows
    origins = batch.rows
    if origins is None:  # no fold trained on a pair from outside the data, so any will do
        first, second = (find_keys(keys, rows.inputs.hashes) for keys in batch.origins)
        origins = np.where(first != UNKNOWN, first, second).clip(0)
    sides = source.encode(batch, audited.encoder)
    before, after = (audited.decide(audited.scores_of(X, origins)) for X in sides)
    weights = np.ones(len(batch)) if batch.rows is None else audited.metric.weights[origins]
    change = (_flips if rows.schema.classes else _shift)(
        audited, batch, weights / weights.sum(), before, after
    )
    row_scores = np.full(len(rows), np.nan)
    row_scores[origins] = audited.metric.row_scores(after, origins)
    without = None if batch.rows is None else audited.score.value - audited.loss(row_scores).value
    lead = None
    if change.is_large:
        # The user vouches for both sides of a pair or a swap. An edit may just spoil an image.
        may_spoil = batch.rows is not None and isinstance(batch.first, ImageInputs)
        spoils = may_spoil and not _keeps_label(audited, batch, plain.encoder, row_scores)
        answers = [rows.schema.task.values(side) for side in (before, after)]
        shown = np.argsort(-change.by_pair, kind="stable")[: EXAMPLES // 2]
        lead = Lead(
            "suspect" if spoils else "shortcut",
            source.name,
            source.noun,
            change.sentence,
            min(change.size, 1),
            _SPOILS * spoils,
            plot=change.plot,
            pairs=[_pair(batch, at, [side[at] for side in answers]) for at in shown],
            remedies=[source.remedy],
            looks_real=spoils,
        )
    has_numbers = batch.first.is_tabular and audited is plain
    difference = (sides[1] - sides[0]).mean(axis=0) if has_numbers else None
    return EditTest(
        source.name,
        len(batch),
        change.size,
        Reliance(source.noun, None, without, lead=lead),
        difference,
    )


def _make(audited: Audited, source: PairSource, request: Request, plain: PlainModel) -> PairBatch:
    """Images are edited at the size at which the audited model gets the originals."""
    materials = replace(
        request.plan.materials, seed=request.seed, hardware=request.hardware, encoder=plain.encoder
    )
    if isinstance(source, Background):
        trained = replace(materials, inputs=plain.rows.inputs, image_size=plain.encoder.image_size)
        if why := cut_out_objection(trained, EncodedRows(plain.rows, plain.encoder, plain.problem)):
            raise UnshortcutError(f"{why} Mark what may matter with --mask to test it.")
    return source.make(
        replace(materials, inputs=audited.rows.inputs, image_size=audited.encoder.image_size)
    )


def _flips(
    audited: Audited, batch: PairBatch, shares: np.ndarray, before: np.ndarray, after: np.ndarray
) -> _Change:
    flipped = 1.0 * (before != after)
    share = Estimate.of_mean(flipped, batch.first.hashes, shares)
    common = np.sort(pd.Series(before).value_counts().index[:3])
    labels = [f"answered {audited.rows.schema.classes[at]}" for at in common]
    return _Change(
        share.value,
        # An unsure model changes its answer under any edit, so the bar rises with its errors.
        share.is_clearly_above(_LEAST_FLIPS + (1 - audited.score.value) / 3),
        flipped,
        f"Changing it flips {share.value:.0%} of the answers.",
        Plot(
            "Answers that flip",
            labels,
            {"": [np.average(flipped, weights=shares * (before == at)) for at in common]},
        ),
    )


def _shift(
    audited: Audited, batch: PairBatch, shares: np.ndarray, before: np.ndarray, after: np.ndarray
) -> _Change:
    moves, errors = np.square(after - before), np.square(audited.answers - audited.rows.y)
    usual = np.average(errors, axis=0, weights=audited.metric.weights).clip(1e-300)
    ratio = float(np.sqrt(shares @ moves / usual).max())
    sizes = {"the move": [ratio / (1 + ratio)], "its usual error": [1 / (1 + ratio)]}
    sentence = f"Changing it moves the answer by {ratio:.1f} times its usual error."
    return _Change(
        ratio,
        ratio > _SHIFT,
        moves.sum(axis=1),
        sentence,
        Plot("How far the answer moves, beside its usual error", ["share of both"], sizes),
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
        Example(
            f"answer: {np.round(answer, 3) if np.asarray(answer).dtype.kind == 'f' else answer}",
            None,
            side,
        )
        for answer, side in zip(answers, sides, strict=True)
    )
    return first, second
