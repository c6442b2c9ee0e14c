"""Faults in the data that make any figure look better or worse than it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.auditing.check import ALL_TASKS, Check, Context
from unshortcut.auditing.finding import Finding, Lead
from unshortcut.auditing.leaks import leaking_columns
from unshortcut.core.dataset import SPLIT_NAMES, TEST, Dataset
from unshortcut.core.duplicates import find_duplicates
from unshortcut.core.inputs import TableInputs
from unshortcut.core.recipe import Recipe
from unshortcut.utils.errors import listing

_SETS_LISTED = 20
_ROWS_LISTED = 6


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

    def lines(self) -> list[str]:
        counts = {
            "Inputs that are in more than one split": self.duplicates_across_splits.n,
            "Inputs that have two labels": self.two_labels.n,
        }
        return [f"{text}: {count:,}." for text, count in counts.items() if count]


class DataFaultCheck(Check[DataFaults]):
    key, tasks = "trouble", ALL_TASKS

    def run(self, context: Context) -> DataFaults:
        dataset = context.request.dataset
        assert dataset.split is not None
        duplicates = find_duplicates(dataset)
        leaks = leaking_columns(dataset.take(dataset.labelled & ~dataset.within(TEST)))
        context.tested.append("copies of a row in two splits, or with two labels")
        if isinstance(context.inputs, TableInputs):
            context.tested.append("columns that leak the label")
        labels = dataset.schema.task.values(dataset.y)
        return DataFaults(
            _copies(dataset, duplicates.across_splits, np.array(SPLIT_NAMES)[dataset.split]),
            _copies(dataset, duplicates.two_labels, labels),
            leaks,
            leads=[_leak_lead(leaks)] if leaks else [],
        )


def _leak_lead(columns: list[str]) -> Lead:
    what = f"the column{'s' * (len(columns) > 1)} {listing(columns, len(columns))}"
    evidence = (
        f"{'Each' if columns[1:] else 'It'} gives the label away, by a value or by being filled "
        "in at all, with next to no exceptions. That is a leak: it is probably recorded after "
        "the outcome is known."
    )
    return Lead("shortcut", "leak", what, evidence, [Recipe.of(drop=columns)], strength=1.0)


def _copies(dataset: Dataset, sets: Sequence[np.ndarray], tags: np.ndarray) -> Copies:
    """Each row is listed with its tag: its split, or its label."""
    examples = [
        [f"{dataset.names[row]} ({tags[row]})" for row in rows[:_ROWS_LISTED]]
        for rows in sets[:_SETS_LISTED]
    ]
    return Copies(len(sets), examples)
