"""The GRIT paper's claims, on its synthetic problem."""

import numpy as np
import pytest

from unshortcut import GRITClassifier, GRITProjection
from unshortcut.datasets import make_synthetic

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


@pytest.mark.parametrize(("n_pairs", "invariant"), [(19, False), (20, True), (60, True)])
def test_clean_pairs_give_exact_invariance_once_they_reach_the_spurious_dimension(
    n_pairs, invariant
):
    data = make_synthetic(n_samples=600, n_pairs=n_pairs)
    model = GRITClassifier(rank=20, alpha=1e-3).fit(data.X, data.y, pairs=data.pairs)
    assert (np.abs(model.coef_ @ data.spurious_basis.T).max() < 1e-9) == invariant


@pytest.mark.parametrize("rank", [0, 10, 20, 40])
@pytest.mark.parametrize("noise", [0.0, 2.0])
def test_the_test_loss_is_within_the_bound_of_theorem_1(rank, noise):
    data = make_synthetic(n_samples=600, noise=noise)
    model = GRITClassifier(rank=rank, alpha=1e-3).fit(data.X, data.y, pairs=data.pairs)
    shifts = 3 * np.random.default_rng(1).normal(size=(600, 20)) @ data.spurious_basis

    def loss(X):
        return np.logaddexp(0, (1 - 2 * data.y) * model.decision_function(X)).mean()

    values, vectors = np.linalg.eigh(shifts.T @ shifts / len(shifts))
    left_over = np.eye(100) - model.components_.T @ model.components_
    misalignment = np.linalg.norm(left_over @ vectors * np.sqrt(values.clip(0)), 2)
    assert loss(data.X + shifts) <= loss(data.X) + np.linalg.norm(model.coef_) * misalignment + 1e-9
    if not noise and rank >= 20:  # the bound is then tight, so it cannot hold by being loose
        assert misalignment < 1e-5


def test_the_subspace_error_falls_as_one_over_the_root_of_the_pair_count():
    def error(n_pairs, seed):
        data = make_synthetic(n_pairs=n_pairs, noise=1.0, seed=seed)
        found = GRITProjection(rank=20).fit(data.X, pairs=data.pairs).components_
        return np.linalg.norm(found.T @ found - data.spurious_basis.T @ data.spurious_basis, 2)

    counts = [200, 800, 3200]
    errors = [np.mean([error(count, seed) for seed in range(3)]) for count in counts]
    assert np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.06)


def test_validation_under_shift_finds_the_spurious_dimension_and_beats_no_pairs():
    data = make_synthetic(n_samples=1000, noise=0.5)
    model = GRITClassifier().fit(data.X, data.y, pairs=data.pairs)
    assert model.rank_ in (20, 24)
    assert model.score(data.X_test, data.y_test) > 0.85
    assert GRITClassifier().fit(data.X, data.y).score(data.X_test, data.y_test) < 0.75
