"""An audit, from start to end: sample, measure, rank, try remedies. No measure calls another."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unshortcut.auditing.advice import advise
from unshortcut.auditing.attributes import attribute_groups, attribute_reliance
from unshortcut.auditing.audited import Audited, PlainModel, TheirModel
from unshortcut.auditing.blind import blind_scores, one_text_alone, views_of
from unshortcut.auditing.cells import input_columns, possible_attributes
from unshortcut.auditing.columns import column_reliance
from unshortcut.auditing.command import AdvisedFit
from unshortcut.auditing.edits import edit_test
from unshortcut.auditing.explanations import heat_maps, mistakes, word_weights
from unshortcut.auditing.findings import (
    LEAKS,
    BlindView,
    Lead,
    Reliance,
    Split,
    Untested,
    precedence,
)
from unshortcut.auditing.leaks import Leak, leaking_columns
from unshortcut.auditing.metric import Metric
from unshortcut.auditing.new_inputs import compare_new_inputs
from unshortcut.auditing.regions import region_reliance, small_pixels
from unshortcut.auditing.report import Report
from unshortcut.auditing.request import Request
from unshortcut.auditing.sample import audited_rows, drawn, sampling_weights
from unshortcut.auditing.slices import weakest_slices
from unshortcut.auditing.splits import at_random, ladder
from unshortcut.auditing.terms import fixed_text, term_reliance
from unshortcut.auditing.trials import Trials
from unshortcut.auditing.user_model import Provenance
from unshortcut.auditing.words import WORDS, word_reliance
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.inputs import TextInputs
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.base import Encoder
from unshortcut.fitting.repair import Original
from unshortcut.fitting.rows import encode_rows, without_subject
from unshortcut.leakage.choice import choose_folds
from unshortcut.models.external.doubts import seen_rows_note
from unshortcut.utils.errors import UnshortcutError, UnshortcutWarning, listing
from unshortcut.utils.messages import say

_SAME_ROWS = 1 / 3  # the correlation between two leads' disagreeing rows that makes them one
_PLAINEST = (*LEAKS, "attribute", "file", "dicom", "missing", "column", "term", "words", "mark")
_OF_THE_FILES = ("file", "dicom", "edge", "look")


@dataclass(frozen=True)
class _Looks:
    """What is known of some rows before any network has run."""

    leak: Leak | None
    pixels: np.ndarray | None  # of images

    @classmethod
    def at(cls, rows: Dataset, request: Request) -> "_Looks":
        if isinstance(rows.inputs, ImageInputs):
            return cls(None, small_pixels(rows.inputs))
        return cls(
            fixed_text(rows, request)
            if isinstance(rows.inputs, TextInputs)
            else leaking_columns(rows),
            None,
        )


def run_audit(request: Request, fit: AdvisedFit) -> Report:
    everyone = audited_rows(request.dataset)
    weights = sampling_weights(everyone, request.min_rows, request.seed)
    rows = request.with_attributes(drawn(everyone, weights))
    looks = _Looks.at(rows, request)
    leak = looks.leak
    if not rows.inputs.is_tabular:
        _say_first_look(rows, looks)

    # The rows as `fit` would divide them, once the leak is gone.
    encoder = request.open_encoder(rows)
    if rows.folds is None and rows.inputs.is_tabular:
        whole = choose_folds(leak.left_out_of(request.dataset) if leak else request.dataset)
        rows = _divided_like(rows, drawn(audited_rows(whole), weights))
    elif rows.folds is None:
        rows = choose_folds(rows, encoder.encode if encoder else None)
    rows = without_subject(rows)
    encoded = encode_rows(leak.left_out_of(rows) if leak else rows, request.recipe, encoder)
    say(str(folds_of(rows).rule), *[f"Features: {encoded.encoder.describe()}"] * (encoder is None))

    with warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        plain = PlainModel.of(encoded)
        leaky = encode_rows(rows, request.recipe, encoder) if leak else None
        splits, split_flags = ladder(plain, at_random(plain), leak, leaky)
        fit = replace(fit, recipe=fit.recipe | split_flags)
        leaks = [leak.reliance(rows, splits)] if leak else []
        # A trial of --swap needs the texts as they are.
        tried = plain.rows if rows.inputs.is_tabular else rows
        trials = partial(Trials, tried, plain.encoder, fit.recipe, request)
        report = _report(request, plain, plain, looks, splits, leaks, len(everyone))
        if request.model is None:
            report = _explained(_advised(report, fit, fit, trials), plain, request)
        else:
            theirs = _audit_theirs(request, request.model, plain, report, fit)
            report = replace(_advised(report, fit, fit, None), theirs=theirs)
        if plain.metric.is_accuracy:
            shown = [
                name
                for row in report.rests_on
                for name in row.columns
                if name in input_columns(plain.rows)
            ]
            new = None if request.new is None else compare_new_inputs(plain, request, shown)
            report = replace(report, mistakes=mistakes(plain, shown), new=new)
    return report


def _say_first_look(rows: Dataset, looks: _Looks) -> None:
    metric = Metric(rows)
    scores = (
        f"{view.name} {metric.show(metric.mean(metric.row_scores(view.answers(metric))).value)}"
        for view in views_of(rows, looks.pixels)
    )
    say(f"A first look, blind: {', '.join(scores)}; guessing {metric.show(metric.chance)}.")
    if looks.leak:
        say(f"Shortcut found: {looks.leak.noun} alone scores {metric.show(looks.leak.alone)}.")


def _divided_like(rows: Dataset, divided: Dataset) -> Dataset:
    rows = rows.with_roles(unit=divided.schema.roles.unit)
    return replace(
        rows, folds=divided.folds, unit=divided.unit, unit_is_inferred=divided.unit_is_inferred
    )


def _audit_theirs(
    request: Request, model: Provenance, plain: PlainModel, of_plain: Report, fit: AdvisedFit
) -> Report:
    judged, note, was_seen = model.rows_to_judge(request.dataset)
    # Its rows get their attributes by the rules that were fitted for the plain model's.
    judged = replace(judged, schema=replace(judged.schema, rules=plain.rows.schema.rules))
    rows = request.with_attributes(
        drawn(judged, sampling_weights(judged, request.min_rows, request.seed))
    )
    theirs, looks = (
        TheirModel(rows, model.predictor.encoder, model.predictor),
        _Looks.at(rows, request),
    )
    splits = model.ladder(theirs, looks.leak, of_plain.splits, request.dataset, was_seen)
    leaks = [looks.leak.reliance(rows, splits)] if looks.leak else []
    report = _report(request, theirs, plain, looks, splits, leaks, len(judged))
    if model.saved is None and theirs.metric.is_accuracy:
        is_same = np.array_equal(rows.names, plain.rows.names)
        note += (
            f" {seen_rows_note(theirs.row_scores > 0, plain.row_scores > 0 if is_same else None)}"
        )
    # A model that is misread leans on nonsense.
    leads = [] if model.doubt else sorted(map(_for_their_model, report.leads), key=precedence)
    report = replace(report, leads=leads, note=note, notes=model.notes, doubt=model.doubt)
    repair, tried = fit.for_model(model), replace(rows, split=np.full(len(rows), TRAIN))
    start: Encoder | Original | None = None if rows.inputs.is_tabular else plain.encoder
    if repair.repairs and model.binding:
        start, tried = Original.of(model.binding), model.binding.with_every_class(tried)
    trials = partial(Trials, tried, start, repair.recipe, request)
    return _explained(_advised(report, repair, fit, trials), theirs, request)


def _for_their_model(lead: Lead) -> Lead:
    """A shortcut of the data is none of a model that does as well without it."""
    if (
        lead.level != "shortcut"
        or not lead.unproven
        or (lead.inseparable and lead.kind not in LEAKS)
    ):
        return lead
    caveat = "That is a shortcut in these data, but your model was not shown to use it."
    return replace(lead, level="suspect", caveat=caveat, remedies=(), to_settle="")


def _report(
    request: Request,
    audited: Audited,
    plain: PlainModel,
    looks: _Looks,
    splits: list[Split],
    leaks: list[Reliance],
    n_available: int,
) -> Report:
    """The two other measures, and all three's leads in order."""
    rows, not_tested = audited.rows, _beyond_reach(audited.rows, n_available)
    views = views_of(rows, looks.pixels)
    blind = blind_scores(audited, views) + one_text_alone(audited, plain.encoder)
    rests_on, tests = attribute_reliance(audited), []
    columns = possible_attributes(rows)
    if rows.inputs.is_tabular:
        rests_on += column_reliance(
            audited, [*columns, *(looks.leak.columns if looks.leak else ())]
        )
    elif looks.pixels is None:
        rests_on += term_reliance(audited, request, plain.encoder, looks.leak)
    else:
        try:
            rests_on += word_reliance(audited, request)
        except UnshortcutError as error:
            not_tested.append(Untested(WORDS, str(error)))
        rests_on += region_reliance(audited, looks.pixels)
    for source in request.plan.sources:
        try:
            tests.append(edit_test(audited, source, request, plain))
        except UnshortcutError as error:
            not_tested.append(Untested(source.noun, str(error)))
    rests_on += [test.reliance for test in tests]
    rests_on = leaks + sorted(rests_on, key=lambda row: -row.lead.strength if row.lead else 0)
    blind.sort(key=lambda view: (view.lead is None, -view.score))
    rows_with_leads: list[Split | BlindView | Reliance] = [*splits, *blind, *rests_on]
    leads = _one_for_each_cause([row.lead for row in rows_with_leads if row.lead])
    properties = (
        {}
        if rows.inputs.is_tabular
        else {n: p.values for view in views[:1] for n, p in view.parts.items()}
    )
    return Report.of(
        audited,
        request,
        splits=splits,
        blind=blind,
        rests_on=rests_on,
        leads=leads,
        slices=weakest_slices(audited, input_columns(rows) | properties | columns),
        attributes=attribute_groups(audited, [row.what for row in rests_on]),
        edit_tests=tests,
        dicom_tags=[
            {"property": name, "alone": audited.metric.alone({name: part.values})}
            for view in views
            if view.kind == "dicom"
            for name, part in view.parts.items()
        ],
        not_tested=not_tested,
        rows_available=n_available,
    )


