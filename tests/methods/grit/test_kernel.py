import numpy as np
import psutil
import pytest
from scipy.optimize import minimize
from sklearn.svm import SVC

from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import GRITClassifier, KernelGRITClassifier, UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
X, Y, _ = shortcut_arrays(60, agreement=0.8, signal=1.5)
A, B = shortcut_pairs(X, k=10)
SCALE = np.sqrt(X.var(axis=0).sum())
Z = (X - X.mean(axis=0)) / SCALE


def test_the_linear_kernel_solves_the_primal_problem():
    C, D, signs, width = 2.0, 0.3, 2 * Y - 1, X.shape[1]

    def primal(v):
        w, slack = v[:width], v[width + 1 :]
        return w @ w / 2 + C * slack.sum() + D * np.square((A - B) / SCALE @ w).sum()

    margins = {
        "type": "ineq",
        "fun": lambda v: signs * (Z @ v[:width] + v[width]) - 1 + v[width + 1 :],
    }
    bounds = [(None, None)] * (width + 1) + [(0, None)] * len(Y)
    v = minimize(
        primal, np.zeros(len(bounds)), method="SLSQP", constraints=margins, bounds=bounds, tol=1e-10
    ).x
    model = KernelGRITClassifier(kernel="linear", C=C, pair_penalty=D, balance=False).fit(
        X, Y, pairs=(A, B)
    )
    np.testing.assert_allclose(model.decision_function(X), Z @ v[:width] + v[width], atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_without_pairs_it_is_an_ordinary_svm(kernel):
    model = KernelGRITClassifier(kernel=kernel, gamma=0.7, C=3.0, balance=False).fit(X, Y)
    expected = SVC(kernel=kernel, gamma=0.7, C=3.0, degree=2, coef0=1).fit(Z, Y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(Z), atol=0.01)


@pytest.mark.parametrize("n_components", [None, 150])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_learns_rings_and_ignores_a_shortcut_that_a_line_cannot(n_components, n_classes):
    def rings(agreement, seed):
        rng = np.random.default_rng(seed)
        y, angle = rng.integers(n_classes, size=450), rng.uniform(0, 2 * np.pi, 450)
        tag = np.where(rng.random(450) < agreement, y, rng.integers(n_classes, size=450))
        radius = 1 + y + 0.15 * rng.normal(size=450)
        return np.c_[radius * np.cos(angle), radius * np.sin(angle), 2.0 * tag], y

    (rows, y), test = rings(1, 0), rings(0, 1)
    pairs = (
        rows[:150],
        np.c_[rows[:150, :2], 2.0 * ((y[:150] + 1 + np.arange(150) % (n_classes - 1)) % n_classes)],
    )
    model = KernelGRITClassifier(n_components=n_components).fit(rows, y, pairs=pairs)
    assert model.settings_["solver"].startswith("Nyström" if n_components else "exact")
    assert model.score(*test) > 0.9
    assert KernelGRITClassifier().fit(rows, y).score(*test) < 0.75
    assert GRITClassifier().fit(rows, y, pairs=pairs).score(*test) < 0.7


def test_a_kernel_that_cannot_fit_is_refused_with_the_way_round(monkeypatch):
    small = psutil.virtual_memory()._replace(total=10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    rows, y, _ = shortcut_arrays(20_000)
    with pytest.raises(UnshortcutError, match=r"20,000 rows.*limit.*Nyström"):
        KernelGRITClassifier(n_components=20_000).fit(rows, y)
