"""Small planted problems for the baselines' tests."""

import numpy as np

from unshortcut.methods.baselines.trainer import Batch, RotatedRows
from unshortcut.problem import make_problem
from unshortcut.selection.folds import Fold


def shortcut_rows(n, agreement, seed=0, n_classes=2):
    """Columns: a weak true feature for each class, a strong one for each site, and noise."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    site = np.where(rng.random(n) < agreement, y, (y + rng.integers(1, n_classes, n)) % n_classes)
    one_hot = np.eye(n_classes)
    X = np.c_[2 * one_hot[y], 8 * one_hot[site], np.zeros((n, 2))]
    return X + rng.standard_normal(X.shape), y, site


def shortcut_problem(n=600, n_classes=2, agreement=0.92, **fields):
    X, y, site = shortcut_rows(n, agreement, n_classes=n_classes)
    moved, some = X[: n // 4].copy(), slice(n // 4)
    one_hot = np.eye(n_classes)
    moved[:, n_classes:-2] += 8 * (one_hot[(site[some] + 1) % n_classes] - one_hot[site[some]])
    return make_problem(X, y, **{"attributes": site, "pairs": (X[some], moved)} | fields)


def accuracy_against_the_shortcut(fit, n_classes=2):
    X, y, _ = shortcut_rows(2000, 0.0, seed=1, n_classes=n_classes)
    return (fit.head.scores(X).argmax(axis=1) == y).mean()


def trainer_of(kind, problem, *, balance=False, **setting):
    """One model that trains on the problem's own columns, in double precision."""

    def with_ones(X):
        return np.c_[X, np.ones(len(X))]

    sides = () if problem.pairs is None else (problem.pairs.a, problem.pairs.b)
    axes, variances = np.eye(problem.X.shape[1]), np.square(problem.X).mean(axis=0)
    rows = RotatedRows(problem, with_ones(problem.X), variances, axes, tuple(map(with_ones, sides)))
    return kind(
        rows, [{"alpha": 1e-3, **setting}], [Fold(problem.trains, ~problem.trains)], balance=balance
    )


def whole_batch(trainer):
    problem = trainer.problem
    targets, weight = np.eye(problem.n_classes)[problem.y].T, problem.weight / problem.weight.sum()
    return Batch(np.arange(len(problem)), trainer.rows.Z, targets, weight[None], progress=0.9)
