"""Folds that depend on the rows' content, never on their order, and keep each unit whole."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import mix
from unshortcut.problem import Problem
from unshortcut.selection.groups import class_indices, group_indices
from unshortcut.units import UNKNOWN

N_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    train: np.ndarray  # masks over rows
    held: np.ndarray


def deal(units: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """A place in a shuffled deck for each row's unit, with each stratum's units together.

    Taking places modulo k therefore spreads every stratum evenly over k folds.
    """
    keys = mix(units, seed)
    unique, unit_of = np.unique(keys, return_inverse=True)
    # Strata are told apart by a key of their own rows, since their numbering follows label names.
    stratum_key = np.zeros(strata.max() + 1, np.uint64)
    members = np.unique(strata * len(unique) + unit_of)
    np.add.at(stratum_key, members // len(unique), unique[members % len(unique)])
    size = np.bincount(members // len(unique))
    stratum_place = np.argsort(np.lexsort((stratum_key, size)))
    rarest = np.full(len(unique), len(size))
    np.minimum.at(rarest, unit_of, stratum_place[strata])
    return np.argsort(np.argsort(rarest, kind="stable"))[unit_of]


def make_folds(problem: Problem) -> list[Fold]:
    """Validation rows are shared out among the held-out parts, and are never trained on."""
    cv: Any = N_FOLDS if problem.cv is None else problem.cv
    if isinstance(cv, str) and cv == "validation":
        return [Fold(problem.trains, ~problem.trains)]
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise UnshortcutError(f"cv must be a splitter, or at least 2 folds, not {cv}.")
        place = deal(problem.units, 2 * group_indices(problem) + problem.trains, problem.seed)
        helds = [place % int(cv) == fold for fold in range(int(cv))]
        folds = [Fold(problem.trains & ~held, held) for held in helds]
    else:
        rows = np.arange(len(problem))
        folds = [
            Fold(np.isin(rows, train) & problem.trains, np.isin(rows, held)) for train, held in cv
        ]
    usable = [fold for fold in folds if fold.train.any() and fold.held.any()]
    if not usable:
        raise UnshortcutError(
            "Settings cannot be chosen from 1 sample or unit: nothing is left to hold out. Give "
            "more rows, or name a finer unit."
        )
    return usable


def held_pairs(problem: Problem, folds: list[Fold]) -> list[np.ndarray]:
    """For each fold, a mask of the pairs that it holds out. A pair follows its source row."""
    assert problem.pairs is not None
    source = problem.pairs.source
    place = deal(problem.pairs.keys, np.zeros(len(source), int), problem.seed)
    dealt = [place % max(len(folds), N_FOLDS) == index for index in range(len(folds))]
    if len(folds) == 1:
        return dealt
    return [
        np.where(source == UNKNOWN, held, ~fold.train[source])
        for fold, held in zip(folds, dealt, strict=True)
    ]


def sample_rows(problem: Problem, most: int) -> tuple[np.ndarray, Problem]:
    """About `most` rows, with small groups whole and large ones reweighted to their true size."""
    if len(problem) <= most or isinstance(problem.cv, list):
        return np.arange(len(problem)), problem
    groups = group_indices(problem)
    if groups.max() > most // 10:
        groups = class_indices(problem)
    groups = 2 * groups + problem.trains
    sizes = np.bincount(groups)
    quota = np.minimum(sizes, np.maximum(sizes * most / len(problem), most / 2 / (sizes > 0).sum()))
    largest = problem.X.max(axis=1).astype(np.float32)  # tells the rows of one unit apart
    keys = mix(problem.units + largest.view(np.uint32), problem.seed + 1)
    order = np.lexsort((keys, groups))
    place = np.arange(len(problem)) - (np.cumsum(sizes) - sizes)[groups[order]]
    rows = np.sort(order[place < quota[groups[order]]])
    sample = problem.take(rows)
    return rows, replace(
        sample, weight=sample.weight * (sizes[groups[rows]] / np.ceil(quota[groups[rows]]))
    )
