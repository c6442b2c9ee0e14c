"""Later files are read as the training file was, and no row decides how another is read."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unshortcut
from tests.data.samples import write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import Roles, read_dataset, schema_from_json, schema_to_json

GERMAN, AMERICAN = ["1.600", "950,5", "2.250"], ["1,600", "950.5", "2,250"]
US_DATES, EU_DATES = ["07/25/2023", "01/02/2023"], ["25/07/2023", "01/02/2023"]
OCTOBER_2, FEBRUARY_10 = 45201, 44967


def table(folder, cells, separator="\t"):
    frame = pd.DataFrame({"x": cells, "y": range(len(cells))})
    return write(folder, frame.to_csv(index=False, sep=separator))


def fitted(folder, cells):
    schema = read_dataset(table(folder, cells)).schema
    return schema_from_json(json.loads(json.dumps(schema_to_json(schema))))


def later(source, like):
    return read_dataset(source, like=like, need_labels=False).inputs


@pytest.mark.parametrize(
    ("training", "cells", "expected"),
    [
        (GERMAN, ["1.600"], [1600]),
        (GERMAN, ["-1.600 €", "１.６００", "1.600%"], [-1600, 1600, 16]),
        (GERMAN, ["1250.5", "1,250.5", "1.600e+03", "1 250,500"], [1250.5, 1250.5, 1600, 1250.5]),
        (AMERICAN, ["1,600"], [1600]),
        (["0,5", "7,25"], ["1,600"], [1.6]),
        (["0.5", "7.25"], ["1,600", "0,5"], [1.6, 0.5]),
        (["950", "2250"], ["1.600", "1.250,5"], [1600, 1250.5]),
        (US_DATES, ["10/02/2023"], [OCTOBER_2]),
        (EU_DATES, ["10/02/2023"], [FEBRUARY_10]),
        (US_DATES, ["2023-02-10", "10 Feb 2023", "10.02.2023", "44967"], [FEBRUARY_10] * 4),
        (["2023-01-31", "2023-02-01"], ["10/14/2023", "-"], [OCTOBER_2 + 12, np.nan]),
    ],
)
def test_later_cells_are_read_by_the_stored_format(tmp_path, training, cells, expected):
    like = fitted(tmp_path, training)
    np.testing.assert_array_equal(later(table(tmp_path, cells), like).values.x, expected)


@pytest.mark.parametrize(
    ("training", "cells", "first", "doubt"),
    [
        (GERMAN, ["1.600", "0.5"], 1600, "two readings at line 2"),
        (["950.5", "2250.5"], ["1.600"], 1.6, "read as 1.6"),
        (["950", "2250"], ["1.600"], 1600, "read as 1600"),
        (["0.5", "2250.5"], ["1,600"], 1600, "read as 1600"),
        (US_DATES, ["10/02/2023", "25/07/2023"], OCTOBER_2, "month first"),
        (["2023-01-31", "2023-02-01"], ["10/02/2023"], FEBRUARY_10, "day first"),
        (GERMAN, ["<0,1"], np.nan, "should hold numbers"),
        (GERMAN, ["2023-01-31"], np.nan, "should hold numbers"),
        (US_DATES, ["20231002"], np.nan, "should hold dates"),
    ],
)
def test_a_doubtful_cell_is_never_silent(tmp_path, training, cells, first, doubt):
    like = fitted(tmp_path, training)
    with pytest.warns(UnshortcutWarning, match=doubt):
        np.testing.assert_equal(later(table(tmp_path, cells), like).values.x[0], first)


def test_dates_in_an_order_that_only_other_rows_show_are_refused(tmp_path):
    like = fitted(tmp_path, ["2023-01-31", "2023-02-01"])
    with pytest.raises(UnshortcutError, match=r"line 3 \('01/02/2023'\).*2024-01-31"):
        later(table(tmp_path, US_DATES), like)


def test_a_stored_number_has_no_convention(tmp_path):
    like = fitted(tmp_path, GERMAN)
    typed, mixed = pd.DataFrame({"x": [1.234, 7.5]}), pd.DataFrame({"x": [1.234, "7,5", "8,5"]})
    typed.to_parquet(tmp_path / "a.parquet")
    typed.to_excel(tmp_path / "a.xlsx", index=False)
    mixed.to_excel(tmp_path / "b.xlsx", index=False)
    mixed.to_json(tmp_path / "b.json", orient="records")
    for source in (typed, mixed, *tmp_path.glob("[ab].*")):
        assert list(later(source, like).values.x[:2]) == [1.234, 7.5]


def test_a_target_is_read_by_its_stored_format(tmp_path):
    like = read_dataset(table(tmp_path, GERMAN), Roles(label="x", task="regression")).schema
    assert read_dataset(table(tmp_path, ["1.700"]), like=like).y.tolist() == [[1700]]
    renamed = write(tmp_path, "rent,y\n1.700,3")
    assert read_dataset(renamed, Roles(label="rent"), like=like).y.tolist() == [[1700]]


def test_a_model_of_arrays_reads_each_cell_alone_too(tmp_path):
    like = read_dataset({"X": np.array([[0.5], [2.5]]), "y": [0, 1]}).schema
    for others in ("", "7,5\n"):
        with warnings.catch_warnings(action="ignore"):
            assert later(write(tmp_path, f"a\n1.600\n{others}"), like).values[0, 0] == 1.6


def test_a_schema_of_format_1_lets_each_file_show_its_format(tmp_path):
    stored = schema_to_json(fitted(tmp_path, GERMAN))
    del stored["formats"]
    like = schema_from_json(stored)
    assert list(later(table(tmp_path, ["1.600", "0.5"]), like).values.x) == [1.6, 0.5]
    assert list(later(table(tmp_path, ["1.600", "0,5"]), like).values.x) == [1600, 0.5]


CELLS = {
    "kind": ["total", "partial", "01", "1", "1.0", "NA", "TRUE", "a;b", "c, d|e", "?", ""],
    "rent": ["1.600", "1,600", "950,5", "950.5", "1.250,5", "1,250.5", "12", "1e3", "<5", "-", ""],
    "visit": ["10/02/2023", "07/25/2023", "25/07/2023", "2023-02-10 08:30", "3.4.2023", "NA", ""],
    "flag": ["true", "FALSE", "1", "0", ""],
    "label": ["ill", "well"],
}
ROWS = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()})


@pytest.fixture(
    scope="module", params=[(GERMAN, EU_DATES), (AMERICAN, US_DATES), (["7", "950"], US_DATES)]
)
def model(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    cells = CELLS | {"rent": request.param[0], "visit": request.param[1]}
    frame = pd.DataFrame({name: rng.choice(values, 60) for name, values in cells.items()})
    with warnings.catch_warnings(action="ignore"):
        return unshortcut.fit(write(tmp_path_factory.mktemp("fit"), frame.to_csv(index=False)))


@settings(max_examples=10)
@given(rows=st.lists(ROWS, min_size=2, max_size=6), separator=st.sampled_from(",;\t|"))
def test_a_row_gets_the_same_answer_alone_and_in_any_file(model, rows, separator):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):

        def answers(some, separator):
            text = pd.DataFrame(some).to_csv(index=False, sep=separator)
            return model.predict_proba(write(Path(folder), text))

        together = answers(rows, separator)
        np.testing.assert_allclose(answers(rows[::-1], ",")[::-1], together, atol=1e-12)
        np.testing.assert_allclose(answers(rows[:1], ";"), together[:1], atol=1e-12)
        np.testing.assert_allclose(model.predict_proba(rows[-1:]), together[-1:], atol=1e-12)


@pytest.mark.parametrize("texts", [["good; very good"], ["a|b", "c|d"], ["so, so", "fine, ok"]])
def test_the_models_one_column_is_not_split(tmp_path, texts):
    like = read_dataset(pd.DataFrame({"text": ["a", "b"], "y": [0, 1]}), Roles(input="text")).schema
    assert list(later(write(tmp_path, "\n".join(["text", *texts])), like).values) == texts


def test_the_header_is_where_the_models_columns_are(tmp_path):
    like = fitted(tmp_path, GERMAN)
    path = write(tmp_path, "Site,North\nExported,today\nx;y\n1.600;")
    assert list(later(path, like).values.x) == [1600]


@pytest.mark.parametrize(("many", "one"), [("rent_de", "rent_one"), ("visits_us", "visits_one")])
def test_the_first_row_of_a_real_export_alone(shared, many, one):
    folder = shared.parent / "faults"
    whole = read_dataset(folder / f"{many}.csv", need_labels=False)
    assert later(folder / f"{one}.csv", whole.schema).hashes[0] == whole.inputs.hashes[0]


def test_a_last_row_with_only_its_text_is_no_footer(tmp_path):
    like = read_dataset(pd.DataFrame({"text": ["a", "b"], "y": [0, 1]}), Roles(input="text")).schema
    path = write(tmp_path, "text,a,b,y\none,1,2,0\ntwo,1,2,1\nthe last one,,,")
    assert list(later(path, like).values) == ["one", "two", "the last one"]


def test_one_row_without_a_header_is_split_into_the_models_columns(tmp_path):
    whole = read_dataset(
        write(tmp_path, "a;b,1,u\nc,2,v\nc,4,u"), Roles(label="-1", no_header=True)
    )
    assert later(write(tmp_path, "a;b,1,u"), whole.schema).hashes[0] == whole.inputs.hashes[0]
