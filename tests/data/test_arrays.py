import numpy as np
import pandas as pd
import pytest

from tests.data.samples import labels
from unshortcut import UnshortcutError
from unshortcut.data import arrays, read_dataset
from unshortcut.specs import Roles

X = np.arange(24).reshape(6, 4) % 23
Y = np.array([0, 0, 1, 1, 0, 1])


def saved(tmp_path, **content):
    np.savez(tmp_path / "a.npz", **content)
    return tmp_path / "a.npz"


@pytest.mark.parametrize(
    "y", [Y * 7 - 1, Y.astype(bool), Y.astype(str), Y.astype("u1"), Y[:, None], Y.astype("f2")]
)
def test_labels_come_back_as_given(tmp_path, y):
    dataset = read_dataset(saved(tmp_path, X=X, y=y))
    assert labels(dataset) == y.ravel().tolist()
    assert isinstance(dataset.schema.classes[0], bool) == (y.dtype == bool)


def test_the_keys_give_the_roles(tmp_path):
    content = {
        "X": X,
        "y": np.where(np.arange(6) == 5, np.nan, Y),
        "attribute": np.array([b"a", b"b"] * 3),
        "split": np.array(["train", "val", "test"] * 2),
        "unit": np.arange(6) // 2,
    }
    for source in (content, saved(tmp_path, **content, extra=np.array([{}]))):
        dataset = read_dataset(source)
        assert labels(dataset) == [0, 0, 1, 1, 0, None]
        assert list(dataset.attributes["attribute"]) == ["a", "b"] * 3
        assert (list(dataset.split), "".join(dataset.unit)) == ([0, 1, 2] * 2, "001122")


def test_several_targets_under_other_names(tmp_path):
    path = saved(tmp_path, spectra=X, targets=np.sqrt(X[:, :2]))
    dataset = read_dataset(path, Roles(("targets",), input="spectra", task="regression"))
    np.testing.assert_array_equal(dataset.y, np.sqrt(X[:, :2]))
    np.testing.assert_array_equal(read_dataset(path, like=dataset.schema).y, dataset.y)


def test_type_and_layout_change_no_hash():
    expected = read_dataset({"X": X, "y": Y})
    locked = X.astype(float)
    locked.flags.writeable = False
    forms = [X.astype("f2"), np.asfortranarray(X), locked, X.tolist(), pd.DataFrame(X)]
    for form in forms:
        dataset = read_dataset(form, like=expected.schema, need_labels=False)
        assert list(dataset.inputs.hashes) == list(expected.inputs.hashes)


@pytest.mark.parametrize("order", "CF")
def test_large_features_are_mapped_not_loaded(tmp_path, monkeypatch, order):
    monkeypatch.setattr(arrays, "_MAP_FROM_BYTES", 250)
    values = read_dataset(saved(tmp_path, y=Y, X=np.asarray(X, order=order))).inputs.values
    assert isinstance(values, np.memmap) and np.array_equal(values, X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"X": np.where(X == 9, np.nan, X), "y": Y}, "row 2 "),
        ({"X": np.where(X == 20, np.inf, X), "y": Y}, "row 5 "),
        ({"X": X, "y": Y[:5]}, r"shape \(5,\).*6 rows"),
        ({"X": X, "y": Y.astype(object)}, "Python objects"),
        ({"X": X.reshape(6, 2, 2), "y": Y}, "Reshape"),
        ({"X": X, "y": np.ones((6, 2))}, "--task multilabel"),
        ({"X": np.full((6, 2), "a"), "y": Y}, "not a matrix of numbers"),
        ({"features": X, "y": Y}, "it holds features, y"),
        ({"X": X}, "--label"),
    ],
)
def test_bad_arrays_get_the_cause(tmp_path, content, cause):
    with pytest.raises(UnshortcutError, match=cause):
        read_dataset(saved(tmp_path, **content))


def test_another_width_names_both():
    like = read_dataset({"X": X, "y": Y}).schema
    with pytest.raises(UnshortcutError, match=r"has 3 features.*has 4"):
        read_dataset(X[:, :3], like=like, need_labels=False)


def test_features_and_labels_in_a_tuple_are_pointed_to_a_mapping():
    with pytest.raises(UnshortcutError, match='"X": X, "y": y'):
        read_dataset((X, Y))
