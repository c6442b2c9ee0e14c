"""Which rows are the same row: in folds, holdouts, intervals, `evaluate` and the audit."""

import warnings

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.problems import shortcut_table
from tests.tables import KINDS, draw_table
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
QUICK = {"alpha": 0.001}


def table(kind, n_rows, n_columns, seed=0):
    return draw_table(kind, n_rows, n_columns, np.random.default_rng(seed))


@pytest.mark.parametrize("n_columns", [2, 14, 60])
@pytest.mark.parametrize("kind", KINDS)
def test_the_holdout_is_the_share_asked_for_and_new_rows_all_count(kind, n_columns):
    rows = table(kind, 400, n_columns)
    model = unshortcut.fit(rows, holdout=0.3, **QUICK)
    assert model.card["holdout"]["n"] == 120
    again = unshortcut.evaluate(model, rows.sample(frac=1, random_state=0))
    assert (again["n"], again["groups"]) == (120, model.card["holdout"]["groups"])
    assert unshortcut.evaluate(model, table(kind, 400, n_columns, seed=1))["n"] == 400


@pytest.mark.parametrize(
    ("kind", "n_columns"), [("measured", 2), ("rounded", 14), ("categories", 20), ("yes/no", 60)]
)
def test_real_copies_of_training_rows_are_left_out(kind, n_columns):
    rows, new = (table(kind, 200, n_columns, seed) for seed in (0, 1))
    model = unshortcut.fit(rows, **QUICK)
    assert unshortcut.evaluate(model, pd.concat([new, rows[:40]]))["n"] == 200
    with pytest.raises(UnshortcutError, match="trained on all 1 "):
        unshortcut.evaluate(model, rows[:1])


@pytest.mark.parametrize("copies", [3, 6])
def test_copies_give_the_fit_and_the_intervals_of_one_copy(copies):
    rows, new = table("measured", 100, 30), table("measured", 100, 30, seed=1)
    one, many = (unshortcut.fit(pd.concat([rows] * times)) for times in (1, copies))
    assert many.card["settings"] == one.card["settings"]
    np.testing.assert_allclose(many.predict_proba(new), one.predict_proba(new), atol=1e-4)
    once, repeated = (unshortcut.evaluate(one, pd.concat([new] * times)) for times in (1, copies))
    for key in ("interval", "auroc_interval", "sensitivity_interval"):
        assert repeated[key] == pytest.approx(once[key])


def test_the_holdout_is_found_among_equal_rows_that_differ_in_their_attribute():
    rng = np.random.default_rng(0)
    rows = table("categories", 1000, 3).assign(site=rng.choice(["north", "south"], 1000))
    model = unshortcut.fit(rows, attribute="site", holdout=0.2, method="balanced", **QUICK)
    with_answers = rows.assign(today=rng.choice(["yes", "no"], 1000))[::-1]
    result = unshortcut.evaluate(model, with_answers, predictions="today")
    assert (result["n"], result["groups"]) == (200, model.card["holdout"]["groups"])
    assert unshortcut.evaluate(model, rows, keep_seen=True)["n"] == 1000


def test_the_training_file_is_refused_however_few_its_distinct_rows():
    rows = table("categories", 600, 3)
    with pytest.raises(UnshortcutError, match="trained on all 600"):
        unshortcut.evaluate(unshortcut.fit(rows, **QUICK), rows)


def test_a_holdout_beside_validation_rows_is_what_evaluate_scores():
    rows = table("yes/no", 500, 5).assign(split=["train"] * 400 + ["val"] * 100)
    model = unshortcut.fit(rows, holdout=0.25, **QUICK)
    assert unshortcut.evaluate(model, rows)["groups"] == model.card["holdout"]["groups"]


@pytest.mark.parametrize(("kind", "are_copies"), [("measured", True), ("yes/no", False)])
def test_a_split_column_is_obeyed_and_only_real_copies_are_left_out(kind, are_copies):
    rows = table(kind, 300, 6)
    rows = pd.concat([rows, rows[:20]]).assign(split=["train"] * 200 + ["test"] * 120)
    result = unshortcut.evaluate(unshortcut.fit(rows, **QUICK), rows)
    assert result["n"] == 120 - 20 * are_copies and ("as_given" in result) == are_copies
    trouble = unshortcut.audit(rows)["trouble"]
    assert trouble == ["Inputs that are in more than one split: 20."] * are_copies


