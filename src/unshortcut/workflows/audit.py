"""From the arguments of `audit` to the checks, and from their report to files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.auditing.check import Context, Request
from unshortcut.auditing.checks.edit_tests import DEFAULT_IMAGE_EDITS
from unshortcut.auditing.drafts import Drafts
from unshortcut.auditing.plain import PlainModel
from unshortcut.auditing.report import run_checks
from unshortcut.auditing.result import Audit
from unshortcut.auditing.user_model import as_user_model, open_saved_model
from unshortcut.auditing.verdict import fit_command
from unshortcut.data import Dataset, check_table_path, read_dataset, write_table
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.data.files import read_lines
from unshortcut.data.summary import describe
from unshortcut.fitting.prepare import (
    check_two_classes,
    hide_attributes,
    prepare,
    protect_inputs,
    read_training_data,
)
from unshortcut.pairs import plan_pairs
from unshortcut.specs import EncoderSpec, Hardware, PairSpec, Roles, changed_flags, with_flags


@with_flags(without=("like",))
def audit(
    data: Any,
    *,
    output: PathLike | None = None,
    model: Any = None,
    new: Any = None,
    scores: PathLike | None = None,
    roles: Roles,
    no_attribute: bool = False,
    words: PathLike | Sequence[str] | None = None,
    no_words: bool = False,
    no_excerpts: bool = False,
    pairing: PairSpec,
    features: EncoderSpec,
    hardware: Hardware,
    seed: int = 0,
) -> Audit:
    """Find what a plain model leans on. The keywords are the flags of `unshortcut audit`.

    `model` may also be an object with `predict`, or any callable. It gets a list of Pillow images,
    a list of texts, a data frame or an array, and returns a label for each input, or a score for
    each input and class.

    Returns
    -------
    dict
        The findings, among them `verdict`, `shortcut_found` and `command`. It prints as the
        summary, shows as the page in a notebook, and has `scores`, `html` and `save(path)`.
    """
    protect_inputs([output, scores], data, model, new, words, pairing, features)
    _check_formats(output, scores)
    saved = open_saved_model(model, features.encoder, hardware)
    dataset = read_training_data(data, roles, pairing, like=saved.schema if saved else None)
    dataset = hide_attributes(dataset) if no_attribute else dataset
    say(*describe(dataset))
    check_two_classes(dataset)
    request = _request(dataset, roles, pairing, saved or model, new, seed, hardware)
    request = replace(
        request,
        words=_read_words(words, roles),
        no_words=no_words,
        no_excerpts=no_excerpts,
        drafts=Drafts(output),
    )
    protect_inputs([output, scores], dataset, request.new)

    encoder = saved.encoder_to_share() if saved else None
    prepared = prepare(dataset, features, hardware, seed=seed, weak_view=True, encoder=encoder)
    say(f"Features: {prepared.encoder.describe()}")
    keywords = _role_keywords(dataset, roles, remembered=saved is not None)
    keywords |= {"no_attribute": no_attribute, **_fit_keywords(dataset, pairing, features)}
    context = Context.of_plain_model(request, PlainModel(prepared))
    result = Audit(run_checks(context, fit_command(data, keywords)))

    if isinstance(data, pd.DataFrame) and len(data) == len(dataset):
        result.scores.index = data.index[dataset.labelled & dataset.within(TRAIN)]
    if output is not None:
        result.save(output)
    if scores is not None:
        write_table(result.scores, scores)
    return result


def _check_formats(output: PathLike | None, scores: PathLike | None) -> None:
    if output is not None and Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise UnshortcutError(f"The audit is an HTML page: end {output} in .html.")
    if scores is not None:
        check_table_path(scores)


def _read_words(words: PathLike | Sequence[str] | None, roles: Roles) -> tuple[str, ...]:
    """A list, or a file with a word or phrase on each line."""
    if isinstance(words, str | os.PathLike):
        words = read_lines(Path(words), roles.encoding)
    return tuple(word.strip() for word in words or () if word.strip())


def _request(
    dataset: Dataset,
    roles: Roles,
    pairing: PairSpec,
    model: Any,
    new: Any,
    seed: int,
    hardware: Hardware,
) -> Request:
    """Read the rest of what the user gave, so that any error comes before the encoding."""
    if model is not None:
        model = as_user_model(model, dataset.schema)
    if new is not None:
        reading = Roles(skip_bad=roles.skip_bad, encoding=roles.encoding, separator=roles.separator)
        new = read_dataset(new, reading, like=dataset.schema, need_labels=False)
    unasked = pairing.ignore is None and dataset.schema.kind == "image"
    defaults = DEFAULT_IMAGE_EDITS if unasked else ()
    plan = plan_pairs(dataset, replace(pairing, ignore=defaults or pairing.ignore), roles)
    return Request(dataset, plan, defaults, model, new, seed, hardware)


def _role_keywords(dataset: Dataset, given: Roles, *, remembered: bool) -> dict[str, object]:
    """The roles that a fit needs in order to read the data as the audit did."""
    read = dataset.schema.roles
    return {
        **vars(read if remembered else given),
        # As the file spells them, which is how the leads name them.
        "attribute": read.attribute if given.attribute else (),
        "task": None if dataset.schema.classes else read.task,
        "encoding": given.encoding,
        "separator": "tab" if given.separator == "\t" else given.separator,
    }


def _fit_keywords(dataset: Dataset, pairing: PairSpec, features: EncoderSpec) -> dict[str, object]:
    # Without test rows, the advised model could not be evaluated on this data.
    needs_holdout = len(dataset) >= 100 and not dataset.within(VAL, TEST).any()
    return {
        "pairs": pairing.pairs,
        "pair_id": pairing.pair_id,
        "mask": pairing.mask,
        "swap": None if pairing.swap is None else [pairing.swap],  # one file, even for many sets
        **changed_flags(features),
        "holdout": 0.2 if needs_holdout else None,
    }
