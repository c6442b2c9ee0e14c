"""Baselines for regression, from chemometrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unshortcut.core.problem import Problem
from unshortcut.heads.base import LinearHead
from unshortcut.heads.cross_fit import Fold, cross_fit, make_folds
from unshortcut.heads.search import GridSearch
from unshortcut.methods.balancing import fit_plain_regression
from unshortcut.methods.base import PAIR_GAP, FitResult
from unshortcut.methods.grit.shift import split_pairs
from unshortcut.methods.settings import AlphaSettings, LearnerSettings, Settings, as_list, number
from unshortcut.utils.errors import UnshortcutError

_MOST_COMPONENTS = 24
_FEWEST_FOR_A_SLOPE = 3
_HALF_WINDOWS = (2, 5, 12, 25)
_COMPONENTS = (1, 2, 3, 4, 5, 6)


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


@dataclass(frozen=True, kw_only=True)
class PDSSettings(AlphaSettings):
    half_window: int | Sequence[int] | None = number(whole=True)
    n_components: int | Sequence[int] | None = number(whole=True)
    spectrum: Sequence[int] | None = None  # its features, by wavelength; by default all, in order


def local_pls_path(new: np.ndarray, old: np.ndarray, half_window: int, most: int) -> np.ndarray:
    """Regress each point of `old` on the points of `new` around it, by PLS on scaled columns.

    Returns the coefficients for 1, 2, … components, as (most, points, 2 · half_window + 1).
    """

    def windows(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [(0, 0), (half_window, half_window)])
        return sliding_window_view(padded, 2 * half_window + 1, axis=1).transpose(1, 0, 2)

    deviation = np.where(np.ptp(new, axis=0) > 0, new.std(axis=0), np.inf)
    Z, left = windows((new - new.mean(axis=0)) / deviation).copy(), (old - old.mean(axis=0)).T
    directions, components = np.zeros((most, *Z.shape[::2])), np.zeros((most, *left.shape))
    steps = np.zeros((most, len(Z), 1))
    for at in range(most):
        direction = np.einsum("pn,pnw->pw", left, Z)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True).clip(1e-300)
        component = np.einsum("pnw,pw->pn", Z, direction)
        overlap = np.einsum("kpn,pn->kp", components, component)
        component -= np.einsum("kp,kpn->pn", overlap, components)
        direction -= np.einsum("kp,kpw->pw", overlap, directions)
        size = np.linalg.norm(component, axis=1, keepdims=True)
        size[size < 1e-7] = np.inf  # the pairs span nothing more
        directions[at], components[at] = direction / size, component / size
        steps[at] = (components[at] * left).sum(axis=1, keepdims=True)
        left = left - steps[at] * components[at]
    return np.cumsum(steps * directions, axis=0) * windows(1 / deviation[None])[:, 0]


def fit_pds(problem: Problem, settings: PDSSettings) -> FitResult:
    """Ridge, behind a banded linear map from the pairs' new side to their familiar one.

    Held-out pairs choose the window and the components, by how well the two sides' answers agree.
    """
    points = np.arange(problem.X.shape[1]) if settings.spectrum is None else settings.spectrum
    old, new, new_side = pair_sides(problem)
    if not len(points) or len(old) < 3:
        raise UnshortcutError(
            "The method pds needs spectra, as an array or as columns whose headers are "
            "wavelengths, and at least 3 pairs. Give those, or use another method."
        )
    ridge = LearnerSettings(
        selection=settings.selection, scale=settings.scale, alpha=settings.alpha
    )
    fit = fit_plain_regression(problem, ridge)
    head = fit.head
    assert isinstance(head, LinearHead)
    halves = as_list(settings.half_window or _HALF_WINDOWS)
    counts = as_list(settings.n_components or _COMPONENTS)

    def heads(pairs: np.ndarray, half: int) -> list[LinearHead]:
        path = local_pls_path(new[pairs][:, points], old[pairs][:, points], half, max(counts))
        return [_behind(head, path[n - 1], points, new[pairs], old[pairs]) for n in counts]

    gaps, n_held = np.zeros((len(halves), len(counts), problem.y.shape[1])), 0
    for fold in split_pairs(problem, make_folds(problem)):
        wanted, n_held = head.scores(old[fold.held]), n_held + fold.held.sum()
        for at, half in enumerate(halves):
            got = np.array([each.scores(new[fold.held]) for each in heads(fold.train, half)])
            gaps[at] += np.square(got - wanted).sum(axis=1)
    losses = (gaps / problem.y.var(axis=0).clip(1e-300)).sum(axis=2)
    at, count = map(int, np.unravel_index(losses.argmin(), losses.shape))
    return replace(
        fit,
        head=heads(np.ones(len(old), bool), halves[at])[count],
        method="pds",
        settings={**fit.settings, "half_window": halves[at], "n_components": counts[count]},
        diagnostics={PAIR_GAP: np.sqrt(gaps[at, count] / n_held).tolist()},
        notes=(for_new_side_note(new_side),),
    )


def _behind(
    head: LinearHead,
    band: np.ndarray,
    points: Sequence[int] | np.ndarray,
    new: np.ndarray,
    old: np.ndarray,
) -> LinearHead:
    """The one linear head that equals the banded map followed by `head`."""
    half, weights = band.shape[1] // 2, head.weights.astype(float)
    spread = np.zeros((len(band) + 2 * half, weights.shape[1]))
    for offset, column in enumerate(band.T):
        spread[offset : offset + len(band)] += column[:, None] * weights[points]
    weights[points] = spread[half:-half]
    shift = old[:, points].mean(axis=0) @ head.weights[points]
    return LinearHead(weights, head.bias + shift - new[:, points].mean(axis=0) @ weights[points])
