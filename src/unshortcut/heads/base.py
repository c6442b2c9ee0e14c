"""A head is a fitted predictor on features: what every method returns and a model file stores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.onnx import Graph

_NEVER_PREDICTED = -1e4  # a score whose probability is 0


class Head(ABC):
    """A subclass is a frozen dataclass of arrays and JSON values, listed in `HEADS`."""

    name: ClassVar[str]  # its "type" in a model file

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @abstractmethod
    def scores(self, X: np.ndarray) -> np.ndarray:
        """For unscaled features: (rows, outputs) of a logit for each class, or of each target."""

    @abstractmethod
    def to_onnx(self, graph: Graph, X: str) -> str:
        """Add `scores` to the graph, from float64 features to float64 scores."""

    @abstractmethod
    def with_classes(self, learnt: np.ndarray) -> Self:
        """With an output for each entry of this mask. A class outside it is never predicted."""

    def shifted(self, shift: np.ndarray) -> Self:
        """With this added to the scores of every row. Override it if there is no field `bias`."""
        return replace(self, bias=vars(self)["bias"] + shift)  # type: ignore[type-var]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The JSON values and the arrays from which `restore_head` rebuilds it."""
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        values = {name: part for name, part in vars(self).items() if name not in arrays}
        return {"type": self.name, **values}, arrays

    @classmethod
    def from_state(cls, values: dict[str, Any]) -> Self:
        """From the JSON values and the arrays of `state`, together."""
        return cls(**values)


class AffineHead(Head):
    """A head whose last step is `@ weights + bias`."""

    weights: np.ndarray
    bias: np.ndarray

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    def with_classes(self, learnt: np.ndarray) -> Self:
        if learnt.all():
            return self
        weights, bias = widened(self.weights, self.bias, learnt)
        return replace(self, weights=weights, bias=bias)  # type: ignore[type-var]


def widened(
    weights: np.ndarray, bias: np.ndarray, learnt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A last layer with an output for each entry of the mask, which never wins outside it."""
    all_weights = np.zeros((len(weights), len(learnt)))
    all_biases = np.full(len(learnt), _NEVER_PREDICTED)
    all_weights[:, learnt], all_biases[learnt] = weights, bias
    return all_weights, all_biases


@dataclass(frozen=True)
class LinearHead(AffineHead):
    name = "linear"

    weights: np.ndarray  # (features, outputs)
    bias: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        parts = [X[rows] @ self.weights for rows in row_blocks(*X.shape)]
        return np.concatenate(parts) + self.bias

    def to_onnx(self, graph: Graph, X: str) -> str:
        return graph.affine(X, self.weights, self.bias)

    def of_outputs(self, outputs: np.ndarray | slice) -> "LinearHead":
        return LinearHead(self.weights[:, outputs], self.bias[outputs])
