"""Staying as close to the user's own last layer as held-out rows call for."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from unshortcut.heads import LinearHead
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.scorer import calibrating_factor

_SHARES = np.linspace(0, 1, 11)  # of their layer


def shrink(problem: Problem, fit: FitResult, theirs: LinearHead) -> FitResult:
    """Mix the refitted layer with theirs, from which the same directions are removed first.

    The mix has the least held-out loss, with rows weighted as the method weighted them, and moved
    as the pairs move them. Few rows make a poor refit, and so leave most of their layer.
    """
    if fit.held_out is None:
        return fit
    assert isinstance(fit.head, LinearHead)
    theirs = _without(theirs, fit.removed, problem.X.mean(axis=0, dtype=float))
    weight = problem.weight if fit.row_weights is None else fit.row_weights
    rows = np.flatnonzero(~np.isnan(fit.held_out[:, 0]) & (weight > 0))
    if not len(rows):
        return fit
    own = theirs.scores(problem.X)
    y, shares = problem.y[rows], weight[rows] / weight[rows].sum()
    n_units = len(np.unique(problem.units[rows]))
    moved = [
        _moved(problem, head, s, rows) for head, s in ((fit.head, fit.held_out), (theirs, own))
    ]
    y_twice, halves = np.tile(y, 2), np.tile(shares / 2, 2)

    def loss(share: float) -> float:
        scores = (1 - share) * moved[0] + share * scale * moved[1]
        factor = calibrating_factor(scores, y_twice, halves, n_units)
        return -halves @ log_softmax(factor * scores, axis=1)[np.arange(len(scores)), y_twice]

    scale = _spread(moved[0]) / (_spread(moved[1]) or 1)
    share = float(min(_SHARES, key=loss))
    held_out = (1 - share) * fit.held_out + share * scale * own
    factor = calibrating_factor(held_out[rows], y, shares, n_units)
    ours, kept = factor * (1 - share), factor * share * scale
    head = LinearHead(
        ours * fit.head.weights + kept * theirs.weights, ours * fit.head.bias + kept * theirs.bias
    )
    less = "" if fit.removed is None else ", less what was projected out"
    note = f"The new layer is {1 - share:.0%} refitted, and {share:.0%} your own{less}."
    return replace(
        fit,
        head=head,
        held_out=factor * held_out,
        settings={**fit.settings, "own_share": round(share, 1)},
        notes=(*fit.notes, note),
    )


def _without(head: LinearHead, removed: np.ndarray | None, centre: np.ndarray) -> LinearHead:
    """The head that sees every row at the centre, along the removed directions."""
    if removed is None:
        return head
    lost = removed.T @ (removed @ head.weights)
    return LinearHead(head.weights - lost, head.bias + centre @ lost)


def _moved(problem: Problem, head: LinearHead, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows' scores twice over: moved by a pair each, one way and then the other."""
    shifts = np.zeros((len(rows), scores.shape[1]))
    if (pairs := problem.pairs) is not None:
        turn = np.argsort(np.argsort(problem.units[rows], kind="stable")) % len(pairs)
        shifts = (pairs.differences() @ head.weights)[np.argsort(pairs.keys, kind="stable")][turn]
    return np.r_[scores[rows] + shifts, scores[rows] - shifts]


def _spread(scores: np.ndarray) -> float:
    return float(scores.std(axis=1).mean())
