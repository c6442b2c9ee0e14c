"""What every baseline must do."""

import json
from dataclasses import replace

import numpy as np
import pytest

import unshortcut
from tests.methods.baselines.problems import accuracy_against_the_shortcut, shortcut_problem
from unshortcut import RobustClassifier, UnshortcutWarning
from unshortcut.methods.baselines import BASELINES, trainer
from unshortcut.methods.registry import METHODS, configure_for
from unshortcut.problem import make_problem
from unshortcut.tasks import Classification
from unshortcut.units import UNKNOWN

CLASSIFIERS = [method.name for method in BASELINES if "classification" in method.fitters]
REGRESSORS = [method.name for method in BASELINES if "regression" in method.fitters]
# The rest are solved exactly, and draw nothing at random.
RANDOMISED = sorted(set(CLASSIFIERS) - {"erm", "erm-upweighted", "craig", "jtt"})


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(trainer, "STEPS", 30)
    monkeypatch.setattr(trainer, "BATCH_ROWS", 64)


def fit_method(name, problem, alpha=1e-3, C=0.3):
    """With whichever of the two settings the method has."""
    return configure_for(name, problem, {}, alpha=alpha, C=C).fit(problem)


def answers(name, problem, **settings):
    return fit_method(name, problem, **settings).head.scores(problem.X)


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("name", CLASSIFIERS)
class TestEveryClassifier:
    def test_learns_three_classes_from_unscaled_features_with_missing_attributes(self, name):
        problem = shortcut_problem(300, n_classes=3, agreement=0.5)
        problem.attributes[::7] = UNKNOWN
        X = 100 * problem.X + 1000
        pairs = replace(
            problem.pairs, a=100 * problem.pairs.a + 1000, b=100 * problem.pairs.b + 1000
        )
        fit = fit_method(name, replace(problem, X=X, pairs=pairs), alpha=(1e-3, 1e-4), C=None)
        assert fit.method == name
        assert (fit.head.scores(X).argmax(axis=1) == problem.y).mean() > 0.6
        assert (fit.held_out.argmax(axis=1) == problem.y).mean() > 0.55
        json.dumps([fit.settings, fit.diagnostics], allow_nan=False)

    def test_ignores_the_row_order(self, name):
        problem = shortcut_problem(200, agreement=0.8)
        order = np.random.default_rng(0).permutation(200)
        np.testing.assert_allclose(
            answers(name, problem.take(order)), answers(name, problem)[order], atol=0.02, rtol=0.02
        )

    def test_uses_the_weights(self, name):
        """A second copy of the rows has every label wrong, and next to no weight."""
        problem = shortcut_problem(200, agreement=0.5)
        rows = np.r_[:200, :200, :200]
        weight, y = np.where(np.arange(600) < 200, 1, 1e-3), problem.y[rows]
        X = problem.X[rows] + 0.3 * np.random.default_rng(0).standard_normal((600, 6))
        noisy = make_problem(
            X,
            np.where(weight < 1, 1 - y, y),
            weight=weight,
            attributes=problem.attributes[rows],
            pairs=(problem.pairs.a, problem.pairs.b),
        )
        assert (answers(name, noisy).argmax(axis=1) == y).mean() > 0.75

    def test_holds_rows_out_in_earnest(self, name):
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal((60, 80)).repeat(2, axis=0), rng.integers(2, size=60).repeat(2)
        pairs = (X[:4], X[:4] + rng.standard_normal((4, 80)))
        problem = make_problem(X, y, attributes=np.arange(120) % 2, pairs=pairs)
        assert (fit_method(name, problem).held_out.argmax(axis=1) == y).mean() < 0.7

    def test_fits_six_rows_with_a_class_of_one_and_a_class_of_none(self, name):
        X, y = np.random.default_rng(0).standard_normal((6, 3)), np.array([0, 0, 1, 1, 1, 2])
        problem = make_problem(
            X, y, task=Classification((0, 1, 2, 3)), attributes=y % 2, pairs=(X[:1], X[:1] + 1)
        )
        assert np.isfinite(answers(name, problem)).all()

    def test_fits_constant_features_as_an_estimator_with_named_labels(self, name):
        X, y = np.ones((12, 2), np.float16), np.array(["no", "yes"] * 6)
        told = {"attribute": np.arange(12) // 6, "groups": np.arange(12), "pairs": (X[:2], X[:2])}
        with pytest.warns(UnshortcutWarning):
            model = RobustClassifier(method=name, alpha=1e-3).fit(X, y, **told)
        assert model.method_ == name
        np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=0.25)


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("name", sorted(set(CLASSIFIERS) - {"dfr"}))
def test_validation_rows_are_not_learnt_from(name):
    """They outnumber the training rows, and hold the only sign of a second feature."""
    rng = np.random.default_rng(0)
    y, trains = np.arange(300) % 2, np.arange(300) < 100
    X = np.c_[2 * y + rng.standard_normal(300), np.where(trains, 0, 5 * y)]
    pairs = (X[:9], X[:9] + np.array([0.01, 0]))
    problem = make_problem(X, y, trains=trains, attributes=np.arange(300) // 2 % 2, pairs=pairs)
    head = fit_method(name, problem).head
    np.testing.assert_allclose(head.scores(X), head.scores(X * [1, 0]), atol=1e-3)


@pytest.mark.parametrize(
    "name", ["erm-upweighted", "groupdro", "lisa", "dfr", "matchdg", "jtt", "afr", "xrm"]
)
def test_resists_a_planted_shortcut(name):
    problem = shortcut_problem(1000)
    if METHODS[name].needs == "nothing":
        problem = problem.without_attributes()
    unpaired, settings = replace(problem, pairs=None), {"alpha": (1e-2, 1e-3), "C": None}
    plain = fit_method("erm", unpaired, **settings)
    fit = fit_method(name, problem if METHODS[name].needs == "pairs" else unpaired, **settings)
    assert accuracy_against_the_shortcut(fit) > max(
        0.75, accuracy_against_the_shortcut(plain) + 0.1
    )


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("name", RANDOMISED)
def test_a_seed_repeats_its_model_and_another_seed_gives_another(name):
    problem = shortcut_problem(200, agreement=0.8)
    first, again, other = (answers(name, replace(problem, seed=seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    # Beyond a change of scale, which the folds alone could bring.
    assert np.abs(first / first.std() - other / other.std()).max() > 1e-3


def test_a_setting_that_a_baseline_lacks_is_warned_of():
    problem = shortcut_problem(100)
    with pytest.warns(UnshortcutWarning, match="dfr has no setting alpha"):
        RobustClassifier(method="dfr", alpha=1).fit(
            problem.X, problem.y, attribute=problem.attributes[:, 0]
        )
    with pytest.warns(UnshortcutWarning, match="matchdg has no setting rank"):
        data, pairs = {"X": problem.X, "y": problem.y}, (problem.pairs.a, problem.pairs.b)
        unshortcut.fit(data, pairs=pairs, method="matchdg", rank=1, alpha=0.01)


@pytest.mark.usefixtures("briefly")
def test_integer_weights_equal_repeated_rows():
    problem, counts = shortcut_problem(120, agreement=0.7, pairs=None), np.arange(120) % 3 + 1
    weighted = replace(problem, weight=counts * 1.0)
    repeated = problem.take(np.arange(120).repeat(counts))
    for name in ("irm", "groupdro", "coral"):
        first, second = (fit_method(name, p).head for p in (weighted, repeated))
        np.testing.assert_allclose(first.scores(problem.X), second.scores(problem.X), atol=0.02)


@pytest.mark.usefixtures("briefly")
def test_one_environment_is_warned_of():
    problem = shortcut_problem(60, attributes=np.zeros(60, int), pairs=None)
    assert any("only one" in warning for warning in fit_method("rex", problem).warnings)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_fit_a_few_wide_rows_with_a_constant_target(name):
    X = np.random.default_rng(0).standard_normal((6, 20))
    paired = X[: 3 if name == "pds" else 1]  # the fewest that it takes
    problem = make_problem(X, np.c_[X[:, 0], np.ones(6)], pairs=(paired, paired + 0.01))
    scores = answers(name, problem, alpha=None)
    assert np.isfinite(scores).all()
    np.testing.assert_allclose(scores[:, 1], 1)