def _beyond_reach(rows: Dataset, n_available: int) -> list[Untested]:
    found = []
    if len(rows) < n_available:
        why = "A rare cue can be missed, and a fit on all rows may score higher. --min-rows looks at more."
        found.append(Untested(f"the {n_available - len(rows):,} rows outside the sample", why))
    if not possible_attributes(rows):
        why = "No column says where a row came from. Add one, and name it with --attribute."
        found.append(Untested("the site or batch", why))
    return found


def _one_for_each_cause(leads: Sequence[Lead]) -> list[Lead]:
    """In order. Leads with one cause are told by the one that names it best."""
    causes: list[list[Lead]] = []
    for lead in sorted(sorted(leads, key=precedence), key=_vagueness):
        same = next((leads for leads in causes if _are_one(leads[0], lead)), None)
        causes.append([lead]) if same is None else same.append(lead)
    return sorted((_joined(*leads) for leads in causes), key=precedence)


def _vagueness(lead: Lead) -> tuple[bool, int]:
    return lead.level != "shortcut", _PLAINEST.index(lead.kind) if lead.kind in _PLAINEST else len(
        _PLAINEST
    )


def _joined(first: Lead, *others: Lead) -> Lead:
    names = [each.what for each in others if not {*each.columns} & {*first.columns}]
    further = (
        r
        for each in others
        if not each.looks_real and first.kind not in _OF_THE_FILES
        for r in each.remedies
    )
    return replace(
        first,
        evidence=first.evidence + f" With it go {listing(names)}." * bool(names),
        strength=max(each.strength for each in (first, *others)),
        remedies=[*first.remedies, *(remedy for remedy in further if remedy not in first.remedies)],
    )


