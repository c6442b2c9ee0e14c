"""What the scikit-learn classifiers share: predictions from a fitted head."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from unshortcut._errors import warn
from unshortcut._validation import check_features
from unshortcut.heads import LinearHead
from unshortcut.problem import FitResult


def keep_fit(estimator: Any, fit: FitResult) -> None:
    """Set the fitted attributes that every estimator has, and raise the fit's warnings."""
    for name in [name for name in ("coef_", "intercept_") if hasattr(estimator, name)]:
        delattr(estimator, name)
    estimator.head_, estimator.method_ = fit.head, fit.method
    estimator.settings_, estimator.diagnostics_ = fit.settings, fit.diagnostics
    estimator.summary_ = "\n".join(fit.notes)
    for message in fit.warnings:
        warn(message)


class HeadClassifier(ClassifierMixin, BaseEstimator):
    head_: Any

    def _keep(self, fit: FitResult, classes: np.ndarray) -> Self:
        keep_fit(self, fit)
        self.classes_ = classes
        if isinstance(fit.head, LinearHead):
            weights, bias = fit.head.weights.T, fit.head.bias
            self.coef_ = np.diff(weights, axis=0) if len(classes) == 2 else weights
            self.intercept_ = np.diff(bias) if len(classes) == 2 else bias
        return self

    def _scores(self, X: Any) -> np.ndarray:
        X = check_features(self, X)
        return self.head_.scores(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """A logit for each class; for two classes, the second's minus the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities. After balancing, they assume that classes are equally common."""
        return softmax(self._scores(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
