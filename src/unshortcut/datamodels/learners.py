"""What trains the subset models: the linear head, a batch learner, or a scikit-learn classifier.

Each trains on some masks and on their complements, and gives margins as (2, masks, rows).
"""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from unshortcut.datamodels.subsets import FullFit, solve_subsets
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.threads import blas_threads_for

# Added to probabilities before the logarithm: trees and neighbours give exact zeros.
_SMOOTHING = 0.01


@dataclass(frozen=True)
class LinearLearner:
    """Takes rows in the coordinates of its full fit."""

    full: FullFit
    device: str | None
    models_per_block: ClassVar = 4096

    def margins(self, halves: np.ndarray, X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        return solve_subsets(self.full, halves, X, y, self.device)[0]


@dataclass(frozen=True)
class EstimatorLearner:
    estimator: Any
    X: np.ndarray
    y: np.ndarray
    n_classes: int
    weight: np.ndarray | None

    def __post_init__(self) -> None:
        name = type(self.estimator).__name__
        if self.batched:
            weighs = "sample_weight" in inspect.signature(self.estimator.subset_scores).parameters
        elif hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            weighs = has_fit_parameter(self.estimator, "sample_weight")
        else:
            raise UnshortcutError(
                f"estimator is a {name}. Give a scikit-learn classifier, such as "
                "RandomForestClassifier(), or an object with a subset_scores method."
            )
        if self.weight is not None and not weighs:
            raise UnshortcutError(
                f"{name} takes no sample_weight. Leave the weights out, or use another estimator."
            )

    @property
    def batched(self) -> bool:
        return hasattr(self.estimator, "subset_scores")

    @property
    def models_per_block(self) -> int:
        return 64 if self.batched else 16

    def margins(self, halves: np.ndarray, X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        masks = np.concatenate([halves, ~halves])
        with blas_threads_for(self.X.size):
            if self.batched:
                scores = self.estimator.subset_scores(self.X, self.y, masks, X, **self._weights())
            else:
                seeds = np.random.default_rng(seed).integers(2**31, size=len(masks)).tolist()
                scores = [self._scores(mask, X, s) for mask, s in zip(masks, seeds, strict=True)]
        scores = np.array(scores, np.float32)
        expected = (len(masks), len(y), self.n_classes)
        if scores.shape != expected or not np.isfinite(scores).all():
            raise UnshortcutError(
                f"{type(self.estimator).__name__} must give finite scores of shape {expected} "
                f"(models, rows, classes). It gave {scores.shape}, of which "
                f"{np.count_nonzero(~np.isfinite(scores)):,} are not finite."
            )
        true = scores[:, np.arange(len(y)), y]
        scores[:, np.arange(len(y)), y] = -np.inf
        return (true - scores.max(axis=2)).reshape(2, len(halves), -1)

    def _weights(self, rows: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        return {} if self.weight is None else {"sample_weight": self.weight[rows]}

    def _scores(self, mask: np.ndarray, X: np.ndarray, seed: int) -> np.ndarray:
        if self.weight is not None:
            mask = mask & (self.weight > 0)
        present = np.unique(self.y[mask])
        probabilities = np.zeros((len(X), self.n_classes))
        if len(present) < 2:
            probabilities[:, present] = 1
            return np.log(probabilities + _SMOOTHING)
        model = _seeded(self.estimator, seed).fit(self.X[mask], self.y[mask], **self._weights(mask))
        if hasattr(model, "decision_function"):
            values = model.decision_function(X).reshape(len(X), -1)
            values = values * [-0.5, 0.5] if values.shape[1] == 1 else values
            # A class that the subset lacks is as unlikely as a probability of zero.
            lowest = values.min(axis=1, keepdims=True) + np.log(_SMOOTHING)
            scores = np.repeat(lowest, self.n_classes, axis=1)
            scores[:, present] = values
            return scores
        if hasattr(model, "predict_proba"):
            probabilities[:, present] = model.predict_proba(X)
        else:
            probabilities[np.arange(len(X)), model.predict(X)] = 1
        return np.log(probabilities + _SMOOTHING)


def _seeded(estimator: Any, seed: int) -> Any:
    """A fresh copy, with a seed wherever the user left none and one score a class."""
    model = clone(estimator)
    for name, value in model.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            model.set_params(**{name: seed})
        elif name.rpartition("__")[2] == "decision_function_shape":
            model.set_params(**{name: "ovr"})
    return model


SubsetLearner = LinearLearner | EstimatorLearner
