"""An evaluation as a page, with its plots: the before-and-after report for a reviewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from unshortcut.core.dataset import Dataset
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.data.images import ImageInputs
from unshortcut.methods.notes import price_notes
from unshortcut.models.model import Model, describe_method
from unshortcut.reports.evaluation import OWN, Evaluator
from unshortcut.reports.html import render
from unshortcut.reports.reliance import describe_reliance
from unshortcut.reports.text import MOVED_THRESHOLD, caveat_on_groups, lines_under_table

PLAIN_MODEL, YOUR_MODEL = "the plain model", "your model"
_GROUPS = 40
_PICTURES_SHOWN, _ROWS_SHOWN = 6, 4  # on each side
_POINTS = 400
_TARGETS = 4


@dataclass(frozen=True)
class Scored:
    """One model of a report. The first is the one reported on, and the others are its baselines."""

    name: str  # as in the middle of a sentence
    figures: Figures
    answers: Answers
    comparison: Figures | None = None  # of the first model against this one
    price: Sequence[str] = ()  # what else is known of the first model's cost against this one

    @property
    def heading(self) -> str:
        return self.name.removeprefix("the ")

    @property
    def reliance(self) -> str:
        """What the first model leans on more than this one does, if anything."""
        return describe_reliance((self.comparison or {}).get("leans_more_on", ()), self.name)


@dataclass(frozen=True)
class ShownRow:
    name: str
    shown: Any
    label: Any
    answers: list[Any]  # the first model's, then the baseline's
    attributes: dict[str, str | None]


def scored_models(
    result: Figures, answers: Sequence[Answers], own: Answers | None, diagnostics: Figures
) -> list[Scored]:
    """The models in a result of `Evaluator.report`, given the answers that it was made from."""
    if not answers:
        assert own is not None
        return [Scored(YOUR_MODEL, result, own)]
    if result["method"] == "plain":
        models = [Scored(PLAIN_MODEL, result, answers[0])]
    else:
        price = price_notes(diagnostics)
        plain = Scored(PLAIN_MODEL, result["plain"], answers[1], result["comparison"], price)
        models = [Scored("the repaired model", result, answers[0]), plain]
    if own is not None:
        models.append(Scored(YOUR_MODEL, result[OWN], own, result[OWN]["comparison"]))
    return models


def model_card(model: Model, *, no_excerpts: bool) -> dict[str, list[str]]:
    """What a reviewer should know of the fit: lines of text under each heading."""
    card, rows = model.card, model.card["rows"]
    leaning = describe_reliance(card["diagnostics"].get("leans_more_on", ()), "the plain model")
    hidden = [leaning] * no_excerpts  # it quotes a cell
    return {
        "Method": [describe_method(card)],
        "Features": [model.robust.encoder.describe()],
        "Trained on": [f"{rows['trained_on']:,} rows"],
        "Notes of the fit": [note for note in card["notes"] if note not in hidden],
        "Warnings of the fit": [note for note in card["warnings"] if note not in hidden],
        "Saved by": [card["written_by"]] if "written_by" in card else [],
    }


def render_evaluation_body(
    models: Sequence[Scored],
    evaluator: Evaluator,
    about: dict[str, list[str]],
    *,
    no_excerpts: bool = False,
    prefix: str = "",
) -> Markup:
    """`about` is the closing table, such as `model_card`'s."""
    result, task, rows = models[0].figures, evaluator.task, evaluator.dataset
    groups = _worst_groups(models, task.measure, task.higher_is_better)
    # The user's own model is the truer "before".
    pictured = [models[0], *sorted(models[1:], key=lambda model: model.name != YOUR_MODEL)[:1]]
    return render(
        "evaluation.html",
        prefix,
        has_plain=any(model.name == PLAIN_MODEL for model in models),
        result=result,
        models=models,
        measure=task.measure,
        kind=rows.schema.kind,
        small_groups=lines_under_table(result, mark=""),
        moved_threshold=MOVED_THRESHOLD,
        caveat=caveat_on_groups(result),
        majority=np.bincount(rows.y).max() / len(rows) if task.classes else None,
        groups=groups,
        axis=interval_axis(groups, task.measure),
        plots=plots_of({model.name: model.answers for model in models}, evaluator),
        pictured=pictured,
        sides=_changed_rows(pictured, evaluator),
        about=about,
        no_excerpts=no_excerpts,
    )


def _worst_groups(
    models: Sequence[Scored], measure: str, higher_is_better: bool
) -> list[tuple[Figures, ...]]:
    """Each group's figures for every model, in their own order. Of too many, the worst."""
    groups = list(zip(*(model.figures["groups"] for model in models), strict=True))
    model_scores = np.array([[group[measure] for group in same] for same in groups])
    lowest = (model_scores if higher_is_better else -model_scores).min(axis=1)
    too_small = [not same[0]["judged"] for same in groups]
    return [groups[index] for index in np.sort(np.lexsort((lowest, too_small))[:_GROUPS])]


def _changed_rows(
    models: Sequence[Scored], evaluator: Evaluator
) -> dict[str, tuple[int, list[ShownRow]]]:
    """The count and some examples of the rows mended and broken, or of one model's mistakes."""
    task, rows = evaluator.task, evaluator.dataset
    after, *before = (1.0 * task.row_scores(model.answers.decided, rows.y) for model in models)
    if before:
        changes = {"mended": after - before[0], "broken": before[0] - after}
    else:
        changes = {"wrong": task.row_scores(rows.y, rows.y) - after}
    sides = {}
    for side, change in changes.items():
        changed = np.flatnonzero(change > 0)
        # The largest changes come first. Content breaks ties, so they are a fair sample.
        order = np.lexsort((rows.inputs.hashes[changed], -change[changed]))
        chosen = changed[
            order[: _PICTURES_SHOWN if isinstance(rows.inputs, ImageInputs) else _ROWS_SHOWN]
        ]
        sides[side] = len(changed), [_shown_row(rows, row, models) for row in chosen]
    return sides


def _shown_row(rows: Dataset, row: int, models: Sequence[Scored]) -> ShownRow:
    def value(answers: np.ndarray) -> Any:
        answer = rows.schema.task.values(answers[[row]])[0]
        return answer if rows.schema.classes else ", ".join(f"{x:.4g}" for x in np.ravel(answer))

    return ShownRow(
        rows.names[row],
        rows.inputs.preview(row),
        value(rows.y),
        [value(model.answers.decided) for model in models],
        {name: values[row] for name, values in rows.attributes.items()},
    )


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
    from sklearn.metrics import roc_curve  # slow to import, and a fit draws no page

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
