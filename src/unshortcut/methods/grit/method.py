"""GRIT (Geometric Robustness via Invariant Training): remove what differs within pairs.

It chooses how much to remove by validation under shift, then fits on every training row.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from unshortcut.core.groups import group_warnings
from unshortcut.core.problem import Problem
from unshortcut.heads.search import GridSearch
from unshortcut.methods.balancing import RegressionGrid, choose_alpha
from unshortcut.methods.base import FINETUNED_GRIT, PAIR_GAP, FitResult, Method
from unshortcut.methods.grit.diagnostics import (
    choice_note,
    coverage_warnings,
    diagnose,
    pair_figures,
)
from unshortcut.methods.grit.residue import Rebalanced, rebalance
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.grit.subspace import (
    GritSettings,
    PairSettings,
    SoftGritSettings,
    unscaled_directions,
)
from unshortcut.methods.settings import BUDGET_ALPHAS

_NEAR_CHANCE_R2 = 0.1


class GritSearch:
    """Cross-fits rows and pairs over the candidate removals, and holds the one that won."""

    def __init__(self, problem: Problem, settings: PairSettings) -> None:
        self.settings, self.rule = settings, settings.selection or "shift"
        self.search = search = GridSearch(problem, settings.scale, settings.head)
        self.pairs = pairs = PairFolds(
            search.sample, search.folds, search.scaler, with_sums=settings.WITH_SUMS
        )
        self.removals, self.warnings = settings.removals(pairs.whole, pairs.n_pairs)
        self.alphas = settings.alphas(search.learner.alphas)
        self.balance = settings.balancing(search)
        self.choice = search.choose(
            self.balance.weighting,
            self.alphas,
            search.scorer(self.rule),
            [pairs.restrictions(removal) for removal in self.removals],
            pairs.accuracy_under_shift if self.rule == "shift" else None,
            offsets=self.balance.offsets,
        )
        self.removal = self.removals[self.choice.candidate]
        self.restriction = self.removal.restrict(pairs.whole)

    def rebalanced(self, n_edited: int) -> Rebalanced | None:
        """Weights against what the projection leaves; None with a fixed rank or an attribute."""
        problem, settings = self.search.problem, self.settings
        is_default = settings.balance and self.rule == "shift" and len(self.removals) > 1
        # Where only a penalty won, the shortcut lies in what its rivals projected out.
        rank = (self.removals[0] if self.removal.pair_penalty else self.removal).rank
        if is_default and rank and (problem.attributes[problem.trains] < 0).all():
            return rebalance(
                self.search, self.choice, self.pairs, self.removal, rank, self.alphas, n_edited
            )
        return None


def fit_grit(problem: Problem, settings: PairSettings) -> FitResult:
    return finish_grit(GritSearch(problem, settings))


def finish_grit(grit: GritSearch, n_edited: int = 0) -> FitResult:
    """The last `n_edited` rows are edited copies of others."""
    problem, settings = grit.search.problem, grit.settings
    search, choice, removal, balance = grit.search, grit.choice, grit.removal, grit.balance
    if removal.is_nothing():
        rule = "groups" if settings.balance else "in-domain"
        choice = choose_alpha(search, balance.weighting, settings, rule, balance.offsets)
    weight = balance.weight
    if residue := grit.rebalanced(n_edited):
        choice, weight = residue.choice, residue.weight
    head, held_out = search.refit(choice, weight, grit.restriction)

    found = diagnose(search, grit.pairs, choice, removal, grit.restriction)
    curve = [
        {**candidate.as_json(), "score": float(score)}
        for candidate, score in zip(grit.removals, grit.choice.best_scores, strict=True)
    ]
    notes = [choice_note(removal, grit.pairs.n_pairs, grit.rule, len(curve) > 1), *found.notes]
    warnings = [*grit.warnings, *found.warnings]
    if residue:
        notes.append(residue.note)
    if settings.balance:
        notes.append(balance.note)
        warnings += group_warnings(problem, has_pairs=True)
    return FitResult(
        head,
        removal.method,
        balanced=settings.balance,
        settings={**removal.as_json(), "alpha": choice.alpha, "selection": grit.rule},
        diagnostics={**found.figures, "curve": curve},
        notes=tuple(notes),
        warnings=tuple(warnings),
        held_out=held_out,
        row_weights=weight if residue else balance.row_weights,
        removed=unscaled_directions(grit.restriction, search.scaler),
    )


def _soft_budget(problem: Problem) -> dict[str, Any]:
    n_pairs = 1 if problem.pairs is None else len(problem.pairs)
    penalties = [total / n_pairs for total in (1.0, 5.0, 25.0, 125.0)]
    return {"alpha": BUDGET_ALPHAS[problem.task.name], "pair_penalty": penalties}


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


_FITTERS = {"classification": fit_grit, "regression": fit_grit_regression}
GRIT = Method(
    "grit",
    _FITTERS,
    settings=GritSettings,
    needs="pairs",
    budget=lambda problem: {"alpha": BUDGET_ALPHAS[problem.task.name], "rank": (2, 8, 32, 128)},
    finetuning=FINETUNED_GRIT,
)
SOFT_GRIT = Method(
    "grit-soft", _FITTERS, settings=SoftGritSettings, needs="pairs", budget=_soft_budget
)
