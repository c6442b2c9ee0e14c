"""The ladder from random rows to the figure to expect, against scikit-learn and a known truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

import unshortcut
from tests.auditing.tables import measurements, scores, shortcuts

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def visits(n_people=80, each=15):
    """A person's rows are alike and share a label, which one column also hints at."""
    rng = np.random.default_rng(0)
    person = rng.permutation(np.arange(n_people * each) // each)
    y = person % 2
    X = 3 * rng.normal(size=(n_people, 6))[person] + 0.1 * rng.normal(size=(len(y), 6))
    table = pd.DataFrame(X, columns=list("abcdef")).assign(hint=y + rng.normal(size=len(y)))
    return table.assign(patient_id=person + 100, label=y)


@pytest.mark.parametrize("positives", [0.5, 0.05])
def test_the_score_counts_classes_equally(positives):
    table, y, _ = measurements(2000, positives)
    rival = LogisticRegression(class_weight="balanced")
    theirs = cross_val_score(rival, table[list("abcde")], y, scoring="balanced_accuracy").mean()
    found = unshortcut.audit(table)
    assert (found["metric"], found["splits"][0]["what"]) == ("balanced accuracy", "random rows")
    assert found["expected"] == found["splits"][0]["score"] == pytest.approx(theirs, abs=0.025)
    plain = cross_val_score(LogisticRegression(), table[list("abcde")], y).mean()
    assert found["plain_accuracy"]["rate"] == pytest.approx(plain, abs=0.015)
    assert found["majority_rate"] == max(np.mean(y), 1 - np.mean(y))


def test_a_regression_is_scored_by_r2():
    table, _, rng = measurements()
    target = table["a"] - table["b"] + rng.normal(size=600)
    found = unshortcut.audit(table.assign(label=target), task="regression")
    theirs = cross_val_score(LinearRegression(), table[list("abcde")], target).mean()
    assert found["metric"] == "R²" and found["expected"] == pytest.approx(theirs, abs=0.02)
    assert {row["what"] for row in found["rests_on"][:2]} == {"a", "b"}


def test_it_audits_the_head_that_fit_would_take():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    table["label"] = 1 * (table["a"] * table["b"] > 0)
    found, model = unshortcut.audit(table), unshortcut.fit(table)
    assert found["head"] == model.card["diagnostics"]["head"] == "trees"
    assert found["expected"] > 0.95
    # Neither column tells anything alone, and each is needed.
    for row in found["rests_on"][:2]:
        assert row["what"] in "ab" and max(row["alone"], row["without"]) < 0.56


def test_relatives_flatter_random_rows():
    table = visits()
    X, y = table[[*"abcdef", "hint"]], table["label"]
    found = unshortcut.audit(table)
    at_random = cross_val_score(HistGradientBoostingClassifier(), X, y).mean()
    apart = cross_val_score(LogisticRegression(), X, y, cv=GroupKFold(), groups=table["patient_id"])
    assert found["splits"][0]["score"] == pytest.approx(at_random, abs=0.02)
    assert found["expected"] == scores(found["splits"])["each patient_id kept together"]
    assert found["expected"] == pytest.approx(apart.mean(), abs=0.07)
    assert shortcuts(found) == {"subject"} and "--unit patient_id" in found["command"]


def test_a_unit_that_the_user_named_sets_the_figure_and_is_no_news():
    table = visits(30, 8)
    # With a column for each person, a linear head can tell them apart, and no trees need grow.
    traits = 3 * np.random.default_rng(1).normal(size=(30, 30))[table["patient_id"] - 100]
    noise = 0.1 * np.random.default_rng(2).normal(size=traits.shape)
    table = table.join(pd.DataFrame(traits + noise).add_prefix("trait"))
    found = unshortcut.audit(table, unit="patient_id")
    assert found["expected"] < 0.75 and not found["shortcut_found"]
    assert unshortcut.audit(table, random_split=True)["expected"] > 0.95


def test_a_subject_that_tells_nothing_leaves_the_figure_alone():
    table, _, rng = measurements()
    found = unshortcut.audit(table.assign(patient_id=rng.integers(100, size=600)))
    assert "each patient_id kept together" in scores(found["splits"])
    assert found["expected"] == found["splits"][0]["score"] and not found["shortcut_found"]


def test_a_recording_whose_label_cannot_be_learnt_gets_chance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 5)).cumsum(axis=0), columns=list("abcde"))
    found = unshortcut.audit(table.assign(label=np.arange(2000) // 70 % 2))
    assert found["splits"][0]["score"] > 0.9 and 0.5 <= found["expected"] < 0.58
    assert shortcuts(found) == {"order"} and "no better than guessing" in found["verdict"]


@pytest.mark.parametrize("by", ["label", "a"])
def test_a_sorted_file_is_not_taken_for_a_recording(by):
    table = measurements(1500)[0]
    found, shuffled = unshortcut.audit(table.sort_values(by)), unshortcut.audit(table)
    assert found["expected"] == pytest.approx(shuffled["expected"], abs=0.01)


def test_another_site():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=900), rng.integers(3, size=900)
    X = rng.normal(size=(900, 3)) + 3 * np.eye(3)[site] * (2 * y - 1)[:, None]
    table = pd.DataFrame(X, columns=list("abc")).assign(hospital=np.array([*"xyz"])[site], label=y)
    found = unshortcut.audit(table)
    assert found["splits"][0]["score"] > 0.9 > 0.65 > found["expected"]
    assert "another hospital" in found["verdict"] and not found["shortcut_found"]


def test_the_date_of_a_dropped_outcome_is_not_the_order():
    table, y, rng = measurements(1500)
    days = np.sort(rng.integers(700, size=1500))
    table = table.assign(
        a=table["a"] + 4 * np.sin(days / 9) * (2 * y - 1), status=np.where(y, "x", "z")
    )
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).astype(str)
    named = unshortcut.audit(table.assign(status_date=dates), drop="status")
    other = unshortcut.audit(table.assign(visit_date=dates), drop="status")
    assert not any("date" in what or "file" in what for what in scores(named["splits"]))
    assert any("visit_date" in what for what in scores(other["splits"]))


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_clean_tables_are_not_accused_and_not_called_clean(load):
    found = unshortcut.audit(load(as_frame=True).frame)
    assert not found["shortcut_found"] and found["expected"] == found["splits"][0]["score"]
    assert "rests most on" in found["verdict"] and "--drop" not in found["command"]


