import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from tests.data.samples import ROLES, patients
from unshortcut import UnshortcutError, _memory
from unshortcut.data import read_dataset
from unshortcut.encoders.base import EncoderState
from unshortcut.encoders.table import MOST_CATEGORIES, TableEncoder


def fitted(frame, **options):
    dataset = read_dataset(pd.DataFrame(frame).assign(site="a"), ROLES, need_labels=False)
    return dataset, TableEncoder.fit(dataset.inputs, dataset.schema, **options)


def with_gaps(seed):
    frame = patients(seed=seed)
    return frame.assign(age=frame.age.mask(frame.index < 4), city=frame.city.mask(frame.index > 26))


def test_it_agrees_with_scikit_learn_and_learns_only_from_its_rows():
    frame, later = with_gaps(0), with_gaps(1).replace({"Zürich": "Lima", "São Paulo": "SÃO PAULO"})
    dataset, encoder = fitted(frame)
    features = encoder.encode(read_dataset(later, like=dataset.schema).inputs)
    numeric = ["age", "dose", "income", "smoker"]
    imputer = SimpleImputer(strategy="median").fit(frame[numeric])
    scaler = StandardScaler().fit(imputer.transform(frame[numeric]))
    scaler.scale_ = StandardScaler().fit(frame[numeric]).scale_  # of the cells that are given
    np.testing.assert_allclose(features[:, :4], scaler.transform(imputer.transform(later[numeric])))
    cities = ["(missing)", "Oslo, Norway", "São Paulo", "Zürich"]
    assert encoder.feature_names == numeric + [f"city={city}" for city in cities]
    seen = later.city.fillna("(missing)").replace("SÃO PAULO", "São Paulo")
    assert features[:, 4:].tolist() == [[city == known for known in cities] for city in seen]


@given(seed=st.integers(0, 10**6))
def test_order_and_storage_change_no_bit(seed):
    frame, rng = with_gaps(seed), np.random.default_rng(seed)
    dataset, encoder = fitted(frame)
    _, other = fitted(frame.iloc[rng.permutation(30), rng.permutation(7)])
    state = other.state()
    restored = TableEncoder.from_state(
        EncoderState(json.loads(json.dumps(state.config)), state.arrays)
    )
    assert np.array_equal(restored.encode(dataset.inputs), encoder.encode(dataset.inputs))


def test_constant_columns_do_not_explode():
    dataset, encoder = fitted({"same": [0.1] * 7, "rounded": [0.3, 0.1 + 0.2] * 3 + [0.3]})
    assert np.abs(encoder.encode(dataset.inputs)).max() < 1e-12
    assert list(encoder.scale) == [1, 1]


def test_categories_are_bounded_and_the_common_ones_kept():
    dataset, encoder = fitted({"code": [f"c{i // 5}" for i in range(600)] + ["z"] * 9})
    assert encoder.encode(dataset.inputs).shape == (609, MOST_CATEGORIES)
    assert "code=z" in encoder.feature_names


def test_auto_standardises_only_mixed_units():
    embedding = np.random.default_rng(0).normal(size=(50, 32))
    for X in (embedding, load_digits().data):
        dataset, encoder = fitted(X)
        assert np.array_equal(encoder.encode(dataset.inputs), X[:, list(map(int, encoder.numeric))])
    for X in (load_breast_cancer().data, embedding * ([1e-6] + [1] * 31), embedding[:, :4]):
        dataset, encoder = fitted(X)
        np.testing.assert_allclose(encoder.encode(dataset.inputs).std(axis=0), 1)
    assert fitted(embedding, scale="columns")[1].standardised
    assert not fitted(patients(), scale="global")[1].standardised


def test_real_spectra_stay_on_one_scale(shared):
    assert not fitted(np.load(shared / "corn.npz")["m5"])[1].standardised


def test_a_result_too_large_for_memory_is_refused(monkeypatch):
    dataset, encoder = fitted(patients(2000))
    monkeypatch.setattr(_memory, "memory_limit", lambda: 1000)
    with pytest.raises(UnshortcutError, match=r"2,000 rows and 7 features.*--drop"):
        encoder.encode(dataset.inputs)
