from itertools import combinations

import numpy as np
import pytest

from unshortcut import Datamodels
from unshortcut.datamodels import search
from unshortcut.datamodels.matrices import Dense, Factored


def objective(W, rows):
    """As the FSR paper first states it: support from inside, less the share from outside."""
    inside = np.isin(np.arange(len(W)), rows)
    ratio = inside.sum() / (~inside).sum()
    return (W[inside][:, inside].sum() - ratio * W[inside][:, ~inside].sum()) / (1 + ratio)


def random_matrix(n, seed):
    W = np.random.default_rng(seed).normal(0.3, 1, (n, n)).astype(np.float32)
    np.fill_diagonal(W, 0)
    return W


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (2, 1), (4, 2), (6, 3), (9, 4), (11, 5)])
def test_the_best_peak_is_the_brute_force_optimum(size, seed):
    W = random_matrix(12, seed)
    optima = search.Search(Dense(W), np.arange(12), seed).optima(size)
    best = max(optima, key=lambda optimum: optimum.value)
    truth = max(combinations(range(12), size), key=lambda rows: objective(W, rows))
    assert tuple(best.rows) == truth
    assert best.value == pytest.approx(objective(W, truth), abs=1e-4)
    assert sum(optimum.restarts for optimum in optima) == search.RESTARTS


def test_no_single_swap_improves_a_peak():
    W = random_matrix(24, 0)
    for optimum in search.Search(Dense(W), np.arange(24), 0).optima(10):
        outside = np.setdiff1d(np.arange(24), optimum.rows)
        swapped = ([*np.delete(optimum.rows, at), new] for at in range(10) for new in outside)
        assert max(objective(W, rows) for rows in swapped) <= optimum.value + 1e-3


def test_a_planted_block_gets_the_top_scores():
    W, block = random_matrix(200, 0), np.arange(0, 200, 10)
    W[np.ix_(block, block)] += 2 * (1 - np.eye(20, dtype=np.float32))
    scores = search.search_scores(Dense(W), np.arange(200), 0)
    assert set(np.argsort(-scores)[:20]) == set(block)
    assert scores.sum() == pytest.approx(5 * search.RESTARTS)  # sizes 10 to 160


@pytest.mark.parametrize("pool", [1000, 100, 30, 20])
def test_a_block_planted_in_factors_is_found_however_small_the_pool(monkeypatch, pool):
    monkeypatch.setattr(search, "_POOL", pool)
    left, right = np.random.default_rng(0).standard_normal((2, 500, 8), np.float32)
    block = np.arange(0, 500, 20)
    left[block, 0] = right[block, 0] = 5
    optima = search.Search(Factored.product(left, right), np.arange(500), 0).optima(25)
    np.testing.assert_array_equal(max(optima, key=lambda optimum: optimum.value).rows, block)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_rows_planted_against_a_shortcut_support_one_another_most(n_classes):
    y = np.arange(400) % n_classes
    planted = np.flatnonzero(y == 1)[:20]
    X = np.random.default_rng(0).normal(size=(400, 10))
    X[np.arange(400), np.where(np.isin(np.arange(400), planted), 0, y)] += 10
    np.testing.assert_array_equal(Datamodels().fit(X, y).strongest_rows(20), planted)
