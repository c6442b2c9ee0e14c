"""Many small networks as stacked arrays, so that they share each matrix product."""

from dataclasses import dataclass

import numpy as np

Layers = list[np.ndarray]  # each (models, outputs, inputs + 1), with the bias last


@dataclass(frozen=True)
class Pass:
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


def forward(layers: Layers, Z: np.ndarray) -> Pass:
    first = (layers[0].reshape(-1, Z.shape[1]) @ Z.T).reshape(*layers[0].shape[:2], len(Z))
    if len(layers) == 1:
        return Pass(layers, Z, first[:, :0], first)
    hidden = np.maximum(first, 0, out=first)
    return Pass(layers, Z, hidden, layers[1][..., :-1] @ hidden + layers[1][..., -1:])
