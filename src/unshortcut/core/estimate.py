"""An estimate with its standard error, and the one meaning of "clearly".

It is clearly above a value if its whole 95% interval is. Standard errors are cluster-robust, by
unit. Where the best of several is picked, `comparisons` shares the 5% among them (Bonferroni).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]
_TAIL = 0.025


def critical_value(freedom: Any = np.inf, comparisons: float = 1) -> Any:
    """How many standard errors a 95% interval reaches each way (Student's t)."""
    return -stdtrit(np.clip(freedom, 1, 1e9), _TAIL / comparisons)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    freedom: float = np.inf  # degrees of freedom: the number of units, less one

    @classmethod
    def of_terms(
        cls, value: float, terms: np.ndarray, units: np.ndarray, freedom: float | None = None
    ) -> Self:
        """With a cluster-robust standard error, from each row's influence on `value`."""
        by_unit = np.bincount(np.unique(units, return_inverse=True)[1], terms)
        freedom = len(by_unit) - 1 if freedom is None else freedom
        return cls(float(value), float(np.linalg.norm(by_unit)), freedom)

    @classmethod
    def of_mean(
        cls,
        values: np.ndarray,
        units: np.ndarray,
        shares: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> Self:
        """The mean under weights `shares`. For a paired difference, pass the differences.

        `groups` are strata of fixed weight, so differences between them add no variance.
        """
        groups = np.zeros(len(values), int) if groups is None else groups
        totals = np.bincount(groups, shares)
        means = np.bincount(groups, shares * values) / np.where(totals > 0, totals, 1)
        counted = shares > 0
        terms = shares * (values - means[groups])
        return cls.of_terms(shares @ values, terms[counted], units[counted])

    def __add__(self, other: "Estimate") -> "Estimate":
        """The sum of two independent estimates."""
        error = float(np.hypot(self.error, other.error))
        return Estimate(self.value + other.value, error, min(self.freedom, other.freedom))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(-other.value, other.error, other.freedom)

    def interval(self, comparisons: float = 1) -> Interval:
        half = (
            critical_value(self.freedom, comparisons) * self.error if self.freedom > 0 else np.inf
        )
        return float(self.value - half), float(self.value + half)

    def is_clearly_above(self, bar: float = 0.0, comparisons: float = 1) -> bool:
        return self.interval(comparisons)[0] > bar
