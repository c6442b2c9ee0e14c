"""What a projection leaves of a shortcut, and weights that take away the reward for using it.

Noisy pairs remove most of a shortcut. While it agrees with the label in most rows, the head still
gains from the rest. The removed directions show which rows disagree with it, so the two kinds can
be balanced like groups. Unlike FSR, this assumes nothing: the pairs say that it is spurious.
"""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut.core.groups import equalise
from unshortcut.core.problem import Problem
from unshortcut.heads.base import LinearHead
from unshortcut.heads.scoring import Scorer
from unshortcut.heads.search import Choice, GridSearch
from unshortcut.methods.contradiction import contradiction_weights, strongest_feature_margins
from unshortcut.methods.defaults import Grit
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.grit.subspace import Removal


@dataclass(frozen=True)
class Rebalanced:
    choice: Choice
    weight: np.ndarray
    note: str


def rebalance(
    search: GridSearch,
    first: Choice,
    pairs: PairFolds,
    removal: Removal,
    rank: int,
    alphas: list[float],
    n_edited: int,
) -> Rebalanced | None:
    """Weights for the rows that disagree with the shortcut, or None if they are of no use.

    Out of fold, those rows must do clearly worse under `first`, and clearly better once weighted.
    Edited rows come from noisy pairs, which always leave some, so less proof then serves.
    """
    is_own = np.arange(len(search.problem)) < len(search.problem) - n_edited
    disagrees = _disagreeing_rows(search, pairs.whole.directions[:rank], is_own)
    # Beside many edited rows, a few more add nothing, and most of those are just misread.
    if disagrees is None or disagrees.sum() < n_edited / 3:
        return None
    problem, sample, sampled = search.problem, search.sample, disagrees[search.rows]
    before = (sample.task.decide(first.held_out) == sample.y) * 1.0
    if not (sampled & search.held).any() or not (~sampled & search.held).any():
        return None
    few, many = (
        Scorer(sample.without_attributes(), "groups", search.held & kind)
        for kind in (sampled, ~sampled)
    )
    lag = many.estimate(before) - few.estimate(before)
    if not (lag.value > 0 if n_edited else lag.is_clearly_above()):
        return None

    def weighting(_: Problem, rows: np.ndarray) -> np.ndarray:
        return contradiction_weights(sample.y, sampled, sample.n_classes, sample.weight * rows)

    second = search.choose(
        weighting, alphas, first.scorer, [pairs.restrictions(removal)], pairs.accuracy_under_shift
    )
    gain = (sample.task.decide(second.held_out) == sample.y) - before
    own = few.estimate(gain)
    net = own + many.estimate(gain)
    catches_up = own.value > own.error if n_edited else own.is_clearly_above()
    if not catches_up or net.value < -net.error:
        return None
    note = (
        "The pairs did not remove all of the shortcut, so the "
        f"{(disagrees & problem.trains).sum():,} rows that break its pattern are weighted up."
    )
    weight = contradiction_weights(
        problem.y, disagrees, problem.n_classes, problem.weight * problem.trains
    )
    return Rebalanced(second, weight, note)


def _disagreeing_rows(
    search: GridSearch, directions: np.ndarray, is_own: np.ndarray
) -> np.ndarray | None:
    """A mask of the rows whose label the removed directions get wrong, if those predict it at all.

    It uses the fewest directions that predict well, since later ones hold real signal too.
    """
    problem, directions = search.problem, directions[: Grit.SHORTCUT_RANKS[-1]]
    weights = (search.scaler.expand(directions) / search.scaler.scale).T
    coordinates = LinearHead(weights, np.zeros(len(directions))).scores(problem.X)
    problem = replace(problem, trains=problem.trains & is_own, surroundings=None)
    shares, chance = equalise(problem.y, None, problem.weight * is_own), 1 / problem.n_classes
    wrong = [
        strongest_feature_margins(replace(problem, view=coordinates[:, :rank]), "global") < 0
        for rank in sorted({min(rank, len(directions)) for rank in Grit.SHORTCUT_RANKS})
    ]
    leads = np.array([(shares @ ~rows - chance) / (1 - chance) for rows in wrong])
    if leads.max() < Grit.LEAST_LEAD:
        return None
    return wrong[int(np.argmax(leads >= Grit.SHARE_OF_BEST_LEAD * leads.max()))] & is_own
