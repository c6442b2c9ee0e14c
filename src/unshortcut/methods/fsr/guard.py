"""Whether anything is left to learn once the strongest feature is weakened.

If it is a shortcut, the real signal remains, and gets the contradicting rows right. If it is the
signal, those rows are only noise, and a model can win them only by losing as many of the others.
"""

import numpy as np

from unshortcut.methods.contradiction import contradicting_rows
from unshortcut.problem import Problem
from unshortcut.selection.scorer import Scorer, near_chance

_HARMLESS = 0.01
_FALLBACK = "FSR's weights are not used, and this is the balanced model"
_ADVICE = "If you know of a shortcut, name it with --attribute, --ignore or --pairs."


def harm(
    problem: Problem, margins: np.ndarray, weakened: np.ndarray, balanced: np.ndarray
) -> str | None:
    """Why FSR should not be used, from its held-out scores and the balanced model's; or None."""
    scored = ~np.isnan(weakened[:, 0] + balanced[:, 0])
    against = contradicting_rows(problem, margins)
    if not (scored & against).any() or not (scored & ~against).any():
        return None
    few, many, every = (
        Scorer(problem.without_attributes(), "groups", scored & rows)
        for rows in (against, ~against, scored)
    )
    ours, theirs = ((problem.task.decide(s) == problem.y) * 1.0 for s in (weakened, balanced))
    gain, loss = few.score(ours - theirs), many.score(theirs - ours)
    chance, bar = 1 / problem.n_classes, near_chance(problem.n_classes)
    # Trading a perfect shortcut for a signal of accuracy r gains r and loses 1 − r.
    is_worth_it = loss <= _HARMLESS or gain >= bar * (gain + loss)
    is_learnt = few.score(ours) - few.estimate(ours).error > chance
    if is_worth_it and is_learnt and every.score(ours) >= bar:
        return None
    return (
        f"{_FALLBACK}: little or nothing but the strongest feature predicts the label. With those "
        f"weights, held-out accuracy goes from {few.score(theirs):.0%} to {few.score(ours):.0%} on "
        f"the rows that contradict it, and from {many.score(theirs):.0%} to {many.score(ours):.0%} "
        f"on the rest. {_ADVICE}"
    )
