import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from unshortcut import UnshortcutError
from unshortcut.data import read_dataset, write_table
from unshortcut.specs import Roles

FORMULAS = ["=SUM(A1)", "+cmd|' /C calc'!A0", "-2+SUM(A1)", "@SUM(A1)"]
PLAIN = ["<=50K", "-1", "-1.5e-3", "+", "<script>", 'café, "au"\nlait']
TEXTS = FORMULAS + PLAIN
FRAME = pd.DataFrame({"text": TEXTS, "=y": np.resize([-1, 2], 10), "p": [np.nan] + [-0.25] * 9})


def test_csv_guards_formulas_and_nothing_else():
    written = pd.read_csv(io.StringIO(write_table(FRAME, None)))
    assert list(written.text) == ["'" + text for text in FORMULAS] + PLAIN
    assert list(written["'=y"]) == list(FRAME["=y"]) and written.p.equals(FRAME.p)


def test_a_sheet_has_no_formula(tmp_path):
    write_table(FRAME, tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active)
    assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
    assert [cell.value for cell in rows[1]] == ["=SUM(A1)", -1, None]


@pytest.mark.parametrize("suffix", ["csv", "TSV", "xlsx", "parquet", "jsonl"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"a.{suffix}")
    dataset = read_dataset(tmp_path / f"a.{suffix}", Roles(label=("=y",), input="text"))
    assert (list(dataset.inputs.values), dataset.schema.classes) == (TEXTS, (-1, 2))
    np.testing.assert_array_equal(dataset.other_columns.p, FRAME.p)


def test_a_refusal_leaves_the_old_file(tmp_path):
    (tmp_path / "a.xlsx").write_text("old")
    with pytest.raises(UnshortcutError, match="parquet"):
        write_table(pd.DataFrame({"x": np.zeros(1_048_576)}), tmp_path / "a.xlsx")
    with pytest.raises(UnshortcutError, match=r"\.csv"):
        write_table(FRAME, tmp_path / "a.docx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.xlsx", "old")]


@pytest.mark.parametrize("text", ["+A1", "-2+3", "-A1", "@x", "=x", " =x", "\tx", "\rx", "-1e3+A1"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_no_text_or_heading_can_run(tmp_path, text, suffix):
    path = tmp_path / f"a.{suffix}"
    write_table(pd.DataFrame({text: pd.Categorical([text, "b"]), "y": [-2, 3]}), path)
    if suffix == "xlsx":
        types = [cell.data_type for row in openpyxl.load_workbook(path).active for cell in row]
        assert types == ["s", "s", "s", "n", "s", "n"]
    else:
        written = pd.read_csv(path, sep="," if suffix == "csv" else "\t")
        assert written.columns[0][0] == written.iloc[0, 0][0] == "'" and list(written.y) == [-2, 3]
    assert read_dataset(path).inputs.values.to_dict("list") == {text.strip(): [text.strip(), "b"]}
