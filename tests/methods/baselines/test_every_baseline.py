"""What every baseline must do."""

import json

import numpy as np
import pytest

import unshortcut
from tests.methods.baselines.problems import (
    CLASSIFIERS,
    TOLD_NOTHING,
    shortcut_problem,
    shortcut_rows,
)
from unshortcut import RobustClassifier, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
# The rest are solved exactly, and draw nothing at random.
RANDOMISED = sorted(set(CLASSIFIERS) - {"erm", "erm-upweighted", "craig", "jtt"})


def fit(name, X, y, site, pairs, weight=None, alpha=1e-3, seed=0):
    """Only MatchDG gets the pairs, which would put the others behind a projection."""
    model = RobustClassifier(method=name, alpha=alpha, cv=2, random_state=seed)
    return model.fit(X, y, weight, attribute=site, pairs=pairs if name == "matchdg" else None)


@pytest.mark.parametrize("name", CLASSIFIERS)
class TestEveryClassifier:
    def test_learns_three_classes_from_unscaled_features_with_missing_attributes(self, name):
        X, y, site, pairs = shortcut_problem(300, n_classes=3, agreement=0.5)
        X, *pairs = (100 * rows + 1000 for rows in (X, *pairs))
        model = fit(name, X, y, np.where(np.arange(300) % 7, site, np.nan), tuple(pairs))
        assert model.method_ == name
        assert model.score(X, y) > 0.6 and model.diagnostics_["held_out_accuracy"] > 0.55
        json.dumps([model.settings_, model.diagnostics_], allow_nan=False)

    def test_follows_the_seed_and_not_the_row_order(self, name):
        X, y, site, pairs = shortcut_problem(200, agreement=0.8)
        order = np.random.default_rng(0).permutation(200)
        first = fit(name, X, y, site, pairs).decision_function(X)
        shuffled = fit(name, X[order], y[order], site[order], pairs).decision_function(X)
        np.testing.assert_allclose(shuffled, first, atol=0.04, rtol=0.02)
        if name in RANDOMISED:
            again, other = (
                fit(name, X, y, site, pairs, seed=s).decision_function(X) for s in (0, 1)
            )
            np.testing.assert_array_equal(again, first)
            # Beyond a change of scale, which the folds alone could bring.
            assert np.abs(first / first.std() - other / other.std()).max() > 1e-3

    def test_uses_the_weights(self, name):
        """Two more copies of the rows have every label wrong, and next to no weight."""
        X, y, site, pairs = shortcut_problem(200, agreement=0.5)
        rows, weight = np.r_[:200, :200, :200], np.where(np.arange(600) < 200, 1, 1e-3)
        noisy = X[rows] + 0.3 * np.random.default_rng(0).standard_normal((600, 6))
        model = fit(name, noisy, np.r_[y, 1 - y, 1 - y], site[rows], pairs, weight)
        assert model.score(X, y) > 0.75

    def test_holds_rows_out_in_earnest(self, name):
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal((60, 80)).repeat(2, axis=0), rng.integers(2, size=60).repeat(2)
        pairs = (X[:4], X[:4] + rng.standard_normal((4, 80)))
        assert fit(name, X, y, np.arange(120) % 2, pairs).diagnostics_["held_out_accuracy"] < 0.7

    def test_fits_six_rows_with_a_class_of_one(self, name):
        X, y = np.random.default_rng(0).standard_normal((6, 3)), np.array([0, 0, 1, 1, 1, 2])
        assert np.isfinite(fit(name, X, y, y % 2, (X[:1], X[:1] + 1)).predict_proba(X)).all()

    def test_fits_constant_features_with_named_labels(self, name):
        X, y = np.ones((12, 2), np.float16), np.array(["no", "yes"] * 6)
        told = {"attribute": np.arange(12) // 6, "groups": np.arange(12), "pairs": (X[:2], X[:2])}
        with pytest.warns(UnshortcutWarning):
            model = RobustClassifier(method=name, alpha=1e-3).fit(X, y, **told)
        assert model.method_ == name
        np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=0.25)


@pytest.mark.parametrize("name", sorted(set(CLASSIFIERS) - {"dfr"}))
def test_validation_rows_are_not_learnt_from(name):
    """They outnumber the training rows, and hold the only sign of a second feature."""
    rng = np.random.default_rng(0)
    y, validates = np.arange(300) % 2, np.arange(300) >= 100
    X = np.c_[2 * y + rng.standard_normal(300), 5 * y * validates]
    data = {"X": X, "y": y, "attribute": np.arange(300) // 2 % 2, "split": 1 * validates}
    pairs = (X[:9], X[:9] + np.array([0.01, 0])) if name == "matchdg" else None
    model = unshortcut.fit(data, method=name, alpha=1e-3, pairs=pairs)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X * [1, 0]), atol=1e-3)


@pytest.mark.parametrize(
    "name", ["erm-upweighted", "groupdro", "lisa", "dfr", "matchdg", "jtt", "afr", "xrm"]
)
def test_resists_a_planted_shortcut(name):
    X, y, site, pairs = shortcut_problem(1000)
    plain, model = (
        fit(each, X, y, None if each in TOLD_NOTHING else site, pairs, alpha=(1e-2, 1e-3))
        for each in ("erm", name)
    )
    against = shortcut_rows(2000, 0.0, seed=1)[:2]
    assert model.score(*against) > max(0.75, plain.score(*against) + 0.1)


@pytest.mark.parametrize("name", ["irm", "groupdro", "coral"])
def test_integer_weights_equal_repeated_rows(name):
    (X, y, site), counts = shortcut_rows(120, 0.7), np.arange(120) % 3 + 1
    weighted = fit(name, X, y, site, None, counts)
    repeated = fit(name, *(part.repeat(counts, axis=0) for part in (X, y, site)), None)
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=0.01)


def test_one_environment_is_warned_of():
    with pytest.warns(UnshortcutWarning, match="rex.*only one"):
        fit("rex", *shortcut_rows(60, 0.9)[:2], np.zeros(60, int), None)
