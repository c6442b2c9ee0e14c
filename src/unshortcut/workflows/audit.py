"""The steps of an audit, in order."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, UnshortcutWarning
from unshortcut._files import PathLike, check_writable
from unshortcut._result import say
from unshortcut.auditing.case import Case, Lead, rate
from unshortcut.auditing.columns import find_columns
from unshortcut.auditing.drift import describe_drift
from unshortcut.auditing.edit_tests import IMAGE_TESTS, edit_leads, given_test, made_tests
from unshortcut.auditing.groups import attribute_findings
from unshortcut.auditing.marks import find_mark
from unshortcut.auditing.mistakes import explain_mistakes
from unshortcut.auditing.result import Audit
from unshortcut.auditing.strongest import row_scores, strongest_feature
from unshortcut.auditing.subject import Subject, examine
from unshortcut.auditing.terms import find_terms
from unshortcut.auditing.trouble import find_trouble
from unshortcut.auditing.verdict import conclude, fit_command
from unshortcut.data import Dataset, check_table_path, read_dataset, write_table
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.data.summary import describe
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.encoders.base import Encoder
from unshortcut.methods.fsr.weights import strongest_feature_margins
from unshortcut.pairs.edits import make_pairs
from unshortcut.pairs.plan import Edits, PairPlan, Swaps, plan_pairs
from unshortcut.prepared import with_weak_view
from unshortcut.specs import Hardware, Roles
from unshortcut.workflows.prepare import (
    Names,
    check_two_classes,
    head_scale,
    make_roles,
    prepare,
    read_training_data,
)


def audit(
    data: Any,
    *,
    output: PathLike | None = None,
    model: Any = None,
    new: Any = None,
    scores: PathLike | None = None,
    label: Names = None,
    attribute: Names = None,
    no_attribute: bool = False,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    drop: Names = None,
    no_header: bool = False,
    skip_bad: bool = False,
    pairs: Any = None,
    pair_id: str | None = None,
    ignore: Edits = None,
    swap: Swaps = None,
    n_pairs: int = 400,
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    scale: str = "auto",
    device: str = "auto",
    ray: str | None = None,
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
    for path in (output, scores):
        if path is not None:
            check_writable(path, inputs=(data, model, new, swap, pairs))
    if output is not None and Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise UnshortcutError(f"The audit is an HTML page: end {output} in .html.")
    if scores is not None:
        check_table_path(scores)
    hardware = Hardware(device, ray)
    subject = None if model is None else Subject.of(model, encoder, hardware)
    schema = subject.parts.schema if subject and subject.parts else None
    if schema and not schema.classes:
        raise UnshortcutError("The audit is for classifiers. For a regression model, run evaluate.")
    roles = make_roles(
        label=label, attribute=attribute, split=split, unit=unit, input=input, drop=drop,
        pair_id=pair_id if pairs is None else None, no_header=no_header, skip_bad=skip_bad,
    )  # fmt: skip
    dataset = read_training_data(
        data, roles, no_attribute=no_attribute, pair_id=pair_id, like=schema
    )
    say(*describe(dataset))
    check_two_classes(dataset)
    unlabelled = None
    if new is not None:
        unlabelled = read_dataset(
            new, Roles(skip_bad=skip_bad), like=dataset.schema, need_labels=False
        )
    edits = IMAGE_TESTS if ignore is None and dataset.schema.kind == "image" else ignore
    plan = plan_pairs(
        dataset, pairs=pairs, pair_id=pair_id, ignore=edits, swap=swap, n_pairs=n_pairs
    )
    ready = _frozen_encoder(subject)
    prepared = prepare(
        dataset,
        encoder=encoder,
        image_size=image_size,
        scale=scale,
        hardware=hardware,
        seed=seed,
        ready=ready,
    )
    say(f"Features: {prepared.encoder.describe()}")

    case = Case(prepared, head_scale(dataset, scale))
    margins = strongest_feature_margins(with_weak_view(prepared, hardware), case.scale)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnshortcutWarning)  # the steps' own doubts are not findings
        findings, leads, influence = _investigate(
            case, dataset, margins, plan, hardware, asked=ignore is not None
        )
        findings["model"] = subject and examine(subject, case, dataset, plan, seed, hardware)
        findings["new"] = None
        if unlabelled is not None:
            answers = subject.decide(unlabelled.inputs, dataset.schema) if subject else None
            findings["new"] = describe_drift(case, unlabelled, answers, _names(findings["columns"]))
    flags: dict[str, Any] = {
        "no_attribute": no_attribute,
        "pairs": pairs,
        "pair_id": pair_id,
        "swap": swap,
    }
    flags |= {
        "encoder": encoder,
        "image_size": image_size,
        "scale": None if scale == "auto" else scale,
    }
    # Without test rows, the advised model could not be evaluated on this data.
    flags["holdout"] = 0.2 if len(dataset) >= 100 and not dataset.within(VAL, TEST).any() else None
    given = roles if schema is None else replace(dataset.schema.roles, attribute=roles.attribute)
    if roles.attribute:  # as the file spells them, which is how the leads name them
        given = replace(given, attribute=dataset.schema.roles.attribute)
    table = row_scores(case, margins, influence)
    if isinstance(data, pd.DataFrame) and len(data) == len(dataset):
        table.index = data.index[dataset.labelled & dataset.within(TRAIN)]
    result = Audit(conclude(leads, findings, fit_command(data, given, flags)) | findings, table)
    if output is not None:
        result.save(output)
    if scores is not None:
        write_table(result.scores, scores)
    return result


def _frozen_encoder(subject: Subject | None) -> Encoder | None:
    """The model's own encoder, unless it learnt from rows that the plain model must hold out."""
    if subject is None or subject.parts is None or subject.parts.schema.kind in ("table", "array"):
        return None
    encoder = subject.parts.robust.encoder
    return None if encoder.state().arrays else encoder


