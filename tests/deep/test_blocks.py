import doctest
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import unshortcut  # noqa: E402
from unshortcut import UnshortcutError, deep  # noqa: E402
from unshortcut.datasets import make_synthetic  # noqa: E402


@pytest.fixture(scope="module")
def data():
    return make_synthetic(n_samples=300, n_features=12, n_spurious=3, n_pairs=20)


def test_four_things_are_public():
    assert deep.__all__ == ["fold_head", "fsr_sampler", "pair_penalty", "projection_layer"]


def test_the_docstring_examples_run():
    found = (doctest.DocTestFinder().find(getattr(deep, name)) for name in deep.__all__)
    results = [doctest.DocTestRunner().run(example) for each in found for example in each]
    assert any(each.attempted for each in results) and not any(each.failed for each in results)


def test_without_torch_the_import_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import unshortcut.deep"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[vision]"' in result.stderr


def test_pair_penalty_is_the_mean_square_and_pulls_both_sides():
    a, b = (
        torch.tensor([[1.0, 2], [0, 0]], requires_grad=True),
        torch.zeros(2, 2, requires_grad=True),
    )
    penalty = deep.pair_penalty(a, b)
    penalty.backward()
    assert penalty.item() == 5 / 4
    assert a.grad.tolist() == (-b.grad).tolist() == [[0.5, 1], [0, 0]]


def test_pair_penalty_with_no_pairs_half_precision_or_unequal_sides():
    assert deep.pair_penalty(torch.ones(0, 3), torch.ones(0, 3)).item() == 0
    assert deep.pair_penalty(torch.full((1,), 1e3).half(), torch.zeros(1).half()).item() == 1e6
    with pytest.raises(UnshortcutError, match=r"\(2, 3\) and \(1, 3\)"):
        deep.pair_penalty(torch.ones(2, 3), torch.ones(1, 3))


@pytest.mark.parametrize("mixed", [False, True])
def test_projection_layer_removes_the_planted_subspace(data, mixed):
    layer = deep.projection_layer(unshortcut.GRITProjection(rank=3).fit(data.X, pairs=data.pairs))
    X = torch.tensor(data.X_test, dtype=torch.float32, requires_grad=True)
    with torch.autocast("cpu", enabled=mixed):
        projected = layer(X)
    basis = data.spurious_basis
    expected = data.X_test - data.X_test @ basis.T @ basis
    np.testing.assert_allclose(projected.detach(), expected, atol=1e-5)
    projected.sum().backward()
    np.testing.assert_allclose(X.grad.numpy() @ basis.T, 0, atol=1e-5)
    assert not list(layer.parameters()) and list(layer.state_dict()) == ["components"]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_folded_head_gives_the_classifiers_probabilities(data, n_classes):
    y = np.array(["c", "a", "b"])[np.where(data.X[:, 0] > 0.5, n_classes - 1, data.y)]
    pairs = tuple(7 * side + 3 for side in data.pairs)
    model = unshortcut.GRITClassifier(rank=3, alpha=0.01).fit(7 * data.X + 3, y, pairs=pairs)
    before = torch.get_rng_state()
    layer = deep.fold_head(model)
    assert torch.equal(before, torch.get_rng_state())
    logits = layer(torch.tensor(data.X_test, dtype=torch.float32))
    np.testing.assert_allclose(
        logits.softmax(1).detach(), model.predict_proba(data.X_test), atol=1e-5
    )


def test_a_folded_regressor_predicts_the_same(data):
    model = unshortcut.GRITRegressor(rank=3).fit(data.X, data.X[:, :2], pairs=data.pairs)
    outputs = deep.fold_head(model)(torch.tensor(data.X_test, dtype=torch.float32))
    np.testing.assert_allclose(outputs.detach(), model.predict(data.X_test), atol=1e-4)


def test_fsr_sampler_draws_the_rare_contradicting_rows_about_half_the_time():
    rng = np.random.default_rng(0)
    y, against = rng.integers(2, size=1000), rng.random(1000) < 0.05
    X = np.c_[8 * (y ^ against), 2 * y] + rng.normal(size=(1000, 2))
    fsr = unshortcut.FSRClassifier().fit(X, y)
    sampler = deep.fsr_sampler(fsr, seed=1)
    first = list(sampler)
    assert len(first) == 1000 and 0.4 < against[first].mean() < 0.6
    assert list(deep.fsr_sampler(fsr, seed=1)) == first != list(sampler)


@pytest.mark.parametrize("block", [deep.fold_head, deep.fsr_sampler, deep.projection_layer])
def test_an_unfitted_estimator_is_refused(block):
    with pytest.raises(UnshortcutError, match="`fit`"):
        block(unshortcut.GRITClassifier())


def test_a_kernel_head_cannot_be_folded(data):
    model = unshortcut.KernelGRITClassifier(gamma=1, C=1).fit(data.X, data.y, pairs=data.pairs)
    with pytest.raises(UnshortcutError, match="not linear"):
        deep.fold_head(model)
