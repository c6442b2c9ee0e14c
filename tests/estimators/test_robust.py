import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import RobustClassifier, UnshortcutError, UnshortcutWarning
from unshortcut.problem import make_problem
from unshortcut.selection.folds import held_pairs, make_folds, sample_rows
from unshortcut.selection.groups import balanced_weights
from unshortcut.selection.scorer import Scorer

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("told", [["pairs"], ["attribute"], ["pairs", "attribute"], []], ids=str)
def test_each_kind_of_knowledge_beats_the_plain_model(n_classes, told):
    X, y, site = shortcut_arrays(1500, n_classes=n_classes, signal=2)
    test = shortcut_arrays(1500, n_classes=n_classes, agreement=1 / n_classes, seed=9, signal=2)[:2]
    known = {"pairs": shortcut_pairs(X, n_classes), "attribute": site}
    robust = RobustClassifier(method="auto" if told else "fsr").fit(
        X, y, **{name: known[name] for name in told}
    )
    plain = RobustClassifier().fit(X, y)
    assert plain.method_ == "plain"
    assert robust.score(*test) > plain.score(*test) + 0.05
    assert "a cost of" in robust.summary_


def test_the_stated_price_is_what_fresh_rows_show():
    X, y, site = shortcut_arrays(3000, signal=1.5)
    fresh = shortcut_arrays(20_000, seed=3, signal=1.5)[:2]
    model = RobustClassifier().fit(X, y, attribute=site)
    assert model.diagnostics_["held_out_accuracy"] == pytest.approx(model.score(*fresh), abs=0.02)
    plain = RobustClassifier().fit(X, y).score(*fresh)
    assert model.diagnostics_["plain_held_out_accuracy"] == pytest.approx(plain, abs=0.01)


def test_balancing_equals_scikit_learn_with_inverse_group_sizes():
    X, y, site = shortcut_arrays(500)
    model = RobustClassifier(method="balanced", alpha=0.01).fit(X, y, attribute=site)
    Z = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    weight = 1 / np.bincount(2 * y + site)[2 * y + site]
    expected = LogisticRegression(C=1 / (0.01 * weight.sum()), tol=1e-10).fit(Z, y, weight)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(Z), atol=1e-5)


def test_a_strong_penalty_does_not_flatten_the_probabilities():
    X, y, _ = shortcut_arrays(2000, agreement=0.5)
    model = RobustClassifier(method="balanced", alpha=[1.0, 0.9]).fit(X, y)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.03)


def test_weights_balance_classes_then_the_groups_that_exist():
    y, site = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, -1, 1, 1, 1])
    weight = balanced_weights(make_problem(np.eye(7), y, attributes=site), np.ones(7, bool))
    np.testing.assert_allclose(weight, [3 / 32, 3 / 32, 3 / 16, 1 / 8, 1 / 6, 1 / 6, 1 / 6])


def test_several_attributes_are_each_balanced():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    attributes = np.c_[y ^ (rng.random(2000) < 0.1), y ^ (rng.random(2000) < 0.3)]
    weight = balanced_weights(
        make_problem(rng.random((2000, 2)), y, attributes=attributes), np.ones(2000, bool)
    )
    for values in attributes.T:
        np.testing.assert_allclose(np.bincount(2 * y + values, weight), 0.25, atol=1e-3)


def test_matched_pairs_are_used_only_where_they_beat_balancing():
    X, y, site = shortcut_arrays(1500, n_classes=6, agreement=0.93)
    helped = RobustClassifier(alpha=0.1).fit(X, y, attribute=site)
    assert helped.method_.startswith("grit-") and "beat balancing" in helped.summary_
    idle = np.random.default_rng(0).integers(2, size=len(y))
    assert RobustClassifier(alpha=0.1).fit(X[:, :6], y, attribute=idle).method_ == "balanced"


def test_empty_groups_are_named_and_a_determining_attribute_points_to_pairs():
    X, y, site = shortcut_arrays(400)
    kept = (y == 0) | (site == 1)
    with pytest.warns(UnshortcutWarning, match=r"no training rows.*\(1, attribute=0\)"):
        RobustClassifier().fit(X[kept], y[kept], attribute=site[kept])
    with pytest.warns(UnshortcutWarning, match="Only pairs can help"):
        RobustClassifier().fit(X, y, attribute=y)


def test_a_model_that_answers_one_class_says_so():
    X = np.random.default_rng(0).normal(size=(300, 2))
    with pytest.warns(UnshortcutWarning, match="predicts one class, False"):
        RobustClassifier().fit(X, np.arange(300) < 15)


@pytest.mark.parametrize(("method", "needs"), [("grit", "pairs"), ("grit-nearest", "an attribute")])
def test_a_method_says_what_it_needs(method, needs):
    with pytest.raises(UnshortcutError, match=f"needs {needs}"):
        RobustClassifier(method=method).fit(*shortcut_arrays(50)[:2])


def test_folds_keep_units_and_the_rows_of_a_pair_together_and_never_train_on_validation():
    X, y, _ = shortcut_arrays(200)
    units, trains = np.arange(200, dtype=np.uint64) // 4, np.arange(200) < 160
    problem = make_problem(X, y, units=units, trains=trains, pairs=(X[:20], X[100:120]))
    folds = make_folds(problem)
    assert (sum(fold.held for fold in folds) == 1).all()
    for fold, held in zip(folds, held_pairs(problem, folds), strict=True):
        assert not set(units[fold.train]) & set(units[fold.held])
        assert not (fold.train & ~trains).any()
        assert (held == fold.held[:20]).all() and (held == fold.held[100:120]).all()


def test_a_sample_keeps_small_groups_whole_and_the_true_weight_of_large_ones():
    X, y, site = shortcut_arrays(4000, agreement=0.98)
    rows, sample = sample_rows(make_problem(X, y, attributes=site), 600)
    assert len(rows) < 900 and np.isin(np.flatnonzero(y != site), rows).all()
    groups = 2 * y + site
    np.testing.assert_allclose(np.bincount(groups[rows], sample.weight), np.bincount(groups))


def test_the_groups_rule_takes_the_strongest_setting_within_one_standard_error():
    problem = make_problem(np.arange(400.0)[:, None], np.arange(400) % 2)
    row_scores = np.array([[np.arange(400) < right for right in (280, 316, 320, 300)]], float)
    held = np.ones(400, bool)
    assert Scorer(problem, "groups", held).estimate(row_scores[0, 2]).error == pytest.approx(
        np.sqrt(0.8 * 0.2 / 400)
    )
    assert Scorer(problem, "groups", held).choose(row_scores) == (0, 1)
    assert Scorer(problem, "in-domain", held).choose(row_scores) == (0, 2)
