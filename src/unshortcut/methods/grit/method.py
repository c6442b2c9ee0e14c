"""GRIT for classification: choose the rank under shift, then refit on every training row."""

from dataclasses import replace

import numpy as np

from unshortcut.heads.linear.restriction import Restriction
from unshortcut.methods.grit.candidates import Setting, list_settings
from unshortcut.methods.grit.diagnostics import diagnose
from unshortcut.methods.grit.residue import Rebalanced, rebalance
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.options import Options
from unshortcut.methods.weighted import balancing_note, choose_alpha
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights, group_warnings, plain_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Choice, Tuner


class GritSearch:
    """The outcome of cross-fitting rows and pairs over the candidate settings."""

    def __init__(self, problem: Problem, options: Options, *, soft: bool = False) -> None:
        assert problem.pairs is not None
        self.tuner = tuner = Tuner(problem, options.scale)
        self.pairs = PairFolds(tuner.sample, tuner.folds, tuner.scaler.scale)
        self.settings, self.warnings = list_settings(
            self.pairs.whole, len(problem.pairs), options, soft=soft
        )
        self.weigh = balanced_weights if options.balance else plain_weights
        self.rule = options.selection or "shift"
        self.choice: Choice = tuner.choose(
            self.weigh,
            options.alphas(),
            Judge(tuner.sample, self.rule, tuner.held),
            [self.by_fold(setting) for setting in self.settings],
            self.pairs.earn(tuner.sample.y, tuner.folds) if self.rule == "shift" else None,
        )
        self.setting = self.settings[self.choice.candidate]
        self.restriction = self.setting.restrict(self.pairs.whole)

    def by_fold(self, setting: Setting) -> list[Restriction]:
        return self.pairs.restrictions(setting.restrict)

    def rebalanced(self, options: Options) -> Rebalanced | None:
        """Only by default: a fixed rank means GRIT alone, and an attribute knows more."""
        tuner = self.tuner
        is_default = options.balance and self.rule == "shift" and len(self.settings) > 1
        if (
            not (is_default and self.setting.rank)
            or (tuner.problem.attributes[tuner.problem.trains] >= 0).any()
        ):
            return None
        by_fold, earn = self.by_fold(self.setting), self.pairs.earn(tuner.sample.y, tuner.folds)
        return rebalance(
            tuner, self.choice, self.restriction.directions, by_fold, earn, options.alphas()
        )


def fit_grit(problem: Problem, options: Options, *, soft: bool = False) -> Fit:
    search = GritSearch(problem, options, soft=soft)
    tuner, choice, setting = search.tuner, search.choice, search.setting
    if setting.is_nothing():
        rule = "groups" if options.balance else "in-domain"
        choice = choose_alpha(tuner, search.weigh, options, rule)
    weight = search.weigh(problem, problem.trains)
    if residue := search.rebalanced(options):
        choice, weight = residue.choice, residue.weight
    head, held_out = tuner.finish(choice, weight, search.restriction)

    found = diagnose(tuner, search.pairs, choice, setting, search.restriction)
    curve = [
        {**candidate.as_json(), "score": float(score)}
        for candidate, score in zip(search.settings, search.choice.best_scores, strict=True)
    ]
    assert problem.pairs is not None
    notes = [choice_note(setting, len(problem.pairs), search.rule, len(curve) > 1), *found.notes]
    warnings = [*search.warnings, *found.warnings]
    if residue:
        notes.append(residue.note)
    if options.balance:
        notes.append(balancing_note(problem))
        warnings += group_warnings(problem, has_pairs=True)
    return Fit(
        head,
        "grit" if setting.rank is not None else "grit-soft",
        balanced=options.balance,
        settings={**setting.as_json(), "alpha": choice.alpha, "selection": search.rule},
        diagnostics={**found.figures, "curve": curve},
        notes=tuple(notes),
        warnings=tuple(warnings),
        held_out=held_out,
        row_weights=weight,
        removed=unscaled_directions(search.restriction, tuner.scaler.scale),
    )


def fit_soft_grit(problem: Problem, options: Options) -> Fit:
    return fit_grit(problem, replace(options, rank=None), soft=True)


def unscaled_directions(restriction: Restriction, scale: np.ndarray) -> np.ndarray | None:
    """Orthonormal rows that span the removed directions, in the user's own units."""
    if restriction.stiffness is not None:
        return None
    return np.linalg.qr((restriction.directions * scale).T)[0].T


def choice_note(setting: Setting, n_pairs: int, rule: str, was_chosen: bool) -> str:
    how = "by validation under shift" if rule == "shift" else f"by the {rule} rule"
    reason = f", chosen {how}" if was_chosen else ""
    pairs = f"{n_pairs:,} pairs" if n_pairs > 1 else "one pair"
    if setting.is_nothing():
        return f"GRIT removes nothing (rank 0{reason}): the model is tuned as without the {pairs}."
    if setting.rank is None:
        penalty = f"penalty {setting.pair_penalty:.3g}{reason}"
        return f"GRIT penalises the differences of {pairs} ({penalty})."
    return f"GRIT projects out what differs within {pairs} (rank {setting.rank}{reason})."
