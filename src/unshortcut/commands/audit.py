"""Show what a plain model leans on, how much that hurts, and what to run next."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.edit_tests import DEFAULT_IMAGE_EDITS
from unshortcut.auditing.command import AdvisedFit
from unshortcut.auditing.contexts import audited_rows, encode_sample, plain_context
from unshortcut.auditing.finding import Untested
from unshortcut.auditing.labels import LabelsReport, joined_scores
from unshortcut.auditing.plain import PlainFit
from unshortcut.auditing.report import Audit, Report, Scores, render_audit_body, run_checks
from unshortcut.auditing.request import Drafts, Request
from unshortcut.auditing.row_scores import row_scores
from unshortcut.auditing.sampling import Sample, first_size
from unshortcut.auditing.user_model import Provenance
from unshortcut.auditing.wait import expected_wait
from unshortcut.commands.declaring import Data, NoExcerpts, command, output_flag
from unshortcut.commands.labels import each_label, label_rows
from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.flags import Flag, flag_fields, with_flags
from unshortcut.core.recipe import MethodSpec, Recipe, Roles, SplitSpec
from unshortcut.data.checks import warn_of_leaks
from unshortcut.data.images import ImageInputs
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
    without_subject,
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
from unshortcut.utils.messages import hiding_excerpts, say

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
_FEWEST_TO_AUDIT = 5  # one for each fold


@command(
    without=_OF_A_FIT,
    helps={"ignore": "The image edits to test (default: background, color, style, text)."},
)
@remembering_features()
def audit(
    data: Data,
    *,
    output: Annotated[PathLike | None, _OUTPUT] = None,
    model: Annotated[Any, _MODEL] = None,
    new: Annotated[Any, Flag("UNLABELLED", "New inputs: how far have they moved?")] = None,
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
    """Find what a plain model leans on. The keywords are the flags of `unshortcut audit`.

    With `model`, the audit is of that model. It may also be a torch module, a scikit-learn model, a
    pipeline, or any callable, which gets a list of Pillow images, a list of texts, a data frame or
    an array, and returns a label for each input, or a score for each input and class.

    Returns
    -------
    dict
        The findings, among them `verdict`, `shortcut_found` and `command`. It prints as the
        summary, shows as the page in a notebook, and has `scores`, `html` and `save(path)`.
    """
    protect_inputs([output, scores], data, model, new, words, theirs.classes, recipe)
    check_page_path(output)
    if not isinstance(min_rows, Integral) or min_rows < 0:
        raise UnshortcutError(f"--min-rows is a whole number of rows, not {min_rows!r}.")
    if scores is not None:
        check_table_path(scores)
    saved, roles, pairing = _open_saved(model, recipe), recipe.roles, recipe.pairing
    dataset = read_training_data(data, recipe, like=saved.schema if saved else None)
    dataset = add_attributes(dataset, resources_of(recipe), costly=False)
    at_least = len(dataset) if scores is not None else min_rows  # then all are encoded anyway
    if first_size(dataset, at_least) == len(dataset):
        dataset = add_attributes(dataset, resources_of(recipe))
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
    if model is None:
        warn_of_leaks(dataset)
    if dataset.inputs.is_tabular:  # the others wait for a sample's features
        dataset = choose_folds(dataset)
        dataset = without_subject(dataset) if model is None else dataset
    dataset = as_told(dataset, recipe)
    say(*describe(dataset))
    check_two_classes(dataset)

    # The rest of what the user gave is read now, so that any error comes before the encoding.
    classifies = bool(dataset.schema.classes or dataset.schema.label_names)
    unasked = pairing.ignore is None and isinstance(dataset.inputs, ImageInputs) and classifies
    defaults = DEFAULT_IMAGE_EDITS if unasked else ()
    plan = plan_pairs(dataset, replace(pairing, ignore=defaults or pairing.ignore), roles)
    recipe = choose_steps(dataset, plan, recipe)
    request = Request(
        dataset,
        plan,
        recipe,
        defaults,
        encoder=_shared_encoder(saved, dataset) or open_network(dataset, recipe),
        model=None if model is None else Provenance(model, saved, binding, theirs),
        new=None if new is None else _read_new(new, dataset, roles),
        min_rows=at_least,
        words=_read_words(words, roles),
        no_words=no_words,
        no_excerpts=no_excerpts,
        drafts=Drafts(output),
    )
    protect_inputs([output, scores], dataset, request.new)
    request = replace(request, plan=request.with_fewer_pairs(plan))
    if request.encoder is not None:
        say(f"Features: {request.encoder.describe()}", expected_wait(request))
    advised = AdvisedFit(data, _advised_recipe(recipe, dataset, saved), _model_name(model))
    inputs = data, model, new, words
    with hiding_excerpts(no_excerpts):
        if dataset.schema.label_names:
            result = _audit_labels(request, advised, inputs)
        else:
            context, index = plain_context(request), None
            if isinstance(data, pd.DataFrame) and len(data) == len(dataset):
                index = data.index[dataset.labelled & dataset.within(TRAIN)]
            report = run_checks(context, advised)
            parts = report.json(), report.summary(), render_audit_body(report)
            result = Audit(*parts, row_scores(context, index), inputs)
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
    if not saved.schema.classes:
        raise UnshortcutError(
            "The audit takes a model with one class for each row. For regression or several "
            "labels, run evaluate."
        )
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
    needs_holdout = len(dataset) >= _FEWEST_FOR_HOLDOUT and not dataset.within(VAL, TEST).any()
    return with_flags(
        replace(recipe, roles=roles),
        ignore=[*filter(callable, recipe.pairing.edits)] or None,
        holdout=0.2 if needs_holdout else None,
    )


def _check_task(dataset: Dataset, model: Any, new: Any) -> None:
    if dataset.schema.label_names:
        if model is not None:
            raise UnshortcutError(
                "--model takes one label at a time. Give one yes/no column as --label, and leave "
                "out --task multilabel."
            )
    elif not dataset.schema.classes and not (model is None and new is None):
        raise UnshortcutError(
            "--model and --new are for classifiers. To score a regression model, run evaluate."
        )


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


def _audit_labels(request: Request, advised: AdvisedFit, inputs: Sequence[object]) -> Audit:
    """Each label has a sample of its own. Without samples, the rows are encoded once for all."""
    labels, rows = request.dataset.schema.label_names, audited_rows(request.dataset)
    is_whole = first_size(rows, request.first_rows) == len(rows)
    encoded = encode_sample(request, next(request.samples(rows)).rows) if is_whole else None

    def audit_label(index: int) -> tuple[Report, Scores] | None:
        y = rows.y[rows.within(TRAIN), index]
        if min((y == 0).sum(), (y == 1).sum()) < _FEWEST_TO_AUDIT:
            return None
        say(f"Auditing {labels[index]} ({index + 1} of {len(labels)}).")
        part = replace(request, dataset=request.dataset.one_label(index))
        if encoded is None:
            context = plain_context(part)
        else:
            own = label_rows(encoded, index)
            context = Context.of_plain_model(part, PlainFit(own), Sample.whole(own.rows))
        return run_checks(context, advised), row_scores(context)

    audits = each_label(rows, audit_label, "Auditing")
    why = f"A label needs {_FEWEST_TO_AUDIT} training rows that have it, and as many that do not."
    if not audits:
        raise UnshortcutError(f"No label can be audited. {why}")
    if skipped := [label for label in labels if label not in audits]:
        warn(f"These labels are not audited: {listing(skipped)}. {why}")
    untested = [(label, Untested(f"the label {label}", why)) for label in skipped]
    joined = LabelsReport({label: report for label, (report, _) in audits.items()}, untested)
    content = joined.json() | {"data": describe(request.dataset, no_excerpts=request.no_excerpts)}
    scores = partial(joined_scores, {label: scores for label, (_, scores) in audits.items()})
    return Audit(content, joined.summary(), joined.body(), scores, inputs)
