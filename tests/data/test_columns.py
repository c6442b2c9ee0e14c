"""Input columns as they come: vectors, codes, times, bounds, merged cells and other frames."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from tests.data.samples import labels, patients, sentences, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import Roles, read_dataset, schema_from_json, schema_to_json

VECTORS = np.random.default_rng(0).normal(size=(12, 20)).round(4)
Y = [0, 1] * 6


def saved(folder, **columns):
    frame = pd.DataFrame(columns)
    return write(folder, frame.assign(label=frame.index % 2).to_csv(index=False))


def later(source, fitted):
    like = schema_from_json(schema_to_json(fitted.schema))
    return read_dataset(source, like=like, need_labels=False).inputs.values


@pytest.mark.parametrize("form", ["lists", "numpy's print", "tuples", "Arrow", "fixed Arrow"])
def test_vectors_in_cells_are_numbers(tmp_path, form):
    cells = {"tuples": list(map(tuple, VECTORS.tolist())), "numpy's print": list(VECTORS)}
    source = saved(tmp_path, emb=cells.get(form, VECTORS.tolist()))
    if "Arrow" in form:
        kind = pd.ArrowDtype(pa.list_(pa.float64(), 20 if "fixed" in form else -1))
        source = pd.DataFrame({"emb": pd.Series(VECTORS.tolist(), dtype=kind), "label": Y})
    names = [f"emb.{at}" for at in range(20)]
    for roles in (Roles(), Roles(input="emb")):
        fitted = read_dataset(source, roles)
        np.testing.assert_allclose(fitted.inputs.values[names], VECTORS)
    one = write(tmp_path, f'EMB\n"{VECTORS[3].tolist()}"\n', "one.csv")
    np.testing.assert_allclose(later(one, fitted)[names], VECTORS[[3]])
    with pytest.raises(UnshortcutError, match="vectors of 20 numbers"):
        later(saved(tmp_path, emb=["[1, 2]"]), fitted)


def test_vectors_that_cannot_be_read_are_named(tmp_path):
    with pytest.raises(UnshortcutError, match="in place of most"):
        read_dataset(saved(tmp_path, emb=list(np.ones((2, 2000)))))
    with pytest.warns(UnshortcutWarning, match="lists of 2 to 6"):
        read_dataset(saved(tmp_path, tokens=[[1, 2], [1] * 6], dose=[0.5, 0.7]))


def test_codes_are_categories_with_or_without_their_zeros(tmp_path):
    path = saved(tmp_path, area=["02134", "10001", "10001"], ward=[3, 7, 7], zip_code=[501, 9, 9])
    with pytest.warns(UnshortcutWarning, match="'area', 'zip_code' looks like a code"):
        assert read_dataset(path).schema.numeric == ("ward",)
    fitted = read_dataset(path, Roles(categorical=["area", "Ward", "zip_code"]))
    assert fitted.schema.categorical == ("area", "ward", "zip_code")
    new = pd.DataFrame({"area": [2134], "ward": [3.0], "zip_code": ["00501"]})
    assert (
        list(later(new, fitted).iloc[0])
        == list(fitted.inputs.values.iloc[0])
        == ["02134", "3", "501"]
    )


def test_a_pandas_category_of_integers_stays_one():
    frame = pd.DataFrame({"ward": pd.Categorical([3, 7, None, 7]), "label": pd.Categorical(Y[:4])})
    dataset = read_dataset(frame)
    assert list(dataset.inputs.values["ward"]) == ["3", "7", None, "7"]


MOMENTS = pd.date_range("2023-01-13 01:30", periods=40, freq="1507min")
DAYS = np.asarray((MOMENTS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (MOMENTS, DAYS),
        (MOMENTS.tz_localize("UTC").tz_convert("Asia/Tokyo"), DAYS),
        (MOMENTS - MOMENTS[5], DAYS - DAYS[5]),
        (pd.to_timedelta(range(40), "D"), np.arange(40)),
        ([str(datetime.timedelta(hours=7 * n)) for n in range(40)], np.arange(40) * 7 / 24),
        (MOMENTS.strftime("%d%b%Y").str.upper(), DAYS // 1),
        (MOMENTS.strftime("%d%b%y:%H:%M:%S"), DAYS),
        (MOMENTS.strftime("%m/%d/%Y %I:%M %p"), DAYS),
        (MOMENTS.strftime("%I:%M %p").str.lstrip("0"), DAYS % 1),
        (MOMENTS.time, DAYS % 1),
    ],
)
def test_times_are_numbers_of_days(tmp_path, cells, days):
    frame = pd.DataFrame({"when": cells, "label": np.resize(Y, 40)})
    for source in (frame, saved(tmp_path, when=cells)):
        fitted = read_dataset(source)
        np.testing.assert_allclose(fitted.inputs.values["when"], days, rtol=0, atol=1e-8)
    assert later(frame[7:8], fitted)["when"][0] == fitted.inputs.values["when"][7]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%I:%M\u202f%p"])
def test_a_stray_cell_does_not_make_times_an_id(tmp_path, form):
    with pytest.warns(UnshortcutWarning, match=r"line 2 \('pending'\)"):
        dataset = read_dataset(saved(tmp_path, when=["pending", *MOMENTS.strftime(form)]))
    expected = DAYS // 1 if "Y" in form else DAYS % 1
    np.testing.assert_allclose(dataset.inputs.values["when"], [np.nan, *expected], atol=1e-8)


def test_bounds_are_read_as_their_numbers(tmp_path):
    with pytest.warns(UnshortcutWarning, match="only a bound"):
        fitted = read_dataset(saved(tmp_path, crp=["<1.0", "2.5", "< 1.0", ">90", "4"]))
    assert list(fitted.inputs.values["crp"]) == [1, 2.5, 1, 90, 4]
    assert list(later([{"crp": "<0.5"}], fitted)["crp"]) == [0.5]


def test_numbers_in_an_unknown_form_are_categories_aloud(tmp_path):
    path = saved(tmp_path, weight=[f"{50 + n % 30} kg" for n in range(90)])
    with pytest.warns(UnshortcutWarning, match="30 categories, because cells such as '50 kg'"):
        read_dataset(path)
    assert read_dataset(path, Roles(categorical="weight")).schema.categorical == ("weight",)


@pytest.mark.parametrize("mark", ";|")
@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt"])
def test_one_column_of_text_may_hold_a_separator(tmp_path, mark, suffix):
    fitted = read_dataset(pd.DataFrame({"text": sentences(12), "label": Y}))
    texts = [f"good{mark} but long", f"short{mark} and bad"]
    assert list(later(write(tmp_path, "\n".join(["text", *texts]), f"a.{suffix}"), fitted)) == texts


@pytest.mark.parametrize("step", [1, -1])
def test_a_whole_number_heads_one_column_however_it_is_written(tmp_path, step):
    first, second = ["a,1100.0,label", "a,1100,label"][::step]
    fitted = read_dataset(write(tmp_path, f"{first}\n0.5,0.25,x\n0.7,0.35,y\n"))
    new = later(write(tmp_path, f"{second}\n0.5,0.25,x\n0.7,0.35,y\n"), fitted)
    pd.testing.assert_frame_equal(new, fitted.inputs.values)


def test_merged_cells_are_filled(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [
        ["Ward results"],
        ["label", "left", "right", "site"],
        ["sick", 1.5, 2.5, "north"],
        [None, 3.5, None, None],
        ["well", 4.5, 5.5, None],
        [None, 6.5, 7.5, "south"],
    ]:
        sheet.append(row)
    for cells in ("A1:D1", "A3:A4", "A5:A6", "B4:C4", "D3:D5"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    dataset = read_dataset(tmp_path / "a.xlsx")
    assert labels(dataset) == ["sick", "sick", "well", "well"]
    assert list(dataset.inputs.values["right"]) == [2.5, 3.5, 5.5, 7.5]
    assert list(dataset.inputs.values["site"]) == ["north"] * 3 + ["south"]


def test_a_polars_frame_reads_as_a_pandas_one():
    polars, frame = pytest.importorskip("polars"), patients(12)
    frame["emb"], frame["when"] = VECTORS.tolist(), MOMENTS[:12]
    theirs = polars.from_pandas(frame).with_columns(polars.col("city").cast(polars.Categorical))
    for source in (theirs, theirs.lazy()):
        assert list(read_dataset(source).inputs.hashes) == list(read_dataset(frame).inputs.hashes)


def test_a_named_index_can_have_a_role():
    frame, roles = patients(), Roles(attribute="site", unit="city")
    indexed = frame.set_index(["site", "city"])
    plain, fitted = read_dataset(frame, roles), read_dataset(indexed, roles)
    for dataset in (fitted, read_dataset(indexed, like=fitted.schema)):
        assert list(dataset.attributes["site"]) == list(frame["site"])
        assert list(dataset.unit) == list(plain.unit)
        assert list(dataset.inputs.hashes) == list(plain.inputs.hashes)


def test_sparse_features_are_read_where_they_fit():
    dataset = read_dataset({"X": sparse.csr_matrix(VECTORS), "y": Y})
    np.testing.assert_array_equal(later(sparse.coo_array(VECTORS), dataset), dataset.inputs.values)
    with pytest.raises(UnshortcutError, match=r"sparse.*GB.*TruncatedSVD"):
        read_dataset({"X": sparse.csr_array((12, 10**13)), "y": Y})
