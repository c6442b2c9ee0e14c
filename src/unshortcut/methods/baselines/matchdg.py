"""MatchDG (Mahajan et al., 2021): the two sides of a pair should have one representation.

This is its training phase, with the given pairs as the matches. The linear case is `grit-soft`.
"""

import numpy as np

from unshortcut._hashing import mix
from unshortcut.methods.baselines.shared.cells import normalised
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Layers, forward
from unshortcut.methods.baselines.shared.search import fit_learner
from unshortcut.methods.grit.shift import survival
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import held_pairs
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner

_PAIRS_PER_STEP = 64


class MatchDG(Learner):
    """The loss + penalty × the mean squared distance between a pair's hidden units."""

    NAME = "matchdg"
    NOTE = "MatchDG pulls together a small network's representations of the two sides of a pair."
    SETTINGS = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))
    HIDDEN = True

    def prepare(self) -> None:
        assert self.problem.pairs is not None
        self.order = np.argsort(mix(self.problem.pairs.keys, self.problem.seed), kind="stable")
        self.held = np.zeros((len(self.masks), len(self.order)), bool)
        if self.folds[0].held.any():  # the final model holds nothing out
            self.held = np.resize(held_pairs(self.problem, self.folds), self.held.shape)
        self.kept = ~self.held | self.held.all(axis=1, keepdims=True)

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        pairs = self.rng.permutation(self.order)[:_PAIRS_PER_STEP]
        sides = forward(layers, np.concatenate([side[pairs] for side in self.rows.pairs]))
        weight = 2 * self.setting["penalty"] * normalised(self.kept[:, pairs].astype(np.float32))
        apart = np.subtract(*np.split(sides.hidden, 2, axis=2)) * weight[:, None]
        pull = sides.backward(np.zeros_like(sides.scores), np.concatenate([apart, -apart], axis=2))
        first, second = super().gradient(layers, batch)
        first += pull[0]
        return [first, second]

    def earn(self, layers: Layers, model: int, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        held = self.held[model, self.order]
        pairs = self.order[held] if held.any() else self.order
        a, b = (forward(layers, side[pairs]).scores[0].T for side in self.rows.pairs)
        return survival(scores, y, a - b)


def fit_matchdg(problem: Problem, options: Options) -> Fit:
    tuner = Tuner(problem, options.scale)
    judge = Judge(tuner.sample, options.selection or "shift", tuner.held)
    return fit_learner(MatchDG, tuner, options, judge)
