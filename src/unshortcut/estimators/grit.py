"""GRIT's scikit-learn estimators."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target

from unshortcut.core.problem import Problem
from unshortcut.core.validation import check_features
from unshortcut.estimators.base import (
    HeadClassifier,
    build_problem,
    check_pairs,
    fixed_settings,
    keep_fit,
)
from unshortcut.heads.nonlinear import Kernel
from unshortcut.methods.balancing import BALANCED, PLAIN
from unshortcut.methods.base import FitResult
from unshortcut.methods.grit.kernel import KernelSettings, fit_kernel_grit
from unshortcut.methods.grit.method import GRIT
from unshortcut.methods.grit.subspace import (
    GritSettings,
    PairSettings,
    SoftGritSettings,
    Subspace,
    rounding_noise,
)
from unshortcut.methods.notes import check_labels
from unshortcut.utils.errors import warn
from unshortcut.utils.threads import one_blas_thread

NO_PAIRS = "GRIT was given no pairs, so it removes nothing (rank 0). Pass pairs=(A, B) to fit."
_ENERGY_WITHOUT_LABELS = 0.9


def _fit(estimator: Any, problem: Problem, *, balance: bool = True) -> FitResult:
    """Run GRIT with an estimator's parameters, and set the attributes that are GRIT's own."""
    given = fixed_settings(estimator, "alpha", "rank", "pair_penalty")
    given |= {"selection": estimator.selection, "scale": estimator.scale, "balance": balance}
    settings: PairSettings = GritSettings(**given)
    if estimator.pair_penalty is not None:
        if given.pop("rank", None) is not None:
            warn("rank is ignored: pair_penalty takes the place of the projection.")
        settings = SoftGritSettings(**given)
    warnings = check_labels(problem)
    method = GRIT if problem.pairs is not None else BALANCED if balance else PLAIN
    with one_blas_thread():
        fit = method.fitters[problem.task.name](problem, settings)
    if problem.pairs is None:
        warnings.append(NO_PAIRS)
    estimator.components_ = (
        np.empty((0, problem.X.shape[1])) if fit.removed is None else fit.removed
    )
    estimator.rank_, estimator.alpha_ = len(estimator.components_), fit.settings["alpha"]
    return replace(fit, warnings=(*warnings, *fit.warnings))


class GRITClassifier(HeadClassifier):
    """Logistic regression that cannot use the directions in which invariant pairs differ.

    Parameters
    ----------
    rank : int, sequence of ints or "auto", default="auto"
        How many directions to project out, or the candidates for that.
    pair_penalty : float or "auto", optional
        Adds `pair_penalty` × Σ (w·δ)² over the pairs to the loss, in place of the projection.
    alpha : float, sequence of floats or "auto", default="auto"
        The weight penalty, or the candidates for it.
    balance : bool, default=True
        Whether classes, and attribute values within a class, count equally.
    selection : {"shift", "groups", "in-domain"}, default="shift"
        The rule that chooses settings. The last two reward the shortcut.
    scale, cv, random_state
        As for `RobustClassifier`.

    Attributes
    ----------
    rank_ : int
    alpha_ : float
    components_ : ndarray of shape (rank_, features)
        Orthonormal rows that span the removed directions.
    summary_, method_, settings_, diagnostics_, classes_, coef_, intercept_
        As for `RobustClassifier`.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=500, n_features=30, n_spurious=10)
    >>> GRITClassifier().fit(data.X, data.y, pairs=data.pairs).rank_
    10
    """

    def __init__(
        self,
        *,
        rank: Any = "auto",
        pair_penalty: Any = None,
        alpha: Any = "auto",
        balance: bool = True,
        selection: str = "shift",
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.pair_penalty = pair_penalty
        self.alpha = alpha
        self.balance = balance
        self.selection = selection
        self.scale = scale
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Any = None,
        attribute: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to rows and labels. The other arguments are those of `RobustClassifier.fit`."""
        problem, classes, _ = build_problem(
            self, X, y, sample_weight, pairs=pairs, attribute=attribute, groups=groups
        )
        return self._keep(_fit(self, problem, balance=self.balance), classes)


