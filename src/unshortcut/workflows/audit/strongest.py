"""The strongest feature, seen: the rows that lean on it most, and those that contradict it."""

from typing import Any

import numpy as np
import pandas as pd

from unshortcut.data.dataset import SPLIT_NAMES
from unshortcut.methods.fsr.weights import contradiction_weights
from unshortcut.workflows.audit.case import Case

MOST_CLASSES = 12
_EXAMPLES = 6


def strongest_feature(case: Case, margins: np.ndarray, columns: list[str]) -> dict[str, Any]:
    """`margins` has an entry for each of the prepared rows, which may be more than the case's."""
    everything, own = case.prepared.rows, margins[case.index]
    sizes = np.bincount(everything.y, minlength=len(case.classes))
    against = np.bincount(everything.y, margins < 0, len(case.classes)).astype(int)
    by_class = []
    for label in np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES]):
        members = np.flatnonzero(case.y == label)
        members = members[np.argsort(own[members], kind="stable")]
        leaning, contradicting = members[own[members] > 0][::-1], members[own[members] < 0]
        by_class.append(
            {
                "label": case.classes[label],
                "n": sizes[label],
                "n_contradicting": against[label],
                "leaning": [case.example(row, columns) for row in leaning[:_EXAMPLES]],
                "contradicting": [case.example(row, columns) for row in contradicting[:_EXAMPLES]],
            }
        )
    return {
        "n_flagged": against.sum(),
        "share_flagged": against.sum() / len(margins),
        "flagged": everything.names[margins < 0],
        "classes": by_class,
    }


def row_scores(case: Case, margins: np.ndarray, influence: np.ndarray) -> pd.DataFrame:
    """A line for each training and validation row, for the user's own training loop."""
    rows, trains = case.prepared.rows, case.prepared.problem.trains
    assert rows.split is not None
    names = np.array(case.classes, object)
    answers, weight = np.full(len(rows), None), np.zeros(len(rows))
    answers[case.index] = names[case.decided]
    weight[trains] = contradiction_weights(rows.y[trains], margins[trains], len(names))
    return pd.DataFrame(
        {
            "row": rows.names,
            "label": np.array(case.classes)[rows.y],
            "split": np.array(SPLIT_NAMES)[rows.split],
            "held_out_prediction": answers,
            "margin": margins,
            "flagged": margins < 0,
            "weight": weight,
            "influence": influence,
        }
    )
