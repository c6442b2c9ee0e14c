"""How the values of one property of the rows go with their classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import xlogy
from scipy.stats import chi2

from unshortcut.core.dataset import Dataset

_MOST_BINS = 10
_ROWS_A_BIN = 30
_LEAST_LIKENESS = 0.6
_FEW_ROWS = 10  # a pseudo-count: with so few disagreeing rows, two properties look alike


@dataclass(frozen=True)
class Association:
    """A contingency table of class by value, with all classes weighted equally."""

    y: np.ndarray  # class indices without gaps
    codes: np.ndarray  # value indices; an empty cell is a value of its own
    names: list[str]  # of the values
    edges: np.ndarray | None = None  # between the bins of a measurement
    sampling_weights: np.ndarray | None = None  # sampling weights, if the rows are a sample

    @classmethod
    def of(
        cls, values: np.ndarray, y: np.ndarray, sampling_weights: np.ndarray | None = None
    ) -> "Association":
        """Floats with many values are binned. Anything else is a category."""
        if values.dtype.kind != "f" or len(pd.unique(values)) <= _MOST_BINS:
            codes, names = pd.factorize(values, use_na_sentinel=False)
            return cls(y, codes, [_value_name(name) for name in names], None, sampling_weights)
        known = ~np.isnan(values)
        edges = _edges(values[known], y[known])
        codes = np.where(known, np.searchsorted(edges, values), len(edges) + 1)
        ranges = [_range(edges, at, at) for at in range(len(edges) + 1)]
        return cls(y, codes, [*ranges, "empty"], edges, sampling_weights)

    @property
    def chance(self) -> float:
        return 1 / len(self.counts)

    @cached_property
    def counts(self) -> np.ndarray:
        """Rows, as (classes, values)."""
        return self._table(None)

    @cached_property
    def weights(self) -> np.ndarray:
        """Row weights that add up to 1 within each class."""
        own = 1 if self.sampling_weights is None else self.sampling_weights
        return own / np.bincount(self.y, self.sampling_weights)[self.y]

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each class, the share that has each value."""
        table = self._table(self.sampling_weights)
        return table / table.sum(axis=1, keepdims=True)

    @cached_property
    def posterior(self) -> np.ndarray:
        """The probability of each class, given each value."""
        return self.shares / self.shares.sum(axis=0).clip(1e-12)

    @cached_property
    def support(self) -> np.ndarray:
        """Each row's leave-one-out probability of its own class, given only its value."""
        own, prior = self.shares[self.y, self.codes] - self.weights, 1 / len(self.y)
        total = self.shares.sum(axis=0)[self.codes] - self.weights
        return (own + prior) / (total + prior * len(self.counts))

    @cached_property
    def against(self) -> np.ndarray:
        """A mask of the rows whose value speaks against their class."""
        return (self.shares < self.shares.mean(axis=0) - 1e-12)[self.y, self.codes]

    @cached_property
    def separation(self) -> np.ndarray:
        """Each class's Youden's J (sensitivity + specificity - 1), predicted from the value."""
        elsewhere = (self.shares.sum(axis=0) - self.shares) / max(len(self.shares) - 1, 1)
        one_row = 1 / self.counts.sum(axis=1, keepdims=True)  # leave-one-out
        picked = (self.shares * (self.shares - one_row > elsewhere)).sum(axis=1)
        return (picked - (elsewhere * (self.shares > elsewhere)).sum(axis=1)).clip(0)

    @property
    def accuracy(self) -> float:
        """The balanced accuracy of predicting the class from the value alone."""
        return float(self.shares.max(axis=0).sum() * self.chance)

    def is_like(self, other: "Association") -> bool:
        """Whether both go with the label, and speak against it on much the same rows."""
        if min(self.separation.max(), other.separation.max()) < _LEAST_LIKENESS / 2:
            return False
        both, either = (self.against & other.against).sum(), (self.against | other.against).sum()
        return bool(both + _FEW_ROWS >= _LEAST_LIKENESS * (either + _FEW_ROWS))

    def p_value(self, units: np.ndarray) -> float:
        """A G-test of independence, in which a unit counts once, however many rows it has."""
        # Unequal weights make a class worth fewer rows than it has (Kish's effective number).
        worth = self.weights / np.bincount(self.y, self.weights**2)[self.y]
        table = self._table(worth / np.bincount(units)[units])
        table = table[:, table.any(axis=0)]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        freedom = (len(table) - 1) * (table.shape[1] - 1)
        return float(chi2.sf(2 * xlogy(table, table / expected).sum(), freedom)) if freedom else 1.0

    def typical(self, label: int) -> tuple[str, float, float]:
        """The values that mark a class, in words, with their share of it and of the others."""
        inside = self.shares[label]
        elsewhere = (self.shares.sum(axis=0) - inside) / max(len(self.shares) - 1, 1)
        excess = inside - elsewhere
        chosen, text = np.array([excess.argmax()]), self.names[excess.argmax()]
        if self.edges is not None:
            sums = np.r_[0, excess[:-1].cumsum()]
            gains = np.triu(sums - sums[:, None], 1)  # of each run of bins
            first, end = np.unravel_index(gains.argmax(), gains.shape)
            if gains.max() > excess[-1]:
                chosen, text = np.arange(first, end), _range(self.edges, int(first), int(end) - 1)
        return text, float(inside[chosen].sum()), float(elsewhere[chosen].sum())

    def _table(self, weights: np.ndarray | None) -> np.ndarray:
        shape = self.y.max() + 1, len(self.names)
        cells = np.bincount(self.y * shape[1] + self.codes, weights, shape[0] * shape[1])
        return cells.reshape(shape)


