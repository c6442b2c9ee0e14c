"""New, unlabelled inputs: how far they have moved, and which of them to label first."""

from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from unshortcut import metrics
from unshortcut._hashing import mix
from unshortcut.auditing.case import Case, example
from unshortcut.data import Dataset
from unshortcut.methods.options import Options
from unshortcut.methods.weighted import fit_balanced
from unshortcut.problem import make_problem
from unshortcut.selection.rules import margins

_COMPARED = 2000
_FEWEST = 10
_TO_LABEL = 12
UNKNOWN_ACCURACY = "Accuracy on the new inputs is unknown until some of them are labelled."


def describe_drift(
    case: Case, new: Dataset, answers: np.ndarray | None, columns: list[str]
) -> dict[str, Any]:
    """`answers` are the audited model's on the new rows, if there is one."""
    X = case.encoder.encode(new.inputs)
    scores = case.head.scores(X)
    distance, novelty = _distance(case, new, X)
    n_classes = len(case.classes)

    def shares(decided: np.ndarray) -> np.ndarray:
        return np.bincount(decided, minlength=n_classes) / len(decided)

    before, after = shares(case.decided), shares(scores.argmax(axis=1))
    predictions = [
        {"label": label, "before": before[at], "new": after[at]}
        for at, label in enumerate(case.classes)
    ]
    for at, entry in enumerate(predictions if answers is not None else ()):
        entry["model_new"] = shares(answers)[at]  # type: ignore[arg-type]
    doubt = -margins(scores, scores.argmax(axis=1))
    return {
        "n": len(new),
        **distance,
        "predictions": predictions,
        "confidence_before": softmax(case.scores, axis=1).max(axis=1).mean(),
        "confidence_new": softmax(scores, axis=1).max(axis=1).mean(),
        "label_first": [
            example(new, row, columns) | {"predicted": case.classes[scores[row].argmax()]}
            for row in _varied(case.tuner.scaled(X), rankdata(doubt) + rankdata(novelty))
        ],
        "accuracy": None,
        "note": UNKNOWN_ACCURACY,
    }


def _distance(case: Case, new: Dataset, X: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """How well a classifier tells new rows from old ones, and how new each row looks to it."""
    old, fresh = (np.argsort(mix(rows.inputs.hashes))[:_COMPARED] for rows in (case.rows, new))
    if min(len(old), len(fresh)) < _FEWEST:
        return {"moved": "too few to tell", "separability": None, "interval": None}, np.zeros(
            len(X)
        )
    is_new = np.repeat([0, 1], [len(old), len(fresh)])
    problem = make_problem(np.concatenate([case.X[old], X[fresh]]), is_new)
    fit = fit_balanced(problem, Options(alpha=1e-3, scale=case.scale))
    assert fit.held_out is not None
    measured = metrics.auroc(np.diff(fit.held_out)[:, 0], is_new == 1, problem.units)
    assert measured is not None
    area, interval = measured
    moved = "not detectably" if interval[0] <= 0.52 else "a little" if area < 0.75 else "far"
    novelty = np.diff(fit.head.scores(X))[:, 0] * (moved != "not detectably")
    return {"moved": moved, "separability": area, "interval": interval}, novelty


def _varied(Z: np.ndarray, priority: np.ndarray) -> list[int]:
    """Among the most doubtful and novel rows, each next one is the furthest from those chosen."""
    pool = np.argsort(-priority, kind="stable")[: 3 * _TO_LABEL]
    chosen, gap = list[int](), np.full(len(pool), np.inf)
    while len(chosen) < _TO_LABEL and gap.max() > 0:
        chosen.append(int(pool[gap.argmax()]))
        gap = np.minimum(gap, np.linalg.norm(Z[pool] - Z[chosen[-1]], axis=1))
    return chosen
