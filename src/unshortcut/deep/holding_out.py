"""Which rows and pairs a fine-tune keeps out of training, so as to judge it."""

import numpy as np

from unshortcut.deep.recipes import attribute_varies
from unshortcut.folds import N_FOLDS, Folds
from unshortcut.problem import Problem
from unshortcut.selection.groups import group_indices
from unshortcut.units import UNKNOWN

FEWEST_HELD_ROWS = 10
_ENOUGH_VALIDATION_ROWS, _MOST_ROWS_SET_ASIDE = 100, 1000


def rows_set_aside(problem: Problem) -> np.ndarray:
    """A mask of about a fifth of the training rows, unless the validation rows will do."""
    trains, aside = problem.trains, np.zeros(len(problem), bool)
    # Rows without the attribute would reward the shortcut.
    show_groups = attribute_varies(problem.attributes[~trains])
    needs_groups = attribute_varies(problem.attributes[trains])
    if (~trains).sum() >= _ENOUGH_VALIDATION_ROWS and (show_groups or not needs_groups):
        return aside
    every = max(N_FOLDS, trains.sum() // _MOST_ROWS_SET_ASIDE)
    dealt = problem.folds.take(trains).deal(every, group_indices(problem)[trains], problem.seed)
    aside[trains] = dealt == every - 1
    aside &= np.isin(problem.y, problem.y[trains & ~aside])  # every class must train
    return aside & ((aside | ~trains).sum() >= FEWEST_HELD_ROWS)


def pairs_set_aside(keys: np.ndarray, rows: np.ndarray, aside: np.ndarray, seed: int) -> np.ndarray:
    """A mask of pairs. `rows` is (2, pairs): the row that each side is or was made from, if any.

    If rows are set aside, their pairs go with them. Of the other pairs, a fifth is set aside.
    """
    by_key = Folds(keys).deal(N_FOLDS, seed=seed) == N_FOLDS - 1
    known = rows != UNKNOWN
    return np.where(known.any(axis=0) & aside.any(), (known & aside[rows]).any(axis=0), by_key)