def test_equal_rows_with_different_labels_are_cases_of_their_own():
    rng = np.random.default_rng(0)
    shops = pd.DataFrame(rng.normal(size=(30, 5)), columns=list("abcde"))
    rows, new = (
        shops.sample(600, replace=True, random_state=seed).assign(label=rng.integers(2, size=600))
        for seed in (0, 1)
    )
    assert unshortcut.evaluate(unshortcut.fit(rows, **QUICK), new)["n"] == 600


@pytest.mark.parametrize("test_rows", [{"holdout": 0.3}, {"cross_validate": 2}], ids=list)
def test_what_the_fit_is_told_does_not_change_the_test_rows(test_rows):
    rows = shortcut_table()[:600].drop(columns="split")

    def plain_figures(**told):
        return unshortcut.fit(rows, **told, **test_rows).card["holdout"]["plain"]["auroc"]

    assert plain_figures(attribute="site") == plain_figures(drop="site", method="balanced")
    assert plain_figures(drop="site") != plain_figures(drop="site", seed=1)


def test_the_attribute_may_be_an_input_of_one_fit_and_the_test_rows_stay():
    rows = shortcut_table().drop(columns="split")
    sizes = [
        [group["n"] for group in unshortcut.evaluate(model, rows, attribute="site")["groups"]]
        for model in (unshortcut.fit(rows, holdout=0.3, attribute=a) for a in ("site", None))
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("seed", range(3))
def test_uneven_units_still_give_the_share_asked_for(seed):
    sizes = np.ceil(np.random.default_rng(seed).lognormal(2, 1, 30)).astype(int)
    rows = table("measured", sizes.sum(), 4).assign(patient=np.arange(30).repeat(sizes))
    model = unshortcut.fit(rows, unit="patient", holdout=0.3, seed=seed, **QUICK)
    assert model.card["holdout"]["n"] / len(rows) == pytest.approx(0.3, abs=0.01)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*from units that the model", UnshortcutWarning)
        unshortcut.evaluate(model, rows)


def test_the_symptoms_table(shared):
    model = unshortcut.fit(shared.parent / "faults" / "symptoms_train.csv")
    result = unshortcut.evaluate(model, shared.parent / "faults" / "symptoms_new.csv")
    assert result["n"] == 2000
    assert result["worst_group_accuracy"] == pytest.approx(0.843, abs=0.01)


def test_new_subjects_who_are_like_old_ones_all_count():
    """Two people of one age and sex agree in every visit, which looks like a shared file."""

    def people(seed, n, first):
        rng, who = np.random.default_rng(seed), np.arange(n).repeat(5)
        own = {"age": rng.integers(15, 65, n), "sex": rng.integers(2, size=n)}
        own["arm"] = rng.integers(4, size=n)
        rows = pd.DataFrame({name: values[who] for name, values in own.items()})
        label = rng.integers(2, size=len(who))
        return rows.assign(month=np.tile(range(5), n), patient_id=first + who, label=label)

    old = people(0, 60, 0)
    model = unshortcut.fit(old, **QUICK)
    assert [unshortcut.evaluate(model, people(seed, 30, 100))["n"] for seed in (4, 8)] == [150] * 2
    with pytest.raises(UnshortcutError, match="trained on all"):
        unshortcut.evaluate(model, old.assign(patient_id=old["patient_id"] + 100))


def test_many_rows_of_few_subjects_are_said_to_be_worth_few():
    rows = table("measured", 400, 4).assign(patient_id=np.arange(400) // 40)
    tested = unshortcut.fit(rows, holdout=0.2, method="balanced", **QUICK).card["holdout"]
    assert "worth about 2 independent ones" in str(tested)
    figures = tested["comparison"]["figures"]
    assert all(
        abs(end) <= 1 for key in figures.keys() - {"auroc"} for end in figures[key]["interval"]
    )
