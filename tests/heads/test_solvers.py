import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression, Ridge

from tests.problems import shortcut_arrays
from unshortcut.heads.linear.logistic import fit_logistic, logistic_path, logits
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.ridge import ridge_path
from unshortcut.heads.linear.scaling import Scaler


def scaled(n_classes, n=300):
    X, y, _ = shortcut_arrays(n, n_classes=n_classes, agreement=0.7)
    return Scaler.fit(X).transform(X, float), y


def directions(rank, width):
    return np.linalg.qr(np.random.default_rng(0).normal(size=(width, rank)))[0].T


def reference(Z, y, weight, alpha):
    model = LogisticRegression(C=1 / (alpha * weight.sum()), tol=1e-12, max_iter=10_000)
    return model.fit(Z, y, weight)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("alpha", [1, 1e-2, 1e-5])
def test_logistic_equals_scikit_learn(n_classes, alpha):
    Z, y = scaled(n_classes)
    weight = np.random.default_rng(0).random(len(y))
    coef = fit_logistic(Z, y, n_classes, weight, alpha)
    np.testing.assert_allclose(coef[:, :-1], reference(Z, y, weight, alpha).coef_, atol=2e-3)


def test_logistic_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    Z, y, weight = rng.normal(size=(40, 500)) / 20, np.arange(40) % 3, np.ones(40)
    coef = fit_logistic(Z, y, 3, weight, 1e-3)
    np.testing.assert_allclose(coef[:, :-1], reference(Z, y, weight, 1e-3).coef_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_batch_equals_separate_fits_on_projected_rows(n_classes):
    Z, y = scaled(n_classes)
    weights = (np.random.default_rng(0).random((3, len(y))) < 0.7) * 1.0
    restrictions = [Restriction(directions(rank, Z.shape[1])) for rank in (0, 1, 4)]
    *_, coefs = logistic_path(
        Z.astype(np.float32), y, n_classes, weights, restrictions, [0.1, 1e-3]
    )
    for coef, weight, restriction in zip(coefs, weights, restrictions, strict=True):
        expected = reference(restriction.project(Z), y, weight, 1e-3)
        odds = np.exp(logits(Z, coef))
        np.testing.assert_allclose(
            odds / odds.sum(axis=1, keepdims=True),
            expected.predict_proba(restriction.project(Z)),
            atol=0.01,
        )


def test_a_soft_restriction_minimises_its_objective():
    Z, y = scaled(2)
    soft = Restriction(directions(2, Z.shape[1]), np.array([0.5, 0.01]))

    def objective(c):
        loss = np.logaddexp(0, (1 - 2 * y) * (Z @ c[:-1] + c[-1])).mean()
        return (
            loss + 1e-3 * c[:-1] @ c[:-1] / 2 + soft.stiffness @ (soft.directions @ c[:-1]) ** 2 / 2
        )

    expected = minimize(objective, np.zeros(Z.shape[1] + 1), tol=1e-12).x
    np.testing.assert_allclose(
        fit_logistic(Z, y, 2, np.ones(len(y)), 1e-3, soft)[0], expected, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
def test_ridge_equals_scikit_learn(shape):
    rng = np.random.default_rng(0)
    Z, Y, weight = rng.normal(size=shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    hard = Restriction(directions(3, shape[1]))
    coefs = ridge_path(Z, Y, weight, [None, hard], [1.0, 1e-3])
    for by_alpha, rows in zip(coefs, (Z, hard.project(Z)), strict=True):
        for coef, alpha in zip(by_alpha, (1.0, 1e-3), strict=True):
            expected = Ridge(alpha * weight.sum()).fit(rows, Y, weight)
            np.testing.assert_allclose(coef, np.c_[expected.coef_, expected.intercept_], atol=1e-8)


@pytest.mark.parametrize("mode", ["auto", "global", "columns"])
def test_scaled_rows_are_centred_with_unit_mean_square(mode):
    X = np.random.default_rng(0).normal(1e6, [1, 2, 3, 0], size=(200, 4))
    Z = Scaler.fit(X, mode=mode).transform(X, float)
    assert np.abs(Z.mean(axis=0)).max() < 1e-8
    assert np.square(Z).sum(axis=1).mean() == pytest.approx(1)
    assert (Z[:, 2].std() / Z[:, 0].std() > 2) == (mode != "columns")
