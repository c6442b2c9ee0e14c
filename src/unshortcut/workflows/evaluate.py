"""`evaluate`: per group, with intervals, beside the plain model or the user's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, check_choice, suggestion, warn
from unshortcut._files import PathLike
from unshortcut._result import Result, say
from unshortcut.data import Dataset, match_labels, read_dataset
from unshortcut.data.dataset import SPLIT_NAMES, TEST, UNLABELLED, VAL
from unshortcut.data.outcomes import read_outcomes
from unshortcut.data.summary import describe
from unshortcut.evaluation.report import render_evaluation
from unshortcut.evaluation.scoring import Answers, Scorer
from unshortcut.evaluation.thresholds import positive_index
from unshortcut.model.model import Model, ModelContents, Predictor, log_odds
from unshortcut.model.storage import open_contents
from unshortcut.prepared import take
from unshortcut.specs import Hardware
from unshortcut.units import are_coincidences, unit_keys
from unshortcut.workflows.prepare import Names, make_roles

_OWN = "predictions"


def evaluate(
    model: Model | PathLike | None,
    data: Any = None,
    *,
    label: Names = None,
    attribute: Names = None,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    task: str = "classification",
    no_header: bool = False,
    skip_bad: bool = False,
    rows: str | None = None,
    keep_seen: bool = False,
    predictions: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    encoder: str | Callable | None = None,
    device: str = "auto",
) -> Result:
    """Score a model on labelled rows that it did not train on.

    The keywords are the flags of `unshortcut evaluate`. Columns default to those of the fit.
    `predictions`, a column or an array of labels or scores, brings in the model that you run
    today; with it, `evaluate(data, predictions=...)` needs no model of ours.

    Returns
    -------
    dict
        `accuracy`, `worst_group_accuracy`, `groups`, the same under `plain`, and `verdict`. Print
        it for the table.
    """
    if data is None and (predictions is None or isinstance(model, Model)):
        raise UnshortcutError(
            "evaluate needs a model and data, or data and --predictions COL, the column with "
            "your own model's answers."
        )
    if data is None:
        model, data = None, model
    if model is None and predictions is None:
        raise UnshortcutError(
            "With no model, name the column of your model's answers: --predictions COL."
        )
    if threshold is not None and predictions is None:
        raise UnshortcutError(
            "Here --threshold is for the scores of --predictions. Set the model's own in fit."
        )
    parts = (
        None if model is None else open_contents(model, encoder=encoder, hardware=Hardware(device))
    )
    roles = make_roles(
        label=label, attribute=attribute, split=split, unit=unit, input=input,
        task=parts.schema.roles.task if parts else task, no_header=no_header, skip_bad=skip_bad,
    )  # fmt: skip
    dataset = read_dataset(data, roles, like=parts.schema) if parts else read_outcomes(data, roles)
    say(*describe(dataset))
    if predictions is not None:
        dataset = replace(dataset, other_columns=_own_column(dataset, predictions))
    chosen, notes = choose_rows(dataset, parts, rows, keep_seen)
    say(*notes)
    if positive is None and parts:
        positive = parts.card.get("positive")
    scorer = Scorer(chosen, positive_index(positive, chosen.schema.classes))
    own = None if predictions is None else own_answers(scorer, threshold, notes)
    return evaluation(scorer, parts, own, notes)


def evaluation(
    scorer: Scorer, parts: ModelContents | None, own: Answers | None, notes: list[str]
) -> Result:
    content: dict[str, Any] = {"task": scorer.rows.schema.roles.task, "n": len(scorer.rows)}
    if parts is None:
        assert own is not None
        content |= {"method": _OWN, **scorer.score(own)}
    else:
        scores = parts.both_scores(scorer.rows.inputs)
        ours, plain = (
            answers_of(p, s, scorer)
            for p, s in zip((parts.robust, parts.plain), scores, strict=True)
        )
        comparison = scorer.compare(ours, plain)
        content |= {
            "method": parts.card["method"],
            **scorer.score(ours),
            "plain": scorer.score(plain),
        }
        content |= {
            "verdict": comparison["verdict"],
            "comparison": comparison,
            "threshold": parts.card.get("threshold"),
        }
        if own is not None:
            content[_OWN] = scorer.score(own) | {"comparison": scorer.compare(ours, own)}
    if scorer.positive is not None:
        content["positive"] = scorer.classes[scorer.positive]
    if content.get("only_answer") is not None:
        warn(
            f"The model predicts one class, {content['only_answer']}, for every row: its accuracy "
            "is only that class's share."
        )
    return Result(
        {**content, "all_groups_small": scorer.all_small, "notes": notes}, render_evaluation
    )


def answers_of(predictor: Predictor, scores: np.ndarray, scorer: Scorer) -> Answers:
    if not scorer.classes:
        return Answers(scores)
    positive = scorer.positive
    return Answers(
        predictor.decide(scores), None if positive is None else log_odds(scores, positive)
    )


def choose_rows(
    dataset: Dataset, parts: ModelContents | None, which: str | None, keep_seen: bool
) -> tuple[Dataset, list[str]]:
    """The labelled rows of the asked split, less those that the model trained on."""
    if which is None:
        present = [
            split for split in (TEST, VAL) if (dataset.labelled & dataset.within(split)).any()
        ]
        which = SPLIT_NAMES[present[0]] if present else "all"
    check_choice("choice of rows", which, (*SPLIT_NAMES, "all"))
    wanted = dataset.labelled.copy()
    if which != "all":
        wanted &= dataset.within(SPLIT_NAMES.index(which))
    if not wanted.any():
        raise UnshortcutError(
            f"There are no labelled rows to evaluate on (--rows {which}). Check the label and "
            "split columns."
        )
    notes: list[str] = []
    if parts and (seen := wanted & np.isin(dataset.inputs.hashes, parts.trained_rows)).any():
        distinct, trained = len(parts.trained_rows), parts.card["rows"]["trained_on"]
        if parts.schema.kind in ("table", "array") and are_coincidences(distinct, trained):
            (notes.append if which == "test" else warn)(
                f"{seen.sum():,} rows equal a training row, as is natural with only {distinct:,} "
                "distinct rows, so they are kept. If they are the training rows, the figures are "
                "too good."
            )
        elif keep_seen:
            notes.append(
                f"{seen.sum():,} of these rows were trained on, so the figures are too good."
            )
        elif seen.sum() == wanted.sum():
            raise UnshortcutError(
                f"The model trained on all {wanted.sum():,} of these rows, so none is left to "
                "evaluate on. Give new data, or fit with --holdout 0.2 or a --split column. "
                "--keep-seen scores them anyway."
            )
        else:
            wanted &= ~seen
            notes.append(f"{seen.sum():,} rows that the model trained on are left out.")
    if parts and dataset.unit is not None and not keep_seen:
        known = np.isin(unit_keys(dataset.unit[wanted]), parts.trained_units)
        if known.any():
            warn(
                f"{known.sum():,} of these rows are from units that the model trained on, such as "
                f"{dataset.unit[wanted][known][0]}, so the figures may be too good."
            )
    if parts and which == "val":
        notes.append(
            "Validation rows may have chosen the model's settings, so the figures may be a little "
            "high."
        )
    named = "" if which == "all" else f" {which}"
    return take(dataset, wanted), [f"Evaluating on {wanted.sum():,}{named} rows.", *notes]


def _own_column(dataset: Dataset, predictions: Any) -> pd.DataFrame:
    columns = dataset.other_columns
    if not isinstance(predictions, str | int):
        if np.ndim(predictions) != 1 or len(predictions) != len(dataset):
            raise UnshortcutError(
                f"predictions must be a column name, or one value for each of the {len(dataset):,} "
                "rows."
            )
        return pd.DataFrame({_OWN: np.asarray(predictions)})
    name = str(predictions)
    if name in (*dataset.schema.numeric, *dataset.schema.categorical):
        raise UnshortcutError(
            f"The model takes {name!r} as an input, so the two cannot be compared. Fit again with "
            f"--drop {name}."
        )
    if columns is None or name not in columns:
        raise UnshortcutError(
            f"There is no column {name!r} for --predictions. "
            f"{suggestion(name, [] if columns is None else columns)}"
        )
    return pd.DataFrame({_OWN: columns[name]})


def own_answers(scorer: Scorer, threshold: float | None, notes: list[str]) -> Answers:
    """The user's column as labels or, if it is not that, as scores for the positive class."""
    assert scorer.rows.other_columns is not None
    column, names = scorer.rows.other_columns[_OWN], scorer.rows.names
    numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if not scorer.classes and not (numeric and scorer.rows.y.shape[1] == 1):
        raise UnshortcutError(
            "For regression, --predictions must be a column of numbers, for one target."
        )
    are_labels = not numeric or (threshold is None and set(column.dropna()) <= set(scorer.classes))
    values = column.to_numpy()
    if scorer.classes and (are_labels or scorer.positive is None):
        values = match_labels(column, scorer.classes)
    missing = column.isna().to_numpy() | (bool(scorer.classes) and are_labels) & (
        values == UNLABELLED
    )
    if missing.any():
        raise UnshortcutError(
            f"The predictions are missing in {missing.sum():,} rows, such as {names[missing][0]}. "
            "Fill them in, or remove those rows."
        )
    if not scorer.classes:
        return Answers(values[:, None].astype(float))
    if are_labels or scorer.positive is None:
        return Answers(values)
    if threshold is None:
        threshold = 0.5 if column.between(0, 1).all() else 0.0
    notes.append(
        f"The predictions are read as scores for class {scorer.classes[scorer.positive]}, which "
        f"they answer from {threshold:g} up (--positive and --threshold change that)."
    )
    say(notes[-1])
    return Answers(
        np.where(values >= threshold, scorer.positive, 1 - scorer.positive), values.astype(float)
    )
