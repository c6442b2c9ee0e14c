"""Say how much of a score is real, what the rest comes from, and what to run next."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from unshortcut.auditing.command import AdvisedFit
from unshortcut.auditing.labels import TOO_RARE, LabelsReport, auditable_labels
from unshortcut.auditing.pipeline import run_audit
from unshortcut.auditing.report import Audit, Report
from unshortcut.auditing.request import Drafts, Request
from unshortcut.auditing.row_scores import row_scores
from unshortcut.auditing.sample import audited_rows
from unshortcut.auditing.user_model import Provenance
from unshortcut.commands.declaring import Data, NoExcerpts, command, output_flag
from unshortcut.commands.labels import each_label
from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.flags import Flag, flag_fields, with_flags
from unshortcut.core.folds import N_FOLDS
from unshortcut.core.recipe import MethodSpec, Recipe, Roles, SplitSpec
from unshortcut.data.reading import read_dataset
from unshortcut.data.summary import describe
from unshortcut.data.text_files import read_lines
from unshortcut.data.writing import check_table_path, write_table
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.direct import remembering_features
from unshortcut.fitting.rows import (
    as_told,
    check_two_classes,
    open_network,
    protect_inputs,
    read_training_data,
    resources_of,
)
from unshortcut.fitting.spectra import choose_steps
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.hints.plan import plan_pairs
from unshortcut.leakage.choice import choose_folds
from unshortcut.models.external.doubts import bind_and_check
from unshortcut.models.external.registry import is_external, open_external, refuse_flags
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.model import Model, open_model
from unshortcut.reports.result import check_page_path
from unshortcut.utils.errors import UnshortcutError, listing, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import hiding_excerpts, quietly, say

_OF_A_FIT = (
    *(each.name for spec in (MethodSpec, SplitSpec) for each in flag_fields(spec)),
    *("positive", "threshold", "like"),
)
_MODEL = Flag(
    "MODEL",
    "The model to audit: a file of fit's, an ONNX file, torch weights, or a Hugging Face or timm "
    "folder or name.",
)
_OUTPUT = output_flag("HTML", "The page to write (default audit.html).", "audit.html")
_FEWEST_FOR_HOLDOUT = 100  # rows


@command(
    most_used=("label", "attribute", "unit", "drop", "model", "output"),
    without=_OF_A_FIT,
    helps={"ignore": "Image edits to test, such as background or color."},
)
@remembering_features()
def audit(
    data: Data,
    *,
    output: Annotated[PathLike | None, _OUTPUT] = None,
    model: Annotated[Any, _MODEL] = None,
    new: Annotated[
        Any, Flag("UNLABELLED", "New inputs: how much do they differ from DATA?")
    ] = None,
    scores: Annotated[
        PathLike | None, Flag("FILE", "Write each row's scores and weight as a table.")
    ] = None,
    words: Annotated[
        PathLike | Sequence[str] | None,
        Flag("FILE", "More things to look for in images, one a line."),
    ] = None,
    no_words: Annotated[
        bool, Flag(None, "Do not describe images in words, which is slow.", bool)
    ] = False,
    no_excerpts: NoExcerpts = False,
    min_rows: Annotated[
        int, Flag("N", "Look at this many images or texts or more, not a small sample.", int)
    ] = 0,
    theirs: ExternalSpec,
    recipe: Recipe,
) -> Audit:
    """Measure how much of a score is real. The keywords are the flags of `unshortcut audit`.

    With `model`, the audit is of that model. It may also be a torch module, a scikit-learn model, a
    pipeline, or any callable, which gets a list of Pillow images, a list of texts, a data frame or
    an array, and returns a label for each input, or a score for each input and class.

    Returns
    -------
    dict
        The findings, among them `expected`, `shortcut_found` and `command`. It prints as the
        summary, shows as the page in a notebook, and has `scores`, `html` and `save(path)`.
    """
    protect_inputs([output, scores], data, model, new, words, theirs.classes, recipe)
    check_page_path(output)
    if not isinstance(min_rows, Integral) or min_rows < 0:
        raise UnshortcutError(f"--min-rows is a whole number of rows, not {min_rows!r}.")
    if scores is not None:
        check_table_path(scores)
    saved, roles = _open_saved(model, recipe), recipe.roles
    dataset = read_training_data(data, recipe, like=saved.schema if saved else None)
    dataset = add_attributes(dataset, resources_of(recipe), costly=False)
    _check_task(dataset, model, new)
    binding = None
    if is_external(model):
        opened = open_external(model, theirs, recipe.hardware)
        binding = bind_and_check(opened, data, dataset, roles, theirs)
        dataset = binding.dataset
        if binding.doubt:
            warn(binding.doubt)
    else:
        refuse_flags(theirs)
    dataset = as_told(dataset, recipe)
    say(*describe(dataset))
    check_two_classes(dataset)

    # The rest of what the user gave is read now, so that any error comes before the encoding.
    plan = plan_pairs(dataset, recipe.pairing, roles)
    recipe = choose_steps(dataset, plan, recipe)
    request = Request(
        dataset,
        plan,
        recipe,
        cache(lambda: _shared_encoder(saved, dataset) or open_network(dataset, recipe)),
        model=None if model is None else Provenance(model, saved, binding, theirs),
        new=None if new is None else _read_new(new, dataset, roles),
        min_rows=min_rows,
        words=_read_words(words, roles),
        no_words=no_words,
        no_excerpts=no_excerpts,
        drafts=Drafts(output),
    )
    protect_inputs([output, scores], dataset, request.new)
    request = replace(request, plan=request.with_fewer_pairs(plan))
    advised = AdvisedFit(data, _advised_recipe(recipe, dataset, saved), _model_name(model))
    with hiding_excerpts(no_excerpts):
        report = (_audit_labels if dataset.schema.label_names else run_audit)(request, advised)
        parts = report.json(), report.summary(), report.body()
    index, encoder = None, request.network()
    if isinstance(data, pd.DataFrame) and len(data) == len(dataset):
        index = data.index[dataset.labelled & dataset.within(TRAIN)]
    # The result outlives the audit, so it holds no loaded network.
    each_row = partial(row_scores, dataset, recipe, encoder and encoder.on(recipe.hardware), index)
    result = Audit(*parts, each_row, (data, model, new, words), (report.advised or advised).recipe)
    if output is not None:
        result.save(output)
    if scores is not None:
        write_table(result.scores, scores)
    return result


def _open_saved(model: Any, recipe: Recipe) -> Model | None:
    """None if `model` is no model of ours."""
    if model is None or is_external(model):
        return None
    saved = open_model(model, encoder=recipe.features.encoder, hardware=recipe.hardware)
    if saved.schema.label_names:
        raise UnshortcutError("The audit takes a model with one label. For several, run evaluate.")
    return saved


def _shared_encoder(saved: Model | None, dataset: Dataset) -> Encoder | None:
    """The model's network, unless it learnt from rows which the plain model must hold out."""
    if saved is None or dataset.inputs.is_tabular or saved.robust.encoder.is_finetuned:
        return None
    return saved.robust.encoder


