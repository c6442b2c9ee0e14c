"""The account of a fit that its model keeps."""

from dataclasses import asdict
from typing import Any

import numpy as np

from unshortcut._errors import listing
from unshortcut._json import to_json
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, VAL
from unshortcut.evaluation.thresholds import Goal
from unshortcut.fitting.sampling import is_drawn
from unshortcut.identity import folds_of
from unshortcut.problem import FitResult


def make_card(
    dataset: Dataset,
    fit: FitResult,
    trained: np.ndarray,
    goal: Goal | None,
    positive: int | None,
    seed: int,
) -> dict[str, Any]:
    rule = folds_of(dataset).rule
    classes, notes = dataset.schema.classes, [*fit.notes, str(rule), *dataset.caveats]
    drawn, shares = is_drawn(dataset), {}
    validation_rows = int((dataset.labelled & drawn & dataset.within(VAL)).sum())
    passed_over = (dataset.labelled & ~drawn & ~dataset.within(TEST)).sum()
    if classes:
        counts = np.bincount(dataset.y[trained], minlength=len(classes))
        shares = dict(zip(map(str, classes), counts / counts.sum(), strict=True))
    labels, balance = dataset.schema.label_names, "classes are balanced"
    if labels:
        y, balance = dataset.y[trained], "half of the rows have each label"
        shares = dict(zip(labels, (y == 1).sum(axis=0) / (y >= 0).sum(axis=0).clip(1), strict=True))
    rates = listing(f"{name}: {share:.1%}" for name, share in shares.items())
    is_at_real_rates = fit.offsets is not None or not fit.balanced
    if not is_at_real_rates:
        notes.append(f"Probabilities assume that {balance}. In training, they are {rates}.")
    elif fit.balanced:
        answers = f" The answers are as if {balance}." * (goal is None)
        notes.append(f"Probabilities are at the rates of training ({rates}).{answers}")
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
            f"{'' if goal.measure == 'probability' else ' on held-out rows'}, as does the plain "
            "model."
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
        "seed": seed,
        "notes": notes,
        "warnings": fit.warnings,
    }
    return dict(to_json(card))
