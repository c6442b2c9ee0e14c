"""From a `Fit` to the `Model`: its card, and what it remembers of its training rows."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.duplicates import folds_of, unit_of_rows
from unshortcut.core.estimate import critical_value
from unshortcut.core.problem import PairSet
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.regression import Regression
from unshortcut.core.tasks.scoring import Decision
from unshortcut.encoders.spectra import SpectrumEncoder
from unshortcut.fitting.pipeline import Fit
from unshortcut.fitting.sampling import describe_sample, evenly_drawn, is_drawn
from unshortcut.leakage.seen_rows import RowRecord, sketch_of
from unshortcut.methods.base import PAIR_GAP, FitResult
from unshortcut.models.domain import measure_domain
from unshortcut.models.intervals import HalfWidths
from unshortcut.models.model import Model
from unshortcut.models.thresholds import positive_and_goal
from unshortcut.reports.reliance import deeper_reliance, describe_reliance
from unshortcut.utils.errors import listing, warn
from unshortcut.utils.formatting import to_json

_NO_HINT = (
    "With no pairs, nothing to ignore and no attribute, this is the plain model. To see what it "
    "leans on, run `unshortcut audit` on the same data."
)


def make_model(fit: Fit, given: Dataset) -> Model:
    """`given` is the data of the fit, with the split and the attributes that the user gave."""
    prepared, problem, rows = fit.prepared, fit.problem, fit.prepared.encoded.rows
    result, encoder = fit.result, fit.robust.encoder
    if isinstance(encoder, SpectrumEncoder):
        result = replace(result, settings=result.settings | encoder.flags())
    result = _with_deeper_reliance(rows, result, fit.plain_result)
    trained = trained_rows(fit)
    card = make_card(prepared.recipe, given, result, trained, has_plain=True)
    card["notes"] += describe_sample(prepared.dataset)
    if prepared.recipe.learning.method == "auto" and result.method == "plain":
        card["notes"].append(_NO_HINT)
    holdout = None if prepared.recipe.testing.holdout is None else given.within(TEST)
    return Model(
        given.schema,
        fit.robust,
        fit.plain,
        RowRecord.of(given, trained, sketch_of(rows, problem.X), holdout),
        card,
        measure_domain(problem.X, unit_of_rows(rows), problem.pairs),
        _margins(result, rows, problem.pairs),
    )


def trained_rows(fit: Fit) -> np.ndarray:
    """A mask of the training rows, with those that --max-rows skipped: they are no fair test."""
    dataset = fit.prepared.dataset
    also = (VAL,) if fit.result.settings.get("trains_on_validation") else ()
    return dataset.labelled & dataset.within(TRAIN, *also)


def make_card(
    recipe: Recipe, dataset: Dataset, fit: FitResult, trained: np.ndarray, *, has_plain: bool
) -> dict[str, Any]:
    """The account of a fit, as JSON. Its warnings are also raised."""
    for message in fit.warnings:
        warn(message)
    positive, goal = positive_and_goal(recipe, dataset.schema)
    rule = folds_of(dataset).rule
    classes, notes = dataset.schema.classes, [*fit.notes, str(rule), *dataset.caveats]
    drawn, shares = is_drawn(dataset), {}
    validation_rows = int((dataset.labelled & drawn & dataset.within(VAL)).sum())
    passed_over = (dataset.labelled & ~drawn & ~dataset.within(TEST)).sum()
    if classes:
        counts = np.bincount(dataset.y[trained], minlength=len(classes))
        shares = dict(zip(map(str, classes), counts / counts.sum(), strict=True))
    labels, balance = dataset.schema.label_names, "the classes were equally common"
    if labels:
        y, balance = dataset.y[trained], "half of the rows had each label"
        shares = dict(zip(labels, (y == 1).sum(axis=0) / (y >= 0).sum(axis=0).clip(1), strict=True))
    rates = listing(f"{name}: {share:.1%}" for name, share in shares.items())
    is_at_real_rates = fit.offsets is not None or not fit.balanced
    if not is_at_real_rates:
        notes.append(f"Probabilities are given as if {balance}. In training, they are {rates}.")
    elif fit.balanced:
        answers = f" Answers are given as if {balance}." * (goal is None)
        notes.append(f"Probabilities follow the shares in training ({rates}).{answers}")
    trained_on_validation = (
        bool(validation_rows) and not (dataset.labelled & ~trained & ~dataset.within(TEST)).any()
    )
    if validation_rows:
        use = "were trained on" if trained_on_validation else "only chose settings"
        notes.append(f"The {validation_rows:,} validation rows {use}.")
    index = 1 if positive is None and len(classes) == 2 else positive
    positive_class = None if index is None else classes[index]
    if goal is not None:
        notes.append(
            f"It answers {'each label' if labels else positive_class} by a threshold set for {goal}"
            f"{'' if goal.measure == 'probability' else ' on held-out rows'}"
            f"{', as does the plain model' * has_plain}."
        )
    card = {
        "method": fit.method,
        "task": dataset.schema.roles.task,
        "classes": classes,
        **({"labels": labels} if labels else {}),
        "class_shares": shares,
        "balanced": not is_at_real_rates,
        "balanced_answers": fit.balanced,
        "split": asdict(rule) | {"summary": str(rule)},
        "positive": positive_class,
        "positive_was_named": positive is not None,
        "threshold": goal and str(goal),
        "settings": fit.settings,
        "diagnostics": fit.diagnostics,
        "rows": {
            "trained_on": (trained & drawn).sum(),
            "validation": validation_rows,
            "test": dataset.within(TEST).sum(),
            "unlabelled": (~dataset.labelled).sum(),
            **({"passed_over": passed_over} if passed_over else {}),
        },
        "trained_on_validation": trained_on_validation,
        "seed": recipe.seed,
        "notes": notes,
        "warnings": fit.warnings,
    }
    return dict(to_json(card))


def _with_deeper_reliance(rows: Dataset, fit: FitResult, plain: FitResult) -> FitResult:
    """With a note, if the fit has moved from the shortcut that was named to something else."""
    if fit.held_out is None or plain.held_out is None or not rows.schema.classes:
        return fit
    scored = ~np.isnan(fit.held_out[:, 0] + plain.held_out[:, 0])
    ours, theirs = (
        rows.schema.task.decide(scores[scored], Decision(offsets))
        for scores, offsets in ((fit.held_out, fit.offsets), (plain.held_out, plain.offsets))
    )
    rows = rows.take(scored)
    if not (found := deeper_reliance(rows, folds_of(rows).clusters, ours, theirs)):
        return fit
    note = describe_reliance(found, "the plain model")
    return replace(
        fit,
        diagnostics={**fit.diagnostics, "leans_more_on": found},
        notes=(*fit.notes, note),
        # To make more of a table's other inputs is what a repair is for, so that is no alarm.
        warnings=fit.warnings if found[0]["is_input"] else (*fit.warnings, note),
    )


def _margins(fit: FitResult, rows: Dataset, pairs: PairSet | None) -> HalfWidths | None:
    if not isinstance(rows.schema.task, Regression) or fit.held_out is None:
        return None
    gap = np.array(fit.diagnostics.get(PAIR_GAP, 0.0))
    shift = critical_value(len(pairs) - 1) * gap if pairs else 0.0
    return HalfWidths.of(fit.held_out - rows.y, evenly_drawn(rows)[:, 0], rows.attributes, shift)
