"""Setting rows aside for testing."""

from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, TRAIN
from unshortcut.prepared import as_problem
from unshortcut.selection.folds import deal
from unshortcut.selection.groups import group_indices


def hold_out(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Mark a share of the labelled training rows as test rows, by content and by whole units."""
    assert dataset.split is not None
    if not 0 < share < 1:
        raise UnshortcutError(f"--holdout is a share between 0 and 1, such as 0.2, not {share}.")
    if dataset.within(TEST).any():
        raise UnshortcutError("The data already has test rows. Leave out --holdout.")
    rows = np.flatnonzero(dataset.labelled & dataset.within(TRAIN))
    problem = as_problem(dataset.take(rows), np.empty((len(rows), 0)), seed=seed)
    place = deal(problem.units, group_indices(problem), seed + 1)
    chosen = np.floor((place + 1) * share) > np.floor(place * share)
    if chosen.all() or not chosen.any():
        raise UnshortcutError(
            f"--holdout {share} of {place.max() + 1} rows or units leaves one side empty. Change "
            "the share, or leave it out to cross-validate."
        )
    if not share / 2 < chosen.mean() < 2 * share:
        warn(
            f"--holdout {share} set aside {chosen.mean():.0%} of the rows, since units stay whole. "
            "If the unit is a site, make it the --attribute instead."
        )
    split = dataset.split.copy()
    split[rows[chosen]] = TEST
    return replace(dataset, split=split)
