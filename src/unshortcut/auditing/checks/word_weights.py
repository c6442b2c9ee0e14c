"""Which words of a text the answer comes from, found by deleting one word at a time."""

import re
import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.explained_rows import (
    Explained,
    relative,
    rows_to_explain,
    support_lost,
)
from unshortcut.auditing.finding import Finding, as_json
from unshortcut.core.inputs import PAIR_SEPARATOR, TextInputs

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character is tried
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)\s*")
_WORDS_SHOWN = 36
_PASSAGES = 14
_STRONGEST = 3


@dataclass(frozen=True)
class WeightedText(Explained):
    """`shown` is a list of words, each with its spacing, and their weights from 0 to 1."""

    words: list[str]  # those that speak most for the answer


@dataclass(frozen=True)
class WordWeights(Finding):
    rows: list[WeightedText]

    title, template = "Which words drive the answer", "word_weights.html"

    def json(self) -> Any:
        return as_json(self.rows)


class WordWeightCheck(Check[WordWeights]):
    key, empty = "word_weights", ()

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, TextInputs) and not context.request.no_excerpts

    def run(self, context: Context) -> WordWeights | None:
        texts = {row: context.rows.inputs.values[row] for row in rows_to_explain(context)}
        weighed = [_weigh(context, row, text) for row, text in texts.items() if text.strip()]
        return WordWeights(weighed) if weighed else None


def _weigh(context: Context, row: int, text: str) -> WeightedText:
    words = np.array(_WORD.findall(text), object)
    keys = np.array([word.strip().strip(string.punctuation).casefold() for word in words], object)
    passage = _strongest_passage(context, row, words)
    distinct, where = np.unique(keys[passage], return_inverse=True)
    # A word goes from the whole text at once, or else its repeats would stand in for it.
    shortened = TextInputs.of(_without(words, keys == key) for key in distinct)
    lost, flips = support_lost(context, row, shortened)
    weights = relative(lost)
    before, after = [("… ", 0.0)] * (passage.start > 0), [("…", 0.0)] * (passage.stop < len(words))
    strongest = np.argsort(-weights, kind="stable")[:_STRONGEST]
    return WeightedText(
        context.rows.names[row],
        context.classes[context.y[row]],
        shown=[*before, *zip(words[passage], weights[where], strict=True), *after],
        predicted=context.classes[context.answers[row]],
        flips=flips,
        words=[distinct[index] for index in strongest if weights[index] > 0],
    )


def _without(words: np.ndarray, deleted: np.ndarray | slice) -> str:
    """The mark between a row's two texts always stays."""
    kept = np.ones(len(words), bool)
    kept[deleted] = False
    return "".join(words[kept | [PAIR_SEPARATOR.strip() in word for word in words]])


def _strongest_passage(context: Context, row: int, words: np.ndarray) -> slice:
    """Of a long text's first passages, the one whose deletion weakens the answer most."""
    starts = range(0, len(words), _WORDS_SHOWN)[:_PASSAGES]
    passages = [slice(start, start + _WORDS_SHOWN) for start in starts]
    if len(passages) == 1:
        return passages[0]
    shortened = TextInputs.of(_without(words, passage) for passage in passages)
    return passages[support_lost(context, row, shortened)[0].argmax()]
