import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import unshortcut
from tests.problems import shortcut_table
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table()
TEST = TABLE[TABLE["split"] == "test"]


@pytest.fixture(scope="module")
def model():
    return unshortcut.fit(TABLE, attribute="site")


def test_figures_equal_those_computed_from_predictions(model):
    result = unshortcut.evaluate(model, TABLE)
    answers = TEST.assign(
        right=model.predict(TEST) == TEST["label"], p=model.predict_proba(TEST)[:, 1]
    )
    groups = answers.groupby(["label", "site"])["right"]
    assert [group["n"] for group in result["groups"]] == groups.size().tolist()
    assert [group["accuracy"] for group in result["groups"]] == pytest.approx(
        groups.mean().tolist()
    )
    assert result.accuracy == pytest.approx(answers["right"].mean())
    assert result.worst_group_accuracy == pytest.approx(groups.mean().min())
    assert result.mean_group_accuracy == pytest.approx(groups.mean().mean())
    for found, (_, rows) in zip(result["by_attribute"], answers.groupby("site"), strict=True):
        assert found["auroc"] == pytest.approx(metrics.roc_auc_score(rows["label"], rows["p"]))
        assert found["sensitivity"] == pytest.approx(rows["right"][rows["label"] == "yes"].mean())
        assert found["false_positive_rate"] == pytest.approx(
            1 - rows["right"][rows["label"] == "no"].mean()
        )
    assert result.verdict == "better"
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_the_stored_plain_model_is_the_fit_without_the_hint_at_the_same_balance(model):
    untold = unshortcut.fit(TABLE, attribute="site", no_attribute=True, method="balanced")
    alone = unshortcut.evaluate(untold, TABLE)
    assert unshortcut.evaluate(model, TABLE)["plain"]["groups"] == alone["groups"]


def test_small_and_unknown_groups_are_shown_but_set_no_headline(model):
    odd = TEST.iloc[:18].assign(site=["east"] * 3 + [None] * 15, label="no", x0=-9.0, x1=9.0)
    with pytest.warns(UnshortcutWarning, match="leave out.*site=east: 3"):
        result = unshortcut.evaluate(model, pd.concat([TEST.iloc[18:], odd]))
    aside = {group["name"]: group for group in result["groups"] if not group["judged"]}
    assert {name: group["n"] for name, group in aside.items()} == {
        "label=no, site=east": 3,
        "label=no, site=unknown": 15,
    }
    assert aside["label=no, site=east"]["interval"] == pytest.approx([0, 0.5615], abs=1e-3)
    assert result["worst_group_accuracy"] > 0.7


def test_each_attribute_has_groups_of_its_own(model):
    table = TEST.assign(shift=np.arange(len(TEST)) % 3)
    assert len(unshortcut.evaluate(model, table, attribute=["site", "shift"])["groups"]) == 4 + 6


def test_units_widen_the_intervals(model):
    repeated = TEST.assign(patient=np.arange(len(TEST))).loc[TEST.index.repeat(6)]
    repeated["x0"] += np.linspace(0, 1e-2, len(repeated))  # several visits, not copies
    rows, units = (
        np.diff(unshortcut.evaluate(model, repeated, random_split=flag)["interval"])[0]
        for flag in (True, False)
    )
    assert units == pytest.approx(rows * np.sqrt(6), rel=0.1)


def test_training_rows_alone_are_refused_unless_kept(model):
    seen = TABLE[:100].drop(columns="split")
    with pytest.raises(UnshortcutError, match="trained on all 100"):
        unshortcut.evaluate(model, seen)
    assert "too good" in unshortcut.evaluate(model, seen, keep_seen=True)["notes"][1]


