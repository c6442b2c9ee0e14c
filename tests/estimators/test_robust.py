import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import RobustClassifier, UnshortcutError, UnshortcutWarning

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
    assert "cost" in robust.summary_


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


def balanced_weights(y, attribute):
    X = np.random.default_rng(0).random((len(y), 2))
    model = RobustClassifier(method="balanced", alpha=1.0).fit(X, y, attribute=attribute)
    return model.sample_weight_ / len(y)


def test_weights_balance_classes_then_the_groups_that_exist():
    weight = balanced_weights([0, 0, 0, 0, 1, 1, 1], [0, 0, 1, None, 1, 1, 1])
    np.testing.assert_allclose(weight, [3 / 32, 3 / 32, 3 / 16, 1 / 8, 1 / 6, 1 / 6, 1 / 6])


def test_several_attributes_are_each_balanced():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    attributes = np.c_[y ^ (rng.random(2000) < 0.1), y ^ (rng.random(2000) < 0.3)]
    weight = balanced_weights(y, attributes)
    for values in attributes.T:
        np.testing.assert_allclose(np.bincount(2 * y + values, weight), 0.25, atol=1e-3)


def test_matched_pairs_are_used_only_where_they_beat_balancing():
    X, y, site = shortcut_arrays(1500, n_classes=6, agreement=0.93)
    helped = RobustClassifier(alpha=0.1).fit(X, y, attribute=site)
    assert helped.method_.startswith("grit-")
    idle = np.random.default_rng(0).integers(2, size=len(y))
    assert RobustClassifier(alpha=0.1).fit(X[:, :6], y, attribute=idle).method_ == "balanced"


def test_empty_groups_are_named_and_a_determining_attribute_points_to_pairs():
    X, y, site = shortcut_arrays(400)
    kept = (y == 0) | (site == 1)
    with pytest.warns(UnshortcutWarning, match=r"no training rows.*\(1, attribute=0\)"):
        RobustClassifier().fit(X[kept], y[kept], attribute=site[kept])
    with pytest.warns(UnshortcutWarning, match="Only pairs"):
        RobustClassifier().fit(X, y, attribute=y)


def test_a_model_that_answers_one_class_says_so():
    X = np.random.default_rng(0).normal(size=(300, 2))
    with pytest.warns(UnshortcutWarning, match="predicts one class, False"):
        RobustClassifier().fit(X, np.arange(300) < 15)


@pytest.mark.parametrize(("method", "needs"), [("grit", "pairs"), ("grit-nearest", "an attribute")])
def test_a_method_says_what_it_needs(method, needs):
    with pytest.raises(UnshortcutError, match=f"needs {needs}"):
        RobustClassifier(method=method).fit(*shortcut_arrays(50)[:2])


def test_folds_keep_a_unit_together_and_hold_each_row_out_once():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(np.isin(np.arange(200), np.rint(X[:, -1] * 100)))
            return super().fit(X, y, sample_weight)

    X, y, _ = shortcut_arrays(200)
    X[:, -1] = np.arange(200) / 100
    RobustClassifier(estimator=Spy()).fit(X, y, groups=np.arange(200) // 4)
    folds = np.unique([rows for rows in seen if not rows.all()], axis=0)
    assert len(folds) == 5 and ((~folds).sum(axis=0) == 1).all()
    assert not np.ptp(1 * folds.reshape(5, 50, 4), axis=2).any()


def test_settings_chosen_on_a_sample_still_state_the_price_on_all_rows():
    X, y, site = shortcut_arrays(30_000, agreement=0.98, signal=1.5)
    model = unshortcut.fit({"X": X, "y": y, "attribute": site}, method="balanced", head="linear")
    stated = model.card["diagnostics"]["held_out_accuracy"]
    assert stated == pytest.approx(np.mean(model.predict(X) == y), abs=0.01)
    assert np.mean((model.predict(X) == y)[y != site]) > 0.8


def test_of_two_penalties_that_do_equally_well_the_stronger_is_taken():
    X, y, site = shortcut_arrays(400, agreement=0.5, signal=1)
    model = RobustClassifier(method="balanced", alpha=[1e-5, 1e-4]).fit(X, y, attribute=site)
    assert model.settings_["alpha"] == 1e-4


def test_a_row_is_not_held_out_while_its_pair_trains():
    """The labels are noise, which only a row's near copy could give away."""
    rng = np.random.default_rng(0)
    first, y = rng.normal(size=(60, 200)), np.tile(rng.integers(2, size=60), 2)
    second = first + np.eye(200)[0]
    model = RobustClassifier(alpha=1e-3).fit(np.r_[first, second], y, pairs=(first, second))
    assert model.diagnostics_["held_out_accuracy"] < 0.7