@dataclass(frozen=True, kw_only=True)
class Followed(Association):
    """The association of the values with a model's predictions, in place of the labels.

    A model may have learnt a shortcut elsewhere that these rows do not hold.
    """

    answers: Association

    @cached_property
    def shares(self) -> np.ndarray:
        return self.answers.shares

    @cached_property
    def support(self) -> np.ndarray:
        return self.posterior[self.y, self.codes]

    @cached_property
    def separation(self) -> np.ndarray:
        return self.answers.separation

    def p_value(self, units: np.ndarray) -> float:
        return self.answers.p_value(units)


def classes_of(rows: Dataset) -> list[np.ndarray]:
    """Class indices without gaps: one array for a classifier, and one for each numeric target."""
    if rows.schema.classes:
        return [np.unique(rows.y, return_inverse=True)[1]]
    return [low_or_high(target) for target in rows.y.T]


def low_or_high(target: np.ndarray) -> np.ndarray:
    middle = np.median(target)
    high = target > middle if (target > middle).any() else target >= middle
    return np.unique(high, return_inverse=True)[1]


def _edges(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bin edges: the quantiles, and the one cut that best separates a class from the rest."""
    order, sizes = np.argsort(values, kind="stable"), np.bincount(y)
    values, y = values[order], y[order]
    below = np.cumsum(1 / sizes[y]) / np.count_nonzero(sizes)
    n_bins = int(np.clip(len(values) // _ROWS_A_BIN, 2, _MOST_BINS))
    quantiles = values[np.searchsorted(below, np.arange(1, n_bins) / n_bins)]
    largest = np.argsort(-sizes)[: min(_MOST_BINS, np.count_nonzero(sizes))]
    gaps = np.max([np.abs(np.cumsum(y == c) / sizes[c] - below) for c in largest], axis=0)
    cut = values[np.argmax(gaps[:-1] * (values[:-1] < values[1:]))]
    edges = np.unique([*quantiles, cut])
    return edges[edges < values[-1]]


def _range(edges: np.ndarray, first: int, last: int) -> str:
    above = [f"over {edges[first - 1]:.4g}"] if first else []
    below = [f"at most {edges[last]:.4g}"] if last < len(edges) else []
    return " and ".join(above + below) or "filled"


def _value_name(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "empty"
    return f"{value:g}" if isinstance(value, float) else str(value)
