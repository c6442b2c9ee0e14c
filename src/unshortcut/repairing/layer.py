"""Between a model's last layer, with all its outputs, and a head for the classes that train."""

from dataclasses import dataclass

import numpy as np

from unshortcut.external.base import Layer
from unshortcut.heads import LinearHead

_RIDGE = 1e-6


@dataclass(frozen=True)
class LayerPart:
    layer: Layer
    outputs: np.ndarray  # for each class that trains

    def head(self) -> LinearHead:
        whole = as_head(self.layer)
        return LinearHead(whole.weights[:, self.outputs], whole.bias[self.outputs])

    def replaced(self, head: LinearHead, X: np.ndarray) -> Layer:
        """The layer with this head's differences between the classes. `X` are training features.

        What the classes share stays as it was, and sets them against those that did not train.
        """
        whole = as_head(self.layer)
        matrix = np.vstack([whole.weights, whole.bias])
        old, new = matrix[:, self.outputs], np.vstack([head.weights, head.bias])
        new = new - new.mean(axis=1, keepdims=True)
        if len(self.outputs) < whole.n_outputs:  # the winner must stand as high as it did
            new *= _lead(self.head().scores(X)) / (_lead(head.scores(X)) or 1)
        matrix[:, self.outputs] = new + old.mean(axis=1, keepdims=True)
        if self.layer.weights.shape[1] == 1:
            matrix = np.diff(matrix, axis=1)
        if self.layer.bias is None:
            return Layer(matrix[:-1] + np.outer(_constant_direction(X), matrix[-1]), None)
        return Layer(matrix[:-1], matrix[-1])


def as_head(layer: Layer) -> LinearHead:
    """With an output for each class, also where the layer has one for two."""
    weights = layer.weights
    bias = np.zeros(weights.shape[1]) if layer.bias is None else layer.bias
    if len(bias) == 1:
        return LinearHead(weights * [0, 1], bias * [0, 1])
    return LinearHead(weights, bias)


def _lead(scores: np.ndarray) -> float:
    return float(np.mean(scores.max(axis=1) - scores.mean(axis=1)))


def _constant_direction(X: np.ndarray) -> np.ndarray:
    """Weights under which every row gives about 1, to stand in for a bias."""
    moments = X.T.astype(float) @ X / len(X)
    ridge = _RIDGE * np.trace(moments) * np.eye(len(moments))
    return np.linalg.solve(moments + ridge, X.mean(axis=0))
