"""Many small networks as stacked arrays, so that all candidates share each matrix product."""

from dataclasses import dataclass

import numpy as np

from unshortcut.units import UNKNOWN

Layers = list[np.ndarray]  # each (models, outputs, inputs + 1), with the bias last


@dataclass(frozen=True)
class ForwardPass:
    """A forward pass through linear models, or through ones with a hidden ReLU layer."""

    layers: Layers
    Z: np.ndarray  # (rows, features + 1), with ones last
    hidden: np.ndarray  # (models, units, rows); a linear model has no units
    scores: np.ndarray  # (models, classes, rows)

    def losses(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cross-entropies (models, rows) and their slopes, for targets (classes, rows)."""
        # The floor keeps subnormal numbers, which are slow, out of the matrix products.
        shifted = np.maximum(self.scores - self.scores.max(axis=1, keepdims=True), -40)
        odds = np.exp(shifted)
        total = odds.sum(axis=1)
        losses = np.log(total) - np.einsum("mcr,cr->mr", shifted, targets)
        return losses, odds / total[:, None] - targets

    def backward(self, by_score: np.ndarray, by_hidden: np.ndarray | float = 0.0) -> Layers:
        """The gradient of each layer, given an objective's slopes in the scores and the units."""
        top = []
        slopes = by_score
        if len(self.layers) == 2:
            weights = by_score @ self.hidden.mT
            top = [np.concatenate([weights, by_score.sum(axis=2, keepdims=True)], axis=2)]
            slopes = self.layers[1][..., :-1].mT @ by_score
            slopes += by_hidden
            slopes *= self.hidden > 0
        first = slopes.reshape(-1, len(self.Z)) @ self.Z
        return [first.reshape(self.layers[0].shape), *top]


def forward(layers: Layers, Z: np.ndarray) -> ForwardPass:
    first = (layers[0].reshape(-1, Z.shape[1]) @ Z.T).reshape(*layers[0].shape[:2], len(Z))
    if len(layers) == 1:
        return ForwardPass(layers, Z, first[:, :0], first)
    hidden = np.maximum(first, 0, out=first)
    return ForwardPass(layers, Z, hidden, layers[1][..., :-1] @ hidden + layers[1][..., -1:])


def reciprocal(totals: np.ndarray) -> np.ndarray:
    """1 / totals, and 0 for an empty total."""
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-20)


def normalised(weight: np.ndarray) -> np.ndarray:
    return weight * reciprocal(weight.sum(axis=-1, keepdims=True))


class Partition:
    """A batch's rows divided into `count` groups or environments, with each model's row weights."""

    def __init__(self, weight: np.ndarray, index: np.ndarray, count: int) -> None:
        self.members = (index[:, None] == np.arange(count)).astype(weight.dtype)
        self.totals = weight @ self.members
        self.within = weight * (reciprocal(self.totals) @ self.members.T)
        self.equal_shares = normalised((self.totals > 0).astype(weight.dtype))  # if not empty
        self.outside = weight * (index == UNKNOWN)

    def means(self, values: np.ndarray) -> np.ndarray:
        """From (models, rows) to (models, parts)."""
        return (self.within * values) @ self.members

    def row_weights(self, by_cell: np.ndarray) -> np.ndarray:
        """The weight of each row in a sum of the parts' means with these factors."""
        return self.within * (by_cell @ self.members.T)

    def mixture(self, shares: np.ndarray) -> np.ndarray:
        """Row weights that give the parts these shares. A row in no part keeps its own."""
        return self.row_weights(shares * self.totals.sum(axis=1, keepdims=True)) + self.outside