def _investigate(
    case: Case,
    dataset: Dataset,
    margins: np.ndarray,
    plan: PairPlan,
    hardware: Hardware,
    *,
    asked: bool,
) -> tuple[dict[str, Any], list[Lead], np.ndarray]:
    """The findings, what they accuse, and each training row's outgoing influence."""
    kind, problem = dataset.schema.kind, case.prepared.problem
    trouble, leads = find_trouble(dataset)
    tests = sorted(_edit_tests(case, plan, hardware), key=lambda test: -test["flips"]["rate"])
    told = {test["edit"] for test in tests if asked or test["edit"] in ("pairs", "swap")}
    mark, mark_leads = find_mark(case) if kind == "image" else (None, [])
    terms, term_leads = find_terms(case) if kind == "text" else ([], [])
    columns, column_leads = (
        find_columns(case, margins[case.index]) if kind in ("table", "array") else ([], [])
    )

    datamodels = _datamodels(case.X, case.y, case.trains)
    attributes, attribute_leads = attribute_findings(case, datamodels)
    influence = datamodels.outgoing_influence()
    del datamodels  # it holds a copy of the features
    if len(case.index) < len(problem):
        influence = _datamodels(problem.X, problem.y, problem.trains).outgoing_influence()

    leads += (
        mark_leads + term_leads + [lead for lead in column_leads if not trouble["leaking_columns"]]
    )
    leads += edit_leads(tests, told, 1 - case.right.mean()) + attribute_leads
    findings = {
        "data": describe(dataset),
        "kind": kind,
        "features": case.encoder.describe(),
        "plain_accuracy": rate(case.right, case.units),
        "beats_guessing": case.beats_guessing(),
        "strongest_feature": strongest_feature(case, margins, _names(columns)),
        "mark": mark,
        "terms": terms,
        "columns": columns,
        "edit_tests": tests,
        "attributes": attributes,
        "mistakes": explain_mistakes(case, _names(columns)),
        "trouble": trouble,
    }
    return findings, leads, influence


def _datamodels(X: np.ndarray, y: np.ndarray, trains: np.ndarray) -> Datamodels:
    return Datamodels().fit(X if trains.all() else X[trains], y[trains])


def _edit_tests(case: Case, plan: PairPlan, hardware: Hardware) -> list[dict[str, Any]]:
    tests = [given_test(case, pairs) for pairs in plan.given]
    if plan.edits or plan.swaps:
        # The rows that fit would edit, so that it finds their features cached.
        rows = np.flatnonzero(case.trains)
        made = make_pairs(
            case.rows.inputs.take(rows), case.encoder, plan.edits, swaps=plan.swaps,
            n_pairs=plan.n_pairs, seed=case.prepared.problem.seed, hardware=hardware,
        )  # fmt: skip
        source = rows[made.source]
        after = case.decide_edited(made.b, source)
        tests += made_tests(
            made, case.y[rows], case.decided[source], after, case.classes, case.units[rows]
        )
    return tests


def _names(columns: list[dict[str, Any]]) -> list[str]:
    return [column["column"] for column in columns]
