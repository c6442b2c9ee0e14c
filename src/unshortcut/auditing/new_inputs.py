"""New, unlabelled inputs: how far they have moved, and which of them to label first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from unshortcut.auditing.audited import PlainModel
from unshortcut.auditing.findings import Example, example
from unshortcut.auditing.leaks import Leak
from unshortcut.auditing.request import Request
from unshortcut.auditing.sample import sample_size
from unshortcut.core import metrics
from unshortcut.core.dataset import Dataset
from unshortcut.core.problem import make_problem
from unshortcut.heads.scoring import margins
from unshortcut.methods.balancing import fit_balanced
from unshortcut.methods.settings import LearnerSettings
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import percent
from unshortcut.utils.hashing import mix

_COMPARED = 2000
_FEWEST = 10
_TO_LABEL = 12
_UNMOVED = "not detectably"


@dataclass(frozen=True)
class AnswerShare:
    """How often a class is the answer, on the audited rows and on the new ones."""

    label: Any
    before: float
    new: float
    model_new: float | None = None  # by the user's model


@dataclass(frozen=True)
class ToLabel(Example):
    predicted: Any


@dataclass(frozen=True)
class Drift:
    n: int
    moved: str
    separability: float | None  # the AUROC of a classifier that tells new rows from old
    interval: tuple[float, float] | None
    predictions: list[AnswerShare]
    label_first: list[ToLabel]
    accuracy: None = None
    note: str = "Accuracy on the new inputs is unknown until some of them are labelled."

    def headline(self) -> str:
        if self.separability is None:
            return f"The {self.n:,} new inputs are too few to tell how far they have moved."
        moved = "not moved detectably" if self.moved == _UNMOVED else f"moved {self.moved}"
        return (
            f"The {self.n:,} new inputs have {moved}: a classifier tells them from the old ones "
            f"with an AUROC of {self.separability:.2f} (0.5 is alike, 1 is wholly apart)."
        )

    def paragraph(self) -> list[str]:
        shifts = (f"{p.label}: {percent(p.before)} to {percent(p.new)}" for p in self.predictions)
        return [
            self.headline(),
            f"Predictions: {listing(shifts)}.",
            f"Label first: {listing((row.name for row in self.label_first), 5)}.",
            self.note,
        ]


def _in_words(area: float | None, interval: tuple[float, float] | None) -> str:
    if area is None or interval is None:
        return "too few to tell"
    return _UNMOVED if interval[0] <= 0.52 else "a little" if area < 0.75 else "far"


def compare_new_inputs(
    plain: PlainModel, request: Request, leak: Leak | None, columns: Sequence[str]
) -> Drift:
    new, classes = request.new, plain.rows.schema.classes
    assert new is not None
    n_new, size = len(new), sample_size(new, request.min_rows)
    new = new.take(np.sort(np.argsort(mix(new.inputs.hashes))[:size]))
    # The plain model learnt from texts without their fixed text.
    X = plain.encoder.encode(leak.hide(new.inputs) if leak and leak.terms else new.inputs)
    scores = plain.served(plain.scores_of(X, np.arange(len(X)) % len(plain.rows)))
    area, interval, novelty = _tell_apart(plain, new, X)
    answers, moved = scores.argmax(axis=1), _in_words(area, interval)
    priority = rankdata(-margins(scores, answers)) + rankdata(novelty * (moved != _UNMOVED))
    label_first = [
        ToLabel(**vars(example(new, row, columns)), predicted=classes[answers[row]])
        for row in _varied(plain.scaler.transform(X), priority)
    ]
    by_model = [answers]
    if model := request.model:
        by_model.append(model.predictor.decide(model.predictor.scores(new.inputs)))
    before = np.bincount(plain.served_answers, plain.metric.weights, len(classes))
    shares = [
        AnswerShare(label, before[at] / before.sum(), *(np.mean(each == at) for each in by_model))
        for at, label in enumerate(classes)
    ]
    return Drift(n_new, moved, area, interval, shares, label_first)


def _tell_apart(
    plain: PlainModel, new: Dataset, X: np.ndarray
) -> tuple[float | None, tuple[float, float] | None, np.ndarray]:
    """A classifier of new rows against old: its AUROC, the interval, and how new each row looks."""
    old, fresh = (np.argsort(mix(rows.inputs.hashes, 1)) for rows in (plain.rows, new))
    # Thinned back to the data's own shares, or the sample's tilt would pass for a move.
    weights = plain.metric.weights[old]
    old = old[mix(np.arange(len(old))) / 2.0**64 * weights.max() <= weights][:_COMPARED]
    if min(len(old), len(fresh := fresh[:_COMPARED])) < _FEWEST:
        return None, None, np.zeros(len(X))
    is_new = np.repeat([0, 1], [len(old), len(fresh)])
    both = np.concatenate([plain.X[old], X[fresh]])
    # A row on both sides has two labels here, yet is one row: so find copies without labels.
    problem = make_problem(both, is_new, units=make_problem(both, np.zeros_like(is_new)).units)
    fit = fit_balanced(problem, LearnerSettings(alpha=1e-3, scale=plain.scale))
    assert fit.held_out is not None
    measured = metrics.auroc(np.diff(fit.held_out)[:, 0], is_new == 1, problem.units)
    assert measured is not None
    return *measured, np.diff(fit.head.scores(X))[:, 0]


def _varied(Z: np.ndarray, priority: np.ndarray) -> list[int]:
    """Among the rows of highest priority, each next one is the furthest from those chosen."""
    pool = np.argsort(-priority, kind="stable")[: 3 * _TO_LABEL]
    chosen, gap = list[int](), np.full(len(pool), np.inf)
    while len(chosen) < _TO_LABEL and gap.max() > 0:
        chosen.append(int(pool[gap.argmax()]))
        gap = np.minimum(gap, np.linalg.norm(Z[pool] - Z[chosen[-1]], axis=1))
    return chosen
