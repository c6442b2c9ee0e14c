"""Finding the column that names a subject, where its name does not say so."""

import re

import numpy as np
import pandas as pd

from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import N_FOLDS, Folds
from unshortcut.data.ids import FEWEST_SUBJECTS, is_nested, may_name_ids, names_category, words_of
from unshortcut.leakage.order import date_columns
from unshortcut.leakage.split_tester import NEGLIGIBLE, SplitTester, is_measured
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import mix

_FEWEST_VALUES = 20  # with fewer, a column is a site or a batch, which an attribute deals with
_FEWEST_CODES = 10  # such as R1 to R10
_NAMES_BATCH = re.compile(r"batch|plate|instrument|device|machine|(^| )(lab|lot|run|group)( |$)")
_NAMES_KIND = re.compile(
    r"(^| )(product|brand|store|shop|department|genre|species|occupation|"
    r"year|month|week|day|hour)( |$)"
)
_LEAST_AGREEMENT = 1 / 3  # of the rows, beyond chance, share the value with their nearest row
_QUERIES, _TRIED = 400, 3


def find_subject(tester: SplitTester, *, is_category: bool = False) -> tuple[str, Estimate] | None:
    """A repeated column whose rows are near neighbours, and a random split's optimism.

    A proxy, such as the age, does as much harm as the id, so the finest column is taken.
    `is_category` looks among those that are no subject by their name, such as a city or a product.
    """
    codes = _repeated_columns(tester, is_category)
    if not codes:
        return None
    queries = np.argsort(mix(tester.units), kind="stable")[:_QUERIES]
    nearest = _nearest(tester.features, queries, tester.units)
    likely = [n for n in codes if _agreement(codes[n], queries, nearest) >= _LEAST_AGREEMENT]
    tried = sorted(likely, key=lambda name: -codes[name].max())[:_TRIED]
    for name in tried:
        others = tester.features_without([name])
        if not others.size:
            continue
        nearest = _nearest(others, queries, tester.units)
        if _agreement(codes[name], queries, nearest) >= _LEAST_AGREEMENT:
            optimism = _optimism(tester, codes[name])
            if optimism.value > NEGLIGIBLE and optimism.is_clearly_above(0, len(tried)):
                return name, optimism
    return None


def _repeated_columns(tester: SplitTester, is_category: bool) -> dict[str, np.ndarray]:
    """The codes of each column of words or whole numbers that has many values, mostly repeated."""
    roles, found, categories = tester.rows.schema.roles, {}, []
    for name, values in tester.columns.items():
        if is_measured(values) or name in (roles.unit, roles.pair_id, roles.time):
            continue
        codes, distinct = pd.factorize(values)
        if len(distinct) > 0.75 * len(codes):  # too few repeat
            continue
        texts = distinct.astype(str)
        codes = np.append(texts.argsort().argsort(), -1)[codes]  # whatever the rows' order
        words = words_of(name)
        is_kind = names_category(name) or bool(_NAMES_KIND.search(words))
        if name in roles.keep or is_kind != is_category:
            if not is_category:
                categories.append(codes)
            continue
        are_codes = values.dtype.kind == "O" and all(re.search(r"\d", text) for text in texts)
        fewest = _FEWEST_CODES if are_codes and not _NAMES_BATCH.search(words) else _FEWEST_VALUES
        sizes = np.bincount(codes[codes >= 0], minlength=1)
        is_repeated = sizes[sizes > 1].sum() > len(codes) / 2 and sizes.max() < len(codes) / N_FOLDS
        if is_repeated and len(sizes) >= (FEWEST_SUBJECTS if may_name_ids(name) else fewest):
            found[name] = codes
    dates = date_columns(tester.rows, {name: tester.columns[name] for name in found})
    return {
        name: codes
        for name, codes in found.items()
        # What only describes a category, such as a city's population, is no subject either.
        if name not in dates and not any(is_nested(kind, codes) for kind in categories)
    }


def _nearest(X: np.ndarray, queries: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each query's nearest row that is no copy of it. Content breaks ties, and not position."""
    order = np.argsort(mix(units, 1), kind="stable")
    points, nearest = X[order], []
    lengths = np.square(points).sum(axis=1)
    for block in row_blocks(len(queries), len(X)):
        distances = lengths - 2 * X[queries[block]] @ points.T
        distances[units[queries[block], None] == units[order]] = np.inf
        nearest.append(order[distances.argmin(axis=1)])
    return np.concatenate(nearest)


def _agreement(codes: np.ndarray, queries: np.ndarray, nearest: np.ndarray) -> float:
    chance = np.square(np.bincount(codes[codes >= 0]) / len(codes)).sum()
    agrees = (codes[queries] == codes[nearest]) & (codes[queries] >= 0)
    return float((agrees.mean() - chance) / (1 - chance))


def _optimism(tester: SplitTester, codes: np.ndarray) -> Estimate:
    subjects = np.where(codes >= 0, mix(codes), tester.units)
    rows = tester.sample(subjects)
    apart = Folds(subjects[rows]).assign(N_FOLDS, tester.strata[rows])
    return tester.mean(
        rows, tester.random_scores(rows) - tester.scores(rows, apart), subjects[rows]
    )