class GRITRegressor(RegressorMixin, BaseEstimator):
    """Ridge regression, for one target or many, that cannot use what differs within pairs.

    Settings minimise the held-out squared error plus the mean (w·δ)² of held-out pairs. Each
    target gets its own `alpha_`. The parameters are those of `GRITClassifier`.

    Attributes
    ----------
    rank_, alpha_, components_, summary_, method_, settings_, diagnostics_, coef_, intercept_
        As for `GRITClassifier`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, drift = rng.normal(size=(100, 5)), np.array([0, 0, 0, 1.0, 1.0])
    >>> model = GRITRegressor(rank=1).fit(X, X[:, 0], pairs=(X[:5], X[:5] + drift))
    >>> np.allclose(model.predict(X + 3 * drift), model.predict(X))
    True
    """

    head_: Any

    def __init__(
        self,
        *,
        rank: Any = "auto",
        pair_penalty: Any = None,
        alpha: Any = "auto",
        selection: str = "shift",
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.pair_penalty = pair_penalty
        self.alpha = alpha
        self.selection = selection
        self.scale = scale
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Any = None,
        attribute: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to rows and targets. The other arguments are those of `RobustClassifier.fit`."""
        problem, _, _ = build_problem(
            self,
            X,
            y,
            sample_weight,
            regression=True,
            pairs=pairs,
            attribute=attribute,
            groups=groups,
        )
        keep_fit(self, _fit(self, problem))
        self.coef_, self.intercept_ = self.head_.weights.T, self.head_.bias
        if np.asarray(y).ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The targets of each row, shaped as they were in `fit`."""
        X = check_features(self, X)
        predictions = self.head_.scores(X)
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class GRITProjection(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Removes the directions in which invariant pairs differ, for any model downstream.

    The projection is orthogonal in the units of X, so scale columns of mixed units first.

    Parameters
    ----------
    rank : int or "auto", default="auto"
        With labels, "auto" is the rank that a linear head would choose under shift. Without, it
        is the rank of noiseless pairs, and else the least that holds 90% of their energy.
    cv, random_state
        As for `RobustClassifier`.

    Attributes
    ----------
    rank_ : int
    components_ : ndarray of shape (rank_, features)

    Examples
    --------
    >>> A, B = np.array([[1.0, 2.0]]), np.array([[1.0, 5.0]])
    >>> GRITProjection(rank=1).fit(A, pairs=(A, B)).transform([[3.0, 4.0]])
    array([[3., 0.]])
    """

    def __init__(self, *, rank: Any = "auto", cv: Any = None, random_state: Any = 0) -> None:
        self.rank = rank
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, pairs: Any = None) -> Self:
        """Find the directions. `y`, classes or targets, only serves to choose the rank."""
        width = check_features(self, X, reset=True).shape[1]
        settings = GritSettings(**fixed_settings(self, "rank"), scale="global")
        sides = check_pairs(self, pairs)
        directions, warnings = np.empty((0, width)), [NO_PAIRS]
        if sides is not None and y is not None and not isinstance(settings.rank, Integral):
            regression = type_of_target(y).startswith("continuous")
            problem, _, _ = build_problem(self, X, y, regression=regression, pairs=sides)
            check_labels(problem)
            with one_blas_thread():
                fit = GRIT.fitters[problem.task.name](problem, settings)
            assert fit.removed is not None
            directions, warnings = fit.removed, list(fit.warnings)
        elif sides is not None:
            with one_blas_thread():
                directions, warnings = _directions_without_labels(sides, settings)
        self.components_, self.rank_ = directions, len(directions)
        for message in warnings:
            warn(message)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """X with those directions removed. It keeps its columns."""
        X = check_features(self, X)
        X = X.astype(np.promote_types(X.dtype, np.float32), copy=False)
        directions = self.components_.astype(X.dtype)
        return X - (X @ directions.T) @ directions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _directions_without_labels(
    sides: tuple[np.ndarray, np.ndarray], settings: GritSettings
) -> tuple[np.ndarray, list[str]]:
    a, b = sides
    subspace = Subspace.of(a.astype(float) - b, rounding_noise(a))
    if settings.rank is None:
        shares = np.cumsum(subspace.energies) / subspace.energies.sum()
        noisy = subspace.rank == min(a.shape)
        rank = np.searchsorted(shares, _ENERGY_WITHOUT_LABELS) + 1 if noisy else subspace.rank
        settings = replace(settings, rank=int(rank))
    removals, warnings = settings.removals(subspace, len(a))
    return subspace.directions[: removals[-1].rank], warnings


class KernelGRITClassifier(HeadClassifier):
    """A kernel machine that pays for telling the two sides of a pair apart.

    It minimises ½‖w‖² + `C` Σ loss + `pair_penalty` Σ (w·δ)² in the kernel's feature space, on
    rows that are centred and scaled to a mean squared norm of 1. The exact solver is an SVM, one
    class against the rest. The Nyström solver is logistic regression.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly"}, default="rbf"
    gamma, C, pair_penalty : float or "auto", default="auto"
        "auto" chooses by validation under shift.
    degree : int, default=2
        Of the polynomial kernel (gamma·x·z + 1) ** degree.
    n_components : int, optional
        The number of Nyström landmarks; as many as the rows means exact. By default, exact up to
        8,000 rows and 2,048 landmarks beyond.
    balance, scale, cv, random_state
        As for `GRITClassifier`.

    Attributes
    ----------
    summary_, method_, settings_, diagnostics_, classes_
        As for `RobustClassifier`.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=300, n_features=10, n_spurious=4)
    >>> model = KernelGRITClassifier().fit(data.X, data.y, pairs=data.pairs)
    >>> model.score(data.X_test, data.y_test) > 0.8
    True
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: Any = "auto",
        C: Any = "auto",
        pair_penalty: Any = "auto",
        degree: int = 2,
        n_components: int | None = None,
        balance: bool = True,
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.C = C
        self.pair_penalty = pair_penalty
        self.degree = degree
        self.n_components = n_components
        self.balance = balance
        self.scale = scale
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Any = None,
        attribute: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to rows and labels. The other arguments are those of `RobustClassifier.fit`."""
        problem, classes, _ = build_problem(
            self, X, y, sample_weight, pairs=pairs, attribute=attribute, groups=groups
        )
        settings = KernelSettings(
            **fixed_settings(self, "gamma", "C", "pair_penalty"),
            kernel=cast(Kernel, self.kernel),
            degree=self.degree,
            n_components=self.n_components,
            balance=self.balance,
            scale=self.scale,
        )
        if settings.kernel != "poly" and settings.degree != KernelSettings.degree:
            warn('degree is ignored: only kernel="poly" has one.')
        if settings.kernel == "linear" and settings.gamma is not None:
            warn("gamma is no part of the linear kernel.")
        warnings = check_labels(problem) + [NO_PAIRS] * (pairs is None)
        with one_blas_thread():
            fit = fit_kernel_grit(problem, settings)
        return self._keep(replace(fit, warnings=(*warnings, *fit.warnings)), classes)
