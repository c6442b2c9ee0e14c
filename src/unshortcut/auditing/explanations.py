"""Single answers explained: by covering parts, deleting words, and the rows behind a mistake."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import softmax

from unshortcut.auditing.audited import Audited, PlainModel
from unshortcut.auditing.findings import Example, example
from unshortcut.core.folds import in_turns
from unshortcut.core.inputs import PAIR_SEPARATOR, Inputs, TextInputs
from unshortcut.data.images import ImageInputs, covered, open_image, thumbnail
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.heads.scoring import margins

_EXPLAINED, _MISTAKES, _DRIVERS = 4, 4, 3
_CELLS = 6  # each way; a cover hides 2 × 2 of them
_CORNERS = np.array(list(product(range(_CELLS - 1), repeat=2)))
_TILES = _CORNERS[(_CORNERS % 2 == 0).all(axis=1)]
_HOT = (255, 40, 0)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character is tried
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)\s*")
_WORDS_SHOWN, _PASSAGES, _STRONGEST = 36, 14, 3
_DATAMODEL_ROWS = 4000


@dataclass(frozen=True)
class Explained(Example):
    predicted: Any
    flips: bool  # whether hiding one part was enough to change the answer


@dataclass(frozen=True)
class HeatMap(Explained):
    heat: list[list[float]]  # rows of cells from the top left, from 0 to 1


@dataclass(frozen=True)
class WeightedText(Explained):
    """`shown` is a list of words, each with its spacing, and their weights from 0 to 1."""

    words: list[str]  # those that speak most for the answer


@dataclass(frozen=True)
class Mistake(Example):
    predicted: Any
    confidence: float
    drivers: list[Example]  # training rows of the answered class that pushed towards it


def heat_maps(audited: Audited) -> list[HeatMap]:
    pictures = {row: thumbnail(audited.rows.inputs.values[row]) for row in _to_explain(audited)}
    colours = [np.asarray(picture).mean((0, 1)) for picture in pictures.values()]
    cover = tuple(np.mean(colours, axis=0).astype(int).tolist())
    return [_heat_map(audited, *item, cover) for item in pictures.items()]


def word_weights(audited: Audited) -> list[WeightedText]:
    return [
        _weigh(audited, row)
        for row in _to_explain(audited)
        if audited.rows.inputs.values[row].strip()
    ]


def mistakes(model: PlainModel, columns: Sequence[str]) -> list[Mistake]:
    """The most confident ones. Influence is that of a linear model, whatever the head."""
    rows, y, units, trains = model.rows, model.rows.y, model.problem.units, model.problem.trains
    margin = margins(model.scores, y)
    worst = np.argsort(margin, kind="stable")[: min(_MISTAKES, (margin < 0).sum())]
    others = model.metric.shuffled[(trains & ~np.isin(units, units[worst]))[model.metric.shuffled]]
    others = others[:_DATAMODEL_ROWS]
    if not len(worst := worst[np.isin(y[worst], y[others])]) or len(np.unique(y[others])) < 2:
        return []
    datamodels = Datamodels().fit(model.X[others], y[others])
    found = []
    for row, influence in zip(worst, datamodels.influence(model.X[worst], y[worst]), strict=True):
        harmful = np.flatnonzero((influence < 0) & (y[others] == model.answers[row]))
        drivers = others[harmful[np.argsort(influence[harmful])[:_DRIVERS]]]
        found.append(
            Mistake(
                **vars(example(rows, row, columns)),
                predicted=rows.schema.classes[model.answers[row]],
                confidence=softmax(model.scores[row]).max(),
                drivers=[example(rows, at, columns) for at in drivers],
            )
        )
    return found


def _to_explain(audited: Audited) -> list[int]:
    """Right answers and then wrong ones, each spread over the classes."""
    order, y = audited.metric.shuffled, audited.rows.y
    wrong, right = (order[audited.row_scores[order] == side] for side in (0, 1))
    failing = in_turns(wrong, y[wrong])[: _EXPLAINED // 2]
    return [*in_turns(right, y[right])[: _EXPLAINED - len(failing)], *failing]


def _about(audited: Audited, row: int) -> dict[str, Any]:
    rows, classes = audited.rows, audited.rows.schema.classes
    return {
        "name": rows.names[row],
        "label": classes[rows.y[row]],
        "predicted": classes[audited.answers[row]],
    }


def _support_lost(audited: Audited, row: int, edited: Inputs) -> tuple[np.ndarray, bool]:
    """For each edited copy, how much of its lead over the runner-up the row's answer loses.

    Also whether any copy gets another answer. Only scores are needed, so any model will do.
    """
    answer, after = audited.answers[row], audited.scores_on(edited, np.full(len(edited), row))
    scores = np.nan_to_num(np.r_[audited.scores[[row]], after].astype("f4")).astype(float)
    rival = next(index for index in np.argsort(-scores[0]) if index != answer)
    lead = scores[:, answer] - scores[:, rival]
    return lead[0] - lead[1:], bool((audited.decide(after) != answer).any())


def _relative(support: np.ndarray) -> np.ndarray:
    """From 0, for a part that does not speak for the answer, to 1 for the one that does most."""
    return support.clip(0) / (np.abs(support).max() or 1)


def _heat_map(audited: Audited, row: int, picture: Image.Image, cover: tuple[int, ...]) -> HeatMap:
    image = open_image(audited.rows.inputs.values[row], audited.encoder.image_size)

    def hide(corners: np.ndarray) -> tuple[np.ndarray, bool]:
        boxes = (np.array([left, top, left + 2, top + 2]) / _CELLS for top, left in corners)
        return _support_lost(
            audited, row, ImageInputs.of(covered(image, box.tolist(), cover) for box in boxes)
        )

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
    heat = _relative(total / count)
    shown = picture, _painted(picture, heat)
    return HeatMap(
        **_about(audited, row),
        shown=shown,
        flips=flips or flips_nearby,
        heat=heat.round(2).tolist(),
    )


def _painted(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """The picture in grey, so that the only colour is the heat."""
    opacity = Image.fromarray((190 * heat**2).astype(np.uint8))
    smooth = opacity.resize(picture.size, Image.Resampling.BICUBIC)
    grey = picture.convert("L").convert("RGB")
    return Image.composite(Image.new("RGB", picture.size, _HOT), grey, smooth)


def _weigh(audited: Audited, row: int) -> WeightedText:
    words = np.array(_WORD.findall(audited.rows.inputs.values[row]), object)
    keys = np.array([word.strip().strip(string.punctuation).casefold() for word in words], object)
    passage = _strongest_passage(audited, row, words)
    distinct, where = np.unique(keys[passage], return_inverse=True)
    # A word goes from the whole text at once, or else its repeats would stand in for it.
    lost, flips = _support_lost(
        audited, row, TextInputs.of(_without(words, keys == key) for key in distinct)
    )
    weights = _relative(lost)
    before, after = [("… ", 0.0)] * (passage.start > 0), [("…", 0.0)] * (passage.stop < len(words))
    strongest = np.argsort(-weights, kind="stable")[:_STRONGEST]
    return WeightedText(
        **_about(audited, row),
        shown=[*before, *zip(words[passage], weights[where], strict=True), *after],
        flips=flips,
        words=[distinct[index] for index in strongest if weights[index] > 0],
    )


def _without(words: np.ndarray, deleted: np.ndarray | slice) -> str:
    """The mark between a row's two texts always stays."""
    kept = np.ones(len(words), bool)
    kept[deleted] = False
    return "".join(words[kept | [PAIR_SEPARATOR.strip() in word for word in words]])


def _strongest_passage(audited: Audited, row: int, words: np.ndarray) -> slice:
    """Of a long text's first passages, the one whose deletion weakens the answer most."""
    starts = range(0, len(words), _WORDS_SHOWN)[:_PASSAGES]
    passages = [slice(start, start + _WORDS_SHOWN) for start in starts]
    if len(passages) == 1:
        return passages[0]
    shortened = TextInputs.of(_without(words, passage) for passage in passages)
    return passages[_support_lost(audited, row, shortened)[0].argmax()]
