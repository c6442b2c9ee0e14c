import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unshortcut
from unshortcut import UnshortcutError, UnshortcutWarning


def patients(n=300, seed=0, agreement=0.9):
    """`scan` is mostly filled for the ill, and `dose` falls into two clusters."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    scanned = np.where(rng.random(n) < agreement, y, 1 - y) == 1
    return pd.DataFrame(
        {
            "signal": y + rng.normal(0, 0.6, n),
            "scan": np.where(scanned, rng.normal(size=n), np.nan),
            "dose": np.where(rng.random(n) < 0.3, 100, 10) + rng.normal(size=n),
            "label": y,
        }
    )


def group_sizes(result):
    return pd.DataFrame(result["groups"]).groupby("value")["n"].sum().to_dict()


def attribute_of(data, rule, **keywords):
    return unshortcut.embed(data, attribute=rule, **keywords)["attribute"]


def bins(values):
    table = pd.DataFrame({"x": values, "other": 0.5})
    with warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        return attribute_of(table, "bins:x", keep="x")


def test_a_rule_fits_the_model_that_the_same_column_would():
    table = patients()
    by_rule = unshortcut.fit(table, attribute="missing:scan")
    column = table.assign(gap=np.where(table.scan.isna(), "empty", "filled"))
    by_column = unshortcut.fit(column, attribute="gap")
    new = patients(seed=1)
    np.testing.assert_allclose(by_rule.predict_proba(new), by_column.predict_proba(new), atol=0.05)
    with pytest.raises(UnshortcutError, match="'scan'"):
        by_rule.predict(new.drop(columns="scan"))


def test_a_saved_model_groups_new_rows_by_the_edges_of_its_fit(tmp_path):
    unshortcut.fit(patients(), attribute="bins:dose", output=tmp_path / "m")
    new = patients(seed=1).assign(dose=np.r_[np.linspace(0, 20, 280), np.linspace(90, 99, 20)])
    sizes = group_sizes(unshortcut.evaluate(tmp_path / "m", new))
    assert sizes == {"under 60": 280, "60 or more": 20}


def test_test_rows_do_not_move_the_edges():
    table = patients().assign(split="train")
    far = patients(seed=1).assign(split="test", dose=1e6)
    both = attribute_of(pd.concat([table, far], ignore_index=True), "bins:dose")
    assert list(both[:300]) == list(attribute_of(table, "bins:dose"))


def test_a_holdout_keeps_its_rows_under_a_rule():
    plain, ruled = (
        unshortcut.fit(patients(), holdout=0.3, attribute=rule, method="balanced").card["holdout"]
        for rule in (None, "bins:dose")
    )
    assert ruled["plain"]["auroc"] == pytest.approx(plain["plain"]["auroc"], abs=0.002)
    assert ruled["plain"]["accuracy"] == plain["plain"]["accuracy"]


def test_a_column_of_the_same_name_wins():
    table = patients().assign(**{"missing:scan": ["a", "b", "c"] * 100})
    assert set(attribute_of(table, "missing:scan")) == {"a", "b", "c"}


def test_predict_needs_nothing_that_the_rule_read():
    table = patients().assign(note=["seen", None, None] * 100)
    model = unshortcut.fit(table, attribute="missing:note", drop="note")
    assert len(model.predict(patients(seed=1))) == 300
    with pytest.warns(UnshortcutWarning, match="'note'"):
        assert unshortcut.evaluate(model, patients(seed=1))["accuracy"] > 0.7


def test_each_value_can_be_left_out():
    table = patients().assign(band=lambda t: np.where(t.dose > 50, "high", "low"))
    by_rule, by_column = (
        unshortcut.compare(table, leave_one_out=name, drop=drop, methods="plain", seeds=1)
        for name, drop in (("bins:dose", ["dose", "band"]), ("band", "dose"))
    )
    assert by_rule["methods"][0]["accuracy"] == by_column["methods"][0]["accuracy"] > 0.7


def test_given_answers_are_grouped_by_a_rule():
    table = patients().assign(answer=lambda t: t.scan.notna().astype(int))
    result = unshortcut.evaluate(table, predictions="answer", attribute="missing:scan")
    assert result["worst_group_accuracy"] == 0
    assert group_sizes(result)["empty"] == table.scan.isna().sum()


@pytest.mark.parametrize(
    "rule, message",
    [
        ("misssing:scan", "'missing:'"),
        ("12:30", "bins:COL"),
        ("missing:scna", "'scan'"),
        ("bins:", "bins:COL"),
        ("bins:label", "the label"),
        ("file:aspcet", "'aspect'"),
        ("file:aspect", "not images"),
        ("shows:a lake", "not images"),
        ("mentions:nowhere.txt", "no file.*nowhere.txt"),
    ],
)
def test_a_wrong_rule_is_explained(rule, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.fit(patients(), attribute=rule)


def test_a_rule_that_tells_no_rows_apart_is_reported():
    with pytest.warns(UnshortcutWarning, match=r"missing:dose.*same"):
        attribute_of(patients(), "missing:dose")


def text_features(texts):
    return np.array([[len(text), text.count("good"), text.count("e")] for text in texts], float)


def test_mentions_finds_whole_terms_and_outlives_its_file(tmp_path):
    terms = tmp_path / "terms.txt"
    terms.write_text("# people\nhe, she\nNew York, (nothing)\n")
    texts = ["SHE said so", "the shed", "in new\n york", "she and he", "nothing (nothing)"]
    table = pd.DataFrame({"text": texts})
    found = attribute_of(table, f"mentions:{terms}", input="text", encoder=text_features)
    assert list(found) == ["she", "(none)", "New York", "he", "(none)"]

    def reviews(start):
        rows = [(f"{who} was {how} {n}", how) for who in ("he", "it") for how in ("good", "bad")
                for n in range(start, start + 10)]  # fmt: skip
        return pd.DataFrame(rows, columns=["text", "label"])

    settings = {"input": "text", "attribute": f"mentions:{terms}", "encoder": text_features}
    with pytest.raises(UnshortcutError, match="input"):
        unshortcut.fit(reviews(0), output=terms, **settings)
    model = unshortcut.fit(reviews(0), **settings)
    terms.unlink()
    assert group_sizes(unshortcut.evaluate(model, reviews(10))) == {"(none)": 20, "he": 20}


def test_length_splits_short_texts_from_long():
    table = pd.DataFrame({"text": ["a" * n for n in (8, 9, 10, 11, 400, 500, 700)]})
    found = attribute_of(table, "length:text", input="text", encoder=text_features)
    assert list(found) == ["under 200 characters"] * 4 + ["200 characters or more"] * 3


def test_a_function_is_an_attribute_and_is_asked_for_again(tmp_path):
    def high_dose(row):
        return bool(row["dose"] > 50)

    model = unshortcut.fit(patients(), attribute=high_dose, output=tmp_path / "m")
    new = patients(seed=1)
    expected = {"False": (new.dose <= 50).sum(), "True": (new.dose > 50).sum()}
    assert group_sizes(unshortcut.evaluate(model, new)) == expected
    assert group_sizes(unshortcut.evaluate(tmp_path / "m", new, attribute=high_dose)) == expected
    with pytest.warns(UnshortcutWarning, match="function:high_dose"):
        unshortcut.evaluate(tmp_path / "m", new)


def test_two_lambdas_are_two_attributes():
    rules = [lambda row: row["dose"], lambda row: bool(row["signal"] > 0.5)]
    groups = unshortcut.fit(patients(), attribute=rules, holdout=0.3).card["holdout"]["groups"]
    assert len({group["attribute"] for group in groups}) == 2


@pytest.mark.parametrize("centres", [(0, 10), (0, 10, 20), (0, 8, 30, 38)])
def test_bins_follow_clusters(centres):
    cluster = np.arange(400) % len(centres)
    values = np.array(centres)[cluster] + np.random.default_rng(0).normal(0, 0.5, 400)
    names = bins(values)
    assert len(set(zip(cluster, names, strict=True))) == len(set(names)) == len(centres)


def test_a_bell_with_an_outlier_falls_into_thirds():
    values = np.r_[np.random.default_rng(0).normal(size=299), 1e6]
    assert list(pd.Series(bins(values)).value_counts()) == [100] * 3


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=30))
def test_no_bin_is_empty_and_row_order_is_nothing(values):
    names = bins(values := [*values, 0.0])
    assert list(names) == list(bins(values[::-1])[::-1])
    filled = set(names) - {"empty"}
    edges = {edge for name in filled for edge in re.findall(r"-?[\d.]+", name)}
    assert len(filled) == len(edges) + 1 <= 4
