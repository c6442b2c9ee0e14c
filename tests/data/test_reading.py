"""Roles, labels, and reading later data as the model's was read."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.data.samples import ROLES, labels, patients, said, sentences, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import match_labels, read_dataset, schema_from_json, schema_to_json
from unshortcut.identity import unit_of_rows
from unshortcut.specs import Roles

FRAME = patients()
FITTED = read_dataset(FRAME, ROLES)


def with_column(tmp_path, name, cells, roles=ROLES, **options):
    frame = FRAME[: len(cells)].assign(**{name: cells})
    return read_dataset(write(tmp_path, frame.to_csv(index=False)), roles, **options)


def predict(source, like=FITTED.schema, roles=Roles()):
    return read_dataset(source, roles, like=like, need_labels=False)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "2", "-1"], [10, 2, -1]),
        (["1", "1.0", "0", "0.000000e+00", "NA"], [1, 1, 0, 0, None]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["0.5", "1.5", "0.5", "1.5"], [0.5, 1.5, 0.5, 1.5]),
        (["007", "010"], ["007", "010"]),
        (["cat", " cat ", "cat.", "cat", "dog"], ["cat"] * 4 + ["dog"]),
        (["cat", "", "?", "dog"], ["cat", None, None, "dog"]),
        (["None", "Mild", "-", "+"], ["None", "Mild", "-", "+"]),
        (["NA", "EU", "APAC"], ["NA", "EU", "APAC"]),
    ],
)
def test_labels_keep_their_natural_type(tmp_path, cells, expected):
    dataset = with_column(tmp_path, "label", cells)
    assert json.dumps(labels(dataset)) == json.dumps(expected)
    assert list(dataset.schema.classes) == sorted(set(expected) - {None})
    assert (
        schema_from_json(json.loads(json.dumps(schema_to_json(dataset.schema)))) == dataset.schema
    )


def test_merged_and_missing_labels_are_reported(tmp_path):
    with pytest.warns(UnshortcutWarning, match=r"'Cat' and 'cat'|'NA', 'nan'"):
        dataset = with_column(tmp_path, "label", ["cat", "Cat.", "cat", "NA", "nan", "dog"])
    assert "'Cat.' as 'cat'" in said(dataset) and "No label at 2 rows (line 5" in said(dataset)


def test_an_unknown_label_is_named_only_where_labels_are_needed(tmp_path):
    cells = ["WELL.", "sikc"]
    with pytest.raises(UnshortcutError, match=r"'sikc' \(line 3\)"):
        with_column(tmp_path, "label", cells, like=FITTED.schema)
    dataset = with_column(tmp_path, "label", cells, like=FITTED.schema, need_labels=False)
    assert labels(dataset) == ["well", None]


def test_match_labels():
    assert list(match_labels([1.0, np.nan, 0.0], (0, 1))) == [1, -1, 0]
    assert list(match_labels(pd.Series(["Dog.", None, "cat"]), ("cat", "dog"))) == [1, -1, 0]
    assert list(match_labels(np.array([1, 0]), (False, True))) == [1, 0]
    with pytest.raises(UnshortcutError, match="'cow'"):
        match_labels(["cat", "cow"], ("cat", "dog"))


def test_a_missing_attribute_or_unit_keeps_its_row(tmp_path):
    roles = Roles(attribute=("site",), unit="site")
    dataset = with_column(tmp_path, "site", ["1", "", "1.0", "NA", "2"], roles)
    assert list(dataset.attributes["site"]) == ["1", None, "1", None, "2"]
    assert list(pd.factorize(unit_of_rows(dataset))[0]) == [0, 1, 0, 2, 3]


def test_rows_without_a_unit_share_none_across_splits_or_through_an_npz(tmp_path):
    patient = [None if row % 5 == 0 else f"p{row}" for row in range(200)]
    x, split = np.random.default_rng(0).normal(size=200), np.repeat(["train", "test"], 100)
    frame = pd.DataFrame({"x": x, "label": x > 0, "patient": patient, "split": split})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*units")
        unshortcut.evaluate(unshortcut.fit(frame, unit="patient", method="plain"), frame)
    unshortcut.embed(frame, unit="patient", output=tmp_path / "rows.npz")
    assert list(read_dataset(tmp_path / "rows.npz").unit) == patient


def test_a_column_with_a_role_is_no_input():
    frame = FRAME.assign(fold=np.resize([0, 1, 2], 30), pair=np.arange(30) // 2)
    roles = Roles(("LABEL",), ("site",), "fold", "city", pair_id="pair", drop=("age", "smoker"))
    dataset = read_dataset(frame, roles)
    assert list(dataset.inputs.values) == ["dose", "income"]
    assert dataset.other_columns.to_dict("list") == frame.drop(columns=["dose", "income"]).to_dict(
        "list"
    )


def test_a_list_of_columns_in_one_flag_is_explained():
    with pytest.raises(UnshortcutError, match="one column to each --drop, as in --drop age"):
        read_dataset(FRAME, Roles(ROLES.label, drop=("age, smoker",)))


@pytest.mark.parametrize("cells", [["Training", "dev", "TEST "], ["0", "1.0", "2"]])
def test_a_column_called_split_is_the_split(tmp_path, cells):
    dataset = with_column(tmp_path, "split", cells)
    assert list(dataset.split) == [0, 1, 2] and "'split' as the split" in said(dataset)


def test_other_values_of_split(tmp_path):
    with pytest.warns(UnshortcutWarning, match="not read as the split"):
        assert "split" in with_column(tmp_path, "split", ["left", "right"]).schema.categorical
    with pytest.raises(UnshortcutError, match=r"line 3 \('tset'\)"):
        with_column(tmp_path, "split", ["train", "tset", "test"])
    with pytest.warns(UnshortcutWarning, match=r"left out 1 row \(line 3\)"):
        assert list(with_column(tmp_path, "split", ["train", "", "test"]).split) == [0, 2]
    assert len(with_column(tmp_path, "split", ["train", "", "x"], need_labels=False)) == 3


@pytest.mark.parametrize(
    ("frame", "roles", "cause"),
    [
        (FRAME, Roles(label=("lable",)), "Did you mean 'label'"),
        (FRAME, Roles(attribute=("sit",)), "--attribute.*Did you mean 'site'"),
        (FRAME.rename(columns={"label": "state"}), ROLES, "--label"),
        (FRAME.assign(target=1), ROLES, "label, target"),
        (FRAME, Roles(label=("income",)), "--task regression"),
        (FRAME, Roles(label=("label", "site")), "several labels"),
        (FRAME, Roles(task="regression"), r"row 0 \('sick'\)"),
        (FRAME, Roles(("label",), ("label",)), "both the label and --attribute"),
        (FRAME, Roles(input="age"), "holds neither"),
        (FRAME.assign(label=None), ROLES, "no labelled row"),
        (FRAME[["site", "label"]], ROLES, "no input columns"),
        (FRAME[:0], ROLES, "no rows"),
        (FRAME.assign(a=sentences(30), b=sentences(30, 1)), ROLES, "a, b.*--input"),
        (42, ROLES, "Give a path"),
    ],
)
def test_mistakes_get_the_fix(frame, roles, cause):
    with pytest.raises(UnshortcutError, match=cause):
        read_dataset(frame, roles)


def test_regression_has_a_column_for_each_target():
    frame = FRAME.assign(dose=FRAME.dose.mask(FRAME.index == 3))
    dataset = read_dataset(frame, Roles(label=("income", "dose"), task="regression"))
    np.testing.assert_array_equal(dataset.y, frame[["income", "dose"]])
    assert dataset.labelled.sum() == 29 and dataset.schema.classes == ()
    np.testing.assert_array_equal(read_dataset(frame, like=dataset.schema).y, dataset.y)
    assert np.isnan(predict(frame.drop(columns="dose"), dataset.schema).y).sum() == 60


@pytest.mark.parametrize(
    ("cells", "doubt", "is_input"),
    [
        (np.arange(30) + 100, "looks like an id", False),
        ([f"P-{i * 7}" for i in range(30)], "like an id", False),
        (FRAME.label, "equals the label", True),
        ((FRAME.label == "sick") * 3, "equals the label", True),
    ],
)
def test_ids_and_leaks_are_warned_of_by_name(cells, doubt, is_input):
    with pytest.warns(UnshortcutWarning, match=doubt) as caught:
        dataset = read_dataset(FRAME.assign(extra=cells), ROLES)
    assert "'extra'" in str(caught[0].message)
    assert ("extra" in dataset.inputs.values) == is_input


def test_a_target_in_another_unit_is_a_leak():
    with pytest.warns(UnshortcutWarning, match="'cents'"):
        read_dataset(FRAME.assign(cents=FRAME.income * 100), Roles(("income",), task="regression"))


@pytest.mark.parametrize(
    "texts", [sentences(30), [f"这部电影非常好看我很喜欢{i}" for i in range(30)]]
)
def test_free_text_is_found_and_is_the_only_input(texts):
    dataset = read_dataset(FRAME[["age", "city", "label"]].assign(review=texts))
    assert (dataset.schema.kind, list(dataset.inputs.values)) == ("text", texts)
    assert "not age, city" in said(dataset)


def test_names_of_people_are_not_free_text():
    with pytest.warns(UnshortcutWarning, match="Left out 'name'"):
        dataset = read_dataset(FRAME.assign(name=[f"Doe{i}, Mr. Jo Al" for i in range(30)]))
    assert dataset.schema.kind == "table"


def test_later_columns_are_matched_by_name():
    later = FRAME.drop(columns=["label", "site"]).iloc[:, ::-1].rename(columns=str.upper)
    later["remark"] = "new"
    for source in (later, later.to_dict("records"), later.to_dict("list"), FRAME.to_numpy()[:, :5]):
        dataset = predict(source)
        assert list(dataset.inputs.hashes) == list(FITTED.inputs.hashes)
        assert not dataset.labelled.any() and not dataset.attributes
    assert predict({**later.iloc[0], "CITY": "Lima"}).inputs.values.city[0] == "Lima"
    assert list(read_dataset(FRAME, like=FITTED.schema).attributes) == ["site"]
    by_city = read_dataset(FRAME, Roles(attribute=("city",)), like=FITTED.schema)
    assert list(by_city.attributes) == ["city"] and "city" in by_city.inputs.values


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FRAME.drop(columns=["age", "city"]), "'age', 'city'"),
        (FRAME.rename(columns={"income": "incom"}), "Did you mean 'incom'"),
        (FRAME.assign(age="old"), r"row 0 \('old'\)"),
        (sentences(3), "holds texts, but the model reads a table"),
        (np.zeros((2, 3)), "3 columns"),
    ],
)
def test_later_data_that_does_not_fit_is_explained(source, cause):
    with pytest.raises(UnshortcutError, match=cause):
        predict(source)


def test_no_row_is_silently_dropped_for_prediction(tmp_path):
    assert len(predict(FRAME.reindex(range(31)))) == 31
    with pytest.warns(UnshortcutWarning, match="line 3"):
        predict(write(tmp_path, FRAME[:2].to_csv(index=False).replace("sick\n", "sick\n,,,,,,\n")))
    texts = ["#1 film, for me", *sentences(4)]
    like = read_dataset(pd.DataFrame({"text": texts, "y": [0, 1, 0, 1, 0]})).schema
    column = pd.DataFrame({"text": texts, "y": None, "a": None, "b": None})
    sources = [
        texts,
        pd.Series(texts),
        write(tmp_path, "\n".join(texts), "lines.txt"),
        write(tmp_path, column.to_csv(index=False), "wide.csv"),
        write(tmp_path, column.text.to_csv(index=False), "narrow.csv"),
    ]
    for source in sources:
        assert list(predict(source, like).inputs.values) == texts
    bare = write(tmp_path, column.text.to_csv(index=False, header=False))
    with pytest.raises(UnshortcutError, match="--no-header"):
        predict(bare, like)
    assert list(predict(bare, like, Roles(no_header=True)).inputs.values) == texts


def test_a_file_without_a_header(tmp_path):
    frame = FRAME[["label", "age", "city", "dose"]]
    bare = write(tmp_path, frame.to_csv(index=False, header=False))
    for roles in (Roles(), Roles(label=("0",))):
        with pytest.raises(UnshortcutError, match="--no-header"):
            read_dataset(bare, roles)
    dataset = read_dataset(bare, Roles(label=("-4",), no_header=True))
    assert labels(dataset) == list(FRAME.label) and dataset.schema.numeric == ("1", "3")
    for text in (frame.to_csv(index=False), frame.iloc[:, 1:].to_csv(index=False, header=False)):
        later = predict(write(tmp_path, text), dataset.schema)
        assert list(later.inputs.hashes) == list(dataset.inputs.hashes)
    one = predict(write(tmp_path, "sick,40,Oslo,"), dataset.schema)
    assert one.inputs.values["1"][0] == 40


def test_wavelengths_are_a_header(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((8, 10)), columns=range(1100, 1120, 2))
    path = write(tmp_path, frame.to_csv(index=False))
    assert len(read_dataset(path, Roles(label=("1118",), task="regression"))) == 8


def test_reading_imports_neither_sklearn_nor_torch():
    code = "import sys, unshortcut.data; print({'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_real_files_read_unedited(shared):
    adult = read_dataset(shared / "adult/adult.data", Roles(label=("-1",), no_header=True))
    test = read_dataset(shared / "adult/adult.test", like=adult.schema)
    assert adult.schema.classes == ("<=50K", ">50K")
    assert (len(adult), adult.y.sum(), len(test), test.y.sum()) == (32_561, 7_841, 16_281, 3_846)
    birds = read_dataset(shared / "waterbirds/metadata.csv", Roles(("y",), ("place",), "split"))
    assert list(np.bincount(birds.split)) == [4_795, 1_199, 2_841]
    path = shared / "reviews/dev_paired.tsv"
    reviews = read_dataset(path, Roles(label=("Sentiment",)))
    assert list(reviews.inputs.values) == list(pd.read_csv(path, sep="\t").Text.str.strip())
