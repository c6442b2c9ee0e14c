"""The most confident mistakes, and the training rows that drove each."""

from typing import Any

import numpy as np
from scipy.special import softmax

from unshortcut.auditing.case import Case
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.selection.rules import margins

_MISTAKES = 5
_DRIVERS = 4


def explain_mistakes(case: Case, columns: list[str]) -> list[dict[str, Any]]:
    margin = margins(case.scores, case.y)
    learnt = np.isin(case.y, case.y[case.trains])
    worst = [row for row in np.argsort(margin, kind="stable") if margin[row] < 0 and learnt[row]][
        :_MISTAKES
    ]
    if not worst:
        return []
    # The mistaken rows were held out when they were answered, so they are here too.
    others = np.flatnonzero(case.trains & ~np.isin(case.units, case.units[worst]))
    if not np.isin(case.y[worst], case.y[others]).all() or len(np.unique(case.y[others])) < 2:
        others = np.flatnonzero(case.trains)
    datamodels = Datamodels(alpha=max(case.choice.alpha, 1e-4)).fit(case.X[others], case.y[others])
    explained = []
    for row, influence in zip(
        worst, datamodels.influence(case.X[worst], case.y[worst]), strict=True
    ):
        pushes = np.flatnonzero((influence < 0) & (case.y[others] == case.decided[row]))
        drivers = pushes[np.argsort(influence[pushes])[:_DRIVERS]]
        explained.append(
            case.example(row, columns)
            | {
                "predicted": case.classes[case.decided[row]],
                "confidence": softmax(case.scores[row]).max(),
                "drivers": [
                    case.example(others[at], columns) | {"influence": influence[at]}
                    for at in drivers
                ],
            }
        )
    return explained
