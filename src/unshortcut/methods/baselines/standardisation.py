"""Piecewise direct standardisation (Wang et al., 1991): make new spectra look like the old ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unshortcut._errors import UnshortcutError
from unshortcut.heads import LinearHead
from unshortcut.methods.baselines.regression import for_new_side_note, pair_sides
from unshortcut.methods.grit.shift import split_pairs
from unshortcut.methods.regression import fit_plain_regression
from unshortcut.methods.settings import AlphaSettings, LearnerSettings, as_list, number
from unshortcut.problem import PAIR_GAP, FitResult, Problem
from unshortcut.selection.folds import make_folds

_HALF_WINDOWS = (2, 5, 12, 25)
_COMPONENTS = (1, 2, 3, 4, 5, 6)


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
