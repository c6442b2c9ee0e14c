"""GRIT on pairs matched across an attribute, alone or where it beats balancing."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.methods.grit.matching import match_rows
from unshortcut.methods.grit.method import unscaled_directions
from unshortcut.methods.grit.subspace import Subspace
from unshortcut.methods.options import Options, as_list
from unshortcut.methods.weighted import balancing_note, choose_alpha, finish_balanced
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights, group_warnings, plain_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Choice, Tuner

_RANKS = (1, 2, 4, 8, 16, 32)
_CHALLENGER_RANKS = (1, 2, 4, 8, 16)
_CLEAR_LEAD = 1.0  # standard errors of the paired difference


@dataclass(frozen=True)
class _Matching:
    kind: str  # "random" or "nearest"
    rank: int


def fit_matched(problem: Problem, options: Options, *, kind: str) -> Fit:
    """Project out what differs between matched rows, whatever balancing alone would score."""
    tuner = Tuner(problem, options.scale)
    ranks = _RANKS if options.rank is None else as_list(options.rank)
    matchings = [_Matching(kind, rank) for rank in sorted(ranks)]
    choice = _challenge(tuner, options, matchings, options.alphas())
    if choice is None:
        raise UnshortcutError(
            "No rows can be matched: no class occurs with two values of the attribute. Give pairs "
            "instead, or name another attribute."
        )
    return _finish(tuner, options, choice, matchings[choice.candidate], "")


def fit_attribute(problem: Problem, options: Options) -> Fit:
    """Balance the groups, and add matched pairs if they clearly do better out of fold."""
    tuner = Tuner(problem, options.scale)
    balancing = choose_alpha(tuner, balanced_weights, options, "groups")
    spanned = max(1, int(problem.attributes.max(axis=0).sum()))  # what the values' means can span
    ranks = sorted({*_CHALLENGER_RANKS, min(spanned, _RANKS[-1])})
    matchings = [_Matching(kind, rank) for rank in ranks for kind in ("random", "nearest")]
    matched = _challenge(tuner, options, matchings, [balancing.alpha])
    if matched is None:
        return finish_balanced(tuner, balancing)
    judge = balancing.judge
    ours, theirs = judge.score(matched.credits), judge.score(balancing.credits)
    figures = f"({ours:.1%} against {theirs:.1%} mean group accuracy, held out)"
    if ours - theirs <= _CLEAR_LEAD * judge.error(matched.credits - balancing.credits) + 1e-4:
        note = f"Pairs matched across the attribute did not clearly beat balancing {figures}."
        return finish_balanced(tuner, balancing, note)
    reason = f" They beat balancing alone {figures}."
    matched = replace(matched, alpha_was_chosen=balancing.alpha_was_chosen)
    return _finish(tuner, options, matched, matchings[matched.candidate], reason)


def _subspace(tuner: Tuner, rows: np.ndarray, kind: str) -> Subspace:
    anchors, partners = match_rows(
        tuner.sample, rows, nearest=kind == "nearest", scale=tuner.scaler.scale
    )
    return Subspace.of(tuner.Z[anchors].astype(float) - tuner.Z[partners])


def _challenge(
    tuner: Tuner, options: Options, matchings: list[_Matching], alphas: list[float]
) -> Choice | None:
    # Matching inside each fold keeps held-out rows out of the pairs.
    subspaces = {
        kind: [_subspace(tuner, fold.train, kind) for fold in tuner.folds]
        for kind in {matching.kind for matching in matchings}
    }
    if not any(subspace.rank for by_fold in subspaces.values() for subspace in by_fold):
        return None
    rule = "groups" if options.selection in (None, "shift") else str(options.selection)
    return tuner.choose(
        balanced_weights if options.balance else plain_weights,
        alphas,
        Judge(tuner.sample, rule, tuner.held),
        [[subspace.hard(m.rank) for subspace in subspaces[m.kind]] for m in matchings],
    )


def _finish(tuner: Tuner, options: Options, choice: Choice, matching: _Matching, why: str) -> Fit:
    problem = tuner.problem
    restriction = _subspace(tuner, tuner.sample.trains, matching.kind).hard(matching.rank)
    weight = (balanced_weights if options.balance else plain_weights)(problem, problem.trains)
    head, held_out = tuner.finish(choice, weight, restriction)
    rank = len(restriction.directions)
    note = (
        f"GRIT projects out rank {rank} of what differs between {matching.kind} rows with the "
        f"same label and another attribute value.{why}"
    )
    return Fit(
        head,
        f"grit-{matching.kind}",
        balanced=options.balance,
        settings={"rank": rank, "alpha": choice.alpha},
        notes=(note, balancing_note(problem)) if options.balance else (note,),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
        row_weights=weight,
        removed=unscaled_directions(restriction, tuner.scaler.scale),
    )
