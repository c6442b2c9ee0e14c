"""The same measures on the user's model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, r2_score

import unshortcut
from tests.auditing.tables import measurements, scores, shortcuts, with_site
from tests.auditing.test_splits import visits
from tests.problems import shortcut_arrays, shortcut_table
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE, WEAK = shortcut_table(), list("abcde")


def test_the_users_model_gets_its_own_verdict_and_gets_it_once():
    table, y, rng = measurements()
    table = with_site(table, y ^ (rng.random(600) < 0.1), rng)
    found = unshortcut.audit(table, attribute="site", model=lambda rows: rows["a"] - 0.4)
    assert found["shortcut_found"] and not found["model"]["shortcut_found"]
    assert set(found["model"]) >= set(found)
    assert " ".join(str(found).splitlines()[:2]) == found["model"]["verdict"]
    assert str(found).count("What does it rest on?") == 1
    assert scores(found["model"]["rests_on"], "without")["a"] < 0.56


def test_a_shortcut_learnt_elsewhere_is_found_on_rows_that_do_not_hold_it():
    table, _, rng = measurements()
    table = with_site(table, rng.integers(2, size=600), rng)
    found = unshortcut.audit(table, attribute="site", model=lambda t: t["a"] + t["lab0"] - 1.4)
    assert found["model"]["leads"][0]["what"] == "site"
    assert found["model"]["shortcut_found"] and not found["shortcut_found"]


@pytest.mark.parametrize("uses", [True, False])
def test_a_leak_is_theirs_if_they_use_it(uses):
    table, y, _ = measurements()
    table["billed"] = 9 * y
    found = unshortcut.audit(table, model=lambda t: t["a"] - 0.4 + uses * (t["billed"] - 4.5))
    assert found["shortcut_found"] and shortcuts(found["model"]) == ({"leak"} if uses else set())
    assert (found["model"]["expected"] < 0.56) == uses


@pytest.mark.parametrize("by_patient", [True, False])
def test_test_rows_that_share_patients_with_training_are_not_believed(by_patient):
    table, names = visits(), [*"abcdef", "hint"]
    is_test = (table["patient_id"] if by_patient else table.index.to_series()) % 3 == 0
    forest = RandomForestClassifier(20, random_state=0).fit(
        table[~is_test][names], table.label[~is_test]
    )
    found = unshortcut.audit(table.assign(split=np.where(is_test, "test", "train")), model=forest)
    own = balanced_accuracy_score(table.label[is_test], forest.predict(table[is_test][names]))
    assert found["model"]["splits"][0]["score"] == pytest.approx(own)
    assert found["model"]["expected"] == pytest.approx(own if by_patient else found["expected"])
    assert found["model"]["expected"] < 0.8


@pytest.mark.parametrize("ours", [True, False])
def test_a_regression_model(ours):
    table, _, rng = measurements()
    table["label"] = 2 * table["a"] + table["b"] + rng.normal(size=600)
    train, test = table[:300], table[300:]
    model = (
        unshortcut.fit(train, task="regression")
        if ours
        else LinearRegression().fit(train[WEAK], train.label)
    )
    found = unshortcut.audit(test, model=model, task="regression")["model"]
    assert found["expected"] == pytest.approx(r2_score(test.label, model.predict(test[WEAK])))
    assert [row["what"] for row in found["rests_on"][:2]] == ["a", "b"]


def test_a_classifier_is_no_regression_model():
    table, y, _ = measurements()
    with pytest.raises(UnshortcutError, match="leave out --task"):
        unshortcut.audit(table, model=LogisticRegression().fit(table[WEAK], y), task="regression")


def test_rows_that_are_equal_by_chance_are_neither_copies_nor_trained_on():
    X, y, _ = shortcut_arrays(600, signal=1)
    data = {"X": 1.0 * (X[:, [0, 1, 4, 5]] > 0.5), "y": y, "split": np.repeat([0, 2], [400, 200])}
    found = unshortcut.audit(data, model=unshortcut.fit(data))
    assert found["model"]["rows_examined"] == 200 and not found["trouble"]


def test_a_model_that_saw_every_row_is_expected_to_do_as_a_plain_one_does():
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(100, 300)), "y": np.arange(100) % 2}
    found = unshortcut.audit(data, model=unshortcut.fit(data))["model"]
    assert found["splits"][0]["score"] > 0.9 > 0.62 > found["expected"]
    assert "trained on every row" in found["note"]


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: np.where(rows["x3"] > 3, "yes", "no"),
        lambda rows: rows["x3"] - 3,
        lambda rows: np.c_[np.full(len(rows), 3), rows["x3"]],
    ],
    ids=["labels", "scores", "a score for each class"],
)
def test_any_callable_is_a_model(model):
    found, test = unshortcut.audit(TABLE, attribute="site", model=model)["model"], TABLE[600:]
    right = (test["x3"] > 3) == (test["label"] == "yes")
    assert found["plain_accuracy"]["rate"] == pytest.approx(right.mean())
    groups = [group["accuracy"] for group in found["attributes"][0]["groups"]]
    assert groups == pytest.approx(right.groupby([test["label"], test["site"]]).mean().tolist())


def test_a_callable_that_answers_wrongly_is_explained():
    with pytest.raises(UnshortcutError, match="returned the shape"):
        unshortcut.audit(TABLE, model=lambda rows: [1, 2])


@pytest.mark.parametrize("leans", [True, False])
def test_a_term_is_deleted_for_the_users_model_too(leans):
    texts = pd.DataFrame({"text": [f"{'sponsored ' * (i % 2)}text number {i}" for i in range(60)]})
    found = unshortcut.audit(
        texts.assign(label=np.arange(60) % 2),
        model=lambda batch: [
            int("sponsored" in t) if leans else t.endswith(tuple("13579")) * 1 for t in batch
        ],
        encoder=lambda batch: [[len(text)] for text in batch],
    )
    assert scores(found.model["rests_on"], "without")["“sponsored”"] == (0.5 if leans else 1)


@pytest.mark.parametrize("case", ["classes", "regression", "a leak that it does not read"])
def test_a_model_that_knows_these_rows_by_heart_is_not_believed(case):
    table, y, rng = measurements()
    forest, task = ExtraTreesClassifier(20), "classification"
    if case == "regression":
        table["label"] = table["a"] + rng.normal(size=600)
        forest, task = ExtraTreesRegressor(20), case
    forest.fit(table[WEAK], table["label"])
    table = table.assign(billed=9 * y) if "leak" in case else table
    found = unshortcut.audit(table, model=lambda rows: forest.predict(rows[WEAK]), task=task)
    assert found["model"]["splits"][0]["score"] > 0.98
    assert found["model"]["expected"] == found["expected"] and "suspiciously" in str(found)
