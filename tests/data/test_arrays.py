import tracemalloc

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.data.samples import answers, fit, labels, read, stored
from unshortcut import UnshortcutError

X = np.arange(24).reshape(6, 4) % 23
Y = np.array([0, 0, 1, 1, 0, 1])


def saved(tmp_path, **content):
    np.savez(tmp_path / "a.npz", **content)
    return tmp_path / "a.npz"


@pytest.mark.parametrize(
    "y", [Y * 7 - 1, Y.astype(bool), Y.astype(str), Y.astype("u1"), Y[:, None], Y.astype("f2")]
)
def test_labels_come_back_as_given(tmp_path, y):
    path = saved(tmp_path, X=X, y=y)
    assert read(path)["y"] == y.ravel().tolist()
    assert (fit(path).predict(X).dtype == bool) == (y.dtype == bool)


def test_the_keys_give_the_roles(tmp_path):
    content = {
        "X": X,
        "y": np.where(np.arange(6) == 5, np.nan, Y),
        "attribute": np.array([b"a", b"b"] * 3),
        "split": np.array(["train", "val", "test"] * 2),
        "unit": np.arange(6) // 2,
    }
    for source in (content, saved(tmp_path, **content, extra=np.array([{}]))):
        rows = read(source)
        assert labels(rows) == [*"00110", None] and rows["attribute"] == ["a", "b"] * 3
        assert (rows["split"], "".join(rows["unit"])) == ([0, 1, 2] * 2, "001122")


def test_several_targets_under_other_names(tmp_path):
    path, targets = saved(tmp_path, spectra=X, targets=np.sqrt(X[:, :2])), np.sqrt(X[:, :2])
    flags = {"label": "targets", "input": "spectra", "task": "regression"}
    assert read(path, **flags)["y"] == targets.tolist()
    model, plain = fit(path, **flags), fit({"X": X, "y": targets}, task="regression")
    new = {"X": X + 0.5, "y": targets}
    later = unshortcut.evaluate(model, saved(tmp_path, spectra=new["X"], targets=targets))
    assert later["rmse"] == unshortcut.evaluate(plain, new)["rmse"]


def test_type_and_layout_change_no_answer_and_no_row_s_identity():
    model, locked = fit({"X": X, "y": Y}), X.astype(float)
    locked.flags.writeable = False
    for form in [X.astype("f2"), np.asfortranarray(X), locked, X.tolist(), pd.DataFrame(X)]:
        np.testing.assert_allclose(answers(model, form), answers(model, X), rtol=1e-5)
        assert stored(fit({"X": form, "y": Y}))["trained_rows"] == stored(model)["trained_rows"]


@pytest.mark.parametrize("order", "CF")
def test_large_features_are_mapped_not_loaded(tmp_path, order):
    large = np.zeros((2**12, 2**13 + 1), order=order)
    large[:6, :4] = X
    path = saved(tmp_path, X=large)
    tracemalloc.start()
    try:
        found, (_, peak) = unshortcut.embed(path)["X"], tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        path.unlink()
    assert peak < large.nbytes / 2 and np.array_equal(found[:6, :4], X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"X": np.where(X == 9, np.nan, X), "y": Y}, "row 2 "),
        ({"X": np.where(X == 20, np.inf, X), "y": Y}, "row 5 "),
        ({"X": X, "y": Y[:5]}, r"shape \(5,\).*6 rows"),
        ({"X": X, "y": Y.astype(object)}, "Python objects"),
        ({"X": X.reshape(6, 2, 2), "y": Y}, "Reshape"),
        ({"X": X, "y": np.ones((6, 2))}, "--task multilabel"),
        ({"X": np.full((6, 2), "a"), "y": Y}, "numbers"),
        ({"features": X, "y": Y}, "features, y"),
        ({"X": X}, "--label"),
    ],
)
def test_bad_arrays_get_the_cause(tmp_path, content, cause):
    with pytest.raises(UnshortcutError, match=cause):
        fit(saved(tmp_path, **content))


def test_another_width_names_both():
    with pytest.raises(UnshortcutError, match=r"3 features.* 4"):
        fit({"X": X, "y": Y}).predict(X[:, :3])


def test_features_and_labels_in_a_tuple_are_pointed_to_a_mapping():
    with pytest.raises(UnshortcutError, match='"X": X, "y": y'):
        fit((X, Y))
