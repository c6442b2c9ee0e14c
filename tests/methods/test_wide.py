"""A table with far more columns than rows is fitted in the span of its rows, to the same result."""

import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import GRITClassifier, GRITRegressor, RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")

RNG = np.random.default_rng(0)
X, NEW = 5 + RNG.normal(size=(2, 30, 300)) * RNG.uniform(0.5, 2, 300)
WEIGHT = RNG.uniform(0.5, 2, 30)
PAIRS = X[:6], X[:6] + RNG.normal(size=(6, 300))  # they differ outside the span of the rows


def projected_by_hand(rank):
    """The rows and the new rows, scaled as the product does and without the pairs' directions."""
    center = np.average(X, axis=0, weights=WEIGHT)
    size = np.sqrt(np.average((X - center) ** 2, axis=0, weights=WEIGHT).sum())
    removed = np.linalg.svd(np.subtract(*PAIRS), full_matrices=False)[2][:rank]
    return [Z - Z @ removed.T @ removed for Z in ((X - center) / size, (NEW - center) / size)]


@pytest.mark.parametrize(("n_classes", "rank"), [(2, 0), (2, 4), (3, 6)])
def test_classes_agree_with_scikit_learn_on_every_column(n_classes, rank):
    y = np.arange(30) % n_classes
    ours = GRITClassifier(rank=rank, alpha=0.01, balance=False).fit(X, y, WEIGHT, pairs=PAIRS)
    Z, new = projected_by_hand(rank)
    theirs = LogisticRegression(C=100 / WEIGHT.sum(), tol=1e-10).fit(Z, y, WEIGHT)
    np.testing.assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(new), atol=1e-6)
    assert ours.components_.shape == (rank, 300)
    np.testing.assert_allclose(ours.coef_ @ ours.components_.T, 0, atol=1e-12)


def test_targets_agree_with_scikit_learn_on_every_column():
    ours = GRITRegressor(rank=4, alpha=1e-4).fit(X, X[:, :2], WEIGHT, pairs=PAIRS)
    Z, new = projected_by_hand(4)
    theirs = Ridge(1e-4 * WEIGHT.sum()).fit(Z, X[:, :2], WEIGHT)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(new), atol=1e-9)


@pytest.mark.parametrize(
    ("method", "with_pairs"),
    [("auto", False), ("grit-nearest", False), ("auto", True), ("grit-soft", True), ("fsr", True)],
)
def test_a_search_chooses_as_it_does_for_the_same_rows_in_few_columns(method, with_pairs):
    narrow, y, site = shortcut_arrays(80, agreement=0.8)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(300, narrow.shape[1])))[0].T

    def fit(widen):
        pairs = tuple(map(widen, shortcut_pairs(narrow, k=20))) if with_pairs else None
        model = RobustClassifier(method=method, scale="global")
        model.fit(widen(narrow), y, pairs=pairs, attribute=site, groups=np.arange(80))
        return model, model.decision_function(widen(narrow[::-1] + 1))

    (few, expected), (many, found) = fit(lambda rows: rows), fit(lambda rows: rows @ rotation)
    assert (many.method_, many.settings_) == (few.method_, few.settings_)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_dfr_still_picks_a_few_of_the_columns():
    y, site = np.arange(30) % 2, np.arange(30) // 15
    rows = X + 9 * np.outer(y, np.eye(300)[7])
    (weights,) = RobustClassifier(method="dfr").fit(rows, y, attribute=site).coef_
    assert np.abs(weights).argmax() == 7 and np.count_nonzero(weights) < 150


def test_memory_stays_a_small_multiple_of_the_table():
    wide = np.random.default_rng(2).normal(size=(60, 20_000))
    tracemalloc.start()
    try:
        RobustClassifier().fit(wide, np.arange(60) % 2, attribute=np.arange(60) // 30)
        assert tracemalloc.get_traced_memory()[1] < 8 * wide.nbytes
    finally:
        tracemalloc.stop()