def _are_one(first: Lead, second: Lead) -> bool:
    is_swapped = first.level == "shortcut" and (first.kind, second.kind) == ("term", "swap")
    if is_swapped or {*first.columns} & {*second.columns}:
        return True
    if first.level == "shortcut" and first.kind in _OF_THE_FILES and second.kind in _OF_THE_FILES:
        return True
    if (
        first.against is None
        or second.against is None
        or {first.kind, second.kind} & {"leak", "column"}
    ):
        return False
    varies = first.against.std() > 0 and second.against.std() > 0
    return bool(varies and np.corrcoef(first.against, second.against)[0, 1] > _SAME_ROWS)


def _advised(
    report: Report, fit: AdvisedFit, plain_fit: AdvisedFit, trials: Callable[[], Trials] | None
) -> Report:
    advice = advise(report.leads, fit, plain_fit, trials)
    return replace(
        report,
        leads=advice.leads,
        command=advice.command,
        command_note=advice.note,
        helps=advice.helps,
        to_settle=advice.to_settle,
    )


def _explained(report: Report, audited: Audited, request: Request) -> Report:
    inputs = audited.rows.inputs
    if not audited.metric.is_accuracy or inputs.is_tabular:
        return report
    if isinstance(inputs, ImageInputs):
        return replace(report, heat_maps=heat_maps(audited))
    return report if request.no_excerpts else replace(report, word_weights=word_weights(audited))
