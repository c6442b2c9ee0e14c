"""What `auto` does with an attribute, how the penalty is chosen, and what a setback says."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

import unshortcut
from tests.problems import shortcut_arrays
from unshortcut import RobustClassifier, UnshortcutWarning
from unshortcut.heads.linear.logistic import fit_logistic
from unshortcut.problem import make_problem
from unshortcut.selection.overlap import overlap_weights
from unshortcut.selection.scorer import BrierScorer

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def weights(y, attributes, weight=None):
    problem = make_problem(
        np.arange(len(y))[:, None] * 1.0, y, attributes=attributes, weight=weight
    )
    return overlap_weights(problem, problem.trains)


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
    site = np.where(np.arange(4000) < 1000, -1, site)
    weight = weights(y, site)
    assert weight[:1000].sum() == pytest.approx(0.25, abs=0.01)
    assert weight[site == 1 - y].sum() == pytest.approx(0.375, abs=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_offsets_are_solved_as_a_general_optimiser_solves_them(n_classes):
    Z, y = noisy_rows(120, 0, n_classes)
    Z, offsets = Z[:, :3], np.random.default_rng(1).normal(size=(120, n_classes))

    def scores(flat):
        own = np.c_[Z, np.ones(120)] @ flat.reshape(-1, 4).T
        return own * [-0.5, 0.5] if n_classes == 2 else own

    def loss(flat):
        logs = log_softmax(scores(flat) + offsets, axis=1)[np.arange(120), y]
        return -logs.mean() + 0.01 * np.square(flat.reshape(-1, 4)[:, :3]).sum() / 2

    coef = fit_logistic(Z, y, n_classes, np.ones(120), 0.01, offsets=offsets)
    expected = minimize(loss, np.zeros(coef.size)).x
    np.testing.assert_allclose(
        *(log_softmax(scores(c), axis=1) for c in (coef, expected)), atol=2e-3
    )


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


def test_the_smooth_rule_sees_a_steady_loss_that_a_noisy_one_hides():
    problem = make_problem(np.arange(400.0)[:, None], np.arange(400) % 2)
    best = np.random.default_rng(0).random(400)
    noisy = best - 0.002 + np.tile([0.1, 0.1, -0.1, -0.1], 100)
    scorer = BrierScorer(problem, np.ones(400, bool))
    assert scorer.choose(np.array([[best - 0.002, best]])) == (0, 1)
    assert scorer.choose(np.array([[noisy, best]])) == (0, 0)


def test_the_penalty_goes_below_the_grid_only_while_that_helps():
    X, y = noisy_rows(600, 0)
    assert RobustClassifier().fit(X, y).settings_["alpha"] > 9e-6
    faint = X[:, :1] + 0.001 * (X[:, :3] + 3 * np.eye(3)[y])
    assert RobustClassifier(method="balanced").fit(faint, y).settings_["alpha"] < 9e-6


def test_a_model_that_is_worse_for_its_groups_says_so_first():
    X, y = noisy_rows(1200, 0)
    site = np.arange(1200) % 2
    wrong_pairs = X[:100], X[:100] + np.eye(10)[np.arange(100) % 2]  # they vary the signal
    with pytest.warns(UnshortcutWarning, match="does worse than the plain one") as caught:
        model = unshortcut.fit({"X": X, "y": y, "attribute": site}, pairs=wrong_pairs, rank=2)
    first = model.card["notes"][0]
    assert first == model.card["warnings"][0] and first in [str(w.message) for w in caught]
    assert "worst group" in first and "lower --rank" in first


def test_a_regression_that_is_worse_for_its_groups_says_so_first():
    X, _ = noisy_rows(300, 0)
    pairs = X[:20], X[:20] + np.eye(10)[0]
    rows = {"X": X, "y": X[:, 0], "attribute": np.arange(300) % 2}
    first = unshortcut.fit(rows, task="regression", pairs=pairs, rank=1).card["notes"][0]
    assert first.startswith("This model does worse") and "RMSE" in first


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
