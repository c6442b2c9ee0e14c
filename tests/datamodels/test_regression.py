import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import comb
from scipy.stats import chisquare
from sklearn.linear_model import Lasso, Ridge

from tests.datamodels.linear import Linear

N = 40
OTHERS = ~np.eye(N, dtype=bool)


def learner(noise=0.05, density=1.0):
    """A row's own presence adds a great deal."""
    rng = np.random.default_rng(0)
    W = rng.normal(size=(N, N)) * (rng.random((N, N)) < density)
    return Linear(np.where(OTHERS, W, 1000), noise)


@pytest.mark.filterwarnings("ignore:Classes with under")
@pytest.mark.parametrize("n_rows", [6, 7])
def test_subsets_come_in_complementary_pairs_and_every_half_is_equally_likely(n_rows):
    sampled = Linear(np.eye(n_rows))
    sampled.datamodels(6000)
    assert len(sampled.masks) == 6000 and (sampled.masks.sum(axis=0) == 3000).all()
    # One of each pair.
    halves = sampled.masks[sampled.masks[:, 0] if n_rows == 6 else sampled.masks.sum(axis=1) == 3]
    assert len(halves) == 3000 and (halves.sum(axis=1) == 3).all()
    _, counts = np.unique(halves, axis=0, return_counts=True)
    assert len(counts) == (comb(5, 2) if n_rows == 6 else comb(7, 3))
    assert chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("n_models", [50, 1200])
def test_ridge_is_one_regression_a_row_on_the_subsets_without_it(n_models):
    sampled = learner(noise=3)
    W = sampled.datamodels(n_models).influence()

    def gap(row, penalty):
        without = ~sampled.masks[:, row]
        target = sampled.margins[without, row] - sampled.margins[without, row].mean()
        alone = Ridge(penalty, fit_intercept=False).fit(2.0 * sampled.masks[without] - 1, target)
        return np.abs(W[row] - 2 * alone.coef_)[OTHERS[row]].max()

    # All rows share one penalty, which the first row reveals.
    penalty = np.exp(minimize_scalar(lambda log: gap(0, np.exp(log)), bounds=(-5, 10)).x)
    assert max(gap(row, penalty) for row in range(N)) < 5e-3


def test_ridge_shrinks_only_as_the_noise_demands():
    def kept(noise):
        sampled = learner(noise)
        truth = sampled.W[OTHERS]
        return sampled.datamodels(400).influence()[OTHERS] @ truth / (truth @ truth)

    assert kept(0.01) > 0.95 and kept(10) < 0.5


def test_lasso_matches_scikit_learn_at_the_penalty_that_its_residuals_set():
    sampled = learner(noise=0.3, density=0.1)
    W = sampled.datamodels(240, regression="lasso").influence()
    for row in range(0, N, 5):
        without, found = ~sampled.masks[:, row], W[row, OTHERS[row]]
        design, target = sampled.masks[without][:, OTHERS[row]], sampled.margins[without, row]
        penalty = np.std(target - design @ found) * np.sqrt(np.log(N) / 120) / 2
        alone = Lasso(penalty, tol=1e-10, max_iter=10_000).fit(design, target)
        np.testing.assert_allclose(found, alone.coef_, atol=0.02)


def test_lasso_recovers_sparse_influences_from_fewer_pairs_than_rows():
    def error(regression):
        sampled = learner(density=0.05)
        found = sampled.datamodels(60, regression=regression).influence()
        return np.abs(found - sampled.W)[OTHERS].mean()

    assert error("lasso") < error("ridge") / 4
