"""Faults in the data that make any figure look better or worse than it is."""

from typing import Any

import numpy as np

from unshortcut.auditing.case import Lead
from unshortcut.data import Dataset, find_duplicates, find_leaks
from unshortcut.data.dataset import SPLIT_NAMES, TEST
from unshortcut.prepared import take

_SETS_LISTED = 20
_ROWS_LISTED = 6


def find_trouble(dataset: Dataset) -> tuple[dict[str, Any], list[Lead]]:
    assert dataset.split is not None
    duplicates, classes = find_duplicates(dataset), dataset.schema.classes
    leaks = find_leaks(take(dataset, ~dataset.within(TEST)))

    def listed(sets: tuple[np.ndarray, ...], tags: np.ndarray, names: Any) -> dict[str, Any]:
        rows = [
            [f"{dataset.names[r]} ({names[tags[r]]})" for r in same[:_ROWS_LISTED]]
            for same in sets[:_SETS_LISTED]
        ]
        return {"n": len(sets), "examples": rows}

    trouble = {
        "duplicates_across_splits": listed(duplicates.across_splits, dataset.split, SPLIT_NAMES),
        "two_labels": listed(duplicates.two_labels, dataset.y, classes),
        "leaking_columns": leaks,
    }
    evidence = "It equals the label under another name, so the model needs nothing else."
    return trouble, [
        Lead("shortcut", "leak", f"the column {name}", evidence, ("--drop", name)) for name in leaks
    ]
