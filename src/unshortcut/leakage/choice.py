"""How to split a data set: as the user said, or else by any subject or order that is found.

It is chosen once, with no regard to the hint or the seed, and a model's card keeps its rule.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pandas as pd

from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.duplicates import folds_of, unit_of_rows
from unshortcut.core.folds import Folds, SplitRule, join_units
from unshortcut.core.inputs import Inputs
from unshortcut.data.cells import Column
from unshortcut.data.ids import PATIENT_TAG, names_person
from unshortcut.leakage.near_copies import near_copy_groups
from unshortcut.leakage.order import Order, find_order
from unshortcut.leakage.split_tester import FEWEST_ROWS, SplitTester
from unshortcut.leakage.subjects import find_subject

_LONG_LIVED = 0.5  # of the rows lie between a subject's first and last
_SCATTERED = 0.75  # of the stretches with training rows hold test rows too


def choose_folds(
    dataset: Dataset, encode: Callable[[Inputs], np.ndarray] | None = None, *, search: bool = True
) -> Dataset:
    """The data with its `folds`, and with any subject that was found as its unit.

    Without `search`, or for images and texts without `encode`, only flags and ids count. Test rows
    count only by where they lie in the order.
    """
    dataset, roles, order = replace(dataset, folds=None), dataset.schema.roles, None
    reasons = ["rows are drawn at random, as --random-split says"] * roles.random_split
    if roles.time is not None:
        order, reasons = Order(roles.time), [f"the latest rows by {roles.time!r} are tested"]
        dataset = _without_lifelong_subjects(dataset, order.of(dataset))
    used, X = dataset.labelled & ~dataset.within(TEST), None
    search &= not roles.random_split and bool(used.any())
    if search and not dataset.schema.table_columns:
        encode = attrgetter("values") if dataset.inputs.is_tabular else encode
        X = encode and encode(dataset.take(used).inputs)
        search = X is not None
    folds = _linked(dataset, Folds(unit_of_rows(dataset)), used, X)
    why = ", since that names a subject" * dataset.unit_is_inferred
    if search and order is None and used.sum() >= FEWEST_ROWS:
        tester = SplitTester(dataset.take(used), folds.units[used], X)
        may_be_visit = dataset.unit_is_inferred and not names_person(str(roles.unit))
        if (dataset.unit is None or may_be_visit) and (subject := find_subject(tester)):
            dataset = _with_subject(dataset, subject[0])
            folds = _linked(dataset, Folds(unit_of_rows(dataset)), used, X)
            why = f", since they are near neighbours and {tester.in_words(subject[1])}"
            tester.units = folds.units[used]
        if found := find_order(tester):
            order, reasons = _found_order(dataset, found[0], tester.in_words(found[1]))
    unit = dataset.schema.roles.unit
    if dataset.unit is not None:
        name = "DICOM patient" if unit == PATIENT_TAG else repr(unit)
        reasons.append(f"the rows of each {name} stay together{why}")
    if not (reasons or folds.rule.near_copies):
        reasons = [f"rows are taken as independent, since {_nothing_found(dataset, search)}"]
    inferred = folds.rule.inferred or dataset.unit_is_inferred or bool(order and not roles.time)
    rule = replace(folds.rule, unit=unit, reasons=tuple(reasons), inferred=inferred)
    if order is not None:
        by = "later rows" if order.time else "stretches"
        rule = replace(rule, by=by, time=order.time, sites=order.sites, by_class=order.by_class)
    return replace(dataset, folds=Folds(folds.units, order.of(dataset) if order else None, rule))


def stored_folds(dataset: Dataset, rule: SplitRule) -> Dataset:
    """New rows divided by a model's rule, as far as they have its columns."""
    roles = dataset.schema.roles
    time, order = roles.time or rule.time, None
    has_time = time in (*dataset.schema.input_columns, *dataset.other_columns)
    if not roles.random_split and (has_time or rule.by == "stretches"):
        order = Order(time if has_time else None, rule.sites, rule.by_class).of(dataset)
    return replace(dataset, folds=Folds(unit_of_rows(dataset), order, rule))


def with_near_copies(
    dataset: Dataset, rows: np.ndarray, encode: Callable[[Inputs], np.ndarray]
) -> Dataset:
    """With the near copies among the masked images or texts as one unit."""
    if dataset.schema.roles.random_split or dataset.inputs.is_tabular:
        return dataset
    X = encode(dataset.take(rows).inputs)
    return replace(dataset, folds=_linked(dataset, folds_of(dataset), rows, X))


def _linked(dataset: Dataset, folds: Folds, used: np.ndarray, X: np.ndarray | None) -> Folds:
    if X is None or dataset.inputs.is_tabular:
        return folds
    rows, hashes = np.flatnonzero(used), dataset.inputs.hashes[used]
    groups = near_copy_groups(X, hashes, dataset.schema.task.strata(dataset.y[used]))
    count = int(np.isin(groups, groups[hashes != hashes[groups]]).sum())
    rule = replace(folds.rule, near_copies=count, inferred=folds.rule.inferred or bool(count))
    return replace(folds, units=join_units(folds.units, rows, rows[groups]), rule=rule)


def _with_subject(dataset: Dataset, name: str) -> Dataset:
    unit = Column.of(np.asarray(dataset.column(name))).categories()
    return replace(dataset.with_roles(unit=name), unit=unit, unit_is_inferred=True)


def _found_order(dataset: Dataset, order: Order, optimism: str) -> tuple[Order | None, list[str]]:
    """The order and its reason, unless a split column scatters its test rows through it."""
    what = f"later rows by {order.time!r}" if order.time else "whole stretches of the file"
    stretches = Folds(np.arange(len(dataset)), order.of(dataset)).clusters
    tested = dataset.within(TEST)
    if np.isin(np.unique(stretches[~tested]), stretches[tested]).mean() > _SCATTERED:
        return None, [
            f"the split column mixes test rows with training rows, and {optimism} than on {what}"
        ]
    return order, [f"{what} are tested, since {optimism}"]


def _nothing_found(dataset: Dataset, searched: bool) -> str:
    copies = ", near copy" * (not dataset.inputs.is_tabular)
    nothing = f"no subject{copies} or order was found" if searched else "no column names a subject"
    return nothing + ", leaving aside what --keep names" * bool(dataset.schema.roles.keep)


def _without_lifelong_subjects(dataset: Dataset, times: np.ndarray) -> Dataset:
    """Drop an inferred unit whose subjects span most of the period: --time must split them."""
    if not dataset.unit_is_inferred:
        return dataset
    ranks = pd.Series(times).rank(pct=True).groupby(dataset.unit)
    if (ranks.transform("max") - ranks.transform("min")).median() <= _LONG_LIVED:
        return dataset
    return replace(dataset.with_roles(unit=None), unit=None, unit_is_inferred=False)
