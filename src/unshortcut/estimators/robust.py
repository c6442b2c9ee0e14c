"""The estimator that picks a method from what it is given."""

from typing import Any, Self

from unshortcut._errors import warn
from unshortcut.estimators.base import HeadClassifier
from unshortcut.estimators.validation import build_problem, fixed_settings
from unshortcut.methods.registry import configure_for


class RobustClassifier(HeadClassifier):
    """A classifier that avoids the shortcut which pairs or an attribute point to.

    Pairs give GRIT. An attribute gives group balancing, with matched pairs if they clearly do
    better. Both combine. With neither, this is the plain model.

    Parameters
    ----------
    method : str, default="auto"
        A method by name in place of that choice, such as "fsr", "kernel-grit" or "groupdro".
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
        As in scikit-learn; the last two only where the method is linear.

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
        alpha: Any = "auto",
        scale: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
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
        problem, classes, _ = build_problem(
            self, X, y, sample_weight, pairs=pairs, attribute=attribute, view=view, groups=groups
        )
        method = configure_for(self.method, problem, fixed_settings(self, "alpha", "scale"))
        if view is not None and not (method.method.uses("weak view") and pairs is None):
            warn('view is ignored: only the methods "fsr" and "fsr-paper" use it, without pairs.')
        return self._keep(method.fit_beside_plain(problem)[0], classes)
