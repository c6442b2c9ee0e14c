from itertools import combinations

import numpy as np
import pytest

from tests.datamodels.linear import Linear
from unshortcut import Datamodels


def objective(W, rows):
    """As the FSR paper first states it: support from inside, less the share from outside."""
    inside = np.isin(np.arange(len(W)), rows)
    ratio = inside.sum() / (~inside).sum()
    return (W[inside][:, inside].sum() - ratio * W[inside][:, ~inside].sum()) / (1 + ratio)


def random_matrix(n, seed):
    return np.random.default_rng(seed).normal(0.3, 1, (n, n))


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (2, 1), (4, 2), (6, 3), (9, 4), (11, 5)])
def test_the_strongest_rows_are_the_brute_force_optimum(size, seed):
    datamodels = Linear(random_matrix(12, seed)).datamodels(200, random_state=seed)
    W = datamodels.influence()
    best = max(objective(W, rows) for rows in combinations(range(12), size))
    assert objective(W, datamodels.strongest_rows(size)) == pytest.approx(best, abs=1e-4)


def test_no_single_swap_improves_the_strongest_rows():
    datamodels = Linear(random_matrix(40, 0)).datamodels(400)
    W, rows = datamodels.influence(), datamodels.strongest_rows(15)
    outside = np.setdiff1d(np.arange(40), rows)
    swapped = ([*np.delete(rows, at), new] for at in range(15) for new in outside)
    assert max(objective(W, other) for other in swapped) <= objective(W, rows) + 1e-3


def test_a_planted_block_gets_the_top_scores():
    W, block = random_matrix(200, 0), np.arange(0, 200, 10)
    W[np.ix_(block, block)] += 2 * (1 - np.eye(20, dtype=np.float32))
    scores = Linear(W).datamodels(1000).search_scores()
    assert set(np.argsort(-scores)[:20]) == set(block)
    assert scores.sum() == pytest.approx(5 * 100)  # sizes 10 to 160, and 100 starts


@pytest.mark.parametrize(("n_classes", "n"), [(2, 400), (4, 400), (2, 11_000)])  # over the pool
def test_rows_planted_against_a_shortcut_support_one_another_most(n_classes, n):
    y = np.arange(n) % n_classes
    planted = np.flatnonzero(y == 1)[:20]
    X = np.random.default_rng(0).normal(size=(n, 10))
    X[np.arange(n), np.where(np.isin(np.arange(n), planted), 0, y)] += 10
    np.testing.assert_array_equal(Datamodels().fit(X, y).strongest_rows(20), planted)
