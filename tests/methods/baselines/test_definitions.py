"""What makes each baseline itself, where that is not its gradient."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, Ridge

import unshortcut
from tests.methods.baselines.problems import shortcut_rows
from unshortcut import RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
X, Y, SITE = shortcut_rows(600, 0.92)
GROUP, MINORITY = 2 * Y + SITE, Y != SITE
Z = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
DATA = {"X": X, "y": Y, "attribute": SITE, "split": np.repeat(["train", "val"], 300)}


def fitted(name, alpha=0.01, **options):
    return RobustClassifier(method=name, alpha=alpha, **options).fit(X, Y, attribute=SITE)


def reference(alpha, weight):
    model = LogisticRegression(C=1 / (alpha * weight.sum()), tol=1e-10, max_iter=1000)
    return model.fit(Z, Y, weight)


def cosine(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize(
    ("name", "weight"), [("erm", np.ones(600)), ("erm-upweighted", 1 / np.bincount(GROUP)[GROUP])]
)
def test_erm_is_logistic_regression(name, weight):
    expected = reference(1e-3, weight).decision_function(Z)
    np.testing.assert_allclose(fitted(name, 1e-3).decision_function(X), expected, atol=1e-3)


def test_swads_average_lies_near_the_weighted_optimum():
    weight = np.where(MINORITY, 5.0, 1.0)
    found = RobustClassifier(method="swad", alpha=0.01).fit(X, Y, weight).coef_
    weighted, plain = (reference(0.01, each).coef_ for each in (weight, np.ones(600)))
    assert cosine(found, weighted) > 0.99 > cosine(found, plain)


def test_random_subset_keeps_a_half_that_follows_the_seed():
    first, second = (fitted("random-subset", random_state=s).sample_weight_ > 0 for s in (0, 1))
    assert np.bincount(Y, first).tolist() == [150, 150]
    assert 0.4 < (first == second).mean() < 0.6


def test_craig_is_greedy_facility_location():
    given = np.linspace(1, 2, 40)
    model = RobustClassifier(method="craig", alpha=0.01).fit(X[:40], Y[:40], given)
    expected = np.zeros(40)
    for rows in (np.flatnonzero(Y[:40] == label) for label in (0, 1)):
        distances, chosen = cdist(X[rows], X[rows]), []
        for _ in range(10):
            costs = [distances[[*chosen, row]].min(axis=0) @ given[rows] for row in range(20)]
            chosen.append(np.argmin(costs))
        expected[rows[chosen]] = np.bincount(distances[chosen].argmin(axis=0), given[rows])
    np.testing.assert_allclose(model.sample_weight_, expected / expected.mean(), rtol=1e-5)


def test_jtt_weights_up_the_first_models_mistakes():
    model, wrong = fitted("jtt"), reference(0.01, np.ones(600)).predict(Z) != Y
    expected = np.where(wrong, model.settings_["upweight"], 1)
    np.testing.assert_allclose(model.sample_weight_, 300 * expected / np.bincount(Y, expected)[Y])


def test_afr_under_a_strong_penalty_stays_near_erm_and_not_near_zero():
    found = fitted("afr", 1e3).coef_
    free, shrunk = (reference(alpha, np.ones(600)).coef_ for alpha in (1e-4, 1e3))
    assert cosine(found, free) > 0.98 > cosine(found, shrunk)


def test_xrms_twins_find_the_minority_without_the_attribute():
    found = RobustClassifier(method="xrm", alpha=0.01).fit(X, Y).diagnostics_["cross_mistakes"]
    assert found == pytest.approx(MINORITY.sum(), rel=0.15)


def test_xrms_twins_do_not_drift_towards_the_rare_class(shared):
    """Twins that start off centre call a tenth of the ordinary landbirds waterbirds."""
    stored = np.load(shared / "waterbirds" / "dinov2.npz")
    X, y, place = (stored[name][stored["split"] == 0] for name in ("X", "y", "attribute"))
    model = RobustClassifier(method="xrm", alpha=0.01, cv=2).fit(X, y)
    assert 0.3 * np.sum(y != place) < model.diagnostics_["cross_mistakes"] < 0.1 * np.sum(y == 0)


@pytest.mark.parametrize("name", ["jtt", "afr", "xrm", "dfr"])
def test_validation_groups_are_judged_by_the_worst_as_published(name):
    model = unshortcut.fit(DATA, method=name, alpha=0.01)
    assert model.card["settings"]["selection"] == "worst-group"


def test_dfr_trains_on_the_validation_rows():
    spoilt = DATA | {"X": np.r_[-X[:300], X[300:]]}
    model = unshortcut.fit(spoilt, method="dfr")
    assert model.card["settings"]["trains_on_validation"]
    assert np.mean(model.predict(X)[MINORITY] == Y[MINORITY]) > 0.8 < np.mean(model.predict(X) == Y)


def spectra(n=40):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5)) @ rng.standard_normal((5, 60)) + 0.1 * rng.random((n, 60))
    return X, X[:, :2] + 0.1 * rng.standard_normal((n, 2))


def regression(method, X, Y, **flags):
    return unshortcut.fit({"X": X, "y": Y}, task="regression", method=method, **flags)


def test_pls_chooses_enough_components_and_matches_scikit_learn():
    X, Y = spectra(120)
    model = regression("pls", X[:80], Y[:80])
    for target, count in enumerate(model.card["settings"]["n_components"]):
        expected = PLSRegression(count, scale=False).fit(X[:80], Y[:80, target]).predict(X)
        np.testing.assert_allclose(model.predict(X)[:, target], expected, atol=1e-8)
    assert np.sqrt(np.square(model.predict(X[80:]) - Y[80:]).mean()) < 0.15


def test_ridge_matches_scikit_learn():
    X, Y = spectra()
    expected = Ridge(0.01 * len(X) * X.var(axis=0).sum()).fit(X, Y).predict(X)
    found = regression("ridge", X, Y, alpha=0.01, scale="global").predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("order", [1, -1])
def test_slope_and_bias_undo_a_gain_and_an_offset_whichever_side_has_them(order):
    X, Y = spectra()
    new = 1.5 * X + 4
    model = regression("slope-bias", X, Y, pairs=(X[:8], new[:8])[::order], alpha=0.01)
    ridge = regression("ridge", X, Y, alpha=0.01)
    np.testing.assert_allclose(model.predict(new), ridge.predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "pls", "slope-bias", "pds"])
def test_regressors_fit_a_few_wide_rows_with_a_constant_target(name):
    X = np.random.default_rng(0).standard_normal((6, 20))
    paired = X[: 3 if name == "pds" else 1]  # the fewest that it takes
    model = regression(name, X, np.c_[X[:, 0], np.ones(6)], pairs=(paired, paired + 0.01))
    assert np.isfinite(model.predict(X)).all()
    np.testing.assert_allclose(model.predict(X)[:, 1], 1)
