"""`Datamodels`: which training rows a classifier's answer on each row rests on."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from unshortcut.core.validation import as_seed, check_finite, check_weights
from unshortcut.datamodels import search
from unshortcut.datamodels.closed_form import Basis, ClosedForm, fit_full
from unshortcut.datamodels.learners import EstimatorLearner, LinearLearner, SubsetLearner
from unshortcut.datamodels.matrices import Dense, Matrix
from unshortcut.datamodels.sampling import Design, LowRank, Sampler
from unshortcut.datamodels.subsets import check_device
from unshortcut.utils.arrays import check_fits
from unshortcut.utils.errors import UnshortcutError, check_choice, listing, warn
from unshortcut.utils.hashing import content_salts, hash_rows
from unshortcut.utils.threads import one_blas_thread

_REGRESSIONS = ("ridge", "lasso")
_DEFAULT_MODELS = 1000
_LEAST_MODELS = 4
_LEAST_ROWS_IN_CLASS = 5


class Datamodels(BaseEstimator):
    """Linear models of how each row's margin depends on which rows a classifier is trained on.

    The margin is the true class's score minus the largest other. The influence of a training row
    is what its presence adds to that margin, among models trained on random halves of the rows.

    Parameters
    ----------
    estimator : classifier, optional
        Any scikit-learn classifier. By default, the package's logistic head.
    alpha : float, default=0.01
        The regularisation strength of the logistic head. Not used with `estimator`.
    n_models : int, optional
        How many subset models to train, rounded up to an even number. By default none for the
        logistic head, which has a closed form, and 1,000 for an `estimator`.
    regression : {"ridge", "lasso"}, default="ridge"
        How margins are regressed on subsets. Lasso suits learners whose answers rest on few rows,
        such as trees and neighbours. Either chooses its own penalty.
    device : str, optional
        A torch device, such as "cuda", for the logistic head's subset models.
    ray : str, optional
        The address of a Ray cluster for the subset models, or "local" to start one.
    random_state : int, RandomState or None, default=0
        Seeds the subsets and the search.

    Attributes
    ----------
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if `X` had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> datamodels = Datamodels().fit(X[1:], y[1:])
    >>> most_helpful = datamodels.influence(X[:1], y[:1]).argmax()
    >>> bool(y[1:][most_helpful] == y[0])
    True
    """

    def __init__(
        self,
        *,
        estimator: Any = None,
        alpha: float = 0.01,
        n_models: int | None = None,
        regression: str = "ridge",
        device: str | None = None,
        ray: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.n_models = n_models
        self.regression = regression
        self.device = device
        self.ray = ray
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @one_blas_thread()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the datamodels of the training rows."""
        self._check_options()
        X, y = validate_data(self, X, y, ensure_all_finite=False)
        check_finite(X, "X")
        check_classification_targets(y)
        weight = check_weights(sample_weight, len(X))
        classes, y = np.unique(y, return_inverse=True)
        if len(np.unique(y[weight > 0])) < 2:
            raise UnshortcutError("The rows with weight have only one class. Give at least two.")
        self._seed = as_seed(self.random_state) % 2**32
        self._order = np.lexsort((y, hash_rows(X, content_salts(X, np.ones(len(X))))))
        self._basis: Basis | None
        self._matrix: Matrix
        self._source: ClosedForm | LowRank | Sampler
        if self.estimator is None:
            self._basis, full = fit_full(X, y, len(classes), weight, self.alpha)
            learner: SubsetLearner = LinearLearner(full, self.device)
            X = full.Z
        else:
            self._basis = None
            given = weight if (weight != 1).any() else None
            learner = EstimatorLearner(self.estimator, X, y, len(classes), given)
        if self.estimator is None and self.n_models is None:
            self._source = ClosedForm.of(full)
            self._matrix = self._source.matrix
        else:
            _warn_of_rare_classes(classes, y[weight > 0])
            n_pairs = -(-(self.n_models or _DEFAULT_MODELS) // 2)
            design = Design(self._order, n_pairs, learner.models_per_block, self._seed)
            sampler = Sampler(learner, design, self.regression == "lasso", self.ray)
            if self.estimator is None and LowRank.suits(full, sampler):
                self._source = LowRank.of(full, sampler)
                self._matrix = self._source.matrix
            else:
                self._source, self._matrix = sampler, sampler.fit(X, y)
        self.classes_ = classes
        return self

    @one_blas_thread()
    def influence(self, X: Any = None, y: Any = None) -> np.ndarray:
        """What each training row (a column) adds to the margin of each labelled row of `X`.

        With no arguments, the n × n matrix of the training rows themselves, if it fits in memory.
        Its diagonal is zero. With subset models, a call with new rows may train them again.
        """
        check_is_fitted(self, "classes_")
        n = len(self._matrix)
        if X is None and y is None:
            check_fits(
                4 * n * n,
                f"the influence matrix of {n:,} rows",
                "Ask for some rows with influence(X, y), or use strength or outgoing_influence.",
            )
            matrix = self._matrix
            return matrix.values.copy() if isinstance(matrix, Dense) else matrix.dense().values
        if X is None or y is None:
            raise UnshortcutError("A margin needs a row and its label. Give both X and y.")
        X, y = validate_data(self, X, y, reset=False, ensure_all_finite=False)
        check_finite(X, "X")
        check_fits(4 * n * len(X), f"the influence on {len(X):,} rows", "Ask for fewer at once.")
        X = X if self._basis is None else self._basis.transform(X)
        return self._source.influence(X, self._class_indices(y))

    def outgoing_influence(self) -> np.ndarray:
        """What each training row adds to the margins of all the others: the column sums."""
        check_is_fitted(self, "classes_")
        n = len(self._matrix)
        return self._matrix.outgoing(np.ones((1, n), np.float32), np.arange(n))[0]

    def strength(self, rows: Any) -> float:
        """The strength of the feature that these training rows (a mask or indices) share.

        It is the mean gain in their margins when one more of them is trained on, in place of a
        row without the feature. It is 0 unless two rows have the feature and one lacks it.
        """
        check_is_fitted(self, "classes_")
        rows = _row_indices(rows, len(self._matrix))
        return search.strength(self._matrix, rows) if 1 < len(rows) < len(self._matrix) else 0.0

    @one_blas_thread()
    def strongest_rows(self, size: int) -> np.ndarray:
        """The indices of the `size` training rows found to support one another most."""
        check_is_fitted(self, "classes_")
        if not (isinstance(size, Integral) and 0 < size < len(self._matrix)):
            raise UnshortcutError(
                f"size is {size!r}. Give a whole number from 1 to {len(self._matrix) - 1:,}."
            )
        optima = search.Search(self._matrix, self._order, self._seed).optima(int(size))
        return max(optima, key=lambda optimum: optimum.value).rows

    @one_blas_thread()
    def search_scores(self) -> np.ndarray:
        """How often each training row is among the strongest rows, with small sets counting most.

        The search runs 100 times for each size of 10, 20, ... 5,120 below the number of rows.
        """
        check_is_fitted(self, "classes_")
        return search.search_scores(self._matrix, self._order, self._seed)

    def _check_options(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 < float(self.alpha) < np.inf):
            raise UnshortcutError(f"alpha is {self.alpha!r}. Give a positive number, such as 0.01.")
        count = self.n_models
        if count is not None and not (isinstance(count, Integral) and count >= _LEAST_MODELS):
            raise UnshortcutError(
                f"n_models is {count!r}. Give a whole number of at least {_LEAST_MODELS}, or None."
            )
        check_choice("regression", self.regression, _REGRESSIONS)
        if self.estimator is not None and self.device:
            raise UnshortcutError("device applies to the logistic head. Set it on the estimator.")
        if self.estimator is None and count is None:
            if self.device or self.ray or self.regression != "ridge":
                warn("The closed form uses no device, ray or regression. Set n_models to sample.")
        elif self.device and not self.ray:
            check_device(self.device)

    def _class_indices(self, y: np.ndarray) -> np.ndarray:
        index = {label: at for at, label in enumerate(self.classes_.tolist())}
        if unknown := sorted({repr(label) for label in y.tolist() if label not in index}):
            raise UnshortcutError(
                f"y has labels that fit did not see: {listing(unknown)}. "
                f"The classes are {listing(map(repr, index))}."
            )
        return np.array([index[label] for label in y.tolist()])


def _warn_of_rare_classes(classes: np.ndarray, y: np.ndarray) -> None:
    rare = classes[np.bincount(y, minlength=len(classes)) < _LEAST_ROWS_IN_CLASS]
    if len(rare):
        warn(
            f"Classes with under {_LEAST_ROWS_IN_CLASS} rows ({listing(rare)}) are missing from "
            "many subsets, so the influences of their rows, and on them, are rough."
        )


def _row_indices(rows: Any, n: int) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n,):
        return np.flatnonzero(rows)
    if rows.ndim == 1 and (rows.dtype.kind in "iu" or not len(rows)):
        distinct = np.unique(rows).astype(int)
        # Repeats are refused because a mask of 0s and 1s would be read as rows 0 and 1.
        if len(distinct) == len(rows) and ((distinct >= 0) & (distinct < n)).all():
            return distinct
    raise UnshortcutError(
        f"rows has shape {rows.shape} and type {rows.dtype}. Give a boolean mask of the {n:,} "
        f"training rows, or distinct indices from 0 to {n - 1:,}."
    )
