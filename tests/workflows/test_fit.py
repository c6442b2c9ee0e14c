"""`fit` and the promises that make its figures honest."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import unshortcut
from tests.problems import (
    mean_pixels,
    shortcut_arrays,
    shortcut_pairs,
    shortcut_table,
    tinted_digits,
)
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table()
FEATURES = [name for name in TABLE if name.startswith("x")]
IS_TEST = TABLE["split"] == "test"


def pair_frames(table=TABLE):
    return tuple(
        pd.DataFrame(side, columns=FEATURES) for side in shortcut_pairs(table[FEATURES].to_numpy())
    )


@pytest.mark.parametrize(
    "told",
    [{}, {"method": "fsr"}, {"pairs": pair_frames()}],
    ids=list,
)
def test_nothing_is_learnt_from_test_rows(told):
    spoilt = TABLE.copy()
    spoilt.loc[IS_TEST, FEATURES] *= -100
    spoilt.loc[IS_TEST, ["label", "site"]] = "maybe", "east"
    clean, other = (unshortcut.fit(table, attribute="site", **told) for table in (TABLE, spoilt))
    np.testing.assert_allclose(
        other.predict_proba(TABLE)[:, 1:], clean.predict_proba(TABLE), atol=1e-12
    )
    assert (other.predict(TABLE) == clean.predict(TABLE)).all()


def test_validation_rows_only_choose_settings_unless_asked():
    table = TABLE.replace({"split": {"test": "val"}})
    kept, used = (
        unshortcut.fit(table, attribute="site", method="balanced", alpha=0.01, train_on_val=on)
        for on in (False, True)
    )
    alone = unshortcut.fit(TABLE, attribute="site", method="balanced", alpha=0.01)
    np.testing.assert_allclose(kept.predict_proba(TABLE), alone.predict_proba(TABLE), atol=1e-7)
    assert np.abs(used.predict_proba(TABLE) - alone.predict_proba(TABLE)).max() > 0.01
    assert (kept.card["trained_on_validation"], used.card["trained_on_validation"]) == (False, True)
    assert "only chose settings" in str(kept) and "were trained on" in str(used)


def test_with_no_hint_it_is_the_plain_model_and_points_to_audit():
    model = unshortcut.fit(TABLE, attribute="site", no_attribute=True)
    assert model.card["method"] == "plain" and "unshortcut audit" in str(model)
    assert len(unshortcut.evaluate(model, TABLE)["groups"]) == 4


def test_balancing_is_declared_with_the_real_shares():
    model = unshortcut.fit(TABLE, attribute="site")
    assert model.card["balanced_answers"] and not model.card["balanced"]
    assert "classes were equally common" in str(model)
    assert model.card["class_shares"]["yes"] == pytest.approx(
        (TABLE["label"][~IS_TEST] == "yes").mean()
    )


def test_row_and_column_order_change_nothing():
    shuffled = TABLE.sample(frac=1, random_state=0)[TABLE.columns[::-1]]
    first, second = (
        unshortcut.fit(table.drop(columns="split"), attribute="site", holdout=0.2)
        for table in (TABLE, shuffled)
    )
    np.testing.assert_allclose(first.predict_proba(TABLE), second.predict_proba(TABLE), atol=1e-6)


def test_a_holdout_takes_whole_units_and_evaluate_finds_it_again():
    table = TABLE.drop(columns="split").assign(patient=np.arange(len(TABLE)) // 5)
    model = unshortcut.fit(table, attribute="site", unit="patient", holdout=0.2)
    result = unshortcut.evaluate(model, table)
    assert result["n"] == model.card["holdout"]["n"] == 180
    assert result["accuracy"] == model.card["holdout"]["accuracy"]
    assert any("720 rows" in note for note in result["notes"])


def test_units_keep_cross_validation_honest():
    rng = np.random.default_rng(0)
    patient = np.arange(40).repeat(5)
    arrays = {
        "X": rng.normal(size=(40, 60))[patient] + 0.1 * rng.normal(size=(200, 60)),
        "y": patient % 2,
    }
    leaky, honest = (
        unshortcut.fit(data, random_split=True).card["diagnostics"]["held_out_accuracy"]
        for data in (arrays, arrays | {"unit": patient})
    )
    assert leaky > 0.95 and honest < 0.7


def test_pairs_that_hold_test_rows_are_left_out():
    mixed = [
        pd.concat(sides) for sides in zip(pair_frames(), pair_frames(TABLE[IS_TEST]), strict=True)
    ]
    assert unshortcut.fit(TABLE, drop="site", pairs=mixed).card["diagnostics"]["n_pairs"] == 40
    with pytest.raises(UnshortcutError, match=r"Every pair.*test row"):
        unshortcut.fit(TABLE, drop="site", pairs=pair_frames(TABLE[IS_TEST]))


def test_pair_id_pairs_rows_of_the_data_even_unlabelled_ones():
    sides = [side.assign(sample=np.arange(40), split="train") for side in pair_frames()]
    model = unshortcut.fit(pd.concat([TABLE[40:], *sides]), drop="site", pair_id="sample")
    assert model.card["diagnostics"]["n_pairs"] == 40
    assert unshortcut.evaluate(model, TABLE, attribute="site")["verdict"] == "better"


def test_two_tables_are_joined_on_an_id_that_the_data_lacks():
    a, b = (side.assign(sample=np.arange(40)) for side in pair_frames())
    joined = unshortcut.fit(TABLE, drop="site", pairs=(a, b[::-1]), pair_id="sample")
    by_row = unshortcut.fit(TABLE, drop="site", pairs=pair_frames())
    np.testing.assert_allclose(joined.predict_proba(TABLE), by_row.predict_proba(TABLE))


def test_pairs_of_rows_with_different_labels_are_refused():
    X, y, _ = shortcut_arrays(100)
    with pytest.raises(UnshortcutError, match="different labels"):
        unshortcut.fit({"X": X, "y": y}, pairs=(X[y == 0][:9], X[y == 1][:9]))


def test_a_function_is_an_edit_and_an_encoder(tmp_path):
    for index, (image, label) in enumerate(zip(*tinted_digits(500), strict=True)):
        (folder := tmp_path / ("low", "high")[label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")

    def swap_red_and_blue(image):
        return Image.merge("RGB", image.split()[::-1])

    images, y = tinted_digits(600, 0.5, start=500)
    test, truth = [*map(Image.fromarray, images)], np.array(["low", "high"])[y]
    plain = unshortcut.fit(tmp_path, encoder=mean_pixels)
    robust = unshortcut.fit(
        tmp_path,
        encoder=mean_pixels,
        ignore=[swap_red_and_blue, ImageOps.grayscale],
        contact_sheet=tmp_path / "sheet.png",
    )
    assert np.mean(robust.predict(test) == truth) > np.mean(plain.predict(test) == truth) + 0.1
    assert Image.open(tmp_path / "sheet.png").width > 100
    robust.save(tmp_path / "m")
    assert (
        unshortcut.load(tmp_path / "m", encoder=mean_pixels).predict(test) == robust.predict(test)
    ).all()


def test_a_threshold_holds_its_sensitivity_on_new_units_at_three_percent_positives():
    def patients(n, seed):
        rng = np.random.default_rng(seed)
        unit = np.arange(n).repeat(3)
        ill = rng.random(n) < 0.03
        site = ill ^ (rng.random(n) < (0.5 if seed else 0.15))
        X = np.c_[2.5 * ill, 4 * site] + rng.normal(size=(n, 2))
        X = X[unit] + 0.3 * rng.normal(size=(3 * n, 2))
        return {
            "X": X,
            "y": np.array(["well", "ill"])[ill[unit] * 1],
            "attribute": site[unit],
            "unit": unit,
        }

    model = unshortcut.fit(patients(3000, 0), positive="ill", threshold="sensitivity=0.9")
    result = unshortcut.evaluate(model, patients(6000, 1))
    assert result["positive"] == "ill"
    assert result["sensitivity"] == pytest.approx(0.9, abs=0.06)
    equal = result["comparison"]["at_equal_sensitivity"]
    assert equal["false_positive_rate"] < equal["other_false_positive_rate"] - 0.05
    assert "At equal sensitivity" in str(result)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"label": "lable"}, "Did you mean 'label'"),
        ({"method": "grit"}, "needs pairs"),
        ({"method": "plain", "pairs": pair_frames()}, "does not use pairs"),
        ({"rank": 3}, "--rank.*pairs"),
        ({"epochs": 3}, "only applies with --finetune"),
        ({"holdout": 0.2}, "already has test rows"),
        ({"threshold": "recall=0.9"}, "sensitivity=0.9"),
        ({"positive": "perhaps"}, "Choose no or yes"),
        ({"ignore": "background"}, "edit images or text"),
        ({"label": "x0", "task": "regression", "method": "fsr"}, "does not do regression"),
        ({"output": "no/such/folder/m"}, "there is no folder"),
    ],
)
def test_a_mistake_is_explained(keywords, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.fit(TABLE, **{"drop": "site", **keywords})


def test_the_output_may_not_replace_the_data(tmp_path):
    TABLE.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(UnshortcutError, match="overwrite an input"):
        unshortcut.fit(tmp_path / "data.csv", output=tmp_path / "data.csv")


def test_label_flipping_reviews_are_refused_by_id_and_warned_of_without(shared):
    pytest.importorskip("transformers")
    reviews = pd.read_csv(shared / "reviews" / "train_paired.tsv", sep="\t")
    with pytest.raises(UnshortcutError, match="label"):
        unshortcut.fit(reviews, label="Sentiment", pair_id="batch_id")
    reviews = reviews[reviews["Text"].str.len().groupby(reviews["batch_id"]).transform("max") < 520]
    by_review = [part for _, part in reviews.groupby("batch_id") if len(part) == 2]
    rows = pd.concat(part.iloc[[index % 2]] for index, part in enumerate(by_review[60:]))
    pairs = tuple([part["Text"].iloc[side] for part in by_review[:60]] for side in (0, 1))
    with pytest.warns(UnshortcutWarning, match=r"\d+%.*remove the signal|remove the signal.*\d+%"):
        unshortcut.fit(rows, label="Sentiment", pairs=pairs)


def test_a_numpy_seed_is_the_same_seed():
    rows = shortcut_table(200).drop(columns="split")
    first, second = (unshortcut.fit(rows, holdout=0.3, seed=seed) for seed in (3, np.int64(3)))
    assert first.card == second.card


def test_a_holdout_beside_a_found_split_names_its_column():
    rows = shortcut_table(200).rename(columns={"split": "part"})
    with pytest.raises(UnshortcutError, match="column 'part' should be an input, --keep"):
        unshortcut.fit(rows, holdout=0.3)
    assert unshortcut.fit(rows, holdout=0.3, keep="part").card["holdout"]["n"] == 60
