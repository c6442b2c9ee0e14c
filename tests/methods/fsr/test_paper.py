import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from unshortcut import FSRClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def paper_weights(X, y, weight=None, **options):
    return FSRClassifier(weighting="paper", cv=2, **options).fit(X, y, weight).sample_weight_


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
    weights = paper_weights(X, y, n_models=n_models)
    weights /= weights.max()
    np.testing.assert_allclose(np.sort(weights)[:16], np.arange(1, 17) / 16)
    assert (weights < 1).sum() == 15
    assert (weights[marked] < 1).sum() >= 10


def test_integer_weights_equal_repeats_in_any_order():
    X, y, _ = marked_problem()
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 3, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted, repeated = paper_weights(X, y, counts), paper_weights(X[rows], y[rows])
    np.testing.assert_allclose(np.bincount(rows, repeated, 150) / len(rows), weighted / 150)


def test_another_learner_gives_other_weights():
    X, y, _ = marked_problem()
    X[2] = X[0]  # a copy must not turn into a weight, which this learner would refuse
    weights = paper_weights(X, y, estimator=KNeighborsClassifier(), n_models=10)
    assert (weights < weights.max()).sum() == 15
    assert not np.allclose(weights, paper_weights(X, y, n_models=10))


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [0, 2, 2]])
def test_too_few_rows_keep_their_weight(y):
    np.testing.assert_allclose(paper_weights(np.eye(len(y)), y), 1)