def test_equal_rows_of_a_table_with_few_distinct_rows_are_no_copies():
    table = TABLE.assign(x=(TABLE["x1"] > 1.2) * 1)[["x", "label", "split"]]
    fitted = unshortcut.fit(table)
    assert unshortcut.evaluate(fitted, table)["n"] == len(TEST)
    agreement = np.mean((table["x"] == 1)[:600] == (table["label"] == "yes")[:600])
    assert fitted.card["diagnostics"]["held_out_accuracy"] == pytest.approx(agreement)


def test_other_rows_of_a_training_unit_are_left_out():
    table = TABLE.assign(patient=TABLE.index // 3)
    fitted = unshortcut.fit(table, attribute="site", unit="patient")
    visits = table.drop(columns="split").round(1)
    result = unshortcut.evaluate(fitted, visits)
    assert (result["n"], result["as_given"]["n"]) == (len(TEST), len(TABLE))
    assert unshortcut.evaluate(fitted, visits, random_split=True)["n"] == len(TABLE)


def test_an_unknown_label_is_named(model):
    with pytest.raises(UnshortcutError, match="maybe"):
        unshortcut.evaluate(model, TEST.replace({"label": {"yes": "maybe"}}))


def test_the_users_own_scores_need_no_model_and_no_inputs():
    table = TEST[["label", "site"]].assign(risk=1 / (1 + np.exp(3 - TEST["x3"])))
    result = unshortcut.evaluate(table, predictions="risk", attribute="site")
    assert result["auroc"] == pytest.approx(metrics.roc_auc_score(table["label"], table["risk"]))
    assert result["accuracy"] == pytest.approx(
        np.mean((table["risk"] >= 0.5) == (table["label"] == "yes"))
    )
    inverse = unshortcut.evaluate(table, predictions="risk", positive="no")
    assert inverse["auroc"] == pytest.approx(1 - result["auroc"])


def test_the_users_own_labels_are_compared_with_the_model_row_by_row(model):
    table = TEST.assign(today=np.where(TEST["site"] == "south", " YES", "no"))
    result = unshortcut.evaluate(model, table, predictions="today")
    assert result["predictions"]["worst_group_accuracy"] == 0
    assert result["predictions"]["comparison"]["verdict"] == "better"
    same = unshortcut.evaluate(model, TEST, predictions=model.predict(TEST))
    assert same["predictions"]["comparison"]["verdict"] == "not shown"


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("todya", "Did you mean 'today'"),
        ("gaps", "missing or infinite in 1 rows"),
        ("x0", "as an input"),
    ],
)
def test_bad_predictions_are_explained(model, column, message):
    table = TEST.assign(today="no", gaps=[None] + ["no"] * (len(TEST) - 1))
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.evaluate(model, table, predictions=column)


def test_one_answer_for_every_row_is_said():
    with pytest.warns(UnshortcutWarning, match="predicts one class, no"):
        assert "predicts one class" in str(
            unshortcut.evaluate(TEST.assign(today="no"), predictions="today")
        )


@pytest.mark.parametrize("targets", [["t0"], ["t0", "t1"]])
def test_regression_figures_equal_scikit_learn(targets):
    table = (
        TABLE.drop(columns="label")
        .assign(**{name: TABLE["x0"] * (at + 1) + TABLE["x6"] for at, name in enumerate(targets)})
        .drop(columns="x6")
    )
    fitted = unshortcut.fit(table, label=targets, task="regression", attribute="site")
    result, south = (
        unshortcut.evaluate(fitted, table),
        table[(table["split"] == "test") & (table["site"] == "south")],
    )
    predicted = fitted.predict(south).reshape(len(south), -1)[:, -1]
    group = result.get("targets", {"t0": result})[targets[-1]]["groups"][1]
    assert group["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(south[targets[-1]], predicted)
    )
    assert group["r2"] == pytest.approx(metrics.r2_score(south[targets[-1]], predicted))
    assert group["bias"] == pytest.approx(np.mean(predicted - south[targets[-1]]))
    assert "RMSE" in str(result) and unshortcut.predict(fitted, south).shape[1] == 1 + len(targets)
