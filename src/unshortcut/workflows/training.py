"""Fitting a head on frozen features, for the classes that have training rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, TRAIN
from unshortcut.encoders.base import Encoder
from unshortcut.heads.head import Head
from unshortcut.methods.options import Options
from unshortcut.methods.registry import find_fitter, fit_beside_plain, uses_pairs
from unshortcut.pairs.edits import contact_sheet as write_contact_sheet
from unshortcut.pairs.object_check import object_warnings
from unshortcut.pairs.plan import PairPlan, add_pairs
from unshortcut.prepared import take, with_weak_view
from unshortcut.problem import Fit
from unshortcut.specs import Hardware
from unshortcut.workflows.prepare import prepare

_UNLEARNT_CLASS_BIAS = -1e4


@dataclass(frozen=True)
class Fitted:
    encoder: Encoder
    fit: Fit
    plain_encoder: Encoder
    plain_fit: Fit


def learnable_rows(dataset: Dataset) -> tuple[Dataset, np.ndarray]:
    """The rows outside the test split, with only the classes that have training rows."""
    rows, classes = take(dataset, ~dataset.within(TEST)), dataset.schema.classes
    if not classes:
        return rows, np.empty(0, bool)
    learnt = np.bincount(rows.y[rows.labelled & rows.within(TRAIN)], minlength=len(classes)) > 0
    if learnt.all():
        return rows, learnt
    absent = ", ".join(str(name) for name, known in zip(classes, learnt, strict=True) if not known)
    warn(f"These classes have no training rows, so the model never predicts them: {absent}.")
    y = np.append(np.where(learnt, np.cumsum(learnt) - 1, -1), -1)[rows.y]
    schema = replace(
        rows.schema,
        classes=tuple(name for name, known in zip(classes, learnt, strict=True) if known),
    )
    return replace(rows, y=y, schema=schema), learnt


def with_all_classes(fit: Fit, learnt: np.ndarray) -> Head:
    if learnt.all():
        return fit.head
    weights = np.zeros((len(fit.head.weights), len(learnt)))
    bias = np.full(len(learnt), _UNLEARNT_CLASS_BIAS)
    weights[:, learnt], bias[learnt] = fit.head.weights, fit.head.bias
    return replace(fit.head, weights=weights, bias=bias)


def fit_head(
    dataset: Dataset,
    plan: PairPlan,
    method: str,
    options: Options,
    hardware: Hardware,
    encoding: dict[str, Any],
    contact_sheet: PathLike | None,
) -> Fitted:
    find_fitter(
        method,
        regression=not dataset.schema.classes,
        has_pairs=bool(plan),
        has_attribute=bool(dataset.attributes),
    )
    if plan and not uses_pairs(method):
        raise UnshortcutError(
            f"The method {method} does not use pairs. Leave out the pairs, or the method."
        )
    prepared = prepare(dataset, hardware=hardware, **encoding)
    say(f"Features: {prepared.encoder.describe()}")
    wants_view = method in ("fsr", "fsr-paper") and not plan
    problem = with_weak_view(prepared, hardware) if wants_view else prepared.problem
    problem, made = add_pairs(problem, prepared, plan, hardware)
    if made is not None:
        say(*made.notes)
        if contact_sheet is not None:
            write_contact_sheet(made, contact_sheet)
            say(f"Wrote examples of the pairs to {contact_sheet}.")
    robust, plain = fit_beside_plain(method, problem, options)
    if made is not None:
        robust = replace(
            robust, warnings=(*robust.warnings, *object_warnings(prepared, plan, made, hardware))
        )
    return Fitted(prepared.encoder, robust, prepared.encoder, plain)
