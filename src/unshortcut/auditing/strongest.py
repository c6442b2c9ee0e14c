"""The strongest feature, seen: the rows that lean on it most, and those that contradict it."""

from typing import Any

import numpy as np
import pandas as pd

from unshortcut.auditing.case import Case
from unshortcut.methods.fsr.weights import contradiction_weights

MOST_CLASSES = 12
_EXAMPLES = 6


def strongest_feature(case: Case, margins: np.ndarray, columns: list[str]) -> dict[str, Any]:
    """`margins` has an entry for each of the prepared rows, which may be more than the case's."""
    trains, own = case.prepared.problem.trains, margins[case.index]
    y, names, flagged = (
        case.prepared.rows.y[trains],
        case.prepared.rows.names[trains],
        margins[trains] < 0,
    )
    sizes = np.bincount(y, minlength=len(case.classes))
    against = np.bincount(y, flagged, len(case.classes)).astype(int)
    by_class = []
    for label in np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES]):
        members = np.flatnonzero(case.trains & (case.y == label))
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
        "share_flagged": flagged.mean(),
        "flagged": names[flagged],
        "classes": by_class,
    }


def row_scores(case: Case, margins: np.ndarray, influence: np.ndarray) -> pd.DataFrame:
    """A line for each training row, for the user's own training loop."""
    rows, trains = case.prepared.rows, case.prepared.problem.trains
    y, margins, answers = rows.y[trains], margins[trains], np.full(len(rows), None)
    answers[case.index] = np.array(case.classes, object)[case.decided]
    return pd.DataFrame(
        {
            "row": rows.names[trains],
            "label": np.array(case.classes)[y],
            "held_out_prediction": answers[trains],
            "margin": margins,
            "flagged": margins < 0,
            "weight": contradiction_weights(y, margins, len(case.classes)),
            "influence": influence,
        }
    )
