"""Judging a network on the rows and pairs that it did not train on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from unshortcut.core.groups import group_indices
from unshortcut.deep.examples import Examples
from unshortcut.deep.network import Network
from unshortcut.heads.scoring import BrierScorer
from unshortcut.methods.grit.shift import accuracy_under_shift

_WIDEST_LOG_SCALE = 12.0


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
        self._second_half = problem.folds.assign(2, group_indices(problem)) == 1

    def judge(self, network: Network, *, refit: bool = True) -> np.ndarray:
        """A score for each row. With `refit`, each half's logits are calibrated on the other."""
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
        return accuracy_under_shift(logits / scales, self.y, a - b)

    def figure(self, network: Network) -> float:
        return float(self.score(self.judge(network)))

    def clearly_beats(self, row_scores: np.ndarray, others: np.ndarray) -> bool:
        return self.estimate(row_scores - others).is_clearly_above(1e-6)


def scale_and_shift(
    logits: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The positive scale and the shift for each class under which the labels are likeliest.

    A pair penalty shrinks all logits until the commonest class can win everywhere, and training
    rows that are learnt by heart inflate them. One scale cannot bring back a removed direction.
    """
    shares = weights / weights.sum()
    n_rows, mean = 1 / (shares @ shares), shares @ logits.astype(float)
    varying = logits - mean
    spread = max(float((varying - varying.mean(axis=1, keepdims=True)).std()), 1e-6)
    # As in Platt's scaling, soft targets keep the scale finite where all rows are right.
    targets = np.eye(len(mean))[y] * (1 - 1 / n_rows) + 1 / (n_rows * len(mean))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, shift = np.exp(values[0]) * varying / spread, values[1:]
        logs = log_softmax(scaled + mean + shift, axis=1)
        errors = shares[:, None] * (np.exp(logs) - targets)
        # A standard normal prior keeps a few rows from moving the biases far.
        value = shift @ shift / (2 * n_rows) - shares @ (targets * logs).sum(axis=1)
        return value, np.append((errors * scaled).sum(), errors.sum(axis=0) + shift / n_rows)

    bounds = [(-_WIDEST_LOG_SCALE, _WIDEST_LOG_SCALE)] + [(None, None)] * len(mean)
    best = minimize(loss, np.zeros(1 + len(mean)), jac=True, method="L-BFGS-B", bounds=bounds).x
    scale = float(np.exp(best[0]) / spread)
    return scale, best[1:] + (1 - scale) * mean
