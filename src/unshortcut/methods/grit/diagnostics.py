"""What the pairs did to a classifier, in figures and in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.heads.linear.logistic import logits
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.methods.grit.candidates import Setting
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.selection.groups import equalise
from unshortcut.selection.tuning import Choice, Tuner

_SPECTRUM_KEPT = 64
_NEAR_CHANCE = 0.2  # of the way from chance to perfect
_MANY_FLIPS = 0.1
_ENOUGH_COVERAGE = 0.8
_PAIRS_TO_CHECK = 30  # with fewer, the flip rate is too rough to excuse poor coverage


@dataclass(frozen=True)
class Diagnosis:
    figures: dict[str, Any]
    notes: list[str]
    warnings: list[str]


def diagnose(
    tuner: Tuner, pairs: PairFolds, choice: Choice, setting: Setting, restriction: Restriction
) -> Diagnosis:
    flips = _flip_rate(tuner, pairs, choice.coefs)
    figures = {**pair_figures(pairs, setting), "held_out_pairs_flipped": flips}
    notes = [f"{flips:.1%} of held-out pairs still get different answers."] * (pairs.n_pairs > 1)
    if setting.rank:
        figures["class_difference_removed"] = _class_difference_removed(tuner, restriction)
        notes.insert(
            0,
            f"That removes {figures['pair_energy_removed']:.0%} of the pairs' energy, and "
            f"{figures['class_difference_removed']:.0%} of the difference between the class means "
            "(shortcut included).",
        )
    warnings = []
    if pairs.whole.rank and (flips > _MANY_FLIPS or pairs.n_pairs < _PAIRS_TO_CHECK):
        warnings += coverage_warnings(pairs)
    if not setting.is_nothing():
        sample = tuner.sample
        warnings += signal_warnings(choice.held_out, sample.y, sample.weight * tuner.held)
    return Diagnosis(figures, notes, warnings)


def pair_figures(pairs: PairFolds, setting: Setting) -> dict[str, Any]:
    energies = pairs.whole.energies
    figures = {
        "n_pairs": pairs.n_pairs,
        "spectrum": (energies[:_SPECTRUM_KEPT] / (energies.sum() or 1)).tolist(),
        "pair_coverage": pairs.coverage(),
    }
    if setting.rank is not None:
        figures["pair_energy_removed"] = pairs.whole.share_removed(setting.rank)
    return figures


def coverage_warnings(pairs: PairFolds) -> list[str]:
    coverage = pairs.coverage()
    if pairs.n_pairs > 1 and coverage >= _ENOUGH_COVERAGE:
        return []
    evidence = (
        f"only {coverage:.0%} of a held-out pair's difference lies in the span of the others"
        if pairs.n_pairs > 1
        else "with one pair, none can be held out to check"
    )
    return [f"The pairs may be too few to cover the shift: {evidence}. Add more pairs."]


def signal_warnings(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> list[str]:
    """Warn if held-out scores do little better than guessing."""
    chance = 1 / len(np.unique(y))
    accuracy = equalise(y, None, weight) @ (scores.argmax(axis=1) == y)
    if accuracy >= chance + _NEAR_CHANCE * (1 - chance):
        return []
    return [
        f"The pairs seem to remove the signal: what is left predicts little better than chance "
        f"({accuracy:.0%} over classes, where guessing gives {chance:.0%}). Check that the two "
        "sides of each pair really deserve the same label. If they do, the shortcut was nearly all "
        "that could be learnt: more rows or better features may reveal the rest."
    ]


def _flip_rate(tuner: Tuner, pairs: PairFolds, coefs: np.ndarray) -> float:
    given = tuner.sample.pairs
    assert given is not None
    flipped = []
    for held, coef in zip(pairs.held, coefs, strict=True):
        a, b = (
            logits(tuner.scaled(side[held]), coef).argmax(axis=1) for side in (given.a, given.b)
        )
        flipped.append(a != b)
    return float(np.concatenate(flipped).mean())


def _class_difference_removed(tuner: Tuner, restriction: Restriction) -> float:
    y = tuner.sample.y
    means = np.array([tuner.Z[y == label].mean(axis=0, dtype=float) for label in np.unique(y)])
    means -= means.mean(axis=0)
    return float(np.square(means @ restriction.directions.T).sum() / (np.square(means).sum() or 1))
