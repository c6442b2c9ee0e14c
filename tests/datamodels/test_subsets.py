import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from unshortcut import UnshortcutWarning
from unshortcut.datamodels import subsets
from unshortcut.datamodels.closed_form import fit_full


def problem(n_classes, alpha, n_rows=300, width=12, n_pairs=6):
    X, y = make_classification(
        n_rows, width, n_informative=6, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    rng = np.random.default_rng(0)
    basis, full = fit_full(X, y, n_classes, rng.uniform(0.5, 2, n_rows), alpha)
    return basis.scaler.transform(X, float), full, rng.random((n_pairs, n_rows)) < 0.5


def sklearn_margins(Z, full, mask):
    weight = full.weight[mask].astype(float)
    model = LogisticRegression(C=1 / (full.alpha * weight.sum()), tol=1e-10, max_iter=10_000)
    scores = model.fit(Z[mask], full.y[mask], weight).predict_log_proba(Z)
    is_true = full.y[:, None] == model.classes_
    return scores[is_true] - np.where(is_true, -np.inf, scores).max(axis=1)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(("alpha", "width"), [(1, 12), (1e-2, 12), (1e-4, 12), (1e-5, 400)])
def test_models_match_scikit_learn(n_classes, alpha, width):
    Z, full, halves = problem(n_classes, alpha, width=width)
    margins, _ = subsets.solve_subsets(full, halves, full.Z, full.y)
    exact = np.array([[sklearn_margins(Z, full, m) for m in side] for side in (halves, ~halves)])
    spread = np.sqrt(exact.var(axis=(0, 1)).mean())
    assert np.sqrt(np.mean((margins - exact) ** 2)) < 0.02 * spread


def test_weak_regularisation_takes_more_steps():
    def steps(alpha):
        _, full, halves = problem(3, alpha)
        return subsets.solve_subsets(full, halves, full.Z, full.y)[1].mean()

    assert steps(1) < 3 < steps(1e-5)


def test_models_that_do_not_converge_are_reported(monkeypatch):
    _, full, halves = problem(3, 1e-5)
    monkeypatch.setattr(subsets, "_MOST_STEPS", 3)
    with pytest.warns(UnshortcutWarning, match="did not converge"):
        subsets.solve_subsets(full, halves, full.Z, full.y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_subset_that_lacks_a_class_gets_that_class_wrong(n_classes):
    _, full, _ = problem(n_classes, 1e-2)
    margins, _ = subsets.solve_subsets(full, (full.y > 0)[None], full.Z, full.y)
    assert np.isfinite(margins).all()
    assert (margins[0, 0, full.y == 0] < 0).all()
    assert (margins[1, 0, full.y == 0] > 0).all()


def test_threads_and_tiles_do_not_change_the_result(monkeypatch):
    _, full, halves = problem(3, 1e-2, n_rows=600, n_pairs=300)
    whole, _ = subsets.solve_subsets(full, halves, full.Z, full.y)
    monkeypatch.setattr(subsets, "_CELLS_PER_TILE", 1)
    with threadpool_limits(2):
        split, _ = subsets.solve_subsets(full, halves, full.Z, full.y)
    np.testing.assert_allclose(split, whole, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_torch_gives_what_numpy_gives(n_classes):
    pytest.importorskip("torch")
    _, full, halves = problem(n_classes, 1e-3)
    on_numpy, _ = subsets.solve_subsets(full, halves, full.Z, full.y)
    on_torch, _ = subsets.solve_subsets(full, halves, full.Z, full.y, device="cpu")
    np.testing.assert_allclose(on_torch, on_numpy, atol=2e-3)
