"""Baselines for regression, from chemometrics."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut.heads import LinearHead
from unshortcut.methods.regression import fit_plain_regression
from unshortcut.methods.settings import LearnerSettings, Settings, number
from unshortcut.problem import PAIR_GAP, FitResult, Problem
from unshortcut.selection.folds import Fold, cross_fit
from unshortcut.selection.search import GridSearch

_MOST_COMPONENTS = 24
_FEWEST_FOR_A_SLOPE = 3


def fit_named_ridge(problem: Problem, settings: LearnerSettings) -> FitResult:
    """Ridge regression (Hoerl and Kennard, 1970), which is also a regression's plain model."""
    note = "Ridge regression minimises the mean squared error, with a penalty on the weights."
    return replace(fit_plain_regression(problem, settings), method="ridge", notes=(note,))


@dataclass(frozen=True, kw_only=True)
class PLSSettings(Settings):
    scale: str = "auto"
    n_components: int | None = number(whole=True)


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


def fit_pls(problem: Problem, settings: PLSSettings) -> FitResult:
    """Partial least squares (Wold et al., 2001), one target at a time, with weighted rows."""
    search = GridSearch(problem.without_attributes(), settings.scale)
    sample, most = search.sample, settings.n_components or _MOST_COMPONENTS
    Z = search.scaler.transform(sample.X, float)

    def fit_each_target(fold: Fold) -> list[np.ndarray]:
        rows = fold.train
        return [pls_path(Z[rows], y[rows], sample.weight[rows], most) for y in sample.y.T]

    def answer(paths: list[np.ndarray], fold: Fold) -> np.ndarray:
        return np.stack([Z[fold.held] @ path[:, :-1].T + path[:, -1] for path in paths], axis=1)

    predicted = cross_fit(search.folds, fit_each_target).held_out(answer)
    shares = search.scorer(settings.rule("in-domain")).shares
    errors = np.tensordot(shares, np.square(predicted - sample.y[..., None]), 1)
    counts = np.full(len(errors), most) if settings.n_components else errors.argmin(axis=1) + 1

    Z, weight = search.scaler.transform(problem.X, float), problem.weight * problem.trains
    coef = [pls_path(Z, y, weight, n)[-1] for y, n in zip(problem.y.T, counts, strict=True)]
    return FitResult(
        search.scaler.head(np.array(coef), n_classes=0),
        "pls",
        settings={"n_components": counts.tolist() if len(counts) > 1 else int(counts[0])},
        notes=("PLS regresses each target on the few directions that vary most with it.",),
        held_out=search.to_all_rows(predicted[:, np.arange(len(counts)), counts - 1]),
    )


def pair_sides(problem: Problem) -> tuple[np.ndarray, np.ndarray, str]:
    """The side of the pairs that is more like the training rows, the new side, and its name."""
    assert problem.pairs is not None
    usual = np.average(problem.X, axis=0, weights=problem.weight * problem.trains)
    sides = {"first": problem.pairs.a.astype(float), "second": problem.pairs.b.astype(float)}
    familiar, new = sorted(sides, key=lambda name: np.linalg.norm(sides[name].mean(0) - usual))
    return sides[familiar], sides[new], new


def for_new_side_note(side: str) -> str:
    return (
        f"Ridge's answers are corrected for inputs like the {side} side of the pairs. The model "
        "is for those alone: on inputs like the training rows, it is now off."
    )


def fit_slope_bias(problem: Problem, settings: LearnerSettings) -> FitResult:
    """Slope-and-bias correction (Osborne and Fearn, 1983): calibration transfer by a line.

    Ridge, then a line from its answers on the pairs' new side to those on their familiar one.
    """
    fit = fit_plain_regression(problem, settings)
    assert isinstance(fit.head, LinearHead)
    familiar, new, new_side = pair_sides(problem)
    wanted, got = fit.head.scores(familiar), fit.head.scores(new)
    centred = got - got.mean(axis=0)
    spread = np.square(centred).sum(axis=0)
    sloped = (spread > 1e-12 * np.square(got).sum(axis=0)) & (len(got) >= _FEWEST_FOR_A_SLOPE)
    slope = np.divide((centred * wanted).sum(axis=0), spread, np.ones_like(spread), where=sloped)
    bias = (wanted - slope * got).mean(axis=0)
    # The line took two numbers from the pairs, so new ones lie that much further from it.
    gap = (
        np.square(wanted - slope * got - bias).mean(axis=0) * (len(got) + 2) / max(len(got) - 2, 1)
    )
    assert fit.held_out is not None
    return replace(
        fit,
        diagnostics={PAIR_GAP: np.sqrt(gap).tolist()},
        head=LinearHead(fit.head.weights * slope, fit.head.bias * slope + bias),
        method="slope-bias",
        settings={**fit.settings, "slope": slope.tolist(), "bias": bias.tolist()},
        notes=(for_new_side_note(new_side),),
        held_out=fit.held_out * slope + bias,
    )