def test_noise_that_a_model_can_learn_by_heart_scores_about_chance():
    X = np.random.default_rng(0).integers(2, size=(200, 1000)).astype(float)
    found = unshortcut.audit({"X": X, "y": np.arange(200) % 2})
    assert not found["shortcut_found"] and found["expected"] < 0.62


@pytest.mark.parametrize(
    ("file", "told", "table", "cause", "low", "high"),
    [
        ("cases/eeg.csv.gz", {"label": "class"}, "splits", "stretches", 0.45, 0.55),
        ("cases/telco.csv.gz", {"label": "Churn_Label"}, "rests_on", "Churn_Score", 0.72, 0.81),
        ("heart.csv", {"label": "disease"}, "rests_on", "site", 0.72, 0.82),
    ],
)
def test_the_casebook(shared, file, told, table, cause, low, high):
    found = unshortcut.audit(shared / file, **told)
    assert any(cause in row["what"] for row in found[table][:3]) and low < found["expected"] < high


def test_a_stray_class_does_not_sink_the_figure():
    table = measurements()[0]
    found = unshortcut.audit(table.assign(label=np.where(table.index < 2, 7, table["label"])))
    assert found["expected"] == pytest.approx(unshortcut.audit(table)["expected"], abs=0.02)
    assert found["not_tested"][0]["what"] == "class 7"


def test_few_rows_get_their_interval():
    low, high = (found := unshortcut.audit(measurements(60)[0]))["splits"][0]["interval"]
    assert f"({low:.0%} to {high:.0%})" in found["verdict"]


def test_a_constant_target_is_refused():
    with pytest.raises(unshortcut.UnshortcutError, match="same value"):
        unshortcut.audit(measurements()[0].assign(label=3.5), task="regression")


def test_a_category_whose_rows_are_alike_gets_its_score_and_a_question():
    """A city may be known in use, so the figure to expect stays that of random rows."""
    table = visits().rename(columns={"patient_id": "city"})
    found = unshortcut.audit(table.assign(city="town " + table["city"].astype(str)))
    X, y = table.drop(columns=["label", "city"]), table["label"]
    unseen = cross_val_score(LogisticRegression(), X, y, groups=table["city"], cv=GroupKFold())
    assert scores(found.splits)["another city"] < unseen.mean() + 0.05 < 0.75
    assert found.expected > 0.95 and "add --unit city" in found.verdict
    assert "--unit" not in found.command
