"""The most confident mistakes, and the training rows that drove each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.columns import columns_to_show
from unshortcut.auditing.finding import Example, Finding, as_json, example
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.heads.scoring import margins

_MISTAKES = 5
_DRIVERS = 4


@dataclass(frozen=True)
class Driver(Example):
    """A training row of the answered class that pushed the model towards a mistake."""

    influence: float


@dataclass(frozen=True)
class Mistake(Example):
    predicted: Any
    confidence: float
    drivers: list[Driver]


@dataclass(frozen=True)
class Mistakes(Finding):
    mistakes: list[Mistake]

    title, template = "Why this mistake", "mistakes.html"

    def json(self) -> Any:
        return as_json(self.mistakes)


class MistakeCheck(Check[Mistakes]):
    key, empty = "mistakes", ()

    def applies(self, context: Context) -> bool:
        return context.is_plain

    def run(self, context: Context) -> Mistakes:
        plain, y = context.plain, context.y
        margin = margins(plain.held_out.scores, y)
        wrong = np.flatnonzero((margin < 0) & np.isin(y, y[context.trains]))
        worst = wrong[np.argsort(margin[wrong], kind="stable")[:_MISTAKES]]
        if not len(worst):
            return Mistakes([])
        others = _training_rows_without(context, worst)
        datamodels = Datamodels(alpha=max(plain.alpha, 1e-4)).fit(plain.X[others], y[others])
        by_row = zip(worst, datamodels.influence(plain.X[worst], y[worst]), strict=True)
        return Mistakes([_explain(context, row, others, influence) for row, influence in by_row])


def _training_rows_without(context: Context, mistaken: np.ndarray) -> np.ndarray:
    """The mistaken rows were held out when answered, so they are here too, if classes remain."""
    y = context.y
    others = np.flatnonzero(context.trains & ~np.isin(context.units, context.units[mistaken]))
    if np.isin(y[mistaken], y[others]).all() and len(np.unique(y[others])) > 1:
        return others
    return np.flatnonzero(context.trains)


def _explain(context: Context, row: int, others: np.ndarray, influence: np.ndarray) -> Mistake:
    answer, columns = context.answers[row], columns_to_show(context)
    harmful = np.flatnonzero((influence < 0) & (context.y[others] == answer))
    return Mistake(
        **vars(example(context.rows, row, columns)),
        predicted=context.classes[answer],
        confidence=softmax(context.plain.held_out.scores[row]).max(),
        drivers=[
            Driver(**vars(example(context.rows, others[at], columns)), influence=influence[at])
            for at in harmful[np.argsort(influence[harmful])[:_DRIVERS]]
        ],
    )
