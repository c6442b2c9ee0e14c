import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from unshortcut.deep.examples import Examples  # noqa: E402
from unshortcut.deep.methods import train_network  # noqa: E402
from unshortcut.deep.recipes import Recipe  # noqa: E402
from unshortcut.deep.rescaling import scale_and_shift  # noqa: E402


def test_two_classes_agree_with_logistic_regression_on_the_margin():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.2).astype(int)
    logits = 0.01 * (rng.normal(size=(2000, 2)) + 2 * np.eye(2)[y]) + [3, -1]
    scale, shift = scale_and_shift(torch.tensor(logits), torch.tensor(y))
    ours = (scale * torch.tensor(logits) + shift).softmax(1).numpy()
    margin = np.diff(logits)
    margin = (margin - margin.mean()) / margin.std()
    theirs = LogisticRegression(C=1e6).fit(margin, y).predict_proba(margin)
    assert np.abs(ours - theirs).max() < 0.01


@pytest.mark.parametrize(("gap", "chance"), [(0, 0.5), (1, 0.95)])
def test_constant_and_perfect_logits_stay_finite(gap, chance):
    y = torch.arange(10) % 2
    logits = gap * torch.eye(2, dtype=torch.float64)[y]
    scale, shift = scale_and_shift(logits, y)
    assert (scale * logits + shift).softmax(1)[0, 0].item() == pytest.approx(chance, abs=1e-3)


@pytest.mark.parametrize("bottleneck", [False, True])
def test_a_rare_class_survives_noisy_pairs(bottleneck):
    rng = np.random.default_rng(0)
    y = (rng.random(1000) < 0.2).astype(int)
    X = rng.normal(size=(1000, 2)) + [4, 0] * y[:, None]
    inputs = np.concatenate([X, X + 2 * rng.normal(size=X.shape)]).astype(np.float32)
    nothing, pairs = np.empty((1000, 0), int), np.c_[:1000, 1000:2000]
    examples = Examples(inputs, y, 2, np.ones(1000, bool), nothing, pairs)
    recipe = Recipe("grit", 10, 100, 0.03, balance=False, bottleneck=bottleneck)
    network = train_network(nn.Identity, examples, recipe).network
    assert network.infer(inputs, np.flatnonzero(y)).argmax(axis=1).mean() > 0.85
