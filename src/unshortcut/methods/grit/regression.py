"""Ridge regression, plain, balanced over an attribute, or with GRIT."""

from dataclasses import replace

import numpy as np

from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.ridge import ridge_path
from unshortcut.methods.grit.candidates import Setting, list_settings
from unshortcut.methods.grit.diagnostics import coverage_warnings, pair_figures
from unshortcut.methods.grit.method import choice_note, unscaled_directions
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner

# Spectra carry their signal in directions of very little variance, so the grid runs far down.
RIDGE_ALPHAS = tuple(np.logspace(1, -9, 21).tolist())
_NEAR_CHANCE_R2 = 0.1


def fit_ridge(problem: Problem, options: Options) -> Fit:
    """The plain model of a regression."""
    plain = fit_regression(replace(problem.without_attributes(), pairs=None), options)
    return replace(plain, method="plain")


def fit_regression(problem: Problem, options: Options, *, soft: bool = False) -> Fit:
    """Each target gets its own penalty; all share the rank, by their mean relative error."""
    tuner = Tuner(problem, options.scale)
    sample, alphas = tuner.sample, options.alphas(RIDGE_ALPHAS)
    rule = options.selection or ("shift" if problem.pairs else "groups")
    shares = Judge(sample, rule if problem.attributes.size else "in-domain", tuner.held).shares
    pairs, settings, warnings = None, [Setting(0)], list[str]()
    if problem.pairs is not None:
        pairs = PairFolds(sample, tuner.folds, tuner.scaler.scale)
        settings, warnings = list_settings(pairs.whole, pairs.n_pairs, options, soft=soft)

    coefs, errors, swings = _cross_fit(tuner, pairs, settings, alphas, shares)
    losses = errors + swings if rule == "shift" else errors
    variance = shares @ np.square(sample.y - shares @ sample.y)
    relative = (losses / np.where(variance > 0, variance, 1)).round(12)
    best = int(np.argmin(relative.min(axis=1).mean(axis=1)))
    setting, strengths = settings[best], relative[best].argmin(axis=0)
    targets = np.arange(len(strengths))

    restriction = setting.restrict(pairs.whole) if pairs else None
    weight = balanced_weights(problem, problem.trains)
    path = ridge_path(tuner.scaled(problem.X), problem.y, weight, [restriction], alphas)
    held_out = np.zeros(sample.y.shape)
    for fold, fold_coefs in zip(tuner.folds, coefs, strict=True):
        coef = fold_coefs[best, strengths, targets]
        held_out[fold.held] = tuner.Z[fold.held] @ coef[:, :-1].T + coef[:, -1]
    chosen = [alphas[strength] for strength in strengths]
    fit = Fit(
        tuner.scaler.head(path[0, strengths, targets], n_classes=0),
        "balanced",
        settings={"alpha": chosen[0] if len(chosen) == 1 else chosen},
        notes=("Every value of the attribute counts equally.",) if problem.attributes.size else (),
        held_out=tuner.spread(held_out),
    )
    if pairs is None or restriction is None:
        return fit

    error, swing = errors[best, strengths, targets], swings[best, strengths, targets]
    if pairs.whole.rank and (swing > error).any():
        warnings += coverage_warnings(pairs)
    if not setting.is_nothing() and (error > (1 - _NEAR_CHANCE_R2) * variance).all():
        warnings.append(
            "The pairs seem to remove the signal: what is left predicts little better than the "
            "mean. Check that the two sides of each pair really have the same target."
        )
    gap = ", ".join(f"{value:.3g}" for value in np.sqrt(swing))
    return replace(
        fit,
        method="grit" if setting.rank is not None else "grit-soft",
        settings={**setting.as_json(), **fit.settings, "selection": rule},
        diagnostics={**pair_figures(pairs, setting), "held_out_pair_gap": np.sqrt(swing).tolist()},
        notes=(
            choice_note(setting, pairs.n_pairs, rule, len(settings) > 1),
            f"The two sides of a held-out pair still differ by {gap} (root mean square).",
            *fit.notes,
        ),
        warnings=tuple(warnings),
        removed=unscaled_directions(restriction, tuner.scaler.scale),
    )


def _cross_fit(
    tuner: Tuner,
    pairs: PairFolds | None,
    settings: list[Setting],
    alphas: list[float],
    shares: np.ndarray,
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each fold's models, then the MSE and the mean (w·δ)² as (settings, alphas, targets)."""
    sample = tuner.sample
    errors, swings = np.zeros((2, len(settings), len(alphas), sample.y.shape[1]))
    by_setting = [pairs.restrictions(setting.restrict) for setting in settings] if pairs else []
    coefs = []
    for index, fold in enumerate(tuner.folds):
        restrictions: list[Restriction | None] = [by_fold[index] for by_fold in by_setting] or [
            None
        ]
        weight = balanced_weights(sample, fold.train)
        coefs.append(ridge_path(tuner.Z, sample.y, weight, restrictions, alphas))
        held_rows = tuner.Z[fold.held].T.astype(float)
        for at, coef in enumerate(coefs[-1]):
            residuals = coef[..., :-1] @ held_rows + coef[..., -1:] - sample.y[fold.held].T
            errors[at] += np.square(residuals) @ shares[fold.held]
        if pairs:
            swings += np.square(coefs[-1][..., :-1] @ pairs.shifts[index].T).sum(axis=-1)
    return coefs, errors, swings / (sum(map(len, pairs.held)) if pairs else 1)
