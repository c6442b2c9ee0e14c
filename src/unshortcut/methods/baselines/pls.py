"""Partial least squares (Wold et al., 2001), one target at a time, with weighted rows."""

import numpy as np

from unshortcut.methods.baselines.shared.judging import make_judge
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.tuning import Tuner

_MOST_COMPONENTS = 24


def pls_path(Z: np.ndarray, y: np.ndarray, weight: np.ndarray, most: int) -> np.ndarray:
    """Coefficients (most, features + 1) for 1, 2, … components, with the intercept last."""
    share = weight / weight.sum()
    z_mean, y_mean = share @ Z, share @ y
    root = np.sqrt(share)
    centred, left = (Z - z_mean) * root[:, None], (y - y_mean) * root
    directions, components = np.zeros((most, Z.shape[1])), np.zeros((most, len(Z)))
    steps = np.zeros(most)
    for at in range(most):
        direction = left @ centred
        direction /= np.linalg.norm(direction) or 1
        overlap = components @ (centred @ direction)
        component = centred @ direction - overlap @ components
        if (size := np.linalg.norm(component)) < 1e-7:  # the rows span nothing more
            break
        directions[at], components[at] = (direction - overlap @ directions) / size, component / size
        steps[at] = components[at] @ left
        left = left - steps[at] * components[at]
    weights = np.cumsum(steps[:, None] * directions, axis=0)
    return np.c_[weights, y_mean - weights @ z_mean]


def fit_pls(problem: Problem, options: Options) -> Fit:
    tuner = Tuner(problem.without_attributes(), options.scale)
    sample, most = tuner.sample, options.n_components or _MOST_COMPONENTS
    Z = tuner.scaler.transform(sample.X, float)
    predicted = np.zeros((*sample.y.shape, most))
    for fold in tuner.folds:
        for target, y in enumerate(sample.y.T):
            path = pls_path(Z[fold.train], y[fold.train], sample.weight[fold.train], most)
            predicted[fold.held, target] = Z[fold.held] @ path[:, :-1].T + path[:, -1]
    shares = make_judge(tuner, options, "in-domain").shares
    errors = np.tensordot(shares, np.square(predicted - sample.y[..., None]), 1)
    counts = np.full(len(errors), most) if options.n_components else errors.argmin(axis=1) + 1

    Z, weight = tuner.scaler.transform(problem.X, float), problem.weight * problem.trains
    coef = [pls_path(Z, y, weight, n)[-1] for y, n in zip(problem.y.T, counts, strict=True)]
    return Fit(
        tuner.scaler.head(np.array(coef), n_classes=0),
        "pls",
        settings={"n_components": counts.tolist() if len(counts) > 1 else int(counts[0])},
        notes=("PLS regresses each target on the few directions that vary most with it.",),
        held_out=tuner.spread(predicted[:, np.arange(len(counts)), counts - 1]),
    )
