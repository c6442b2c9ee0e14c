"""Each hand-written gradient against finite differences of the published objective.

No public call fixes a baseline's own settings or gives its gradient, so these import the trainers.
"""

import numpy as np
import pytest
from scipy.special import log_softmax

from tests.methods.baselines.problems import shortcut_problem
from unshortcut.core.problem import make_problem
from unshortcut.heads.cross_fit import Fold
from unshortcut.methods.baselines.group_robust import LISA, GroupDRO
from unshortcut.methods.baselines.invariance import CORAL, IBIRM, IRM, Fish, MatchDG, REx
from unshortcut.methods.baselines.trainer import Batch, RotatedRows

WEIGHT = np.random.default_rng(0).uniform(0.5, 2, 90)
X, Y, SITE, PAIRS = shortcut_problem(90, n_classes=3, agreement=0.6)
SITES = [site == SITE for site in range(3)]
EVEN = np.arange(90) % 2 == 0  # squares are estimated as products over two halves


def trainer_of(kind, X=X, **setting):
    """One model that trains on these very columns, in double precision."""
    problem = make_problem(X, Y, weight=WEIGHT, attributes=SITE, pairs=PAIRS)
    Z, *sides = (np.c_[rows, np.ones(len(rows))] for rows in (X, *PAIRS))
    rows = RotatedRows(problem, Z, np.square(X).mean(axis=0), np.eye(X.shape[1]), tuple(sides))
    fold = Fold(problem.trains, ~problem.trains)
    return kind(rows, [{"alpha": 1e-3, **setting}], [fold], balance=False)


def whole_batch(trainer):
    targets, weight = np.eye(3)[Y].T, WEIGHT[None] / WEIGHT.sum()
    return Batch(np.arange(90), trainer.rows.Z, targets, weight, progress=0.9)


def affine(layer, X):
    return X @ layer[0, :, :-1].T + layer[0, :, -1]


def units(layers, X=X):
    return np.maximum(affine(layers[0], X), 0)


def risk(layers, rows=slice(None), scale=1.0):
    scores = affine(layers[-1], units(layers) if len(layers) == 2 else X)
    losses = -log_softmax(scale * scores, axis=1)[np.arange(90), Y]
    return np.average(losses[rows], weights=WEIGHT[rows])


def mean_risk(layers):
    return np.mean([risk(layers, site) for site in SITES])


def irm(layers):
    def by_scale(rows):
        return (risk(layers, rows, 1.001) - risk(layers, rows, 0.999)) / 0.002

    return mean_risk(layers) + 3 * np.mean(
        [by_scale(s & EVEN) * by_scale(s & ~EVEN) for s in SITES]
    )


def covariance(layers, rows=slice(None)):
    return np.cov(units(layers)[rows].T, aweights=WEIGHT[rows], ddof=0)


def ib_irm(layers):
    return irm(layers) + 2 * np.diag(covariance(layers)).mean()


def rex(layers):
    halves = [[risk(layers, site & half) for site in SITES] for half in (EVEN, ~EVEN)]
    return mean_risk(layers) + 3 * np.cov(halves, ddof=0)[0, 1]


def coral(layers):
    means = [np.average(units(layers)[site], axis=0, weights=WEIGHT[site]) for site in SITES]
    covariances = [covariance(layers, site) for site in SITES]
    return mean_risk(layers) + 3 * (np.var(means, 0).mean() + np.var(covariances, 0).mean())


def matchdg(layers):
    apart = units(layers, PAIRS[0]) - units(layers, PAIRS[1])
    return risk(layers) + 3 * np.square(apart).sum(axis=1).mean()


def random_layers(trainer):
    rng = np.random.default_rng(1)
    return [0.1 * rng.standard_normal(layer.shape) for layer in trainer.start()]


def numerical_gradient(objective, layers):
    gradients = [np.zeros_like(layer) for layer in layers]
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            for sign in (1, -1):
                layer[index] += sign * 1e-6
                gradient[index] += sign * objective(layers) / 2e-6
                layer[index] -= sign * 1e-6
    return np.concatenate([gradient.ravel() for gradient in gradients])


def own_gradient(trainer, layers):
    return np.concatenate([part.ravel() for part in trainer.gradient(layers, whole_batch(trainer))])


@pytest.mark.parametrize(
    ("kind", "objective"),
    [(IRM, irm), (IBIRM, ib_irm), (REx, rex), (CORAL, coral), (MatchDG, matchdg)],
)
def test_gradient_is_that_of_the_objective(kind, objective):
    trainer = trainer_of(kind, penalty=3, bottleneck=2)
    layers = random_layers(trainer)
    expected = numerical_gradient(objective, layers)
    np.testing.assert_allclose(own_gradient(trainer, layers), expected, atol=1e-4, rtol=1e-4)


def test_groupdro_with_a_large_step_follows_the_worst_group_alone():
    trainer = trainer_of(GroupDRO, step=1e4, adjustment=0)
    layers = random_layers(trainer)
    groups = [site & (label == Y) for site in SITES for label in range(3)]
    expected = numerical_gradient(lambda w: max(risk(w, group) for group in groups), layers)
    np.testing.assert_allclose(own_gradient(trainer, layers), expected, atol=1e-4)


def test_fish_raises_the_inner_products_of_the_environments_gradients():
    """To first order in the inner rate, and on average over the order of the environments."""
    rate = 1e-4
    trainer = trainer_of(Fish, inner_rate=rate)
    layers = random_layers(trainer)

    def agreement(layers):
        scores = affine(layers[0], X)
        errors = (np.exp(log_softmax(scores, axis=1)) - np.eye(3)[Y]) * WEIGHT[:, None]
        each = [errors[s].T @ trainer.rows.Z[s] / WEIGHT[s].sum() for s in SITES]
        return sum((each[i] * each[j]).sum() for i in range(3) for j in range(i))

    orders = np.unique([own_gradient(trainer, layers).round(10) for _ in range(60)], axis=0)
    assert len(orders) == 6
    extra = (orders.mean(axis=0) - numerical_gradient(mean_risk, layers)) / rate
    np.testing.assert_allclose(extra, -numerical_gradient(agreement, layers) / 6, atol=0.02)


@pytest.mark.parametrize("same_label", [0, 1])
def test_lisa_mixes_across_either_the_label_or_the_environment(same_label):
    trainer = trainer_of(LISA, np.c_[Y, SITE, X[:, 2:]], same_label=same_label)
    batch = trainer.mixed(whole_batch(trainer))
    values = batch.Z[batch.weight[0] > 0, :2]
    mixed = np.abs(values - values.round()) > 1e-9
    assert mixed[:, same_label].all() and not mixed[:, 1 - same_label].any()
    np.testing.assert_allclose(np.arange(3) @ batch.targets, batch.Z[:, 0], atol=1e-6)
