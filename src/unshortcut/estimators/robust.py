"""The estimator that picks a method from what it is given."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from unshortcut.core.groups import overlap_weights
from unshortcut.core.problem import Problem
from unshortcut.estimators.base import HeadClassifier, build_problem, fixed_settings
from unshortcut.estimators.learner import EstimatorHead, EstimatorLearner, InputForm
from unshortcut.methods.registry import configure_for
from unshortcut.utils.errors import UnshortcutError, warn


class RobustClassifier(HeadClassifier):
    """A classifier that avoids the shortcut which pairs or an attribute point to.

    Pairs give GRIT. An attribute gives group balancing, with matched pairs if they do
    better. Both combine. With neither, this is the plain model.

    Parameters
    ----------
    method : str, default="auto"
        A method by name in place of that choice, such as "fsr", "kernel-grit" or "groupdro".
    head : {"linear", "trees", "auto"}, default="linear"
        "trees" are boosted trees. "auto" takes X for a table, and picks them if they clearly win.
    estimator : classifier, optional
        Any scikit-learn classifier or pipeline, in place of the head. It gets the method's row
        weights, or resampled rows if it takes none, and with pairs the projected features.
    alpha : float, sequence of floats or "auto", default="auto"
        The weight penalty, or the candidates for it.
    scale : {"auto", "global", "columns"}, default="auto"
        One scale for all features, or one each. "auto" uses one, but for columns far off it.
    cv : int or splitter, optional
        The folds that choose settings. By default, five that depend on the rows' content.
    random_state : int, default=0

    Attributes
    ----------
    method_ : str
        The method that ran.
    summary_ : str
        What it chose and why, and what that cost in ordinary accuracy.
    settings_, diagnostics_ : dict
        The same as values: what was chosen, and what was measured.
    classes_, coef_, intercept_ : ndarray
        As in scikit-learn; the last two only where the head is linear.
    sample_weight_ : ndarray of shape (rows,)
        The method's row weights, with mean 1, for use with another learner. A baseline without
        fixed weights has none.
    estimator_ : classifier
        The final fit of `estimator`. With pairs, a pipeline that projects first.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=500, n_features=30, n_spurious=10)
    >>> model = RobustClassifier().fit(data.X, data.y, pairs=data.pairs)
    >>> model.method_, model.score(data.X_test, data.y_test) > 0.9
    ('grit', True)
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        head: str = "linear",
        estimator: Any = None,
        alpha: Any = "auto",
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.head = head
        self.estimator = estimator
        self.alpha = alpha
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
        view: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to rows and labels.

        Parameters
        ----------
        pairs : tuple (A, B) of arrays, optional
            Row i of A and row i of B must get the same answer.
        attribute : array of shape (rows,) or (rows, attributes), optional
            What must not matter, such as the site. None and NaN are missing values.
        view : array of shape (rows, any), optional
            Weaker features of the same rows, in which FSR looks for the strongest feature.
        groups : array of shape (rows,), optional
            Rows that share a value, such as a patient, stay in one fold.
        """
        form = InputForm()
        if self.estimator is not None:
            form, X = InputForm.of(X, has_pairs=pairs is not None)
        problem, classes, kept = build_problem(
            self, X, y, sample_weight, pairs=pairs, attribute=attribute, view=view, groups=groups
        )
        given = fixed_settings(self, "alpha", "scale") | {
            "head": self._head(problem, form, classes)
        }
        method = configure_for(self.method, problem, given)
        if view is not None and not (method.method.uses("weak view") and pairs is None):
            warn('view is ignored: only the methods "fsr" and "fsr-paper" use it, without pairs.')
        fit = method.fit_beside_plain(replace(problem, is_table=True))[0]
        self._keep(fit, classes)
        if isinstance(fit.head, EstimatorHead):
            self.estimator_ = fit.head.as_estimator()
            self.summary_ = "\n".join((*fit.notes, *given["head"].notes))
            self.settings_.pop("alpha")
        weights = problem.weight if fit.method == "plain" else fit.row_weights
        if self.method == "auto" and problem.has_attribute:
            # The fit put half of the correction into logit offsets. Report the full weights.
            weights = overlap_weights(problem, problem.trains)
        if weights is not None:
            self._keep_weights(weights, kept)
        return self

    def _head(self, problem: Problem, form: InputForm, classes: np.ndarray) -> Any:
        if self.estimator is None:
            return self.head
        if self.head != "linear":
            raise UnshortcutError("head and estimator both say what to fit. Give one of the two.")
        return EstimatorLearner(self.estimator, form, classes, problem, self.scale)
