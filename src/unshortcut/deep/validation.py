"""Judging a network on the rows and pairs that it did not train on."""

import numpy as np

from unshortcut.deep.examples import Examples
from unshortcut.deep.network import Network
from unshortcut.deep.rescaling import scale_and_shift
from unshortcut.methods.grit.shift import survival
from unshortcut.selection.groups import group_indices
from unshortcut.selection.scorer import BrierScorer


class NetworkScorer(BrierScorer):
    """Scores each held-out row as a frozen head's search does: by its probabilities or, if there
    are held-out pairs, by how often it stays right when it is moved as they are.
    """

    def __init__(self, examples: Examples, *, by_group: bool) -> None:
        self.examples, self.rows = examples, examples.validation
        problem = examples.problem(self.rows)
        super().__init__(problem, np.ones(len(problem), bool))
        if not by_group:
            self.shares, self.groups = problem.weight / problem.weight.sum(), 0 * self.groups
        self.y = problem.y
        self._second_half = problem.folds.deal(2, group_indices(problem)) == 1

    def judge(self, network: Network, *, refit: bool = True) -> np.ndarray:
        """A score for each row. With `refit`, each half has the logits' refit of the other half."""
        inputs, pairs = self.examples.inputs, self.examples.held_pairs
        logits = network.infer(inputs, self.rows).astype(float)
        scales = np.ones((len(logits), 1))
        if refit and self._second_half.any():
            raw = logits.copy()
            for half in (self._second_half, ~self._second_half):
                scale, shift = scale_and_shift(raw[~half], self.y[~half], self.shares[~half])
                logits[half], scales[half] = scale * raw[half] + shift, scale
        if not len(pairs):
            return self.row_scores(logits, self.y)
        a, b = np.split(network.infer(inputs, pairs.T.ravel()), 2)
        return survival(logits / scales, self.y, a - b)

    def figure(self, network: Network) -> float:
        return float(self.score(self.judge(network)))

    def clearly_beats(self, row_scores: np.ndarray, others: np.ndarray) -> bool:
        return self.estimate(row_scores - others).is_clearly_above(1e-6)
