import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from unshortcut.methods.fsr.paper import paper_weights


def marked_problem():
    """The first column gives the label away, except in the marked rows."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 5)), np.arange(150) % 2
    marked = np.flatnonzero(y)[:15]
    X[:, 0] += 10 * y
    X[marked, 0] -= 10
    return X, y, marked


@pytest.mark.parametrize("n_models", [None, 600])
def test_weights_fall_linearly_over_the_rows_that_support_one_another_most(n_models):
    X, y, marked = marked_problem()
    weights = paper_weights(X, y, 2, n_models=n_models)
    np.testing.assert_allclose(np.sort(weights)[:16], np.arange(1, 17) / 16)
    assert (weights < 1).sum() == 15
    assert (weights[marked] < 1).sum() >= 10


def test_integer_weights_equal_repeats_in_any_order():
    X, y, _ = marked_problem()
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 3, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted = paper_weights(X, y, 2, weight=counts.astype(float), share=0.3)
    np.testing.assert_array_equal(paper_weights(X[rows], y[rows], 2, share=0.3), weighted[rows])


def test_another_learner_gives_other_weights():
    X, y, _ = marked_problem()
    X[2] = X[0]  # a copy must not turn into a weight, which this learner would refuse
    weights = paper_weights(X, y, 2, estimator=KNeighborsClassifier(), n_models=10)
    assert (weights < 1).sum() == 15
    assert not np.array_equal(weights, paper_weights(X, y, 2, n_models=10))


@pytest.mark.parametrize("y", [[0, 1], [0, 2, 2], [1, 1, 1]])
def test_too_few_rows_keep_their_weight(y):
    assert (paper_weights(np.eye(len(y)), np.array(y), 3) == 1).all()
