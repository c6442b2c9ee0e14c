import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import unshortcut
from tests.data.samples import SEEN, columns, fit, inputs, save_images
from tests.problems import run
from unshortcut import UnshortcutError

FORMULAS = ["=SUM(A1)", "+cmd|' /C calc'!A0", "-2+SUM(A1)", "@SUM(A1)"]
PLAIN = ["<=50K", "-1", "-1.5e-3", "+", "<script>", 'café, "au" lait']
TEXTS = FORMULAS + PLAIN
FRAME = pd.DataFrame({"text": TEXTS, "x": np.sqrt(range(10)), "y": [-1] * 5 + [2] * 5})


@pytest.fixture(scope="module")
def model():
    """Its answers repeat each row's text, as the unit."""
    return fit(FRAME, unit="text")


def test_csv_guards_formulas_and_nothing_else(model, tmp_path):
    model.save(tmp_path / "m")
    FRAME.to_parquet(tmp_path / "a.parquet")
    printed = run("predict", tmp_path / "m", tmp_path / "a.parquet").stdout
    written = pd.read_csv(io.StringIO(printed))
    assert list(written.unit) == ["'" + text for text in FORMULAS] + PLAIN
    assert list(written.prediction) == list(model.predict(FRAME)) and min(written.prediction) < 0


def test_a_sheet_has_no_formula(model, tmp_path):
    unshortcut.predict(model, FRAME.replace({"+": None}), output=tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active)
    assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
    assert [cell.value for cell in rows[1][1:3]] == ["=SUM(A1)", -1] and rows[8][1].value is None


@pytest.mark.parametrize("suffix", ["csv", "TSV", "xlsx", "parquet", "jsonl"])
def test_what_is_written_reads_back(model, tmp_path, suffix):
    given = unshortcut.predict(model, FRAME, output=(path := tmp_path / f"a.{suffix}"))
    assert inputs(path, input="unit", **SEEN) == TEXTS
    found = columns(path, drop=["row", "unit"])
    assert found["prediction"] == list(given.prediction)
    np.testing.assert_allclose(found["p_2"], given.p_2)


def test_a_refusal_leaves_the_old_file(tmp_path):
    model = fit({"X": [[0.0], [1.0]], "y": [0, 1]})
    (tmp_path / "a.xlsx").write_text("old")
    with pytest.raises(UnshortcutError, match="parquet"):
        unshortcut.predict(model, np.zeros((1_048_576, 1)), output=tmp_path / "a.xlsx")
    with pytest.raises(UnshortcutError, match=r"\.csv"):
        unshortcut.predict(model, np.zeros((1, 1)), output=tmp_path / "a.docx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.xlsx", "old")]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_no_file_s_name_can_run(tmp_path, suffix):
    starts = ["+A1", "-2+3", "-A1", "@x", "=x", " =x", "\tx", "\rx", "-1e3+A1"]
    model = fit(save_images(tmp_path / "fit", "0/a.png", "1/a.png"), **SEEN)
    new = save_images(tmp_path / "new", *(f"{start}.png" for start in starts))
    unshortcut.predict(model, new, output=(path := tmp_path / f"a.{suffix}"))
    if suffix == "xlsx":
        assert [row[0].data_type for row in openpyxl.load_workbook(path).active] == ["s"] * 10
    else:
        written = pd.read_csv(path, sep="," if suffix == "csv" else "\t")
        assert len(written) == 9 and {name[0] for name in written.row} <= {"'", "x"}
