"""What the estimators share: checking `fit`'s arguments, and predicting from a fitted head."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from unshortcut.core.folds import unit_keys
from unshortcut.core.problem import Problem, attribute_codes, make_problem
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.classification import Classification
from unshortcut.core.tasks.regression import Regression
from unshortcut.core.validation import (
    FLOATS,
    as_seed,
    check_features,
    check_finite,
    check_weights,
    in_order_of,
)
from unshortcut.estimators.learner import learner_scores
from unshortcut.heads.base import LinearHead
from unshortcut.methods.base import FitResult
from unshortcut.utils.errors import UnshortcutError, listing, warn
from unshortcut.utils.frames import align_rows, as_pandas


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


def check_pairs(estimator: Any, pairs: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Both sides as arrays with the columns of X. Call it once X has been validated."""
    if pairs is None:
        return None
    if (
        isinstance(as_pandas(pairs), pd.DataFrame | str)
        or np.ndim(pairs[0] if len(pairs) else 0) != 2
        or len(pairs) != 2
    ):
        raise UnshortcutError(
            "pairs must be a tuple (A, B) of two arrays of shape (pairs, features), in which row "
            "i of A and row i of B must get the same answer."
        )
    sides = []
    first, second = map(as_pandas, pairs)
    for name, side in (("A", first), ("B", align_rows(second, first, "Side B of the pairs"))):
        columns = getattr(estimator, "feature_names_in_", None)
        if isinstance(side, pd.DataFrame) and columns is not None:
            if missing := [column for column in columns if column not in side]:
                raise UnshortcutError(
                    f"Side {name} of the pairs lacks the columns {listing(missing)}."
                )
            side = side[list(columns)]
        if not len(side):
            raise UnshortcutError("There are no pairs in (A, B). Give at least one, or pairs=None.")
        side = check_array(side, dtype=FLOATS, ensure_all_finite=False)
        if side.shape[1] != estimator.n_features_in_:
            raise UnshortcutError(
                f"Side {name} of the pairs has {side.shape[1]} features, but X has "
                f"{estimator.n_features_in_}. Put the pairs through the same steps as X; in a "
                'Pipeline, pass transform_input=["pairs"].'
            )
        sides.append(check_finite(side, f"Side {name} of the pairs"))
    if len(sides[0]) != len(sides[1]):
        raise UnshortcutError(
            f"A has {len(sides[0])} rows and B has {len(sides[1])}. Each pair needs a row in both."
        )
    return sides[0], sides[1]


def fixed_settings(estimator: Any, *names: str) -> dict[str, Any]:
    """Those of these parameters that the user has not left to the method, as "auto" or None."""
    values = {name: getattr(estimator, name) for name in names}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, str) and value == "auto")
    }


def build_problem(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    regression: bool = False,
    pairs: Any = None,
    attribute: Any = None,
    groups: Any = None,
    view: Any = None,
) -> tuple[Problem, np.ndarray, np.ndarray]:
    """The problem, its classes, and a mask of the rows that are in it: those with weight."""
    per_row = {
        "y": y, "sample_weight": sample_weight, "attribute": as_pandas(attribute), "groups": groups,
        "view": view,
    }  # fmt: skip
    y, sample_weight, attribute, groups, view = (
        in_order_of(values, X, name) for name, values in per_row.items()
    )
    X, y = validate_data(
        estimator,
        X,
        y,
        dtype=FLOATS,
        ensure_all_finite=False,
        multi_output=regression,
        y_numeric=regression,
    )
    check_finite(X, "X")
    if not regression:
        check_classification_targets(y)
    weight = check_weights(sample_weight, len(X))
    kept = weight > 0
    rows = slice(None) if kept.all() else kept  # a slice does not copy X
    fields: dict[str, Any] = {}
    if view is not None:
        view = check_finite(check_array(view, dtype=FLOATS, ensure_all_finite=False), "view")
        fields["view"] = _per_row(view, "view", len(X))[rows]
    if groups is not None:
        fields["units"] = unit_keys(_per_row(np.asarray(groups), "groups", len(X))[rows])
    if attribute is not None:
        fields |= _attribute_fields(_per_row(attribute, "attribute", len(X)), rows)
    task: Task
    if regression:
        classes, targets = np.empty(0), np.asarray(y[rows], float).reshape(kept.sum(), -1)
        task = Regression()
    else:
        classes, targets = np.unique(y[rows], return_inverse=True)
        task = Classification(tuple(classes))
    problem = make_problem(
        X[rows],
        targets,
        task=task,
        weight=weight[rows],
        pairs=check_pairs(estimator, pairs),
        seed=as_seed(estimator.random_state),
        cv=_splits(estimator.cv, X, y, groups, kept),
        **fields,
    )
    return problem, classes, kept


def _attribute_fields(attribute: Any, rows: slice | np.ndarray) -> dict[str, Any]:
    frame = pd.DataFrame(attribute)
    unnamed = "attribute {}" if frame.shape[1] > 1 else "attribute"
    names = [name if isinstance(name, str) else unnamed.format(name) for name in frame]
    return attribute_codes({n: frame.iloc[:, at].to_numpy()[rows] for at, n in enumerate(names)})


def _per_row(values: Any, name: str, n_rows: int) -> Any:
    if np.ndim(values) == 0 or len(values) != n_rows:
        size = "a single value" if np.ndim(values) == 0 else f"{len(values)} rows"
        raise UnshortcutError(f"{name} has {size}, but X has {n_rows} rows. Give one for each row.")
    return values


def _splits(cv: Any, X: np.ndarray, y: np.ndarray, groups: Any, kept: np.ndarray) -> Any:
    """A splitter's folds, as indices into the kept rows."""
    if cv is None or isinstance(cv, Integral):
        return cv
    if isinstance(cv, str):
        raise UnshortcutError(f"cv must be a number of folds or a splitter, not {cv!r}.")
    position = np.cumsum(kept) - 1
    splits = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    return [tuple(position[part][kept[part]] for part in split) for split in splits]
