"""The head's subset models, which train together, against scikit-learn's, one by one."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from unshortcut import Datamodels, UnshortcutWarning


class OneByOne:
    def __init__(self, alpha):
        self.alpha = alpha

    def subset_scores(self, X, y, masks, X_eval, sample_weight):
        def scores(mask):
            weight = sample_weight[mask]
            model = LogisticRegression(C=1 / (self.alpha * weight.sum()), tol=1e-10, max_iter=9999)
            return model.fit(X[mask], y[mask], weight).predict_log_proba(X_eval)

        return np.array([scores(mask) for mask in masks])


def problem(n_classes, width=12):
    """Rows that are already scaled as the head scales them, labels and weights."""
    X, y = make_classification(
        300, width, n_informative=6, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    X -= np.average(X, axis=0, weights=weight)
    return X / np.sqrt(np.average(X**2, axis=0, weights=weight).sum()), y, weight


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(("alpha", "width"), [(1, 12), (1e-2, 12), (1e-4, 12), (1e-5, 400)])
def test_models_match_scikit_learn(n_classes, alpha, width):
    X, y, weight = problem(n_classes, width)
    ours = Datamodels(alpha=alpha, n_models=12).fit(X, y, weight)
    theirs = Datamodels(estimator=OneByOne(alpha), n_models=12).fit(X, y, weight)
    assert distance(ours.influence(), theirs.influence()) < 0.03
    if alpha == 1e-2:
        new = X[:20] + 0.1, y[:20]
        assert distance(ours.influence(*new), theirs.influence(*new)) < 0.03


def test_models_that_do_not_converge_are_reported():
    with pytest.warns(UnshortcutWarning, match="did not converge"):
        Datamodels(alpha=1e-12, n_models=12).fit(*problem(5, 40))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_two_rows_rests_on_them_though_subsets_lack_it(n_classes):
    X, y, _ = problem(2)
    y = np.where(np.arange(300) < 2, 2, y * (n_classes - 2))
    with pytest.warns(UnshortcutWarning, match="under 5 rows") as caught:
        W = Datamodels(n_models=800).fit(X, y).influence()
    assert len(caught) == 1 and np.isfinite(W).all() and W[:2].argmax(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_torch_gives_what_numpy_gives(n_classes):
    pytest.importorskip("torch")
    on_numpy, on_torch = (
        Datamodels(alpha=1e-3, n_models=12, device=device).fit(*problem(n_classes)).influence()
        for device in (None, "cpu")
    )
    assert distance(on_torch, on_numpy) < 2e-3
