"""The verdict and its trade, cross-validation, and limits on a release."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import unshortcut
from tests.problems import shortcut_pairs, shortcut_table
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table()
TEST, UNSPLIT = TABLE[TABLE["split"] == "test"], TABLE.drop(columns="split")


@pytest.fixture(scope="module")
def model():
    return unshortcut.fit(TABLE, attribute="site")


def test_the_trade_pairs_each_figure_with_the_plain_models(model):
    result = unshortcut.evaluate(model, TABLE)
    plain = unshortcut.fit(TABLE, drop="site", method="balanced")
    figures = result["comparison"]["figures"]
    assert list(figures) == ["worst_group_accuracy", "mean_group_accuracy", "accuracy", "auroc"]
    for key, both in figures.items():
        assert (both["model"], both["other"]) == pytest.approx((result[key], result["plain"][key]))
        assert both["interval"][0] < both["difference"] < both["interval"][1]
    right = [(each.predict(TEST) == TEST["label"]) * 1.0 for each in (model, plain)]
    paired = stats.ttest_rel(*right).confidence_interval()
    assert figures["accuracy"]["interval"] == pytest.approx(list(paired))
    areas = [roc_auc_score(TEST["label"], m.predict_proba(TEST)[:, 1]) for m in (model, plain)]
    assert figures["auroc"]["difference"] == pytest.approx(areas[0] - areas[1])
    assert result["trade"] in str(result) and f"{areas[1]:.3f}" in result["trade"]


def test_a_coin_is_never_better_than_a_model_that_misses_one_group():
    rng = np.random.default_rng(0)
    site = rng.random(4000) < 0.5
    y = site ^ (rng.random(4000) < 0.1)
    X = np.c_[site + 0.1 * rng.normal(size=4000), rng.normal(size=(4000, 3))]
    rows = {"X": X, "y": y * 1, "attribute": site * 1}
    result = unshortcut.fit(rows, holdout=0.5).card["holdout"]
    assert result["comparison"]["interval"][0] > 0.1  # the worst group alone would say "better"
    assert result["verdict"] == "not shown" and not result["comparison"]["beats_chance"]
    assert "clearly beat chance" in str(result)


def test_a_regression_that_is_no_better_than_the_mean_is_not_better():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    rows = {"X": X, "y": X[:, 0] + 0.1 * rng.normal(size=400)}
    model = unshortcut.fit(rows, task="regression", pairs=(X[:30], X[:30] + np.eye(3)[0]), rank=1)
    result = unshortcut.evaluate(model, {"X": X * [-1, 1, 1], "y": rows["y"]})
    assert result["comparison"]["interval"][0] > 0 and result["verdict"] == "not shown"
    change = result["comparison"]["figures"]["worst_group_rmse"]
    assert change["interval"][0] < result["rmse"] - result["plain"]["rmse"] < change["interval"][1]


def test_cross_validation_tests_every_row_once_and_keeps_the_model_of_all_rows(tmp_path):
    model = unshortcut.fit(UNSPLIT, attribute="site", cross_validate=3, output=tmp_path / "m")
    tested = unshortcut.load(tmp_path / "m").card["holdout"]
    assert (tested["n"], tested["folds"], model.card["rows"]["trained_on"]) == (900, 3, 900)
    assert [g["n"] for g in tested["groups"]] == UNSPLIT.groupby(["label", "site"]).size().tolist()
    whole = unshortcut.fit(UNSPLIT, attribute="site")
    np.testing.assert_array_equal(model.predict_proba(TEST), whole.predict_proba(TEST))
    assert tested["accuracy"] == pytest.approx(
        np.mean(whole.predict(TABLE) == TABLE["label"]), 0.03
    )
    with pytest.raises(UnshortcutError, match=r"cross-validated.*card"):
        unshortcut.evaluate(model, UNSPLIT)


def test_cross_validation_keeps_units_together():
    rng, patient = np.random.default_rng(0), np.arange(40).repeat(5)
    X = rng.normal(size=(40, 60))[patient] + 0.1 * rng.normal(size=(200, 60))
    leaky, honest = (
        unshortcut.fit({"X": X, "y": patient % 2} | unit, cross_validate=4, random_split=True).card[
            "holdout"
        ]
        for unit in ({}, {"unit": patient})
    )
    assert leaky["accuracy"] > 0.95 and honest["accuracy"] < 0.7


def test_cross_validation_repeats_the_pairs():
    columns = [name for name in TABLE if name.startswith("x")]
    sides = shortcut_pairs(TABLE[columns].to_numpy())
    pairs = tuple(pd.DataFrame(side, columns=columns) for side in sides)
    told = {"attribute": "site", "no_attribute": True, "pairs": pairs}
    tested = unshortcut.fit(UNSPLIT, cross_validate=2, **told).card["holdout"]
    assert tested["method"] == "grit"
    assert tested["worst_group_accuracy"] > tested["plain"]["worst_group_accuracy"] + 0.05


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (UNSPLIT, {"cross_validate": 1}, "2 or more"),
        (UNSPLIT, {"cross_validate": 3, "holdout": 0.2}, "Give one"),
        (UNSPLIT, {"cross_validate": 3, "unit": "site"}, "only 2"),
        (TABLE, {"cross_validate": 3}, "already has test rows"),
    ],
)
def test_impossible_cross_validation_is_explained(rows, keywords, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.fit(rows, **keywords)


def test_a_rare_group_is_named_beside_the_headline_even_with_no_test_row():
    rows = TABLE.copy()
    rows.loc[[0, 1, 700], ["label", "site"]] = [["no", "east"], ["yes", "east"], ["no", "east"]]
    result = unshortcut.evaluate(unshortcut.fit(rows, attribute="site", method="plain"), rows)
    assert {group["name"]: group["n"] for group in result["small_groups"]} == {
        "label=yes, site=east": 0,
        "label=no, site=east": 1,
    }
    under_headline = str(result).split("\nworst group")[1].splitlines()[1:3]
    assert "Too small to judge" in under_headline[0] and "--cross-validate" in under_headline[1]


def test_a_repair_is_not_worse_because_the_groups_that_it_mends_are_too_small(model):
    rng = np.random.default_rng(0)
    rows = TEST.loc[TEST.index.repeat(4)].assign(x6=rng.normal(size=4 * len(TEST)))
    agrees = (rows["label"] == "yes") == (rows["site"] == "south")
    rows = pd.concat([rows[agrees], rows[~agrees].groupby("label").head(8)])
    follows_site = np.where(rows["site"] == "south", "yes", "no")
    comparison = unshortcut.evaluate(model, rows, predictions=follows_site).predictions[
        "comparison"
    ]
    assert comparison["interval"][1] < 0  # on the large groups alone it would be "worse"
    assert comparison["verdict"] == "not shown" and "point the other way" in comparison["trade"]


def test_limits_pass_and_fail(model):
    worst = unshortcut.evaluate(model, TABLE)["worst_group_accuracy"]
    assert unshortcut.evaluate(model, TABLE, fail_under={"worst_group_accuracy": worst}).passed
    limits = ["accuracy=50%", f"plain.worst_group_accuracy={worst}"]
    result = unshortcut.evaluate(model, TABLE, fail_under=limits, fail_over="false_positive_rate=0")
    assert [gate["passed"] for gate in result["gates"]] == [True, False, False]
    assert not result.passed and "FAILED: plain.worst_group_accuracy" in str(result)
    one_class = TEST[TEST["label"] == "yes"]
    assert not unshortcut.evaluate(model, one_class, fail_under="auroc=0.1").passed


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("worst_group_acuracy=0.8", "Did you mean 'worst_group_accuracy'"),
        ("accuracy", "KEY=VALUE"),
        ("accuracy=nan", "KEY=VALUE"),
        ("accuracy=80", "accuracy=0.8"),
        ("rmse=3", "--fail-over"),
    ],
)
def test_a_bad_limit_is_explained(model, limit, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.evaluate(model, TABLE, fail_under=limit)


def test_the_positive_class_is_never_guessed_where_it_matters():
    named = TABLE.replace({"label": {"yes": "covid", "no": "other"}})
    fitted, theirs = unshortcut.fit(named, drop="site"), lambda rows: rows["x0"].to_numpy()
    for guess in (
        lambda: unshortcut.fit(named, drop="site", threshold="sensitivity=0.9"),
        lambda: unshortcut.fit(named, drop="site", threshold=0.3),
        lambda: unshortcut.repair(
            LogisticRegression().fit(named[["x0"]], named.label), named, threshold=0.3
        ),
        lambda: unshortcut.evaluate(fitted, named, fail_under="sensitivity=0.5"),
        lambda: unshortcut.evaluate(fitted, named, fail_over="false_positive_rate=0.5"),
        lambda: unshortcut.evaluate(named, predictions="x0"),
        lambda: unshortcut.evaluate(theirs, named, threshold=0.3, classes=["covid", "other"]),
    ):
        with pytest.raises(UnshortcutError, match="--positive covid or --positive other"):
            guess()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnshortcutWarning)
        unshortcut.fit(TABLE, drop="site", threshold="sensitivity=0.9")
        told = unshortcut.fit(named, drop="site", threshold="sensitivity=0.9", positive="covid")
        assert unshortcut.evaluate(told, named, fail_under="sensitivity=0.5").positive == "covid"


def test_a_series_of_predictions_is_matched_by_index():
    answers = TEST["label"].sample(frac=1, random_state=0)
    assert unshortcut.evaluate(TEST, predictions=answers)["accuracy"] == 1
