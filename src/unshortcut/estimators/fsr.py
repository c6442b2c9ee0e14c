"""FSR's scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from unshortcut._errors import UnshortcutError, check_choice, warn
from unshortcut._validation import check_features
from unshortcut.estimators.base import HeadClassifier
from unshortcut.estimators.validation import build_problem, fixed_settings
from unshortcut.methods.contradiction import contradiction_weights
from unshortcut.methods.fsr.method import ASSUMPTION, describe_contradictions
from unshortcut.methods.fsr.paper import PaperSettings, paper_weights
from unshortcut.methods.notes import check_labels
from unshortcut.methods.registry import configure_for
from unshortcut.problem import Problem
from unshortcut.selection.folds import Fold, cross_fit, make_folds
from unshortcut.selection.scorer import margins


class FSRClassifier(HeadClassifier):
    """Finds the strongest feature and weakens it, with no pairs and no attribute.

    It assumes that the strongest feature is a shortcut; if it is the real signal, this only costs
    accuracy. Rows that a strongly regularised model gets wrong when they are held out contradict
    that feature, and are weighted up until they count as much as the rest of their class.

    Parameters
    ----------
    weighting : {"default", "paper"}, default="default"
        "paper" decays the rows that the strength search finds, as published. Those tend to be the
        rows that contradict a shortcut, so it does not remove one.
    n_models : int, optional
        For the paper's weighting: sample this many subset models in place of the closed form.
    estimator : classifier, optional
        Finds the strongest feature and makes the final fit, in place of the linear head. Its `fit`
        must take `sample_weight`, and it should be simple enough to learn little else.
    alpha, scale, cv, random_state
        As for `RobustClassifier`.

    Attributes
    ----------
    sample_weight_ : ndarray of shape (rows,)
        The weights of the final fit, with mean 1, for use in another training loop.
    estimator_ : classifier
        The final fit of `estimator`, if one was given.
    summary_, settings_, diagnostics_, classes_, coef_, intercept_
        As for `RobustClassifier`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, against = rng.integers(2, size=1000), rng.random(1000) < 0.05
    >>> X = np.c_[8 * (y ^ against), 2 * y] + rng.normal(size=(1000, 2))
    >>> weights = FSRClassifier().fit(X, y).sample_weight_
    >>> bool(weights[against].mean() > 10 * weights[~against].mean())
    True
    """

    def __init__(
        self,
        *,
        weighting: str = "default",
        n_models: int | None = None,
        estimator: Any = None,
        alpha: Any = "auto",
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.weighting = weighting
        self.n_models = n_models
        self.estimator = estimator
        self.alpha = alpha
        self.scale = scale
        self.cv = cv
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, view: Any = None, groups: Any = None
    ) -> Self:
        """Fit to rows and labels. The other arguments are those of `RobustClassifier.fit`."""
        check_choice("weighting", self.weighting, ("default", "paper"))
        if self.n_models is not None and self.weighting != "paper":
            warn('The default weights need no subset models; n_models is for weighting="paper".')
        given = fixed_settings(self, "alpha", "scale")
        PaperSettings(**given, n_models=self.n_models)  # refuses bad values
        problem, self.classes_, kept = build_problem(
            self, X, y, sample_weight, view=view, groups=groups
        )
        if self.estimator is None:
            name = "fsr-paper" if self.weighting == "paper" else "fsr"
            fit = configure_for(name, problem, given, n_models=self.n_models).fit(problem)
            self._keep(fit, self.classes_)
            weights = fit.row_weights
        else:
            for name in given:
                warn(f"{name} is ignored: it is for the linear head, not for your estimator.")
            weights = self._fit_learner(problem)
        assert weights is not None
        self.sample_weight_ = np.zeros(len(kept))
        self.sample_weight_[kept] = weights * (len(kept) / weights.sum())
        return self

    def _fit_learner(self, problem: Problem) -> np.ndarray:
        if not has_fit_parameter(self.estimator, "sample_weight"):
            raise UnshortcutError(
                f"FSR works by weighting rows, but {type(self.estimator).__name__}.fit takes no "
                "sample_weight. Choose an estimator that does."
            )
        warnings, notes, self.diagnostics_ = check_labels(problem), [ASSUMPTION], {}
        X, y = problem.X if problem.view is None else problem.view, problem.y
        if self.weighting == "paper":
            weights = problem.weight * paper_weights(
                X, y, problem.n_classes, weight=problem.weight, n_models=self.n_models,
                estimator=self.estimator, seed=problem.seed,
            )  # fmt: skip
        else:
            margin = self._held_out_margins(problem, X)
            weights = contradiction_weights(y, margin, problem.n_classes, problem.weight)
            self.diagnostics_["contradicting"], note, few = describe_contradictions(problem, margin)
            warnings, notes = [*warnings, *few], [note, *notes]
        self.estimator_ = _fitted(self.estimator, problem.X, y, weights, problem.weight)
        self.method_ = "fsr-paper" if self.weighting == "paper" else "fsr"
        self.settings_: dict[str, Any] = {}
        self.summary_ = "\n".join(notes)
        for message in warnings:
            warn(message)
        return weights

    def _held_out_margins(self, problem: Problem, X: np.ndarray) -> np.ndarray:
        y, n_classes = problem.y, problem.n_classes

        def fit(fold: Fold) -> Any:
            rows, given = fold.train, problem.weight * fold.train
            balanced = contradiction_weights(y, np.ones(len(y)), n_classes, given)
            return _fitted(self.estimator, X[rows], y[rows], balanced[rows], given[rows])

        def held_margins(learner: Any, fold: Fold) -> np.ndarray:
            return margins(_learner_scores(learner, X[fold.held], n_classes), y[fold.held])

        return cross_fit(make_folds(problem), fit).held_out(held_margins, fill=np.nan)

    def _scores(self, X: Any) -> np.ndarray:
        if self.estimator is None:
            return super()._scores(X)
        X = check_features(self, X)
        return _learner_scores(self.estimator_, X, len(self.classes_))


def _fitted(
    estimator: Any, X: np.ndarray, y: np.ndarray, weight: np.ndarray, given: np.ndarray
) -> Any:
    """A fitted copy. The total weight is the user's, so the learner's penalty keeps its meaning."""
    return clone(estimator).fit(X, y, sample_weight=weight * (given.sum() / weight.sum()))


def _learner_scores(learner: Any, X: np.ndarray, n_classes: int) -> np.ndarray:
    if hasattr(learner, "predict_proba"):
        known = np.log(np.maximum(learner.predict_proba(X), 1e-12))
    else:
        known = learner.decision_function(X)
        known = known[:, None] * [-0.5, 0.5] if known.ndim == 1 else known
    scores = np.full((len(X), n_classes), known.min() - 1.0)
    scores[:, learner.classes_] = known
    return scores
