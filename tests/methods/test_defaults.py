"""What `auto` does with an attribute, how the penalty is chosen, and what a setback says."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

import unshortcut
from tests.problems import shortcut_arrays
from unshortcut import RobustClassifier, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def weights(y, attribute, weight=None):
    X = np.random.default_rng(0).normal(size=(len(y), 1))
    model = RobustClassifier(alpha=1.0, cv=2).fit(X, y, weight, attribute=attribute)
    return model.sample_weight_ / len(y)


def noisy_rows(n, seed, n_classes=2):
    """Labels that ten columns predict fairly well, with no shortcut."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n, 10)) + 1.3 * np.eye(10)[y], y


def test_overlap_weights_are_the_published_ones_on_smoothed_counts():
    counts = np.array([[900, 100], [50, 950]])  # (values, classes)
    site, y = np.divmod(np.repeat(np.arange(4), counts.ravel()), 2)
    smoothed = counts + 30 * counts.sum(axis=0) / counts.sum()
    expected = (1 - smoothed / smoothed.sum(axis=1, keepdims=True))[site, y]
    expected /= 2 * np.bincount(y, expected)[y]
    np.testing.assert_allclose(weights(y, site), expected)
    np.testing.assert_allclose(weights(y, site, np.full(len(y), 1e-4)), expected)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_no_attribute_of_several_predicts_the_weighted_label(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=40_000)
    attributes = np.transpose(
        [
            np.where(rng.random(len(y)) < p, y, rng.integers(n_classes, size=len(y)))
            for p in (0.6, 0.3)
        ]
    )
    weight = weights(y, attributes)
    for values in attributes.T:
        assert weight[values == y].sum() == pytest.approx(1 / n_classes, abs=0.02)


def test_the_exposed_weights_hold_the_whole_correction():
    X, y, site = shortcut_arrays(400)
    exposed = RobustClassifier().fit(X, y, attribute=site).sample_weight_
    np.testing.assert_allclose(exposed / exposed.sum(), weights(y, site))


def test_rows_without_a_value_keep_their_share():
    _, y, site = shortcut_arrays(4000)
    site = np.where(np.arange(4000) < 1000, np.nan, site)
    weight = weights(y, site)
    assert weight[:1000].sum() == pytest.approx(0.25, abs=0.01)
    assert weight[site == 1 - y].sum() == pytest.approx(0.375, abs=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_head_takes_half_of_the_correction_as_offsets(n_classes):
    X, y = noisy_rows(900, 0, n_classes)
    X, site = X[:, :3], (y == 0) ^ (np.random.default_rng(1).random(900) < 0.2)
    X[:, 2] += 0.3 * site
    model = RobustClassifier().fit(X, y, attribute=site)
    assert model.method_ == "balanced"
    root = np.zeros((2, n_classes))
    root[1 * site, y] = np.sqrt(model.sample_weight_)
    root, size = root[1 * site], np.sqrt(X.var(axis=0).sum())

    def loss(flat):
        coef = flat.reshape(-1, 4)
        own = np.c_[X / size, np.ones(900)] @ coef.T * ([-0.5, 0.5] if n_classes == 2 else 1)
        logs = log_softmax(own - np.log(root), axis=1)[np.arange(900), y]
        penalty = model.settings_["alpha"] * np.square(coef[:, :3]).sum() / 2
        return penalty - np.average(logs, weights=root[np.arange(900), y])

    expected = minimize(loss, np.zeros(4 * len(model.coef_))).x.reshape(-1, 4)
    expected[:, :3] /= size
    found = np.c_[model.coef_, model.intercept_]
    np.testing.assert_allclose(*(c / np.linalg.norm(c) for c in (found, expected)), atol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_a_useless_attribute_with_a_value_of_six_rows_costs_under_a_point(n_classes):
    (X, y), test = noisy_rows(900, 0, n_classes), noisy_rows(20_000, 1, n_classes)
    useless = np.where(np.arange(900) < 6, 2, np.arange(900) % 2)
    plain, told = (RobustClassifier().fit(X, y, attribute=a) for a in (None, useless))
    assert told.score(*test) > plain.score(*test) - 0.01
    assert "does worse" not in told.summary_
    equal = RobustClassifier(method="balanced").fit(X, y, attribute=useless)
    assert equal.score(*test) < plain.score(*test) - 0.01


def test_a_shortcut_is_removed_from_few_rows_and_with_validation_rows():
    X, y, site = shortcut_arrays(300, signal=2)
    test = shortcut_arrays(3000, agreement=0.5, seed=1, signal=2)[:2]
    split = np.where(np.arange(300) < 220, "train", "val")
    rows = {"X": X, "y": y, "attribute": site, "split": split}
    plain, robust = (
        np.mean(unshortcut.fit(rows, method=name).predict(test[0]) == test[1])
        for name in ("plain", "auto")
    )
    assert robust > plain + 0.08


def test_a_fixed_strong_penalty_still_removes_the_shortcut():
    X, y, site = shortcut_arrays(3000)
    test = shortcut_arrays(3000, agreement=0.5, seed=1)[:2]
    assert RobustClassifier(alpha=1.0).fit(X, y, attribute=site).score(*test) > 0.9


def test_the_penalty_goes_below_the_grid_only_while_that_helps():
    X, y = noisy_rows(600, 0)
    assert RobustClassifier().fit(X, y).settings_["alpha"] > 9e-6
    faint = X[:, :1] + 0.001 * (X[:, :3] + 3 * np.eye(3)[y])
    assert RobustClassifier(method="balanced").fit(faint, y).settings_["alpha"] < 9e-6


def test_a_model_that_is_worse_for_its_groups_says_so_first():
    X, y = noisy_rows(1200, 0)
    site = np.arange(1200) % 2
    wrong_pairs = X[:100], X[:100] + np.eye(10)[np.arange(100) % 2]  # they vary the signal
    with pytest.warns(UnshortcutWarning, match="does worse") as caught:
        model = unshortcut.fit({"X": X, "y": y, "attribute": site}, pairs=wrong_pairs, rank=2)
    first = model.card["notes"][0]
    assert first == model.card["warnings"][0] and first in [str(w.message) for w in caught]
    assert "worst group" in first and "--rank" in first


def test_a_regression_that_is_worse_for_its_groups_says_so_first():
    X, _ = noisy_rows(300, 0)
    pairs = X[:20], X[:20] + np.eye(10)[0]
    rows = {"X": X, "y": X[:, 0], "attribute": np.arange(300) % 2}
    first = unshortcut.fit(rows, task="regression", pairs=pairs, rank=1).card["notes"][0]
    assert "does worse" in first and "RMSE" in first


def test_a_gain_for_the_worst_group_is_no_setback():
    X, y, site = shortcut_arrays(1000)
    assert "does worse" not in RobustClassifier().fit(X, y, attribute=site).summary_


def test_a_nearly_empty_column_does_not_decide_where_it_is_filled_in():
    X, y = noisy_rows(3000, 0)
    table = pd.DataFrame(X[:, :3]).add_prefix("c").assign(y=y)
    sparse = table[:500].assign(c2=np.nan)
    sparse.loc[:7, "c2"] = np.where(y[:8] == 1, 1.0, -1.0)  # agrees with the label by luck
    model = unshortcut.fit(sparse, label="y", alpha=0.03)
    assert np.mean(model.predict(table[500:]) == y[500:]) > 0.78
