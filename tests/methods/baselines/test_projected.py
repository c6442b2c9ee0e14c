"""Given pairs, a baseline trains behind GRIT's projection."""

import numpy as np
import pytest

import unshortcut
from tests.problems import shortcut_arrays, shortcut_table
from unshortcut import RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
X, Y, SITE = shortcut_arrays(200)
UNITS = np.array([1, 1, 1e3, 1e3, 1, 1e-4, 1])
DRIFTS = np.eye(7)[2:4] * UNITS
PAIRS = X[:20] * UNITS, X[:20] * UNITS + 4 * np.tile(DRIFTS, (10, 1))


@pytest.mark.parametrize("name", ["erm", "groupdro", "coral", "dfr", "jtt", "ridge", "pls"])
def test_the_head_ignores_the_removed_directions(name):
    task = "regression" if name in ("ridge", "pls") else "classification"
    data, alpha = {"X": X * UNITS, "y": Y, "attribute": SITE}, {"groupdro": 0.01, "coral": 0.01}
    flags = {"method": name, "rank": 2, "scale": "columns", "alpha": alpha.get(name)}
    model = unshortcut.fit(data, pairs=PAIRS, task=task, **flags)
    answer = model.predict if task == "regression" else model.predict_proba
    np.testing.assert_allclose(answer(X * UNITS + [50, -70] @ DRIFTS), answer(X * UNITS), atol=1e-7)
    assert np.corrcoef(model.predict(X * UNITS), Y)[0, 1] > 0.7
    assert (model.card["method"], model.card["settings"]["rank"]) == (name, 2)


def test_the_estimator_chooses_the_rank():
    X_test, y_test, _ = shortcut_arrays(300, agreement=0.0, seed=3)
    model = RobustClassifier(method="erm", scale="columns").fit(X * UNITS, Y, pairs=PAIRS)
    assert model.settings_["rank"] == 2 and model.score(X_test * UNITS, y_test) > 0.9


def test_fit_takes_pairs_with_a_baseline_and_a_rank_only_with_pairs():
    data = shortcut_table(150)
    first = data.filter(like="x").head(10)
    flags = {"label": "label", "attribute": "site", "method": "erm-upweighted", "rank": 1}
    model = unshortcut.fit(data, pairs=(first, first.assign(x2=first["x2"] + 3)), **flags)
    np.testing.assert_allclose(model.predict_proba(data.assign(x2=9.0)), model.predict_proba(data))
    with pytest.raises(unshortcut.UnshortcutError, match=r"--rank.*pairs"):
        unshortcut.fit(data, **flags)
