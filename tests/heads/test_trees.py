"""Our arrays answer as LightGBM does, and trees cannot find what a projection removed."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.problems import shortcut_arrays
from unshortcut.heads import restore_head
from unshortcut.heads.learner import ScaledRows
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.heads.trees.learner import TreeLearner
from unshortcut.methods.registry import fit_method
from unshortcut.problem import make_problem

RNG = np.random.default_rng(0)
NUMBERS, CODES = RNG.normal(size=(600, 3)), RNG.integers(9, size=600)
X = np.c_[NUMBERS, np.eye(9)[CODES][:, :8]]  # the last category is all zeros, as a rare one is
SIGNAL = np.abs(NUMBERS[:, 0]) + np.isin(CODES, (1, 4, 6))
TARGETS = {
    "two classes": 1 * (SIGNAL > 1),
    "three classes": np.digitize(SIGNAL, (0.7, 1.4)),
    "two targets": np.c_[1e6 + SIGNAL, NUMBERS[:, 1] ** 2 / 1000],
}


def grown(X, y, restriction=None, dtype=float, categories=(slice(3, 11),)):
    scaler = Scaler.fit(X, mode="global")
    rows = ScaledRows(scaler.transform(X, dtype), y, make_problem(X, y).task)
    return TreeLearner(categories).fit(rows, np.ones(len(y)), 1 / 15, restriction), scaler


@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
def test_the_stored_trees_answer_as_lightgbm_does(y):
    model, scaler = grown(X[:400], y[:400])
    head = restore_head(*model.head(scaler, 2.0).state())
    assert len(head.forest.sets) > 1  # categories were split as sets
    expected = 2 * model.scores(scaler.transform(X, float))  # LightGBM's own `predict`
    np.testing.assert_allclose(head.scores(X), expected, rtol=1e-12, atol=1e-12)
    assert head.scores(X[:0]).shape == (0, expected.shape[1])


def test_constant_features_give_the_base_rate():
    model, scaler = grown(np.ones((40, 2)), 1 * (np.arange(40) < 10), categories=())
    np.testing.assert_allclose(np.diff(model.head(scaler).scores(np.ones((1, 2)))), np.log(1 / 3))


def test_a_class_that_was_not_learnt_is_never_predicted():
    model, scaler = grown(X, TARGETS["two classes"])
    head = model.head(scaler)
    wider = head.with_classes(np.array([True, False, True]))
    np.testing.assert_array_equal(wider.scores(X).argmax(1), 2 * head.scores(X).argmax(1))


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_trees_cannot_read_a_removed_category_from_rounding_errors(dtype):
    y = RNG.integers(3, size=600)
    leaky = np.c_[NUMBERS, np.eye(3)[y]]
    differences = np.c_[np.zeros((2, 3)), np.diff(np.eye(3), axis=0)]
    removal = Restriction(np.linalg.qr(differences.T)[0].T)
    model, scaler = grown(leaky[:300], y[:300], removal, dtype, (slice(3, 6),))
    head, moved = model.head(scaler), np.c_[NUMBERS, np.eye(3)[(y + 1) % 3]]
    np.testing.assert_array_equal(head.scores(moved), head.scores(leaky))
    held = model.scores(scaler.transform(leaky[300:], dtype))
    assert (held.argmax(1) == y[300:]).mean() < 0.45


@pytest.mark.parametrize("method", ["balanced", "fsr"])
def test_row_weights_take_trees_off_a_shortcut(method):
    X, y, site = shortcut_arrays(600, signal=3)
    X_test, y_test, _ = shortcut_arrays(300, agreement=0.0, seed=3, signal=3)
    known = {"attributes": site} if method == "balanced" else {"view": X[:, 2:4]}
    problem = make_problem(X, y, cv=2, **known)
    ours, plain = (
        (fit_method(name, problem, head="trees").head.scores(X_test).argmax(1) == y_test).mean()
        for name in (method, "plain")
    )
    assert ours > max(0.75, plain + 0.03)


def test_regression_chooses_rounds_for_each_target_and_drops_a_drift():
    y = np.c_[NUMBERS[:, 0] ** 2, RNG.normal(size=600)]
    drift = np.array([0, 3.0, -3.0])
    problem = make_problem(NUMBERS, y, pairs=(NUMBERS[:10], NUMBERS[:10] + drift), cv=2)
    fit = fit_method("grit", problem, head="trees", rank=1)
    assert fit.settings["rounds"][0] > fit.settings["rounds"][1] and "alpha" not in fit.settings
    assert np.corrcoef(fit.held_out[:, 0], y[:, 0])[0, 1] > 0.75
    np.testing.assert_allclose(fit.head.scores(NUMBERS + drift), fit.head.scores(NUMBERS))


def test_a_saved_model_gives_its_answers_without_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)  # as if it were not installed
    path = Path(__file__).parent / "fixtures" / "v2-trees.model"
    expected = json.loads(path.with_suffix(".json").read_text())
    with pytest.warns(unshortcut.UnshortcutWarning, match="Annexe"):
        found = unshortcut.load(path).predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-8)
    with pytest.raises(unshortcut.UnshortcutError, match="Trees need LightGBM"):
        grown(X, TARGETS["two classes"])
