"""The numbers behind the evaluation page's plots. Its template draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from unshortcut.evaluation.scoring import Evaluator
from unshortcut.tasks.scoring import Answers, Figures

_POINTS = 400
_TARGETS = 4


@dataclass(frozen=True)
class Axis:
    low: float = 0
    high: float = 1
    form: str = ".0%"

    @classmethod
    def around(cls, values: np.ndarray) -> "Axis":
        """From one round number to another."""
        low, high = float(values.min()), float(values.max())
        step = 10 ** np.floor(np.log10((high - low) / 2 or 1))
        low = np.floor(low / step) * step
        return cls(low, max(np.ceil(high / step) * step, low + step), ".6g")

    def place(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        return round(float(np.clip(100 * (value - self.low) / (self.high - self.low), 0, 100)), 2)

    @property
    def ticks(self) -> dict[float, str]:
        values = np.linspace(self.low, self.high, 3)
        return {self.place(value): format(value, self.form) for value in values}


@dataclass(frozen=True)
class Plot:
    """A square plot with the same axis both ways. Models are numbered as in the report."""

    title: str
    across: str
    up: str
    axis: Axis
    lines: Mapping[int, np.ndarray]  # (points, 2) for each model
    dots: Mapping[int, np.ndarray]


def interval_axis(groups: Sequence[Sequence[Figures]], measure: str) -> Axis:
    """For accuracies or errors. A tiny group's interval may run off it."""
    if measure == "accuracy":
        return Axis()
    values = [group[measure] for same in groups for group in same]
    return Axis.around(np.array([0, 1.3 * max(values)]))


def plots_of(models: Mapping[str, Answers], evaluator: Evaluator) -> list[Plot]:
    if not evaluator.classes:
        return _predicted_against_true(models, evaluator)
    is_positive = evaluator.rows.y == evaluator.positive
    return _roc(list(models.values()), is_positive) if np.ptp(1 * is_positive) else []


def _roc(models: Sequence[Answers], is_positive: np.ndarray) -> list[Plot]:
    lines = {}
    for index, answers in enumerate(models):
        if answers.positive_scores is not None:
            ranks = np.unique(answers.positive_scores, return_inverse=True)[1]  # may be infinite
            curve = np.column_stack(roc_curve(is_positive, ranks)[:2])
            cells = np.round(curve * _POINTS)  # points too close to tell apart are drawn once
            lines[index] = curve[np.unique(cells, axis=0, return_index=True)[1]]
    plot = Plot("ROC curve", "false-positive rate", "sensitivity", Axis(), lines, {})
    return [plot] if lines else []


def _predicted_against_true(models: Mapping[str, Answers], evaluator: Evaluator) -> list[Plot]:
    some = np.argsort(evaluator.dataset.inputs.hashes)[:_POINTS]
    y, labels, plots = evaluator.rows.y[some], evaluator.task.labels, []
    for target in range(min(y.shape[1], _TARGETS)):
        label = labels[target] if len(labels) == y.shape[1] else f"target {target}"
        dots = [np.c_[y[:, target], answers.decided[some, target]] for answers in models.values()]
        axis = Axis.around(np.array(dots))
        plots += [
            Plot(f"{label}: {name}", "true", "predicted", axis, {}, {index: dots[index]})
            for index, name in enumerate(models)
        ]
    return plots
