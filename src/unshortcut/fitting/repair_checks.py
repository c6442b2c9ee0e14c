"""What must hold before a repair is handed over: the model was read rightly, from enough rows."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import log_softmax, softmax

from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import critical_value
from unshortcut.core.folds import N_FOLDS
from unshortcut.core.skill import Metric
from unshortcut.fitting.pipeline import Fit, FoldFit, cross_fit_recipe
from unshortcut.fitting.repair import unwanted_columns
from unshortcut.fitting.retraining import Clone
from unshortcut.leakage.split_tester import NEGLIGIBLE
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.doubts import labelled_sample
from unshortcut.models.external.encoder import ExternalEncoder
from unshortcut.models.external.estimators import training_size
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError, listing

_ROWS, _SWAPS = 600, 200
_ENOUGH = 2 / 3  # of the rows that trained the original: so many need no proof
_TOLERATED = 0.05  # the loss that fewer rows must be shown not to bring


def confirm_class_order(binding: Binding) -> None:
    """An assumed order stands if each output clearly goes with its own class, and best so."""
    if not binding.order.is_assumed or not binding.dataset.labelled.any():
        return
    rows = _sample(binding)
    if not _tells_apart(binding.predictor.scores(rows.inputs), rows):
        raise _unconfirmed(binding, "what each of its outputs stands for")


def confirm_column_order(binding: Binding, before: Predictor, after: Predictor) -> None:
    """An assumed order stands if each swap of two columns is clearly worse, or else is harmless."""
    names, what = binding.assumed_columns, "in which order it reads the columns"
    if len(names) < 2:
        return
    if not binding.dataset.labelled.any():
        raise _unconfirmed(binding, what)
    rows, encoder = _sample(binding), before.encoder
    assert isinstance(encoder, ExternalEncoder)
    frame, metric = encoder.reshaped(rows.inputs.batch()), Metric(rows)

    def row_scores(order: np.ndarray) -> np.ndarray:
        swapped = frame.iloc[:, order].set_axis(frame.columns, axis=1)
        X = replace(encoder, reshape=None).read(swapped)
        return np.array([_soft_scores(each.head.scores(X), metric) for each in (before, after)])

    if not _tells_apart(before.scores(rows.inputs), rows):
        raise _unconfirmed(binding, what)
    swaps = np.random.default_rng(0).permutation([*combinations(range(len(names)), 2)])[:_SWAPS]
    assumed = row_scores(np.arange(len(names)))
    for swap in swaps:
        order = np.arange(len(names))
        order[swap] = swap[::-1]
        try:
            losses = assumed - row_scores(order)
        except (UnshortcutError, TypeError, ValueError):  # it cannot even run on that order
            continue
        original, repaired = map(metric.mean, losses)
        is_better = metric.mean(-losses[0]).is_clearly_above(NEGLIGIBLE, len(swaps))
        # A swap that turns the repair towards the shortcut costs nothing on these rows.
        moved = metric.mean(abs(losses[1]) - abs(losses[0]))
        matters = repaired.is_clearly_above(NEGLIGIBLE) or moved.is_clearly_above(_TOLERATED)
        if is_better or (matters and not original.is_clearly_above()):
            first, second = (names[at] for at in sorted(swap))
            raise _unconfirmed(binding, f"{what}: {first} and {second} may be the other way round")


def check_enough_rows(fit: Fit) -> None:
    """A clone of a model that had far more rows must be shown to lose little by that.

    It is compared with the original while both have any leak. Without the leak there is no original
    to compare with, so half of the rows must do about as well as all.
    """
    prepared, problem, original = fit.prepared, fit.problem, fit.prepared.original
    if not isinstance(original, Clone):
        return
    heads: list[Any] = [original.predictor.head, fit.plain.head]
    theirs, ours = (training_size(head.model.estimator) for head in heads)
    if not (theirs and ours) or ours >= _ENOUGH * theirs:
        return
    rows, strata = prepared.encoded.rows, problem.task.strata(problem.y)
    metric, folds = Metric(rows), problem.folds.assign(N_FOLDS, strata, problem.seed)

    def held_out(fits: list[FoldFit], model: str) -> np.ndarray:
        scores = np.zeros(len(rows))
        for each in fits:
            answers = getattr(each.fit, model).answers(problem.X[each.rows], None)
            scores[each.rows] = metric.row_scores(answers.decided, each.rows)
        return scores

    repeats = cross_fit_recipe(prepared, folds, N_FOLDS, N_FOLDS, with_plain=True)
    own = metric.row_scores(original.predictor.answers(problem.X, None).decided)
    losses = [own - held_out(repeats, "plain")]
    if prepared.recipe.roles.drop and unwanted_columns(rows):
        half = problem.folds.assign(2, strata, problem.seed + 2) == 0
        halves = cross_fit_recipe(prepared, folds, N_FOLDS, N_FOLDS, trains=half)
        losses.append(held_out(repeats, "robust") - held_out(halves, "robust"))
    if max(metric.mean(loss).interval()[1] for loss in losses) > _TOLERATED:
        raise UnshortcutError(
            f"Your model ({original.binding.model.name}) has no last linear layer, so it is "
            f"trained again. It seems to have had about {theirs / ours:.1f} times these "
            f"{len(rows):,} rows, which are too few to show that a clone matches it. Give its "
            "training data, with these rows too if you like."
        )


def _sample(binding: Binding) -> Dataset:
    dataset = binding.with_every_class(binding.dataset)
    return labelled_sample(dataset, _ROWS if dataset.inputs.is_tabular else 0)


def _tells_apart(scores: np.ndarray, rows: Dataset) -> bool:
    """By the rank correlation of each class or target with each output."""
    targets = rows.y
    if rows.schema.classes:
        scores, present = log_softmax(scores, axis=1), np.unique(rows.y)
        scores, targets = scores[:, present], rows.y[:, None] == present
    first, second = (pd.DataFrame(each).rank().to_numpy() for each in (targets, scores))
    with np.errstate(invalid="ignore"):
        both = np.nan_to_num(np.corrcoef(first, second, rowvar=False))
    agreement = both[: first.shape[1], first.shape[1] :]
    best = scipy.optimize.linear_sum_assignment(agreement, maximize=True)[1]
    is_clear = agreement.diagonal() * np.sqrt(len(rows) - 1) > critical_value(comparisons=10)
    return bool(is_clear.all() and (best == np.arange(len(best))).all())


def _soft_scores(scores: np.ndarray, metric: Metric) -> np.ndarray:
    if not metric.is_accuracy:
        return metric.row_scores(scores)
    return softmax(scores, axis=1)[np.arange(len(scores)), metric.rows.y]


def _unconfirmed(binding: Binding, what: str) -> UnshortcutError:
    orders = {"--classes": binding.order.by_output, "--columns": binding.assumed_columns}
    flags = " and ".join(
        f"{flag} (of {listing(sorted(map(str, orders[flag])))})" for flag in binding.unstated
    )
    return UnshortcutError(
        f"Your model does not say, and these rows do not clearly show, {what}. A repair on a wrong "
        "guess would ruin it, so nothing was written. Look up the order in which it was trained, "
        f"and give that as {flags}."
    )
