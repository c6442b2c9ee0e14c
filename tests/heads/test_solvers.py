"""The linear head against scikit-learn, on rows scaled as docs/methods.md says."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from tests.problems import shortcut_arrays
from unshortcut import GRITClassifier, GRITRegressor, RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def scaled(X, weight):
    centred = X - np.average(X, axis=0, weights=weight)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weight).sum())


def directions(rank, width):
    return np.linalg.qr(np.random.default_rng(0).normal(size=(width, rank)))[0].T


def reference(Z, y, weight, alpha):
    model = LogisticRegression(C=1 / (alpha * weight.sum()), tol=1e-12, max_iter=10_000)
    return model.fit(Z, y, weight).predict_proba(Z)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("alpha", [1, 1e-2, 1e-5])
def test_logistic_equals_scikit_learn(n_classes, alpha):
    X, y, _ = shortcut_arrays(300, n_classes=n_classes, agreement=0.7)
    weight = np.random.default_rng(0).random(len(y))
    found = RobustClassifier(alpha=alpha).fit(X, y, weight).predict_proba(X)
    np.testing.assert_allclose(found, reference(scaled(X, weight), y, weight, alpha), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rank", [1, 4])
def test_a_projection_equals_a_fit_on_projected_rows(n_classes, rank):
    X, y, _ = shortcut_arrays(300, n_classes=n_classes, agreement=0.7)
    weight, removed = np.random.default_rng(0).random(300), directions(rank, X.shape[1])
    model = GRITClassifier(rank=rank, alpha=1e-3, balance=False)
    model.fit(X, y, weight, pairs=(X[:rank], X[:rank] + removed))
    Z = scaled(X, weight)
    expected = reference(Z - Z @ removed.T @ removed, y, weight, 1e-3)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
@pytest.mark.parametrize(("rank", "alpha"), [(0, 1.0), (0, 1e-3), (3, 1e-3)])
def test_ridge_equals_scikit_learn(shape, rank, alpha):
    rng = np.random.default_rng(0)
    X, Y, weight = rng.normal(size=shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    moves = directions(3, shape[1])
    model = GRITRegressor(rank=rank, alpha=alpha).fit(X, Y, weight, pairs=(X[:3], X[:3] + moves))
    Z = scaled(X, weight) @ (np.eye(shape[1]) - moves[:rank].T @ moves[:rank])
    expected = Ridge(alpha * weight.sum()).fit(Z, Y, weight).predict(Z)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-8)


@pytest.mark.parametrize("scale", ["auto", "global", "columns"])
def test_columns_far_from_zero_share_one_scale_or_get_one_each(scale):
    rng, weight = np.random.default_rng(0), np.ones(200)
    X = rng.normal(1e6, [1, 2, 3, 0], size=(200, 4))
    y = X[:, 0] - X[:, 2] + rng.normal(size=200) > 0
    Z = scaled(X[:, :3] / (X[:, :3].std(axis=0) if scale == "columns" else 1), weight)
    found = RobustClassifier(alpha=0.1, scale=scale).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, reference(Z, y, weight, 0.1), atol=1e-4)
