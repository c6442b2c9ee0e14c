"""A cue is a property of each row, such as a column or a term. How does it go with the label?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from unshortcut.auditing.findings import EXAMPLES, Example, Plot, example
from unshortcut.core.dataset import Dataset, Schema
from unshortcut.core.groups import classes_of, largest_classes
from unshortcut.data.column_formats import DAY_ZERO
from unshortcut.utils.hashing import mix
from unshortcut.utils.messages import quoted

# Separation is Youden's J: for one class, its share of rows with the cue less the others' share.
NOTICEABLE = 0.15  # below this, a cue is not worth the reader's time
TELLING = 0.5  # from here on, it alone gets three labels in four
FEWEST_AGAINST = 10  # rows that disagree with the label, to say how a model does on such rows

_MOST_BINS, _ROWS_A_BIN, _MOST_CATEGORIES = 10, 30, 100
_LIKENESS = 0.6  # of the rows in which either of two proxies misleads, the share in which both do
_PLOTTED_CLASSES = 3


@dataclass(frozen=True)
class Cue:
    """A contingency table of class by value, with all classes weighted equally.

    A regression's classes are its low and its high targets.
    """

    y: np.ndarray  # class indices without gaps
    labels: list[str]
    weights: np.ndarray  # they add up to 1 within each class
    codes: np.ndarray  # value indices; an empty cell is a value of its own
    names: list[str]  # of the values
    edges: list[str] | None = None  # between the bins of a measurement

    @classmethod
    def of(cls, values: np.ndarray, rows: Dataset, column: str | None = None) -> Self:
        """Floats with many values are binned. The values of a `column` are excerpts of the data."""
        y, labels = classes_of(rows)
        weights = np.ones(len(y)) if rows.weight is None else rows.weight
        weights = weights / np.bincount(y, weights)[y]
        if values.dtype.kind == "f" and len(pd.unique(values)) > _MOST_BINS:
            known = ~np.isnan(values)
            edges = _edges(values[known], y[known])
            texts = edge_texts(edges, rows.schema, column)
            codes = np.where(known, np.searchsorted(edges, values), len(edges) + 1)
            names = [*(bin_range(texts, at, at) for at in range(len(edges) + 1)), "empty"]
        else:
            texts, (codes, names) = (
                None,
                categories(values, _MOST_CATEGORIES, is_private=bool(column)),
            )
        return cls(y, labels, weights, codes, names, texts)

    def with_classes(self, y: np.ndarray, labels: list[str]) -> Self:
        """The same values against something else, such as a model's answers."""
        y = np.unique(y, return_inverse=True)[1]
        return replace(self, y=y, labels=labels, weights=1 / np.bincount(y)[y])

    @cached_property
    def counts(self) -> np.ndarray:
        """Rows, as (classes, values)."""
        return self._table(None)

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each class, the share that has each value."""
        return self._table(self.weights)

    @cached_property
    def posterior(self) -> np.ndarray:
        """The probability of each class, given each value."""
        return self.shares / self.shares.sum(axis=0).clip(1e-12)

    @cached_property
    def against(self) -> np.ndarray:
        """A mask of the rows whose value speaks against their class."""
        return (self.shares < self.shares.mean(axis=0) - 1e-12)[self.y, self.codes]

    @cached_property
    def separation(self) -> np.ndarray:
        """Each class's Youden's J, with each row left out of its own count."""
        one_row = 1 / self.counts.sum(axis=1, keepdims=True)
        picked = (self.shares * (self.shares - one_row > self._elsewhere)).sum(axis=1)
        return (picked - (self._elsewhere * (self.shares > self._elsewhere)).sum(axis=1)).clip(0)

    def goes_with_label(self, units: np.ndarray, comparisons: float = 1) -> bool:
        """Noticeably, and beyond chance by a G-test in which each unit counts once."""
        unit_of = np.unique(units, return_inverse=True)[1]
        # Unequal weights make a class worth fewer rows than it has (Kish's effective number).
        worth = self.weights / np.bincount(self.y, self.weights**2)[self.y]
        table = self._table(worth / np.bincount(unit_of)[unit_of])
        table = table[:, table.any(axis=0)]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        freedom = (len(table) - 1) * (table.shape[1] - 1)
        p_value = chdtrc(freedom, 2 * xlogy(table, table / expected).sum()) if freedom else 1
        return bool(self.separation.max() >= NOTICEABLE and p_value < 0.01 / comparisons)

    def is_like(self, other: "Cue") -> bool:
        """Whether both go with the label, and speak against it in much the same rows."""
        if min(self.separation.max(), other.separation.max()) < 2 * NOTICEABLE:
            return False
        both, either = (self.against & other.against).sum(), (self.against | other.against).sum()
        return bool(both + FEWEST_AGAINST >= _LIKENESS * (either + FEWEST_AGAINST))

    @cached_property
    def marked(self) -> int:
        """The class that it says most about. "16:9" marks a class, and "any other shape" none."""
        if self.names == ["no", "yes"]:
            return int(self.shares[:, 1].argmax())
        rarity = 1e-6 / self.counts.sum(axis=1)  # breaks a tie
        return int(np.argmax(self.separation.round(2) + 0.1 * self.shares.max(axis=1) + rarity))

    @cached_property
    def typical(self) -> tuple[str, np.ndarray]:
        """The values that mark that class: in words, and as a mask of the rows."""
        excess = (self.shares - self._elsewhere)[self.marked]
        first = last = int(excess.argmax())
        if self.edges is not None:
            sums = np.r_[0, excess[:-1].cumsum()]
            gains = np.triu(sums - sums[:, None], 1)  # of each run of bins
            if gains.max() > excess[-1]:
                first, end = map(int, np.unravel_index(gains.argmax(), gains.shape))
                last = end - 1
        text = self.names[first]
        if self.edges is not None and first < last:
            text = bin_range(self.edges, first, last)
        return text, (first <= self.codes) & (self.codes <= last)

    def sentence(self, subject: str, unit: str = "") -> str:
        (value, holds), members = self.typical, self.y == self.marked
        inside, outside = (
            np.average(holds[s], weights=self.weights[s]) for s in (members, ~members)
        )
        verb = "is there" if value == "yes" else f"is {value}{unit * value[-1].isdigit()}"
        label = self.labels[self.marked]
        return f"{subject} {verb} in {inside:.0%} of {label}, and in {outside:.0%} of the rest."

    def plot(self, title: str) -> Plot:
        """Of many classes, the marked one stands beside the rest."""
        shares, labels = self.shares, self.labels
        if len(labels) > _PLOTTED_CLASSES:
            shares = np.array([shares[self.marked], self._elsewhere[self.marked]])
            labels = [labels[self.marked], "the rest"]
        common = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[: _MOST_BINS + 2])
        lines = {self.names[at]: shares[:, at].tolist() for at in common if shares[:, at].any()}
        return Plot(f"{title}, as a share of each class", labels, lines)

    def examples(self, rows: Dataset, columns: Sequence[str] = ()) -> list[Example]:
        """Rows of the marked class that have the cue, and then rows of others that do not."""
        order, members = np.argsort(mix(rows.inputs.hashes)), self.y == self.marked
        sides = members & self.typical[1], ~members & ~self.typical[1]
        chosen = np.concatenate([order[side[order]][: EXAMPLES // 2] for side in sides])
        return [example(rows, row, columns) for row in chosen]

    @cached_property
    def _elsewhere(self) -> np.ndarray:
        return (self.shares.sum(axis=0) - self.shares) / max(len(self.shares) - 1, 1)

    def _table(self, weights: np.ndarray | None) -> np.ndarray:
        shape = self.y.max() + 1, len(self.names)
        cells = np.bincount(self.y * shape[1] + self.codes, weights, shape[0] * shape[1])
        return cells.reshape(shape)


def with_proxies(cues: Mapping[str, Cue]) -> list[list[str]]:
    """The names in sets that say the same, the most telling set and name first."""
    sets: list[list[str]] = []
    for name in sorted(cues, key=lambda name: -cues[name].separation.mean()):
        same = next((names for names in sets if cues[names[0]].is_like(cues[name])), None)
        sets.append([name]) if same is None else same.append(name)
    return sets


def categories(values: np.ndarray, most: int, *, is_private: bool) -> tuple[np.ndarray, list[str]]:
    """Each row's code, and the values' names. Beyond the `most` commonest, values count as one."""
    codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:most])
    places = np.full(len(distinct), len(kept))
    places[kept] = np.arange(len(kept))
    names = [_value_name(distinct[at], is_private) for at in kept]
    return places[codes], names + ["a rare value"] * (len(distinct) > most)


def _edges(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bin edges: the quantiles, and the one cut that best separates a class from the rest."""
    order, sizes = np.argsort(values, kind="stable"), np.bincount(y)
    values, y = values[order], y[order]
    below = np.cumsum(1 / sizes[y]) / np.count_nonzero(sizes)
    n_bins = int(np.clip(len(values) // _ROWS_A_BIN, 2, _MOST_BINS))
    quantiles = values[np.searchsorted(below, np.arange(1, n_bins) / n_bins)]
    largest = [c for c in largest_classes(y) if sizes[c]]
    gaps = np.max([np.abs(np.cumsum(y == c) / sizes[c] - below) for c in largest], axis=0)
    cut = values[np.argmax(gaps[:-1] * (values[:-1] < values[1:]))]
    # A value that fills a bin, such as a size of 512, is cut off from the smaller ones too.
    starts = np.searchsorted(values, quantiles)
    is_common = np.searchsorted(values, quantiles, side="right") - starts > len(values) / n_bins
    edges = np.unique([*quantiles, cut, *values[starts[is_common & (starts > 0)] - 1]])
    return edges[edges < values[-1]]


def edge_texts(edges: np.ndarray, schema: Schema, column: str | None) -> list[str]:
    texts = [np.format_float_positional(edge, 4, fractional=False, trim="-") for edge in edges]
    if (form := schema.formats.get(column or "")) and form.dates not in (None, "clock"):
        texts = [f"{DAY_ZERO + pd.Timedelta(days=edge):%Y-%m-%d}" for edge in edges]
    return [*map(quoted, texts)] if column else texts


def bin_range(edges: Sequence[str], first: int, last: int) -> str:
    if not first:
        return f"at most {edges[last]}" if last < len(edges) else "filled"
    return f"over {edges[first - 1]}" + (f", up to {edges[last]}" if last < len(edges) else "")


def _value_name(value: object, is_private: bool) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "empty"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return quoted(text) if is_private else text
