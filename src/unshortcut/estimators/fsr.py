"""FSR's scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from unshortcut.core.problem import Problem
from unshortcut.estimators.base import HeadClassifier, build_problem, fixed_settings
from unshortcut.estimators.learner import EstimatorLearner, InputForm, learner_scores
from unshortcut.heads.cross_fit import Fold, cross_fit, make_folds
from unshortcut.heads.scoring import margins
from unshortcut.methods.contradiction import contradiction_weights
from unshortcut.methods.fsr import (
    ASSUMPTION,
    PaperSettings,
    describe_contradictions,
    harm,
    paper_weights,
)
from unshortcut.methods.notes import check_labels
from unshortcut.methods.registry import configure_for
from unshortcut.utils.errors import check_choice, warn
from unshortcut.utils.threads import one_blas_thread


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
        Finds the strongest feature and makes the final fit, in place of the linear head. It should
        be simple enough to learn little else, and is used as in `RobustClassifier`.
    alpha, scale, cv, random_state
        As for `RobustClassifier`.

    Attributes
    ----------
    sample_weight_ : ndarray of shape (rows,)
        The weights of the final fit, with mean 1, for use in another training loop.
    estimator_ : classifier
        The final fit of `estimator`, if one was given. Its labels are indices into `classes_`.
    summary_, method_, settings_, diagnostics_, classes_, coef_, intercept_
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
        form, X = InputForm.of(X) if self.estimator is not None else (InputForm(), X)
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
            with one_blas_thread():
                weights = self._fit_learner(problem, form)
        assert weights is not None
        self._keep_weights(weights, kept)
        return self

    def _fit_learner(self, problem: Problem, form: InputForm) -> np.ndarray:
        learner = EstimatorLearner(self.estimator, form, self._learner_labels(), problem)
        warnings, notes, self.diagnostics_ = check_labels(problem), [*learner.notes, ASSUMPTION], {}
        X, y = problem.X if problem.view is None else problem.view, problem.y
        self.method_ = "fsr-paper" if self.weighting == "paper" else "fsr"
        if self.weighting == "paper":
            weights = problem.weight * paper_weights(
                X, y, problem.n_classes, weight=problem.weight, n_models=self.n_models,
                estimator=self.estimator, seed=problem.seed,
            )  # fmt: skip
        else:
            finder = learner if problem.view is None else replace(learner, form=InputForm())
            flat = np.ones(len(y))  # margins at which no row contradicts
            balanced = _held_out_scores(finder, X, flat)
            margin = margins(balanced, y)
            weights = contradiction_weights(y, margin, problem.n_classes, problem.weight)
            self.diagnostics_["contradicting"], note, few = describe_contradictions(problem, margin)
            warnings, notes = [*warnings, *few], [note, *notes]
            if problem.view is not None:
                balanced = _held_out_scores(learner, problem.X, flat)
            weakened = _held_out_scores(learner, problem.X, margin)
            if reason := harm(problem, margin, weakened, balanced):
                weights = contradiction_weights(y, flat, problem.n_classes, problem.weight)
                warnings, notes = [reason, *warnings], [reason, *learner.notes]
                self.method_ = "balanced"
        self.estimator_ = learner.fitted(problem.X, y, weights)
        self.settings_ = {}
        self.summary_ = "\n".join(notes)
        for message in warnings:
            warn(message)
        return weights

    def _learner_labels(self) -> np.ndarray:
        return np.arange(len(self.classes_))


def _held_out_scores(learner: EstimatorLearner, X: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Each row's scores from a fit without it, under FSR's weights for these margins."""
    problem, y = learner.problem, learner.problem.y

    def fit(fold: Fold) -> Any:
        weight = contradiction_weights(y, margin, problem.n_classes, problem.weight * fold.train)
        return learner.fitted(X, y, weight)

    def answer(fitted: Any, fold: Fold) -> np.ndarray:
        return learner_scores(fitted, learner.form.restore(X[fold.held]), learner.labels)

    return cross_fit(make_folds(problem), fit).held_out(answer, fill=np.nan)
