"""The default for noisy pairs, such as edited images, whose differences hold some signal too.

No rank then divides the shortcut from the signal. So the shift that the pairs share is projected
out, the rest is penalised, and their edited sides train as rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import group_indices
from unshortcut.core.problem import PairSet, Problem
from unshortcut.heads.logistic import ALPHAS
from unshortcut.methods.base import FitResult
from unshortcut.methods.defaults import NoisyGrit
from unshortcut.methods.grit.method import GritSearch, finish_grit
from unshortcut.methods.grit.subspace import AutoSettings, Removal, Subspace, rounding_noise

_TRACE = 0.01  # of the rows: fewer edited ones are not worth a copy of all the features


def are_noisy_copies(pairs: PairSet) -> bool:
    """Whether they span about as many directions as they could. Exact pairs span few.

    Two rows of the data are no copies: both train already, and may differ in all but their label.
    """
    differences = np.unique(pairs.differences(), axis=0)
    if pairs.join_rows or len(differences) < NoisyGrit.FEWEST_PAIRS:
        return False
    rank = Subspace.of(differences, rounding_noise(pairs.a)).rank
    return rank >= NoisyGrit.SPAN * min(differences.shape)


class NoisyPairSettings(AutoSettings):
    WITH_SUMS = True

    def removals(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        """Pairs may share nothing, so one candidate projects nothing out."""
        projecting = [Removal(whole.widest_gap(), each / n_pairs) for each in NoisyGrit.PENALTIES]
        return [*projecting, Removal(0, 1 / n_pairs)], []

    def alphas(self, default: Sequence[float] = ALPHAS) -> list[float]:
        return super().alphas([alpha for alpha in default if alpha <= NoisyGrit.STRONGEST_ALPHA])


def fit_noisy_pairs(problem: Problem, settings: NoisyPairSettings) -> FitResult:
    grown, n = _with_edited_rows(problem), len(problem)
    fit = finish_grit(GritSearch(grown, settings), len(grown) - n)
    assert fit.held_out is not None and fit.row_weights is not None
    note = f"{len(grown) - n:,} edited copies of training rows train too, with the same labels."
    return replace(
        fit,
        held_out=fit.held_out[:n],
        row_weights=fit.row_weights[:n] * problem.weight / grown.weight[:n],
        notes=(*fit.notes, note) if len(grown) > n else fit.notes,
    )


def _with_edited_rows(problem: Problem) -> Problem:
    """Then the other side of each pair that was made from a training row, in that row's fold.

    They take half of their group's weight, so no class or group gains any.
    """
    pairs, n = problem.pairs, len(problem)
    assert pairs is not None
    made = pairs.take((pairs.source != UNKNOWN) & problem.trains[pairs.source])
    if len(made) < _TRACE * n or isinstance(problem.cv, list):  # such folds list their rows
        return problem
    grown = problem.take(np.r_[np.arange(n), made.source])
    gaps = [np.abs(side - grown.X[n:]).max(axis=1, keepdims=True) for side in (made.a, made.b)]
    grown.X[n:] = np.where(gaps[0] < gaps[1], made.b, made.a)
    groups, is_edited = 2 * group_indices(grown) + grown.trains, np.arange(len(grown)) >= n
    own, edited = (np.bincount(groups, grown.weight * s)[groups] for s in (~is_edited, is_edited))
    factor = own / np.maximum(edited, own / NoisyGrit.HEAVIEST_EDITED_ROW)
    weight = grown.weight * np.where(is_edited, factor, 1) * own / (own + factor * edited)
    return replace(grown, weight=weight, pairs=pairs)
