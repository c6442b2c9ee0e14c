"""What the whole data says of a cheap property, where the model has seen only a sample.

Whether a property goes with the label needs no network. So that is settled here, once, and the
sample is left only the question of whether the model follows it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from unshortcut.auditing.association import Association, classes_of
from unshortcut.auditing.check import Context
from unshortcut.auditing.sampling import spread_evenly
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.utils.hashing import mix

Key = TypeVar("Key")


@dataclass(frozen=True)
class AssociationTest:
    """How a property goes with the label on some rows."""

    association: Association
    units: np.ndarray  # indices

    @property
    def p_value(self) -> float:
        return self.association.p_value(self.units)

    @property
    def n_against(self) -> int:
        """The units in which it speaks against the label."""
        return len(np.unique(self.units[self.association.against]))


@dataclass(frozen=True)
class Survey:
    """The rows that a check would read if the audit had drawn no sample."""

    context: Context
    most: int | None = None

    @cached_property
    def rows(self) -> Dataset:
        context = self.context
        everyone = context.rows if context.drawn.is_whole else context.drawn.population
        if self.most is None or len(everyone) <= self.most:
            return everyone
        order = np.argsort(mix(everyone.inputs.hashes, context.request.seed), kind="stable")
        return everyone.take(spread_evenly(order, everyone, unit_of_rows(everyone))[: self.most])

    def surveyed_tests(
        self, measure: Callable[[Dataset], Mapping[Key, np.ndarray]]
    ) -> dict[Key, list[AssociationTest]]:
        """How each property that `measure` gives goes with the label on the whole data.

        A regression has a test for each target. Without a sample there is nothing to add.
        """
        if self.context.drawn.is_whole:
            return {}
        units = np.unique(unit_of_rows(self.rows), return_inverse=True)[1]
        views = classes_of(self.rows)
        return {
            name: [AssociationTest(Association.of(np.asarray(values), y), units) for y in views]
            for name, values in measure(self.rows).items()
        }
