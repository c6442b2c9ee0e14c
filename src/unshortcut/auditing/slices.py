"""The weakest slices: values of one or two columns at which the model does clearly worse."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import bin_range, categories, edge_texts
from unshortcut.core.dataset import Schema
from unshortcut.core.estimate import Estimate, Interval
from unshortcut.core.groups import equalise
from unshortcut.leakage.split_tester import NEGLIGIBLE

_FEWEST_ROWS = 30
_PAIRED, _LISTED = 8, 3
_QUANTILES, _CATEGORIES = [0.25, 0.5, 0.75], 12


@dataclass(frozen=True)
class Slice:
    what: str
    n: int
    score: float
    interval: Interval


def weakest_slices(audited: Audited, columns: Mapping[str, np.ndarray]) -> list[Slice]:
    """A row counts against the others of its class, so a hard class is no slice."""
    metric, coded = (
        audited.metric,
        {name: _coded(name, values, audited.rows.schema) for name, values in columns.items()},
    )
    means = metric.class_means(audited.row_scores)
    shortfall, shares = means - audited.row_scores, equalise(metric.strata, None, metric.weights)

    def worst(names: tuple[str, ...]) -> tuple[float, tuple[str, ...], np.ndarray]:
        """The cell with the highest lower bound on its shortfall, roughly."""
        cells = np.ravel_multi_index(
            [coded[n][0] for n in names], [len(coded[n][1]) for n in names]
        )
        totals = np.bincount(cells, shares).clip(1e-300)
        errors = np.sqrt(np.bincount(cells, np.square(shares * shortfall))) / totals
        bounds = np.bincount(cells, shares * shortfall) / totals - 4 * errors
        bounds[np.bincount(cells) < _FEWEST_ROWS] = -np.inf
        return bounds.max(), names, cells == bounds.argmax()

    found = sorted((worst((name,)) for name in coded), key=lambda each: -each[0])
    found += map(worst, combinations([names[0] for _, names, _ in found[:_PAIRED]], 2))
    n_tried = sum(math.prod([len(coded[name][1]) for name in names]) for _, names, _ in found)
    slices, taken = list[Slice](), set[str]()
    for bound, names, rows in sorted(found, key=lambda each: -each[0]):
        if bound <= 0 or len(slices) == _LISTED or taken.intersection(names):
            continue
        loss = Estimate.of_mean(
            shortfall[rows], metric.clusters[rows], shares[rows] / shares[rows].sum()
        )
        if loss.is_clearly_above(NEGLIGIBLE, n_tried):
            taken.update(names)
            what = " and ".join(coded[name][1][coded[name][0][rows.argmax()]] for name in names)
            score = replace(loss, value=audited.score.value - loss.value)
            slices.append(Slice(what, int(rows.sum()), score.value, score.interval()))
    return slices


def _coded(name: str, values: np.ndarray, schema: Schema) -> tuple[np.ndarray, list[str]]:
    """Each row's quarter or category, and those in words."""
    if values.dtype.kind == "f" and len(pd.unique(values)) > _CATEGORIES:
        edges = np.unique(np.nanquantile(values, _QUANTILES, method="lower"))
        codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
        texts = edge_texts(edges, schema, name)
        names = [*(bin_range(texts, at, at) for at in range(len(edges) + 1)), "empty"]
    else:
        codes, names = categories(values, _CATEGORIES, is_private=True)
    return codes, [f"{name} is {each}" for each in names]
