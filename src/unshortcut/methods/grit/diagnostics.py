"""What the pairs did to a classifier, in figures and in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.core.groups import equalise
from unshortcut.core.problem import Problem
from unshortcut.heads.learner import Restriction
from unshortcut.heads.scoring import near_chance
from unshortcut.heads.search import Choice, GridSearch
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.methods.grit.subspace import Removal

_SPECTRUM_KEPT = 64
_MANY_FLIPS = 0.1
_ENOUGH_COVERAGE = 0.8
_PAIRS_TO_CHECK = 30  # with fewer, the flip rate is too rough to excuse poor coverage


@dataclass(frozen=True)
class Diagnosis:
    figures: dict[str, Any]
    notes: list[str]
    warnings: list[str]


def diagnose(
    search: GridSearch, pairs: PairFolds, choice: Choice, removal: Removal, restriction: Restriction
) -> Diagnosis:
    flips = _flip_rate(search, pairs, choice)
    figures = {**pair_figures(pairs, removal), "held_out_pairs_flipped": flips}
    notes = [f"{flips:.1%} of held-out pairs still get different answers."] * (pairs.n_pairs > 1)
    if removal.rank:
        figures["class_difference_removed"] = _class_difference_removed(
            search, restriction.forbidden
        )
        notes.insert(
            0,
            f"That is {figures['pair_energy_removed']:.0%} of what differs within the pairs, and "
            f"{figures['class_difference_removed']:.0%} of what differs between the classes, the "
            "shortcut included.",
        )
    warnings = []
    if pairs.whole.rank and (flips > _MANY_FLIPS or pairs.n_pairs < _PAIRS_TO_CHECK):
        warnings += coverage_warnings(pairs)
    if not removal.is_nothing():
        sample = search.sample
        warnings += signal_warnings(sample, choice.held_out, search.held)
    return Diagnosis(figures, notes, warnings)


def pair_figures(pairs: PairFolds, removal: Removal) -> dict[str, Any]:
    energies = pairs.whole.energies
    figures = {
        "n_pairs": pairs.n_pairs,
        "spectrum": (energies[:_SPECTRUM_KEPT] / (energies.sum() or 1)).tolist(),
        "pair_coverage": pairs.coverage(),
    }
    if removal.rank is not None:
        figures["pair_energy_removed"] = pairs.whole.share_removed(removal.rank)
    return figures


def coverage_warnings(pairs: PairFolds) -> list[str]:
    coverage = pairs.coverage()
    if pairs.n_pairs > 1 and coverage >= _ENOUGH_COVERAGE:
        return []
    evidence = (
        f"the others explain only {coverage:.0%} of what differs in a held-out pair"
        if pairs.n_pairs > 1
        else "with one pair, none can be held out to check"
    )
    return [f"The pairs may be too few to show all that changes: {evidence}. Add more pairs."]


def signal_warnings(problem: Problem, scores: np.ndarray, held: np.ndarray) -> list[str]:
    """Warn if held-out scores do little better than guessing."""
    y, task = problem.y, problem.task
    chance = 1 / len(np.unique(y))
    accuracy = equalise(y, None, problem.weight * held) @ task.row_scores(task.decide(scores), y)
    if accuracy >= near_chance(len(np.unique(y))):
        return []
    return [
        f"The pairs seem to remove the signal: what is left predicts little better than chance "
        f"({accuracy:.0%} over classes, where guessing gives {chance:.0%}). Check that the two "
        "sides of each pair really deserve the same label. If they do, the shortcut was nearly all "
        "that could be learnt: more rows or better features may reveal the rest."
    ]


def _flip_rate(search: GridSearch, pairs: PairFolds, choice: Choice) -> float:
    """The share of held-out pairs whose two sides get different answers."""
    given = search.sample.pairs
    assert given is not None
    flipped = []
    for model, fold in choice.models:
        sides = (search.scaled(side[pairs.held[fold.index]]) for side in (given.a, given.b))
        a, b = (search.sample.task.decide(model.scores(side)) for side in sides)
        flipped.append(a != b)
    return float(np.concatenate(flipped).mean())


def _class_difference_removed(search: GridSearch, restriction: Restriction) -> float:
    y = search.sample.y
    means = np.array([search.Z[y == label].mean(axis=0, dtype=float) for label in np.unique(y)])
    means -= means.mean(axis=0)
    return float(np.square(means @ restriction.directions.T).sum() / (np.square(means).sum() or 1))


def choice_note(removal: Removal, n_pairs: int, rule: str, was_chosen: bool) -> str:
    how = "on held-out rows and pairs" if rule == "shift" else f"by the {rule} rule"
    reason = f", chosen {how}" if was_chosen else ""
    pairs = f"{n_pairs:,} pairs" if n_pairs > 1 else "one pair"
    if removal.is_nothing():
        return f"GRIT removes nothing (rank 0{reason}): the model is tuned as without the {pairs}."
    if not removal.rank:
        penalty = f"penalty {removal.pair_penalty:.3g}{reason}"
        return f"GRIT penalises the differences of {pairs} ({penalty})."
    rest = ", and penalises the rest" * bool(removal.pair_penalty)
    return f"GRIT removes what differs within {pairs} (rank {removal.rank}{reason}){rest}."
