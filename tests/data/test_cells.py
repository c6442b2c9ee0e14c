import numpy as np
import pandas as pd
import pytest

from tests.data.samples import said, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import read_dataset


def read_column(tmp_path, cells, separator=","):
    frame = pd.DataFrame({"x": cells, "other": np.arange(len(cells)) ** 2})
    frame["y"] = np.resize([0, 0, 1, 1], len(cells))
    return read_dataset(write(tmp_path, frame.to_csv(index=False, sep=separator)))


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234", "2,500"], ";", [1.234, 2.5]),
        (["1,234", "0,500"], ",", [1.234, 0.5]),
        (["1,234", "1,000,000"], ";", [1234, 1e6]),
        (["1.234", "7,5"], ";", [1234, 7.5]),
        (["12%", "(3.5)", "4-", "€ 5", "１２", "1'000"], ",", [0.12, -3.5, -4, 5, 12, 1000]),
        (["TRUE", "false"], ",", [1, 0]),
        (["1", "", "NA", "?", "None", "-", "#DIV/0!", "nan"], ",", [1] + [np.nan] * 7),
        (["2024-03-14", "2024-01-02 12:00", ""], ",", [45365, 45293.5, np.nan]),
        (["14/03/2024", "02/01/2024"], ",", [45365, 45293]),
        (["3/14/2024", "1/2/2024"], ",", [45365, 45293]),
        (["14 Mar 2024", "2 Jan 2024"], ",", [45365, 45293]),
    ],
)
def test_numbers_as_people_write_them(tmp_path, cells, separator, numbers):
    np.testing.assert_array_equal(read_column(tmp_path, cells, separator).inputs.values.x, numbers)


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["1,234", "2,500"], "separating thousands"),
        (["01/02/2024", "03/04/2024"], "day first"),
        ([*(f"{i}.5" for i in range(9)), "<LOD"], r"line 11 \('<LOD'\)"),
    ],
)
def test_a_guess_is_never_silent(tmp_path, cells, doubt):
    with pytest.warns(UnshortcutWarning, match=doubt):
        assert "x" in read_column(tmp_path, cells).schema.numeric


@pytest.mark.parametrize(
    "cells",
    [["NA", "EU", "APAC"], ["None", "Mild"], ["1", "2", "3", "3", "1", "4+"], ["1_0", "2_0"]],
)
def test_categories_stay_as_they_are(tmp_path, cells):
    dataset = read_column(tmp_path, cells)
    assert list(dataset.inputs.values.x) == cells and "Imputed" not in said(dataset)


def test_missing_cells_are_counted(tmp_path):
    dataset = read_column(tmp_path, ["red", "?", "", "blue"])
    assert list(dataset.inputs.values.x) == ["red", None, None, "blue"]
    assert "2 in 'x'" in said(dataset)


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e300"])
def test_infinity_is_refused_with_its_line(tmp_path, cell):
    with pytest.raises(UnshortcutError, match="line 3"):
        read_column(tmp_path, ["1.5", cell, "2"])
