"""What the scikit-learn classifiers share: predictions from a fitted head."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from unshortcut._alignment import as_pandas
from unshortcut._errors import warn
from unshortcut._validation import FLOATS, check_features
from unshortcut.estimators.learner import learner_scores
from unshortcut.heads import LinearHead
from unshortcut.problem import FitResult


def keep_fit(estimator: Any, fit: FitResult) -> None:
    """Set the fitted attributes that every estimator has, and raise the fit's warnings."""
    for name in ("coef_", "intercept_", "estimator_", "sample_weight_"):
        vars(estimator).pop(name, None)
    estimator.head_, estimator.method_ = fit.head, fit.method
    estimator.settings_, estimator.diagnostics_ = fit.settings, fit.diagnostics
    estimator.summary_ = "\n".join(fit.notes)
    for message in fit.warnings:
        warn(message)


class HeadClassifier(ClassifierMixin, BaseEstimator):
    head_: Any
    estimator_: Any
    settings_: dict[str, Any]
    estimator: Any = None  # the user's learner, in those that take one

    def _keep(self, fit: FitResult, classes: np.ndarray) -> Self:
        keep_fit(self, fit)
        self.classes_ = classes
        if isinstance(fit.head, LinearHead):
            weights, bias = fit.head.weights.T, fit.head.bias
            self.coef_ = np.diff(weights, axis=0) if len(classes) == 2 else weights
            self.intercept_ = np.diff(bias) if len(classes) == 2 else bias
        return self

    def _scores(self, X: Any) -> np.ndarray:
        if self.estimator is None:
            X = check_features(self, X)
            return self.head_.scores(X)
        check_is_fitted(self)
        if isinstance(X := as_pandas(X), pd.DataFrame):  # its columns are the learner's to judge
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=False, dtype=FLOATS, ensure_all_finite="allow-nan")
        return learner_scores(self.estimator_, X, self._learner_labels())

    def _learner_labels(self) -> np.ndarray:
        return self.classes_

    def _keep_weights(self, weights: np.ndarray, kept: np.ndarray) -> None:
        """With mean 1, and 0 for the rows that the user gave no weight."""
        self.sample_weight_ = np.zeros(len(kept))
        self.sample_weight_[kept] = weights * (len(kept) / weights.sum())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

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
