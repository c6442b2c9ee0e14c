"""Setting rows aside for testing: once, or each in turn.

The draw depends on the rows' content, their labels, any order and the seed. So fits of one file
that are told different things about its shortcut are tested on the same rows, and can be compared.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unshortcut.core.dataset import TEST, TRAIN, Dataset
from unshortcut.core.duplicates import cell_keys, folds_of, row_keys, separate_keys, unit_of_rows
from unshortcut.core.folds import Folds
from unshortcut.utils.errors import UnshortcutError, warn

_MOST_DRAWS = 200
_NEAR_ENOUGH = 0.01  # of the share that was asked for
Dealer = Callable[[Folds, np.ndarray, int], np.ndarray]  # (folds, strata, seed) -> each row's part


class TestFold(NamedTuple):
    dataset: Dataset  # every row that this fold may not train on is a test row
    tested: np.ndarray  # a mask of the labelled ones that it is scored on


def hold_out(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Mark a share of the training rows as test rows, by whole units and evenly over classes."""
    if not 0 < share < 1:
        raise UnshortcutError(f"--holdout is a share between 0 and 1, such as 0.2, not {share}.")

    def part_of(folds: Folds, strata: np.ndarray, seed: int) -> np.ndarray:
        return folds.set_aside(share, strata, seed).astype(int)

    parts = _draw(dataset, "--holdout", part_of, np.array([1 - share, share]), seed)
    chosen = parts[dataset.labelled & dataset.within(TRAIN)] == 1
    if chosen.all() or not chosen.any():
        raise UnshortcutError(
            f"--holdout {share} leaves one side empty, as there are too few rows, units or times. "
            "Change the share, or use --cross-validate."
        )
    if abs(chosen.mean() - share) > share / 4 + 1 / len(chosen):
        warn(
            f"--holdout {share} set aside {chosen.mean():.0%} of the rows, since units and times "
            "stay whole. If the unit is a site, make it the --attribute instead."
        )
    return _with_test_rows(dataset, parts == 1)


def cross_validation_folds(dataset: Dataset, n_folds: int, seed: int) -> list[TestFold]:
    """The data once for each fold, with that fold of its training rows as test rows.

    With a time column, each fold trains on earlier rows only, so the first block is never tested.
    """
    if not isinstance(n_folds, int | np.integer) or n_folds < 2:
        raise UnshortcutError(f"--cross-validate is a number of folds, 2 or more, not {n_folds}.")
    n_units = len(np.unique(unit_of_rows(dataset.take(dataset.labelled & dataset.within(TRAIN)))))
    if n_folds > n_units:
        raise UnshortcutError(
            f"--cross-validate {n_folds} needs a row or unit for each fold, and there are only "
            f"{n_units:,}. Use fewer folds."
        )
    is_timed = folds_of(dataset).rule.time is not None
    count = n_folds + is_timed

    def part_of(folds: Folds, strata: np.ndarray, seed: int) -> np.ndarray:
        return folds.assign(count, strata, seed)

    parts, test_folds = (
        _draw(dataset, "--cross-validate", part_of, np.full(count, 1 / count), seed),
        [],
    )
    for fold in np.unique(parts[parts >= 0])[int(is_timed) :]:
        unseen = parts >= fold if is_timed else parts == fold
        learnt = dataset.y[dataset.labelled & (parts >= 0) & ~unseen]
        if not is_timed or len(np.unique(learnt)) > 1:  # the earliest rows may have one class
            test_folds.append(
                TestFold(_with_test_rows(dataset, unseen), dataset.labelled & (parts == fold))
            )
    if not test_folds:
        raise UnshortcutError(
            "No later rows can be tested: the earlier ones all have one label. Check the dates."
        )
    return test_folds


def _with_test_rows(dataset: Dataset, tested: np.ndarray) -> Dataset:
    assert dataset.split is not None
    return replace(dataset, split=np.where(tested, TEST, dataset.split))


def _draw(
    dataset: Dataset,
    flag: str,
    part_of: Dealer,
    shares: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Each training row's part, and -1 for other rows.

    Units of uneven size miss the shares by luck, so the nearest of several shuffles is kept.
    """
    refuse_test_rows(dataset, flag)
    training = dataset.within(TRAIN)
    rows = dataset.take(training)
    units, labelled = _role_free_units(rows), rows.labelled
    strata = rows.schema.task.strata(rows.y[labelled])
    best, least = np.empty(0, int), np.inf
    folds = replace(folds_of(rows), units=units).take(labelled)
    for attempt in range(_MOST_DRAWS if folds.order is None else 1):
        drawn = part_of(folds, strata, (seed + 1) * _MOST_DRAWS + attempt)
        wanted = shares * len(drawn)
        miss = np.abs(np.bincount(drawn, minlength=len(shares)) - wanted).max()
        if miss < least:
            best, least = drawn, miss
        if miss <= max(1, _NEAR_ENOUGH * wanted.min()):
            break
    # An unlabelled row goes with its unit: pairs and edits could learn from it.
    _, unit_of = np.unique(units, return_inverse=True)
    by_unit, parts = np.full(unit_of.max() + 1, -1), np.full(len(dataset), -1)
    by_unit[unit_of[labelled]] = best
    parts[training] = by_unit[unit_of]
    return parts


def _role_free_units(rows: Dataset) -> np.ndarray:
    """Units under keys that stay the same when a column turns from an input into an attribute."""
    keys = row_keys(rows)
    if rows.schema.table_columns:
        keys = separate_keys(cell_keys(rows), np.zeros(len(rows), bool))
    _, unit_of = np.unique(unit_of_rows(rows), return_inverse=True)
    smallest = np.full(unit_of.max() + 1, np.iinfo(np.uint64).max)
    np.minimum.at(smallest, unit_of, keys)
    return smallest[unit_of]


def refuse_test_rows(dataset: Dataset, flag: str) -> None:
    if not dataset.within(TEST).any():
        return
    name = dataset.schema.roles.split
    other = f" Or, if the column {name!r} should be an input, --keep it." if name else ""
    raise UnshortcutError(f"The data already has test rows. Leave out {flag}.{other}")
