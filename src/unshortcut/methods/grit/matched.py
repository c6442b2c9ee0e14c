"""GRIT on pairs matched across an attribute, alone or where it beats balancing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import class_indices, group_warnings
from unshortcut.core.problem import Problem
from unshortcut.heads.scoring import Scorer, correctness
from unshortcut.heads.search import Choice, GridSearch
from unshortcut.methods.balancing import choose_alpha, finish_balanced
from unshortcut.methods.base import FitResult, Method
from unshortcut.methods.defaults import MatchedGrit
from unshortcut.methods.grit.subspace import Subspace, unscaled_directions
from unshortcut.methods.settings import BUDGET_ALPHAS, Balance, BalanceSettings, as_list, number
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import mix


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
    ranks = MatchedGrit.RANKS if settings.rank is None else as_list(settings.rank)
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
    ranks = sorted({*MatchedGrit.AUTO_RANKS, min(spanned, MatchedGrit.RANKS[-1])})
    matchings = [_Matching(kind, rank) for rank in ranks for kind in ("random", "nearest")]
    scorer = balancing.scorer
    matched = _best_matching(search, balance, scorer, matchings, [balancing.alpha])
    if matched is None:
        return finish_balanced(search, balancing, balance)
    ours, theirs = (
        search.scorer("groups").score(correctness(each.held_out, search.sample.y))
        for each in (matched, balancing)
    )
    figures = f"(held-out mean over groups: {ours:.1%} against {theirs:.1%})"
    gain = scorer.estimate(matched.row_scores - balancing.row_scores)
    if ours <= theirs or gain.value <= gain.error + 1e-4:  # the one-standard-error rule
        note = f"Pairing rows across the attribute was tried too, with no clear gain {figures}."
        return finish_balanced(search, balancing, balance, note)
    reason = f" That beats balancing alone {figures}."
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
        f"GRIT pairs each row with {'the nearest' if matching.kind == 'nearest' else 'a random'} "
        "one of the same label and another attribute value, and removes what differs within those "
        f"pairs (rank {rank}).{why}"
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


def match_rows(
    problem: Problem, rows: np.ndarray, *, nearest: bool, scale: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of anchors, drawn evenly over groups from the masked rows, and of their partners."""
    shuffled = np.flatnonzero(rows)
    shuffled = shuffled[np.argsort(mix(problem.units[shuffled], problem.seed + 2), kind="stable")]
    y = class_indices(problem)[shuffled]
    groups = []
    for values in problem.attributes[shuffled].T:
        for label in np.unique(y):
            known = (y == label) & (values != UNKNOWN)
            members, member_values = shuffled[known], values[known]
            if len(np.unique(member_values)) > 1:
                groups += [(members, member_values == value) for value in np.unique(member_values)]
    quota = max(1, MatchedGrit.N_PAIRS // max(1, len(groups)))
    anchors, partners = [np.empty(0, int)], [np.empty(0, int)]
    for members, inside in groups:
        chosen, others = np.resize(members[inside], quota), members[~inside]
        if nearest:
            found = np.resize(_nearest(problem.X, chosen[: inside.sum()], others, scale), quota)
        else:
            clusters = mix(problem.units[chosen] + np.arange(quota, dtype=np.uint64), problem.seed)
            found = others[clusters % np.uint64(len(others))]
        anchors.append(chosen)
        partners.append(found)
    return np.concatenate(anchors), np.concatenate(partners)


def _nearest(
    X: np.ndarray, anchors: np.ndarray, others: np.ndarray, scale: np.ndarray | float
) -> np.ndarray:
    origin = X[anchors[0]].astype(float)
    queries = ((X[anchors] - origin) / scale).astype(np.float32)
    best, closest = np.zeros(len(anchors), int), np.full(len(anchors), np.inf)
    for part in row_blocks(len(others), max(len(anchors), X.shape[1])):
        block = ((X[others[part]] - origin) / scale).astype(np.float32)
        distances = np.einsum("ij,ij->i", block, block) - 2 * queries @ block.T
        closer = distances.min(axis=1) < closest
        best[closer] = others[part][distances.argmin(axis=1)[closer]]
        closest[closer] = distances.min(axis=1)[closer]
    return best
