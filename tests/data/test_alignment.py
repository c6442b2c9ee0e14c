"""Frames and series go together by index and by name."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.data.samples import labels, patients
from unshortcut import UnshortcutWarning
from unshortcut.data import read_dataset, read_pairs

FRAME = patients(12)
X = FRAME[["age", "income", "dose"]]
ARRAYS = read_dataset({"X": X, "y": FRAME.label}).schema


def test_series_in_another_order_are_matched_by_index():
    shuffled = FRAME.sample(frac=1, random_state=0)
    with pytest.warns(UnshortcutWarning, match="matched by index"):
        dataset = read_dataset({"X": X, "y": shuffled.label, "attribute": shuffled.site})
    assert labels(dataset) == list(FRAME.label)
    assert list(dataset.attributes["attribute"]) == list(FRAME.site)


def test_an_index_that_repeats_cannot_match_rows():
    index = np.arange(12) // 2
    with pytest.warns(UnshortcutWarning, match="by position"):
        read_dataset({"X": X.set_axis(index), "y": FRAME.label.set_axis(index[::-1])})


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_reordered_columns_are_matched_by_name(make):
    reordered = make(X.iloc[:, ::-1])
    for source in (reordered, {"X": reordered}):
        np.testing.assert_array_equal(
            read_dataset(source, like=ARRAYS, need_labels=False).inputs.values, X
        )
    unnamed = read_dataset({"X": X.to_numpy(), "y": FRAME.label}).schema
    for like in (unnamed, read_dataset(X.assign(y=FRAME.label)).schema):
        pairs = read_pairs((make(X), reordered), like)
        assert list(pairs.a.hashes) == list(pairs.b.hashes)


def test_two_frames_of_pairs_are_matched_by_index():
    with pytest.warns(UnshortcutWarning, match="side B.*matched by index"):
        pairs = read_pairs((X, (X + 1)[::-1]), ARRAYS)
    np.testing.assert_allclose(pairs.b.values - pairs.a.values, 1)


def test_rows_of_one_frame_that_were_moved_to_their_partners_stay_there():
    np.testing.assert_array_equal(read_pairs((X, X[::-1]), ARRAYS).b.values, X[::-1])
