"""GRIT for regression. All targets share the rank."""

from dataclasses import replace

import numpy as np

from unshortcut.methods.grit.diagnostics import choice_note, coverage_warnings, pair_figures
from unshortcut.methods.grit.settings import PairSettings
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.grit.subspace import unscaled_directions
from unshortcut.methods.regression import RegressionGrid
from unshortcut.problem import PAIR_GAP, FitResult, Problem
from unshortcut.selection.search import GridSearch

_NEAR_CHANCE_R2 = 0.1


def fit_grit_regression(problem: Problem, settings: PairSettings) -> FitResult:
    """Under shift, the loss is the squared error plus the squared gap within held-out pairs."""
    search = GridSearch(problem, settings.scale, settings.head)
    rule = settings.selection or "shift"
    pairs = PairFolds(search.sample, search.folds, search.scaler)
    removals, warnings = settings.removals(pairs.whole, pairs.n_pairs)
    grid = RegressionGrid(search, settings, rule, [pairs.restrictions(each) for each in removals])
    gaps = grid.total(
        lambda models, fold: [np.square(pairs.shifts(model, fold)).sum(axis=0) for model in models]
    ) / sum(map(len, pairs.held))
    best, strengths = grid.choose(grid.errors + gaps if rule == "shift" else grid.errors)
    removal = removals[best]
    restriction = removal.restrict(pairs.whole)
    fit = grid.refit(best, strengths, restriction)

    chosen = best, strengths, np.arange(len(strengths))
    error, gap = grid.errors[chosen], gaps[chosen]
    if pairs.whole.rank and (gap > error).any():
        warnings += coverage_warnings(pairs)
    if not removal.is_nothing() and (error > (1 - _NEAR_CHANCE_R2) * grid.variance).all():
        warnings.append(
            "The pairs seem to remove the signal: what is left predicts little better than the "
            "mean. Check that the two sides of each pair really have the same target."
        )
    shown = ", ".join(f"{value:.3g}" for value in np.sqrt(gap))
    return replace(
        fit,
        method=removal.method,
        settings={**removal.as_json(), **fit.settings, "selection": rule},
        diagnostics={**pair_figures(pairs, removal), PAIR_GAP: np.sqrt(gap).tolist()},
        notes=(
            choice_note(removal, pairs.n_pairs, rule, len(removals) > 1),
            f"The two sides of a held-out pair still differ by {shown} (root mean square).",
            *fit.notes,
        ),
        warnings=tuple(warnings),
        removed=unscaled_directions(restriction, search.scaler),
    )
