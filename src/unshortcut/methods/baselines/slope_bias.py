"""Slope-and-bias correction (Osborne and Fearn, 1983): calibration transfer by a straight line."""

from dataclasses import replace

import numpy as np

from unshortcut.heads.head import LinearHead
from unshortcut.methods.grit.regression import fit_ridge
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem

_FEWEST_FOR_A_SLOPE = 3


def fit_slope_bias(problem: Problem, options: Options) -> Fit:
    """Ridge, then a line from its answers on the pairs' new side to those on their familiar one."""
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
