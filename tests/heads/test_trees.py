"""Our arrays answer as LightGBM does, and trees cannot find what a projection removed."""

import json
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

import unshortcut
from tests.problems import shortcut_arrays
from unshortcut import RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
RNG = np.random.default_rng(0)
NUMBERS, CODES = RNG.normal(size=(600, 3)), RNG.integers(9, size=600)
TABLE = pd.DataFrame(NUMBERS).add_prefix("x").assign(ward=np.array(list("abcdefghi"))[CODES])
SIGNAL = np.abs(NUMBERS[:, 0]) + np.isin(CODES, (1, 4, 6))
TARGETS = {
    "two classes": 1 * (SIGNAL > 1),
    "three classes": np.digitize(SIGNAL, (0.7, 1.4)),
    "two targets": np.c_[1e6 + SIGNAL, NUMBERS[:, 1] ** 2 / 1000],
}


@pytest.mark.parametrize("kind", TARGETS)
def test_the_stored_trees_answer_as_lightgbm_does(kind, monkeypatch, tmp_path):
    grown = {}

    class Booster(lightgbm.Booster):
        def __init__(self, params, train_set):
            grown[self] = train_set.data
            super().__init__(params, train_set)

    monkeypatch.setattr(lightgbm, "Booster", Booster)
    targets = pd.DataFrame(TARGETS[kind]).add_prefix("y")
    task = "regression" if kind == "two targets" else "classification"
    flags = {"label": list(targets), "task": task, "head": "trees", "output": tmp_path / "m.model"}
    unshortcut.fit(TABLE.join(targets), **flags)
    model = unshortcut.load(tmp_path / "m.model")
    ours = model.predict(TABLE) if task == "regression" else np.log(model.predict_proba(TABLE))
    final = [booster for booster, rows in grown.items() if len(rows) == 600]
    theirs = np.column_stack([each.predict(grown[each], raw_score=True) for each in final])
    assert any("==" in str(booster.dump_model()) for booster in final)  # a split on categories
    if task == "classification":
        ours, theirs = np.diff(ours), theirs if kind == "two classes" else np.diff(theirs)
    # Up to the scale that calibrates logits, or that restores a target's units.
    np.testing.assert_allclose(zscore(ours), zscore(theirs), atol=1e-6)


def test_constant_features_give_the_base_rate():
    model = RobustClassifier(head="trees").fit(np.ones((40, 2)), np.arange(40) < 10)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 2))), [[0.75, 0.25]], atol=0.05)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_trees_cannot_read_a_removed_category_from_rounding_errors(dtype):
    y = np.random.default_rng(1).integers(3, size=600)
    leaky, moved = (np.c_[NUMBERS, np.eye(3)[(y + step) % 3]].astype(dtype) for step in (0, 1))
    data, pairs = {"X": leaky[:300], "y": y[:300]}, (leaky[:30], moved[:30])
    model = unshortcut.fit(data, pairs=pairs, rank=2, head="trees", scale="global")
    np.testing.assert_array_equal(model.predict_proba(moved), model.predict_proba(leaky))
    assert model.card["diagnostics"]["held_out_accuracy"] < 0.45


@pytest.mark.parametrize("method", ["balanced", "fsr"])
def test_row_weights_take_trees_off_a_shortcut(method):
    X, y, site = shortcut_arrays(600, signal=3)
    X_test, y_test, _ = shortcut_arrays(300, agreement=0.0, seed=3, signal=3)
    known = {"attribute": site} if method == "balanced" else {"view": X[:, 2:4]}
    ours = RobustClassifier(method=method, head="trees", cv=2).fit(X, y, **known)
    plain = RobustClassifier(head="trees", cv=2).fit(X, y)
    assert ours.score(X_test, y_test) > max(0.75, plain.score(X_test, y_test) + 0.03)


def test_regression_chooses_rounds_for_each_target_and_drops_a_drift():
    y = np.c_[NUMBERS[:, 0] ** 2, np.random.default_rng(1).normal(size=600)]
    moved = NUMBERS + np.array([0, 3.0, -3.0])
    flags = {"task": "regression", "head": "trees", "rank": 1, "pairs": (NUMBERS[:10], moved[:10])}
    model = unshortcut.fit({"X": NUMBERS[:400], "y": y[:400]}, **flags)
    settings = model.card["settings"]
    assert settings["rounds"][0] > settings["rounds"][1] and "alpha" not in settings
    assert np.corrcoef(model.predict(NUMBERS[400:])[:, 0], y[400:, 0])[0, 1] > 0.75
    np.testing.assert_allclose(model.predict(moved), model.predict(NUMBERS))


def test_a_saved_model_gives_its_answers_without_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)  # as if it were not installed
    path = Path(__file__).parent / "fixtures" / "v2-trees.model"
    expected = json.loads(path.with_suffix(".json").read_text())
    with pytest.warns(unshortcut.UnshortcutWarning, match="Annexe"):
        found = unshortcut.load(path).predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-8)
    with pytest.raises(unshortcut.UnshortcutError, match="LightGBM"):
        RobustClassifier(head="trees").fit(NUMBERS, TARGETS["two classes"])
