"""Small planted problems for the baselines' tests."""

import numpy as np

TOLD_NOTHING = ["erm", "random-subset", "craig", "swad", "jtt", "afr", "xrm"]
TOLD_THE_ATTRIBUTE = ["erm-upweighted", "groupdro", "irm", "ib-irm", "rex", "fish", "lisa", "coral"]
CLASSIFIERS = [*TOLD_NOTHING, *TOLD_THE_ATTRIBUTE, "dfr", "matchdg"]


def shortcut_rows(n, agreement, seed=0, n_classes=2):
    """Columns: a weak true feature for each class, a strong one for each site, and noise."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    site = np.where(rng.random(n) < agreement, y, (y + rng.integers(1, n_classes, n)) % n_classes)
    one_hot = np.eye(n_classes)
    X = np.c_[2 * one_hot[y], 8 * one_hot[site], np.zeros((n, 2))]
    return X + rng.standard_normal(X.shape), y, site


def shortcut_problem(n=600, n_classes=2, agreement=0.92):
    """X, y, the site, and pairs that move a quarter of the rows to the next site."""
    X, y, site = shortcut_rows(n, agreement, n_classes=n_classes)
    moved, some = X[: n // 4].copy(), slice(n // 4)
    one_hot = np.eye(n_classes)
    moved[:, n_classes:-2] += 8 * (one_hot[(site[some] + 1) % n_classes] - one_hot[site[some]])
    return X, y, site, (X[some], moved)
