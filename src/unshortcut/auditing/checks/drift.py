"""New, unlabelled inputs: how far they have moved, and which of them to label first."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks.columns import columns_to_show
from unshortcut.auditing.finding import IF_MEASURED, Example, Finding, example
from unshortcut.auditing.plain import Predictions
from unshortcut.auditing.sampling import AT_RANDOM, first_size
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
    model_new: float | None = field(default=None, metadata=IF_MEASURED)  # by the user's model


@dataclass(frozen=True)
class ToLabel(Example):
    predicted: Any


@dataclass(frozen=True)
class Drift(Finding):
    n: int
    moved: str
    separability: float | None  # the AUROC of a classifier that tells new rows from old
    interval: tuple[float, float] | None
    predictions: list[AnswerShare]
    confidence_before: float
    confidence_new: float
    label_first: list[ToLabel]
    accuracy: None = None
    note: str = "Accuracy on the new inputs is unknown until some of them are labelled."

    title, template = "The new inputs", "drift.html"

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


class DriftCheck(Check[Drift]):
    key = "new"

    def applies(self, context: Context) -> bool:
        return context.is_plain and context.request.new is not None

    def run(self, context: Context) -> Drift:
        plain, new = context.plain, context.request.new
        assert new is not None
        n_new, size = len(new), first_size(new, context.request.min_rows)
        if size < n_new:
            new = new.take(np.sort(np.argsort(mix(new.inputs.hashes))[:size]))
            why = f"It looked at {size:,} of them, at random. --min-rows looks at more."
            context.skip(f"{n_new - size:,} of the new inputs", why)
        X = plain.encoder.encode(new.inputs)
        predicted = Predictions.of(plain.predictor, plain.predictor.head.scores(X))
        area, interval, novelty = _tell_apart(context, new, X)
        moved = _in_words(area, interval)
        doubt = -margins(predicted.scores, predicted.answers)
        priority = rankdata(doubt) + rankdata(novelty * (moved != _UNMOVED))
        label_first = [
            ToLabel(
                **vars(example(new, row, columns_to_show(context))),
                predicted=context.classes[predicted.answers[row]],
            )
            for row in _varied(plain.scaled(X), priority)
        ]
        shares = _answer_shares(context, new, predicted.answers)
        confidences = _confidence(plain.held_out, context.weights), _confidence(predicted)
        return Drift(n_new, moved, area, interval, shares, *confidences, label_first)


def _confidence(predicted: Predictions, weights: np.ndarray | None = None) -> float:
    return float(np.average(softmax(predicted.scores, axis=1).max(axis=1), weights=weights))


def _answer_shares(context: Context, new: Dataset, answers: np.ndarray) -> list[AnswerShare]:
    columns = [answers]
    if model := context.request.model:
        columns.append(model.predictor.decide(model.predictor.scores(new.inputs)))
    before = np.bincount(context.answers, context.weights, len(context.classes))
    return [
        AnswerShare(label, before[at] / before.sum(), *(np.mean(each == at) for each in columns))
        for at, label in enumerate(context.classes)
    ]


def _tell_apart(
    context: Context, new: Dataset, X: np.ndarray
) -> tuple[float | None, tuple[float, float] | None, np.ndarray]:
    """A classifier of new rows against old: its AUROC, the interval, and how new each row looks."""
    old, fresh = (np.argsort(mix(rows.inputs.hashes))[:_COMPARED] for rows in (context.rows, new))
    old = old[context.reasons[old] == AT_RANDOM]  # or the sample's own tilt would pass for a move
    if min(len(old), len(fresh)) < _FEWEST:
        return None, None, np.zeros(len(X))
    is_new = np.repeat([0, 1], [len(old), len(fresh)])
    both = np.concatenate([context.plain.X[old], X[fresh]])
    # A row on both sides has two labels here, yet is one row: so find copies without labels.
    problem = make_problem(both, is_new, units=make_problem(both, np.zeros_like(is_new)).units)
    fit = fit_balanced(problem, LearnerSettings(alpha=1e-3, scale=context.plain.encoded.scale))
    assert fit.held_out is not None
    measured = metrics.auroc(np.diff(fit.held_out)[:, 0], is_new == 1, problem.units)
    assert measured is not None
    return *measured, np.diff(fit.head.scores(X))[:, 0]


def _in_words(area: float | None, interval: tuple[float, float] | None) -> str:
    if area is None or interval is None:
        return "too few to tell"
    return _UNMOVED if interval[0] <= 0.52 else "a little" if area < 0.75 else "far"


def _varied(Z: np.ndarray, priority: np.ndarray) -> list[int]:
    """Among the rows of highest priority, each next one is the furthest from those chosen."""
    pool = np.argsort(-priority, kind="stable")[: 3 * _TO_LABEL]
    chosen, gap = list[int](), np.full(len(pool), np.inf)
    while len(chosen) < _TO_LABEL and gap.max() > 0:
        chosen.append(int(pool[gap.argmax()]))
        gap = np.minimum(gap, np.linalg.norm(Z[pool] - Z[chosen[-1]], axis=1))
    return chosen
