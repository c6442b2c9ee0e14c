"""Which rows to explain, and how far an edited copy weakens the answer on one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.auditing.check import Context
from unshortcut.auditing.finding import Example
from unshortcut.core.folds import in_turns
from unshortcut.core.inputs import Inputs

_ROWS = 6
_MOST_FAILING = 3


@dataclass(frozen=True)
class Explained(Example):
    predicted: Any
    flips: bool  # whether hiding one part was enough to change the answer


def rows_to_explain(context: Context) -> list[int]:
    """Right answers drawn at random and evenly over the classes, and then wrong ones."""
    order = context.sample(len(context.y))
    wrong, right = order[~context.right[order]], order[context.right[order]]
    failing = in_turns(wrong, context.y[wrong])[:_MOST_FAILING]
    return [*in_turns(right, context.y[right])[: _ROWS - len(failing)], *failing]


def support_lost(context: Context, row: int, edited: Inputs) -> tuple[np.ndarray, bool]:
    """For each edited copy, how much of its lead over the runner-up the row's answer loses.

    Also whether any copy gets another answer. Only scores are needed, so any model will do.
    """
    answer, origin = context.answers[row], context.origins[row]
    # The original is asked again, as the context's scores may have been put on another scale.
    before, after = (
        context.predict(inputs, np.full(len(inputs), origin))
        for inputs in (context.rows.inputs.take(np.array([row])), edited)
    )
    scores = np.nan_to_num(np.r_[before.scores, after.scores].astype("f4")).astype(float)
    rival = next(index for index in np.argsort(-scores[0]) if index != answer)
    lead = scores[:, answer] - scores[:, rival]
    return lead[0] - lead[1:], bool((after.answers != answer).any())


def relative(support: np.ndarray) -> np.ndarray:
    """From 0, for a part that does not speak for the answer, to 1 for the one that does most."""
    return support.clip(0) / (np.abs(support).max() or 1)
