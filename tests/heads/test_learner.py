"""A learner that the package has never seen runs under the methods; heads restore and widen."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut.heads import KernelHead, LinearHead, MLPHead, restore_head
from unshortcut.heads.learner import Learner, ScaledModel
from unshortcut.methods.registry import fit_method
from unshortcut.problem import make_problem
from unshortcut.selection.folds import cross_fit, make_folds

X, Y, SITE = shortcut_arrays(600, signal=3)
X_TEST, Y_TEST, _ = shortcut_arrays(600, agreement=0.0, seed=3, signal=3)


@dataclass
class Stump(ScaledModel):
    tree: DecisionTreeRegressor
    prepare: object
    factor: float = 1.0

    def scores(self, Z):
        return self.factor * self.tree.predict(self.prepare(Z)).reshape(len(Z), -1)

    def head(self, scaler, factor=1.0):
        return Stump(self.tree, lambda X: self.prepare(scaler.transform(X)), factor)


class Stumps(Learner):
    alphas = (0.2, 0.1)

    def fit(self, rows, weight, alpha, restriction=None, similar=()):
        project = restriction.project if restriction else np.asarray
        targets = np.eye(len(rows.task.classes))[rows.y] if rows.task.classes else rows.y
        tree = DecisionTreeRegressor(max_depth=1, min_weight_fraction_leaf=np.max(alpha))
        return Stump(tree.fit(project(rows.Z), targets, weight), project)


@pytest.mark.parametrize(
    ("method", "known", "low", "high"),
    [
        ("plain", {}, 0.0, 0.1),
        ("balanced", {"attributes": SITE}, 0.85, 1.0),
        ("grit", {"pairs": shortcut_pairs(X)}, 0.85, 1.0),
        ("fsr", {"view": X[:, 2:4]}, 0.85, 1.0),
    ],
)
def test_a_new_learner_leaves_the_shortcut_under_each_method(method, known, low, high):
    fit = fit_method(method, make_problem(X, Y, **known), head=Stumps())
    assert isinstance(fit.head, Stump)
    assert low <= (fit.head.scores(X_TEST).argmax(axis=1) == Y_TEST).mean() <= high


def test_a_new_learner_ignores_what_pairs_vary_in_regression():
    targets, drift = 1.0 * Y[:, None], np.r_[0, 0, 1.0, -1.0, 0, 0, 0]
    problem = make_problem(X, targets, pairs=(X[:20], X[:20] + 6 * drift))
    head = fit_method("grit", problem, head=Stumps(), rank=1).head
    np.testing.assert_array_equal(head.scores(X_TEST + 9 * drift), head.scores(X_TEST))
    assert isinstance(head, Stump) and np.corrcoef(head.scores(X_TEST)[:, 0], Y_TEST)[0, 1] > 0.7


def test_cross_fit_equals_scikit_learn_and_fills_rows_that_no_fold_holds():
    splits = list(KFold(3).split(X))
    folds = make_folds(make_problem(X, Y, cv=splits[:2]))
    fitted = cross_fit(folds, lambda fold: LinearRegression().fit(X[fold.train], Y[fold.train]))
    found = fitted.held_out(lambda model, fold: model.predict(X[fold.held]), fill=np.nan)
    expected = cross_val_predict(LinearRegression(), X, Y, cv=splits)
    expected[splits[2][1]] = np.nan
    np.testing.assert_allclose(found, expected)


def some_heads():
    draw, width = np.random.default_rng(0).normal, X.shape[1]
    last = {"weights": draw(size=(width, 2)), "bias": draw(size=2)}
    square = draw(size=(width, width))
    return [
        LinearHead(**last),
        MLPHead(square, draw(size=width), **last),
        KernelHead(X.mean(0), X.std(0), square, **last, kernel="rbf", gamma=0.1, degree=2),
    ]


@pytest.mark.parametrize("head", some_heads(), ids=lambda head: head.name)
def test_a_head_widened_and_restored_gives_the_new_class_no_probability(head):
    wide = restore_head(*head.with_classes(np.array([True, False, True])).state())
    expected = np.insert(softmax(head.scores(X), axis=1), 1, 0, axis=1)
    np.testing.assert_allclose(softmax(wide.scores(X), axis=1), expected)
