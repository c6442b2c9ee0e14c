"""GRIT on pairs matched across an attribute, alone or where it beats balancing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.methods.balance import Balance
from unshortcut.methods.base import Method
from unshortcut.methods.grit.matching import match_rows
from unshortcut.methods.grit.subspace import Subspace, unscaled_directions
from unshortcut.methods.settings import BUDGET_ALPHAS, BalanceSettings, as_list, number
from unshortcut.methods.weighted import choose_alpha, finish_balanced
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.groups import group_warnings
from unshortcut.selection.scorer import Scorer, correctness
from unshortcut.selection.search import Choice, GridSearch

_RANKS = (1, 2, 4, 8, 16, 32)
_AUTO_RANKS = (1, 2, 4, 8, 16)


@dataclass(frozen=True, kw_only=True)
class MatchedSettings(BalanceSettings):
    rank: int | Sequence[int] | None = number(whole=True, zero=True)


@dataclass(frozen=True)
class _Matching:
    kind: str  # "random" or "nearest"
    rank: int


def fit_matched(problem: Problem, settings: MatchedSettings, *, kind: str) -> FitResult:
    """Project out what differs between matched rows, even if balancing alone would do better."""
    search = GridSearch(problem, settings.scale, settings.head)
    ranks = _RANKS if settings.rank is None else as_list(settings.rank)
    matchings = [_Matching(kind, rank) for rank in sorted(ranks)]
    balance, scorer = settings.balancing(search), search.scorer(settings.rule("groups"))
    alphas = settings.alphas(search.learner.alphas)
    choice = _best_matching(search, balance, scorer, matchings, alphas)
    if choice is None:
        raise UnshortcutError(
            "No rows can be matched: no class occurs with two values of the attribute. Give pairs "
            "instead, or name another attribute."
        )
    return _finish(search, balance, choice, matchings[choice.candidate], "")


def fit_attribute(problem: Problem, settings: BalanceSettings) -> FitResult:
    """Balance the groups, and add matched pairs if they gain a standard error out of fold."""
    search = GridSearch(problem, settings.scale, settings.head)
    balance = settings.balancing(search)
    balancing = choose_alpha(search, balance.weighting, settings, "groups", balance.offsets)
    if not search.learner.is_linear:  # each matching would cost a search of its own
        return finish_balanced(search, balancing, balance)
    spanned = max(1, int(problem.attributes.max(axis=0).sum()))  # what the values' means can span
    ranks = sorted({*_AUTO_RANKS, min(spanned, _RANKS[-1])})
    matchings = [_Matching(kind, rank) for rank in ranks for kind in ("random", "nearest")]
    scorer = balancing.scorer
    matched = _best_matching(search, balance, scorer, matchings, [balancing.alpha])
    if matched is None:
        return finish_balanced(search, balancing, balance)
    ours, theirs = (
        search.scorer("groups").score(correctness(each.held_out, search.sample.y))
        for each in (matched, balancing)
    )
    figures = f"({ours:.1%} against {theirs:.1%} mean group accuracy, held out)"
    gain = scorer.estimate(matched.row_scores - balancing.row_scores)
    if ours <= theirs or gain.value <= gain.error + 1e-4:  # the one-standard-error rule
        note = f"Pairs matched across the attribute gained too little over balancing {figures}."
        return finish_balanced(search, balancing, balance, note)
    reason = f" They beat balancing alone {figures}."
    matched = replace(matched, alpha_was_chosen=balancing.alpha_was_chosen)
    return _finish(search, balance, matched, matchings[matched.candidate], reason)


def _subspace(search: GridSearch, rows: np.ndarray, kind: str) -> Subspace:
    anchors, partners = match_rows(
        search.sample, rows, nearest=kind == "nearest", scale=search.scaler.scale
    )
    return Subspace.of(search.Z[anchors].astype(float) - search.Z[partners])


def _best_matching(
    search: GridSearch,
    balance: Balance,
    scorer: Scorer,
    matchings: list[_Matching],
    alphas: list[float],
) -> Choice | None:
    # Matching inside each fold keeps held-out rows out of the pairs.
    subspaces = {
        kind: [_subspace(search, fold.train, kind) for fold in search.folds]
        for kind in {matching.kind for matching in matchings}
    }
    if not any(subspace.rank for by_fold in subspaces.values() for subspace in by_fold):
        return None
    return search.choose(
        balance.weighting,
        alphas,
        scorer,
        [[subspace.hard(m.rank) for subspace in subspaces[m.kind]] for m in matchings],
        offsets=balance.offsets,
    )


def _finish(
    search: GridSearch, balance: Balance, choice: Choice, matching: _Matching, why: str
) -> FitResult:
    problem = search.problem
    restriction = _subspace(search, search.sample.trains, matching.kind).hard(matching.rank)
    head, held_out = search.refit(choice, balance.weight, restriction)
    rank = len(restriction.directions)
    note = (
        f"GRIT projects out rank {rank} of what differs between {matching.kind} rows with the "
        f"same label and another attribute value.{why}"
    )
    return FitResult(
        head,
        f"grit-{matching.kind}",
        balanced=bool(balance.note),
        settings={"rank": rank, "alpha": choice.alpha},
        notes=(note, balance.note) if balance.note else (note,),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
        row_weights=balance.row_weights,
        removed=unscaled_directions(restriction, search.scaler),
    )


GRIT_RANDOM, GRIT_NEAREST = (
    Method(
        f"grit-{kind}",
        {"classification": partial(fit_matched, kind=kind)},
        settings=MatchedSettings,
        needs="attribute",
        budget=lambda problem: {"alpha": BUDGET_ALPHAS[problem.task.name], "rank": (1, 3, 8, 32)},
    )
    for kind in ("random", "nearest")
)
