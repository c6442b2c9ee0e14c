"""From the arguments of `audit` to the checks, and from their report to files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.attributes import Resources, add_attributes
from unshortcut.auditing.checks.edit_tests import DEFAULT_IMAGE_EDITS
from unshortcut.auditing.command import FitCommand
from unshortcut.auditing.contexts import plain_context
from unshortcut.auditing.drafts import Drafts
from unshortcut.auditing.labels import audit_labels
from unshortcut.auditing.report import run_checks
from unshortcut.auditing.request import Request
from unshortcut.auditing.result import Audit
from unshortcut.auditing.row_scores import row_scores
from unshortcut.auditing.sampling import first_size
from unshortcut.auditing.user_model import SavedModel, bring_model, open_saved_model
from unshortcut.auditing.wait import expected_wait
from unshortcut.data import Dataset, check_table_path, read_dataset, write_table
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.data.files import read_lines
from unshortcut.data.summary import describe
from unshortcut.encoders import make_encoder
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.direct import remembering_features
from unshortcut.external.registry import refuse_flags
from unshortcut.external.spec import ExternalSpec
from unshortcut.fitting.prepare import (
    check_two_classes,
    hide_attributes,
    protect_inputs,
    read_training_data,
    without_subject,
)
from unshortcut.fitting.spectra import choose_steps
from unshortcut.pages.previews import hiding_excerpts
from unshortcut.pages.result import check_page_path
from unshortcut.pairs import plan_pairs
from unshortcut.specs import EncoderSpec, Hardware, PairSpec, Roles, changed_flags, with_flags
from unshortcut.splitting import choose_folds


@with_flags(without=("like",))
@remembering_features()
def audit(
    data: Any,
    *,
    output: PathLike | None = None,
    model: Any = None,
    new: Any = None,
    scores: PathLike | None = None,
    theirs: ExternalSpec,
    roles: Roles,
    no_attribute: bool = False,
    words: PathLike | Sequence[str] | None = None,
    no_words: bool = False,
    no_excerpts: bool = False,
    min_rows: int = 0,
    pairing: PairSpec,
    features: EncoderSpec,
    hardware: Hardware,
    seed: int = 0,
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
    protect_inputs([output, scores], data, model, new, words, theirs.classes, pairing, features)
    check_page_path(output)
    if not isinstance(min_rows, Integral) or min_rows < 0:
        raise UnshortcutError(f"--min-rows is a whole number of rows, not {min_rows!r}.")
    if scores is not None:
        check_table_path(scores)
    saved = open_saved_model(model, features.encoder, hardware)
    like = saved.schema if saved else None
    resources = Resources(features, hardware, roles.encoding)
    dataset = read_training_data(data, roles, pairing, features, like=like)
    dataset = add_attributes(dataset, resources, costly=False)
    at_least = len(dataset) if scores is not None else min_rows  # then all are encoded anyway
    if first_size(dataset, at_least) == len(dataset):
        dataset = add_attributes(dataset, resources)
    _check_task(dataset, model, new)
    subject = None
    if model is None:
        refuse_flags(theirs)
    else:
        subject, dataset = bring_model(saved or model, data, dataset, roles, theirs, hardware)
    if dataset.schema.kind not in ("image", "text"):  # those wait for a sample's features
        dataset = choose_folds(dataset)
        dataset = without_subject(dataset) if model is None else dataset
    dataset = hide_attributes(dataset) if no_attribute else dataset
    say(*describe(dataset))
    check_two_classes(dataset)
    # The rest of what the user gave is read now, so that any error comes before the encoding.
    classifies = bool(dataset.schema.classes or dataset.schema.label_names)
    unasked = pairing.ignore is None and dataset.schema.kind == "image" and classifies
    defaults = DEFAULT_IMAGE_EDITS if unasked else ()
    plan = plan_pairs(dataset, replace(pairing, ignore=defaults or pairing.ignore), roles)
    features = choose_steps(dataset, plan, features, seed)
    request = Request(
        dataset,
        plan,
        defaults,
        encoder=_network(dataset, saved, features, hardware),
        model=subject,
        new=None if new is None else _read_new(new, dataset, roles),
        seed=seed,
        min_rows=at_least,
        no_attribute=no_attribute,
        hardware=hardware,
        words=_read_words(words, roles),
        no_words=no_words,
        no_excerpts=no_excerpts,
        drafts=Drafts(output),
        roles=roles,
        pairing=pairing,
        features=features,
    )
    protect_inputs([output, scores], dataset, request.new)

    request = replace(request, plan=request.with_fewer_pairs(plan))
    if request.encoder is not None:
        say(f"Features: {request.encoder.describe()}", expected_wait(request))
    keywords = _role_keywords(dataset, roles, remembered=saved is not None)
    keywords |= {"no_attribute": no_attribute, **_fit_keywords(request)}
    command, inputs = FitCommand(data, keywords, _model_name(model)), (data, model, new, words)
    with hiding_excerpts(no_excerpts):
        if dataset.schema.label_names:
            result = audit_labels(request, command, inputs)
        else:
            context, index = plain_context(request), None
            if isinstance(data, pd.DataFrame) and len(data) == len(dataset):
                index = data.index[dataset.labelled & dataset.within(TRAIN)]
            result = Audit(run_checks(context, command), row_scores(context, index), inputs)
    if output is not None:
        result.save(output)
    if scores is not None:
        write_table(result.scores, scores)
    return result


def _network(
    dataset: Dataset, saved: SavedModel | None, features: EncoderSpec, hardware: Hardware
) -> Encoder | None:
    """The encoder of images or texts. That of a table is fitted later, to its training rows."""
    shared = saved.encoder_to_share() if saved else None
    if shared or dataset.schema.kind not in ("image", "text"):
        return shared
    return make_encoder(dataset.inputs, dataset.schema, features, hardware)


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


def _role_keywords(dataset: Dataset, given: Roles, *, remembered: bool) -> dict[str, object]:
    """The roles that a fit needs in order to read the data as the audit did."""
    read, has_columns = dataset.schema.roles, bool(dataset.schema.columns)
    return {
        **vars(read if remembered else given),
        # As the file spells them, which is how the leads name them.
        "attribute": read.attribute if given.attribute or (remembered and has_columns) else (),
        "task": None if dataset.schema.classes else read.task,
        "encoding": given.encoding,
        "separator": "tab" if given.separator == "\t" else given.separator,
    }


def _fit_keywords(request: Request) -> dict[str, object]:
    dataset, pairing, features = request.dataset, request.pairing, request.features
    # Without test rows, the advised model could not be evaluated on this data.
    needs_holdout = len(dataset) >= 100 and not dataset.within(VAL, TEST).any()
    span = features.range
    return {
        "pairs": pairing.pairs,
        "pair_id": pairing.pair_id,
        "ignore": request.functions,
        "mask": pairing.mask,
        "swap": None if pairing.swap is None else [pairing.swap],  # one file, even for many sets
        **changed_flags(features),
        "range": ":".join(map(str, span)) if isinstance(span, tuple | list) else span,
        "holdout": 0.2 if needs_holdout else None,
    }
