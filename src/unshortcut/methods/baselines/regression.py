"""Baselines for regression, from chemometrics."""

from dataclasses import replace

import numpy as np

from unshortcut.heads.head import LinearHead
from unshortcut.methods.baselines.tuning import make_scorer
from unshortcut.methods.grit.regression import fit_ridge
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.tuning import Tuner

_MOST_COMPONENTS = 24
_FEWEST_FOR_A_SLOPE = 3


def fit_named_ridge(problem: Problem, options: Options) -> Fit:
    """Ridge regression (Hoerl and Kennard, 1970), which is also a regression's plain model."""
    note = "Ridge regression minimises the mean squared error, with a penalty on the weights."
    return replace(fit_ridge(problem, options), method="ridge", notes=(note,))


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
    """Partial least squares (Wold et al., 2001), one target at a time, with weighted rows."""
    tuner = Tuner(problem.without_attributes(), options.scale)
    sample, most = tuner.sample, options.n_components or _MOST_COMPONENTS
    Z = tuner.scaler.transform(sample.X, float)
    predicted = np.zeros((*sample.y.shape, most))
    for fold in tuner.folds:
        for target, y in enumerate(sample.y.T):
            path = pls_path(Z[fold.train], y[fold.train], sample.weight[fold.train], most)
            predicted[fold.held, target] = Z[fold.held] @ path[:, :-1].T + path[:, -1]
    shares = make_scorer(tuner, options, "in-domain").shares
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


def fit_slope_bias(problem: Problem, options: Options) -> Fit:
    """Slope-and-bias correction (Osborne and Fearn, 1983): calibration transfer by a line.

    Ridge, then a line from its answers on the pairs' new side to those on their familiar one.
    """
    fit = fit_ridge(problem, options)
    assert problem.pairs is not None and isinstance(fit.head, LinearHead)
    usual = np.average(problem.X, axis=0, weights=problem.weight * problem.trains)
    sides = {"first": problem.pairs.a, "second": problem.pairs.b}
    familiar, new = sorted(sides, key=lambda s: np.linalg.norm(sides[s].mean(0, float) - usual))
    wanted, got = fit.head.scores(sides[familiar]), fit.head.scores(sides[new])
    centred = got - got.mean(axis=0)
    spread = np.square(centred).sum(axis=0)
    sloped = (spread > 1e-12 * np.square(got).sum(axis=0)) & (len(got) >= _FEWEST_FOR_A_SLOPE)
    slope = np.divide((centred * wanted).sum(axis=0), spread, np.ones_like(spread), where=sloped)
    bias = (wanted - slope * got).mean(axis=0)
    assert fit.held_out is not None
    return replace(
        fit,
        head=LinearHead(fit.head.weights * slope, fit.head.bias * slope + bias),
        method="slope-bias",
        settings={**fit.settings, "slope": slope.tolist(), "bias": bias.tolist()},
        notes=(
            f"Ridge's answers are corrected for inputs like the {new} side of the pairs. The model "
            "is for those alone: on inputs like the training rows, it is now off.",
        ),
        held_out=fit.held_out * slope + bias,
    )
