"""Faults in the data that make any figure look better or worse than it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.finding import Finding, Lead
from unshortcut.data import Dataset, find_duplicates, find_leaks
from unshortcut.data.dataset import SPLIT_NAMES, TEST
from unshortcut.prepared import take

_SETS_LISTED = 20
_ROWS_LISTED = 6
_LEAK = "It equals the label under another name, so the model needs nothing else."


@dataclass(frozen=True)
class Copies:
    n: int  # sets of rows that are copies of one input
    examples: list[list[str]]


@dataclass(frozen=True)
class DataFaults(Finding):
    duplicates_across_splits: Copies
    two_labels: Copies
    leaking_columns: list[str]

    title, template = "Trouble in the data", "data_faults.html"
    leads_come_first = True  # a leak explains whatever else was found

    def lines(self) -> list[str]:
        counts = {
            "Inputs that are in more than one split": self.duplicates_across_splits.n,
            "Inputs that have two labels": self.two_labels.n,
        }
        lines = [f"{text}: {count:,}." for text, count in counts.items() if count]
        return lines + [f"The column {name} leaks the label." for name in self.leaking_columns]


class DataFaultCheck(Check[DataFaults]):
    key = "trouble"

    def run(self, context: Context) -> DataFaults:
        dataset = context.request.dataset
        assert dataset.split is not None
        duplicates = find_duplicates(dataset)
        leaks = find_leaks(take(dataset, ~dataset.within(TEST)))
        return DataFaults(
            _copies(dataset, duplicates.across_splits, dataset.split, SPLIT_NAMES),
            _copies(dataset, duplicates.two_labels, dataset.y, context.classes),
            leaks,
            leads=[
                Lead("shortcut", "leak", f"the column {c}", _LEAK, ("--drop", c)) for c in leaks
            ],
        )


def _copies(
    dataset: Dataset, sets: Sequence[np.ndarray], codes: np.ndarray, meanings: Sequence[Any]
) -> Copies:
    """Each row is listed with what its code means: its split, or its label."""
    examples = [
        [f"{dataset.names[row]} ({meanings[codes[row]]})" for row in rows[:_ROWS_LISTED]]
        for rows in sets[:_SETS_LISTED]
    ]
    return Copies(len(sets), examples)