def _advised_recipe(recipe: Recipe, dataset: Dataset, saved: Model | None) -> Recipe:
    """A fit that reads the data as the audit did. The edits that it tested are no part of it."""
    given, read = recipe.roles, dataset.schema.roles
    is_named = given.attribute or (saved and dataset.schema.columns)
    roles = replace(
        read if saved else given,
        # As the file spells them, which is how the leads name them.
        attribute=read.attribute if is_named else (),
        task=read.task,
        encoding=given.encoding,
        separator=given.separator,
    )
    # Without test rows, the advised model could not be evaluated on this data.
    has_enough = (
        len(dataset) >= _FEWEST_FOR_HOLDOUT and len(np.unique(unit_of_rows(dataset))) >= N_FOLDS
    )
    needs_holdout = has_enough and not dataset.within(VAL, TEST).any()
    return with_flags(
        replace(recipe, roles=roles),
        ignore=[*filter(callable, recipe.pairing.edits)] or None,
        holdout=0.2 if needs_holdout else None,
    )


def _check_task(dataset: Dataset, model: Any, new: Any) -> None:
    trains = dataset.y[dataset.labelled & dataset.within(TRAIN)]
    if dataset.schema.roles.task == "regression" and not np.ptp(trains, axis=0).all():
        raise UnshortcutError(
            "A target has the same value in every training row, so there is nothing to predict. "
            "Check --label."
        )
    if dataset.schema.label_names:
        if model is not None:
            raise UnshortcutError(
                "--model takes one label at a time. Give one yes/no column as --label, and leave "
                "out --task multilabel."
            )
    elif not dataset.schema.classes and new is not None:
        raise UnshortcutError("--new is for classifiers. For a regression, run predict --check.")


def _read_words(words: PathLike | Sequence[str] | None, roles: Roles) -> tuple[str, ...]:
    """A list, or a file with a word or phrase on each line."""
    if isinstance(words, str | os.PathLike):
        words = read_lines(Path(words), roles.encoding)
    return tuple(word.strip() for word in words or () if word.strip())


def _read_new(new: Any, dataset: Dataset, roles: Roles) -> Dataset:
    return read_dataset(new, roles.for_other_files(), like=dataset.schema, need_labels=False)


def _model_name(audited: Any) -> str:
    """The advised fit must not replace the model that was audited."""
    is_taken = isinstance(audited, str | os.PathLike) and Path(audited).name == "robust.model"
    return "robust-2.model" if is_taken else "robust.model"


def _audit_labels(request: Request, advised: AdvisedFit) -> LabelsReport:
    """A table is divided once for all labels, as `fit` divides it."""
    dataset = request.dataset
    dataset = choose_folds(dataset) if dataset.inputs.is_tabular else dataset
    labels = auditable_labels(audited_rows(dataset))
    if not labels:
        raise UnshortcutError(f"No label can be audited. {TOO_RARE}")
    if skipped := [name for name in dataset.schema.label_names if name not in labels.values()]:
        warn(f"These labels are not audited: {listing(skipped)}. {TOO_RARE}")

    def audit_label(index: int) -> Report | None:
        if index not in labels:
            return None
        say(f"Auditing {labels[index]} ({index + 1} of {len(dataset.schema.label_names)}).")
        with quietly():
            return run_audit(replace(request, dataset=dataset.one_label(index)), advised)

    read = describe(dataset, no_excerpts=request.no_excerpts)
    return LabelsReport(each_label(dataset, audit_label, "Auditing"), skipped, read)
