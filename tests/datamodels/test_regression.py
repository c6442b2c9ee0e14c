import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge

from unshortcut.datamodels.regression import Regression
from unshortcut.datamodels.sampling import Design

N = 40


def sample(n_pairs, noise=0.05, density=1.0):
    """Subsets, and margins that are linear in them. A row's own presence adds a great deal."""
    rng = np.random.default_rng(0)
    W = rng.normal(size=(N, N)) * (rng.random((N, N)) < density)
    np.fill_diagonal(W, 1000)
    halves = Design(np.arange(N), n_pairs, 2 * n_pairs, seed=0).halves(0)
    masks = np.concatenate([halves, ~halves])
    margins = 50 + masks @ W.T + noise * rng.normal(size=masks.shape)
    np.fill_diagonal(W, 0)
    held_out = np.where(halves, margins[n_pairs:], margins[:n_pairs]).astype(np.float32)
    signs = np.float32(2) * halves - 1
    blocks = [(signs[at : at + 7], held_out[at : at + 7]) for at in range(0, n_pairs, 7)]
    return W, masks, margins, blocks


def regression(n_pairs):
    return Regression(N, N, n_pairs, own_rows=True, penalty=None, probes=np.arange(N))


@pytest.mark.parametrize("n_pairs", [25, 600])
def test_ridge_is_one_regression_a_row_on_the_subsets_without_it(n_pairs):
    _, masks, margins, blocks = sample(n_pairs)
    shared = regression(n_pairs)
    if n_pairs < N:
        left, right = shared.ridge_factors(blocks)
        W = left @ right.T
    else:
        W = shared.ridge(blocks)
    for row in range(N):
        without = ~masks[:, row]
        target = margins[without, row] - margins[without, row].mean()
        alone = Ridge(shared.penalty, fit_intercept=False).fit(2.0 * masks[without] - 1, target)
        np.testing.assert_allclose(np.delete(W[row] - 2 * alone.coef_, row), 0, atol=5e-3)


def test_the_ridge_penalty_follows_the_noise():
    quiet, noisy = regression(200), regression(200)
    quiet.ridge(sample(200, noise=0.01)[3])
    noisy.ridge(sample(200, noise=10)[3])
    assert noisy.penalty >= 100 * quiet.penalty


def test_lasso_matches_scikit_learn_at_the_penalty_that_its_residuals_set():
    _, masks, margins, blocks = sample(120, noise=0.3, density=0.1)
    W = regression(120).lasso(blocks)
    for row in range(0, N, 5):
        others = np.arange(N) != row
        design, target = masks[~masks[:, row]][:, others], margins[~masks[:, row], row]
        penalty = np.std(target - design @ W[row, others]) * np.sqrt(np.log(N) / 120) / 2
        alone = Lasso(penalty, tol=1e-10, max_iter=10_000).fit(design, target)
        np.testing.assert_allclose(W[row, others], alone.coef_, atol=0.02)


def test_lasso_recovers_sparse_influences_from_fewer_pairs_than_rows():
    truth, _, _, blocks = sample(30, density=0.05)
    left, right = regression(30).ridge_factors(blocks)
    by_ridge = (left @ right.T) * ~np.eye(N, dtype=bool)
    assert np.abs(regression(30).lasso(blocks) - truth).mean() < np.abs(by_ridge - truth).mean() / 4
