"""An evaluation as a page: the before-and-after report for a reviewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.data import Dataset
from unshortcut.evaluation import plots
from unshortcut.evaluation.reliance import describe_reliance
from unshortcut.evaluation.report import (
    MOVED_THRESHOLD,
    as_given_lines,
    caveat_on_groups,
    label_verdicts,
    small_group_lines,
)
from unshortcut.evaluation.scoring import OWN, Evaluator
from unshortcut.model.model import Model, ModelContents
from unshortcut.pages.previews import preview
from unshortcut.pages.render import render
from unshortcut.pages.sections import MOST_SECTIONS, as_section
from unshortcut.tasks.multilabel import label_tables
from unshortcut.tasks.scoring import Answers, Figures

_PRICE = "held-out rows like the training rows"  # marks the note in which a card keeps the price
_GROUPS = 40
_ROWS = {"image": 6}  # on each side
_OTHER_ROWS = 4


@dataclass(frozen=True)
class Scored:
    """One model of a report. The first is the one reported on, and the others are its baselines."""

    name: str  # as in the middle of a sentence
    figures: Figures
    answers: Answers
    comparison: Figures | None = None  # of the first model against this one
    price: Sequence[str] = ()  # what else is known of the first model's cost against this one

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
    result: Figures, answers: Sequence[Answers], own: Answers | None, fit_notes: Sequence[str]
) -> list[Scored]:
    """The models in a result of `Evaluator.report`, given the answers that it was made from."""
    if not answers:
        assert own is not None
        return [Scored("your model", result, own)]
    if result["method"] == "plain":
        models = [Scored("the plain model", result, answers[0])]
    else:
        price = [note for note in fit_notes if _PRICE in note]
        plain = Scored("the plain model", result["plain"], answers[1], result["comparison"], price)
        models = [Scored("the repaired model", result, answers[0]), plain]
    if own is not None:
        models.append(Scored("your model", result[OWN], own, result[OWN]["comparison"]))
    return models


def model_card(model: ModelContents, *, no_excerpts: bool) -> dict[str, list[str]]:
    """What a reviewer should know of the fit: lines of text under each heading."""
    card, rows = model.card, model.card["rows"]
    method, *notes = str(Model(model)).splitlines()
    leaning = describe_reliance(card["diagnostics"].get("leans_more_on", ()), "the plain model")
    hidden = [leaning] * no_excerpts  # it quotes a cell
    return {
        "Method": [method.removeprefix("Method: ")],
        "Features": [model.robust.encoder.describe()],
        "Trained on": [f"{rows['trained_on']:,} rows"],
        "Notes of the fit": [note for note in notes if note not in hidden],
        "Warnings of the fit": [note for note in card["warnings"] if note not in hidden],
        "Saved by": [card["written_by"]] if "written_by" in card else [],
    }


def render_page(
    models: Sequence[Scored],
    evaluator: Evaluator,
    about: dict[str, list[str]],
    *,
    no_excerpts: bool = False,
) -> str:
    """`about` is the closing table, such as `model_card`'s."""
    if evaluator.by_label:
        return _labels_page(models, evaluator, about, no_excerpts)
    result, task, rows = models[0].figures, evaluator.task, evaluator.dataset
    groups = _worst_groups(models, task.measure, task.higher_is_better)
    # The user's own model is the truer "before".
    pictured = [models[0], *sorted(models[1:], key=lambda model: model.name != "your model")[:1]]
    return render(
        __package__,
        "evaluation.html",
        result=result,
        models=models,
        measure=task.measure,
        kind=rows.schema.kind,
        small_groups=[*as_given_lines(result), *small_group_lines(result)],
        moved_threshold=MOVED_THRESHOLD,
        caveat=caveat_on_groups(result),
        majority=np.bincount(rows.y).max() / len(rows) if task.classes else None,
        groups=groups,
        axis=plots.interval_axis(groups, task.measure),
        plots=plots.plots_of({model.name: model.answers for model in models}, evaluator),
        pictured=pictured,
        sides=_changed_rows(pictured, evaluator),
        about=about,
        no_excerpts=no_excerpts,
    )


def _labels_page(
    models: Sequence[Scored], evaluator: Evaluator, about: dict[str, list[str]], no_excerpts: bool
) -> str:
    result, sections = models[0].figures, {}
    worst_first = sorted(
        result["labels"], key=lambda x: result["labels"][x]["worst_group_accuracy"]
    )
    for at, label in enumerate(worst_first[:MOST_SECTIONS]):
        answers = [evaluator.label_answers(label, model.answers) for model in models]
        own = scored_models(result["labels"][label], answers, None, ())
        page = render_page(own, evaluator.by_label[label], {}, no_excerpts=no_excerpts)
        sections[label] = as_section(page, at)
    headline, *lines = label_verdicts(result)
    gates = [gate["summary"] for gate in result.get("gates", ())]
    return render(
        __package__,
        "labels.html",
        title="Evaluation",
        mood=result["verdict"] if result.get("passed", True) else "worse",
        headline=headline,
        lines=[
            *gates,
            *lines,
            *as_given_lines(result),
            *dict.fromkeys([*result["doubts"], *result["notes"]]),
        ],
        command=None,
        tables=label_tables({model.name.removeprefix("the "): model.figures for model in models}),
        sections=sections,
        n_labels=len(result["labels"]),
        about=about,
        no_excerpts=no_excerpts,
    )


def _worst_groups(
    models: Sequence[Scored], measure: str, higher_is_better: bool
) -> list[tuple[Figures, ...]]:
    """Each group's figures for every model, in their own order. Of too many, the worst."""
    groups = list(zip(*(model.figures["groups"] for model in models), strict=True))
    merits = np.array([[group[measure] for group in same] for same in groups])
    lowest = (merits if higher_is_better else -merits).min(axis=1)
    too_small = [not same[0]["judged"] for same in groups]
    return [groups[index] for index in np.sort(np.lexsort((lowest, too_small))[:_GROUPS])]


def _changed_rows(
    models: Sequence[Scored], evaluator: Evaluator
) -> dict[str, tuple[int, list[ShownRow]]]:
    """The count and some examples of the rows mended and broken, or of one model's mistakes."""
    task, rows = evaluator.task, evaluator.dataset
    after, *before = (1.0 * task.merit(model.answers.decided, rows.y) for model in models)
    if before:
        changes = {"mended": after - before[0], "broken": before[0] - after}
    else:
        changes = {"wrong": task.merit(rows.y, rows.y) - after}
    sides = {}
    for side, change in changes.items():
        changed = np.flatnonzero(change > 0)
        # The largest changes come first. Content breaks ties, so they are a fair sample.
        order = np.lexsort((rows.inputs.hashes[changed], -change[changed]))
        chosen = changed[order[: _ROWS.get(rows.schema.kind, _OTHER_ROWS)]]
        sides[side] = len(changed), [_shown_row(rows, row, models) for row in chosen]
    return sides


def _shown_row(rows: Dataset, row: int, models: Sequence[Scored]) -> ShownRow:
    def value(answers: np.ndarray) -> Any:
        answer = rows.schema.task.values(answers[[row]])[0]
        return answer if rows.schema.classes else ", ".join(f"{x:.4g}" for x in np.ravel(answer))

    return ShownRow(
        rows.names[row],
        preview(rows.inputs, row),
        value(rows.y),
        [value(model.answers.decided) for model in models],
        {name: values[row] for name, values in rows.attributes.items()},
    )
