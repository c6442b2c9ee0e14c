"""Labels and splits as they come: one-hot, hidden, spelt like a gap, or in a benchmark's words."""

import numpy as np
import pandas as pd
import pytest

from tests.data.samples import labels, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import Roles, match_labels, read_dataset, schema_from_json, schema_to_json


def table(folder, **columns):
    frame = pd.DataFrame(columns)
    return write(folder, frame.assign(dose=np.sqrt(frame.index + 2)).to_csv(index=False))


def test_one_hot_columns_make_one_column_of_classes(tmp_path):
    roles = Roles(label=("rust", "healthy", "scab"))
    path = table(tmp_path, rust=[1, 0, 0, None], healthy=[0, 0, 1.0, None], scab=[0, 1, 0, None])
    fitted = read_dataset(path, roles)
    assert labels(fitted) == ["rust", "scab", "healthy", None]
    assert labels(read_dataset(path, like=fitted.schema)) == labels(fitted)
    plain = table(tmp_path, label=["scab", "rust"])
    assert labels(read_dataset(plain, like=fitted.schema)) == ["scab", "rust"]
    with pytest.warns(UnshortcutWarning, match=r"0 at 1 row \(line 3\)"):
        read_dataset(table(tmp_path, rust=[1, 0], healthy=[0, 0], scab=[0, 0]), roles)
    with pytest.raises(UnshortcutError, match=r"line 3.*--task multilabel"):
        read_dataset(table(tmp_path, rust=[1, 1], healthy=[0, 0], scab=[0, 1]), roles)


def test_a_one_hot_matrix_gives_the_columns_numbers():
    y = np.arange(12)[::-1]
    assert labels(read_dataset({"X": np.eye(12), "y": np.eye(12)[y]})) == list(y)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_test_labels_of_minus_one_are_hidden(tmp_path, task):
    path = table(tmp_path, label=[0, 1, -1, -1], split=["train", "train", "test", "test"])
    with pytest.warns(UnshortcutWarning, match="hidden label"):
        dataset = read_dataset(path, Roles(task=task))
    assert list(dataset.labelled) == [True, True, False, False] and -1 not in dataset.schema.classes
    with pytest.warns(UnshortcutWarning, match="hidden label"):
        assert list(read_dataset(path, like=dataset.schema).labelled) == list(dataset.labelled)


def test_minus_one_is_a_class_where_training_rows_have_it(tmp_path):
    path = table(tmp_path, label=[1, -1, -1], split=["train", "train", "test"])
    assert labels(read_dataset(path)) == [1, -1, -1]
    path = table(tmp_path, label=[1] + [-1] * 11, split=["train"] * 2 + ["test"] * 10)
    with pytest.warns(UnshortcutWarning, match="every test row"):
        assert read_dataset(path).labelled.all()


@pytest.mark.parametrize("classes", [["cat", "dog"], [0, 1]])
@pytest.mark.parametrize("gap", [".", "#NULL!", "#VALUE!", "#NAME?"])
def test_what_programs_write_for_a_gap_is_no_class(tmp_path, classes, gap):
    with pytest.warns(UnshortcutWarning, match="read as no label"):
        assert labels(read_dataset(table(tmp_path, label=[*classes, gap]))) == [*classes, None]


@pytest.mark.parametrize(
    "written", [["Null", "Full", "Half"], ["NA", "Cl", "Mg"], ["CO", "Co", "Fe"], ["a", "A", "b"]]
)
def test_real_labels_are_lost_aloud_and_can_be_kept(tmp_path, written):
    path = table(tmp_path, label=written, site=written[::-1])
    with pytest.warns(UnshortcutWarning, match="--exact-labels"):
        assert len(read_dataset(path).schema.classes) == 2
    kept = read_dataset(path, Roles(exact_labels=True, attribute="site"))
    later = read_dataset(path, like=schema_from_json(schema_to_json(kept.schema)))
    for dataset in (kept, later):
        assert labels(dataset) == written and list(dataset.attributes["site"]) == written[::-1]
    assert list(match_labels(written, kept.schema.classes)) == list(kept.y)


def test_a_split_of_other_codes_brings_a_warning(tmp_path):
    with pytest.warns(UnshortcutWarning, match="not read as the split.*0, 1, 2, 3"):
        assert read_dataset(table(tmp_path, label=[0, 1, 0, 1], split=range(4))).split is None


def test_a_benchmarks_splits_are_read(tmp_path):
    path = table(tmp_path, label=[0, 1, 0, 1], split=["train", "id_val", "id_test", "Train"])
    assert list(read_dataset(path).split) == [0, 1, 2, 0]
    path = table(tmp_path, label=[0, 1, 0, 1], split=["train", "dev_matched", "id_test", "test"])
    with pytest.warns(UnshortcutWarning, match="id_test, test are all read as test"):
        assert list(read_dataset(path).split) == [0, 1, 2, 2]


def test_a_folder_of_parquet_files_is_one_table_with_splits(tmp_path):
    (tmp_path / "data").mkdir()
    write(tmp_path, "# A data set", "README.md")
    for at, name in enumerate(
        ["test-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"]
    ):
        frame = pd.DataFrame({"dose": [at + 0.1, at + 0.2], "label": [0, 1]})
        frame.to_parquet(tmp_path / f"data/{name}.parquet")
    dataset = read_dataset(tmp_path)
    assert list(dataset.split) == [2, 2, 0, 0, 0, 0] and dataset.schema.numeric == ("dose",)
