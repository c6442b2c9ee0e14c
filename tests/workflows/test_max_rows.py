"""`fit --max-rows`: which rows are encoded, and that nothing reported leans towards the sample."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unshortcut
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
QUICK = {"method": "balanced", "alpha": 1e-4, "head": "linear"}


def rows(sizes=(1400, 40, 30, 530), seed=0):
    """Groups of these sizes by label and site. The site moves x1, and the label x0."""
    label, site = np.repeat([0, 0, 1, 1], sizes), np.repeat([0, 1, 0, 1], sizes)
    x0, x1 = np.random.default_rng(seed).normal([label, 3 * site])
    return pd.DataFrame({"x0": x0, "x1": x1, "label": label, "site": site})


def encoded(table, **told):
    """The model, and a mask of the rows that reached the encoder when each row is a text."""
    seen = set()

    def encoder(texts):
        seen.update(numbers := [int(text.split()[1]) for text in texts])
        return table.loc[numbers, ["x0", "x1"]].to_numpy()

    texts = table.assign(text=[f"row {number}" for number in table.index])
    model = unshortcut.fit(texts, input="text", encoder=encoder, **QUICK | told)
    return model, table.index.isin(seen)


def test_small_groups_are_whole_and_no_other_row_is_encoded():
    table = rows()
    model, seen = encoded(table, attribute="site", max_rows=400)
    assert table[seen].groupby(["label", "site"]).size().tolist() == [165, 40, 30, 165]
    assert model.card["rows"]["trained_on"] == 400 and model.card["rows"]["passed_over"] == 1600
    assert model.card["class_shares"] == {"0": 0.72, "1": 0.28}
    assert "(0, site=0: 165 of 1,400)" in str(model) and "(1, site=0: all 30)" in str(model)


@pytest.mark.parametrize("told", [{"drop": "site"}, {"attribute": "site", "no_attribute": True}])
def test_without_an_attribute_the_groups_are_the_classes(told):
    table = rows((1400, 40, 3, 57))
    _, seen = encoded(table, max_rows=200, **told)
    assert table[seen].groupby("label").size().tolist() == [140, 60]
    assert seen[(table.label == 0) & (table.site == 1)].sum() < 15


def test_the_draw_follows_the_seed_and_not_the_order_of_rows():
    table = rows()
    shuffled = table.sample(frac=1, random_state=0)
    first, again, other = (
        set(each.index[encoded(each, attribute="site", max_rows=200, seed=seed)[1]])
        for each, seed in ((table, 0), (shuffled, 0), (table, 1))
    )
    assert first == again != other


def test_a_limit_above_the_rows_changes_nothing():
    table = rows((100, 20, 20, 60))
    limited, whole = (unshortcut.fit(table, attribute="site", max_rows=n) for n in (200, None))
    assert limited.card == whole.card
    assert (limited.predict_proba(table) == whole.predict_proba(table)).all()


def test_the_plain_model_stands_for_the_data_as_they_came():
    table = rows((4500, 75, 50, 375))
    model = unshortcut.fit(table, attribute="site", max_rows=600, **QUICK | {"method": "plain"})
    X = table[["x0", "x1"]]
    expected = LogisticRegression().fit(X, table.label).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.015


def test_units_and_pairs_stay_whole_and_rare_pairs_all_stay():
    table = rows()
    table["patient"] = np.random.default_rng(0).permutation(len(table)) // 4
    _, seen = encoded(table, attribute="site", unit="patient", max_rows=800)
    assert 750 < seen.sum() <= 800 and (table[seen].groupby("patient").size() == 4).all()
    assert seen[table.label != table.site].all()
    table = table.drop(columns="patient")
    table["pair"] = np.where(table.index < 40, table.index // 2, np.nan)
    table.loc[1:20:2, "label"] = None
    assert encoded(table, pair_id="pair", method="grit", rank=1, max_rows=200)[1][:40].all()


def test_validation_rows_get_a_fifth_and_test_rows_are_never_thinned():
    table = rows()
    table["split"] = np.resize(["train", "train", "val", "test"], len(table))
    model, seen = encoded(table, attribute="site", max_rows=300)
    assert table[seen].split.value_counts().to_dict() == pytest.approx(
        {"train": 240, "val": 60}, abs=2
    )
    assert model.card["rows"]["test"] == 500
    for told, n_tested in (({"holdout": 0.25}, 500), ({"cross_validate": 2}, 2000)):
        model = unshortcut.fit(rows(), attribute="site", max_rows=300, **QUICK, **told)
        assert model.card["holdout"]["n"] == n_tested and model.card["rows"]["trained_on"] <= 300


def test_rows_that_were_passed_over_are_no_test():
    model = unshortcut.fit(rows(), attribute="site", max_rows=300, **QUICK)
    with pytest.raises(UnshortcutError, match="none is left"):
        unshortcut.evaluate(model, rows())


def test_a_threshold_holds_for_rows_as_they_came():
    table, new = (rows((3000, 300, 500, 5000), seed) for seed in (0, 1))
    told = {"method": "plain", "threshold": "sensitivity=0.8", "max_rows": 2000}
    model = unshortcut.fit(table, attribute="site", **QUICK | told)
    assert model.predict(new[new.label == 1]).mean() == pytest.approx(0.8, abs=0.05)


def test_a_regression_keeps_a_small_site_and_its_intervals_their_level():
    def noisier_at_one_site(seed):
        table = rows((9700, 300, 0, 0), seed)
        noise = np.random.default_rng(seed + 2).normal(0, 1 + 4 * table.site)
        return table.assign(label=table.x0 + noise)

    model = unshortcut.fit(
        noisier_at_one_site(0), attribute="site", task="regression", max_rows=1000, **QUICK
    )
    new = noisier_at_one_site(1)
    answers = unshortcut.predict(model, new, check=True)
    assert "(site=1: all 300)" in str(model)
    assert new.label.between(answers.lower, answers.upper).mean() == pytest.approx(0.95, abs=0.025)


def test_several_labels_keep_the_rare_one_and_a_rule_divides_the_rows():
    table = rows().assign(rare=lambda table: (table.index % 100 == 0) * 1)
    table.loc[5:24, "x1"] = np.nan
    told = {"label": ["label", "rare"], "task": "multilabel", "threshold": "sensitivity=0.9"}
    assert encoded(table.fillna(0), max_rows=200, **told)[1][table.rare == 1].all()
    model = unshortcut.fit(table, attribute="missing:x1", max_rows=200, **QUICK)
    assert ": all 20)" in str(model)


def test_a_limit_that_cannot_be_kept_is_explained():
    for wrong in (0, -5, 0.5):
        with pytest.raises(UnshortcutError, match="--max-rows"):
            unshortcut.fit(rows(), max_rows=wrong)
    with pytest.warns(UnshortcutWarning, match="--max-rows 50 became"):
        unshortcut.fit(
            rows().assign(ward=np.arange(2000) // 100), unit="ward", max_rows=50, **QUICK
        )
