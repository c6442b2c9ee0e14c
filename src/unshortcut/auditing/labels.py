"""The audit of several labels: one for each, on the same features, with their leads merged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut._result import say
from unshortcut.auditing.check import Context
from unshortcut.auditing.command import FitCommand
from unshortcut.auditing.contexts import audited_rows, plain_context, prepare_rows
from unshortcut.auditing.plain import PlainModel
from unshortcut.auditing.report import run_checks
from unshortcut.auditing.request import Request
from unshortcut.auditing.result import Audit
from unshortcut.auditing.row_scores import row_scores
from unshortcut.auditing.sampling import Sample, first_size
from unshortcut.data.dataset import TRAIN
from unshortcut.data.multilabel import one_label
from unshortcut.data.summary import describe
from unshortcut.methods.each_label import label_problem
from unshortcut.pages.render import render
from unshortcut.pages.result import PageResult
from unshortcut.pages.sections import MOST_SECTIONS, as_section
from unshortcut.prepared import take

_FEWEST_ROWS = 5  # with the label and without it: one for each fold
_LISTED = 8
_COUNTS = ("rows_examined", "rows_available")
_SHARED_KEYS = ("kind", "features", "split", "date", "version", "command", "command_note")


def audit_labels(request: Request, command: FitCommand, inputs: Sequence[object]) -> Audit:
    labels, audits = request.dataset.schema.label_names, {}
    for label, context in _contexts(request):
        audits[label] = Audit(run_checks(context, command), row_scores(context))
    why = f"A label needs {_FEWEST_ROWS} training rows that have it, and as many that do not."
    if not audits:
        raise UnshortcutError(f"No label can be audited. {why}")
    if skipped := [label for label in labels if label not in audits]:
        warn(f"These labels are not audited: {listing(skipped)}. {why}")
    untested = [{"what": f"the label {label}", "why": why, "label": label} for label in skipped]
    found = _merged(audits, untested) | {
        "data": describe(request.dataset, no_excerpts=request.no_excerpts)
    }
    return LabelsAudit(found, audits, inputs)


def _contexts(request: Request) -> Iterator[tuple[str, Context]]:
    """Each label has a sample of its own. Without samples, the rows are encoded once for all."""
    labels, rows = request.dataset.schema.label_names, audited_rows(request.dataset)
    is_whole = first_size(rows, request.first_rows) == len(rows)
    prepared = prepare_rows(request, next(request.samples(rows)).rows) if is_whole else None
    for index, label in enumerate(labels):
        y = rows.y[rows.within(TRAIN), index]
        if min((y == 0).sum(), (y == 1).sum()) < _FEWEST_ROWS:
            continue
        say(f"Auditing {label} ({index + 1} of {len(labels)}).")
        part = replace(request, dataset=one_label(request.dataset, index))
        if prepared is None:
            yield label, plain_context(part)
            continue
        own, problem = one_label(prepared.rows, index), label_problem(prepared.problem, index)
        own = take(own, own.labelled)
        plain = PlainModel(replace(prepared, rows=own, problem=problem))
        yield label, Context.of_plain_model(part, plain, Sample.whole(own))


class LabelsAudit(Audit):
    """Its `scores` have a line for each training row and label."""

    def __init__(
        self, found: dict[str, Any], audits: Mapping[str, Audit], inputs: Sequence[object]
    ) -> None:
        PageResult.__init__(self, found, _summary(found), _page(found, audits), inputs)
        self._scores = partial(_joined_scores, audits)


def _joined_scores(audits: Mapping[str, Audit]) -> pd.DataFrame:
    scores = pd.concat({label: audit.scores for label, audit in audits.items()}, names=["of"])
    return scores.reset_index("of").reset_index(drop=True)


def _merged(audits: Mapping[str, Audit], untested: list[dict[str, str]]) -> dict[str, Any]:
    def named(key: str) -> list[dict[str, Any]]:
        return [each | {"label": label} for label, audit in audits.items() for each in audit[key]]

    leads = named("leads")
    leads.sort(key=lambda it: (it["level"] != "shortcut", it["kind"] != "leak", -it["strength"]))
    advised = next((lead for lead in leads if lead["command"]), None)
    main = audits[advised["label"]] if advised else next(iter(audits.values()))
    affected = dict.fromkeys(lead["label"] for lead in leads if lead["level"] == "shortcut")
    verdict = f"No shortcut was found among the things tested, for {len(audits):,} labels."
    if affected:
        own = audits[leads[0]["label"]]["verdict"].removeprefix("Shortcut found: ")
        verdict = (
            f"Shortcut found for {listing(affected, 5)} ({len(affected):,} of {len(audits):,} "
            f"labels). For {leads[0]['label']}, {own}"
        )
    elif leads:
        verdict = f"For {leads[0]['label']}: {audits[leads[0]['label']]['verdict']}"
    return {key: main[key] for key in _SHARED_KEYS} | {
        "shortcut_found": bool(affected),
        "verdict": verdict,
        "leads": leads,
        **{key: max(audit[key] for audit in audits.values()) for key in _COUNTS},
        "tested": list(
            dict.fromkeys(line for audit in audits.values() for line in audit["tested"])
        ),
        "not_tested": untested + named("not_tested"),
        "labels": {label: dict(audit) for label, audit in audits.items()},
    }


def _untested_lines(found: Mapping[str, Any]) -> list[str]:
    lines = (f"Not tested: {each['what']}. {each['why']}" for each in found["not_tested"])
    return list(dict.fromkeys(lines))


def _lead_lines(place: int, lead: Mapping[str, Any], main_command: str) -> list[str]:
    leans = "may lean" if lead["inseparable"] or lead["unproven"] else "leans"
    command = lead["command"] if lead["command"] != main_command else ""
    details = [f"{lead['evidence']} {lead['caveat']}".strip(), command, lead["advice"]]
    first = f"{place}. For {lead['label']}, the model {leans} on {lead['what']}."
    return [first, *(f"   {line}" for line in details if line)]


def _summary(found: Mapping[str, Any]) -> str:
    leads = enumerate(found["leads"][:_LISTED], 1)
    paragraphs = [
        [found["verdict"]],
        *(_lead_lines(place, lead, found["command"]) for place, lead in leads),
        [
            "Plain model, held out:",
            *(f"  {label}: {one['performance']}." for label, one in found["labels"].items()),
            found["split"],
        ],
        [f"Tested: {'; '.join(found['tested'])}.", *_untested_lines(found)],
        ["Next:", f"  {found['command']}", found["command_note"]],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _page(found: Mapping[str, Any], audits: Mapping[str, Audit]) -> str:
    order = list(dict.fromkeys([*(lead["label"] for lead in found["leads"]), *audits]))
    verdicts = [[label, audits[label]["verdict"].partition(". ")[0]] for label in order]
    headline, stop, rest = found["verdict"].partition(". ")
    shown = enumerate(order[:MOST_SECTIONS])
    return render(
        __package__,
        "labels.html",
        title="Audit",
        mood=found["leads"][0]["level"] if found["leads"] else "",
        headline=headline + stop,
        lines=[rest, *_untested_lines(found), f"Next: {found['command_note']}"],
        command=found["command"],
        tables={"What was found for each label": (["label", "finding"], verdicts, 2)},
        sections={label: as_section(audits[label].html, at) for at, label in shown},
        n_labels=len(audits),
        about={},
        no_excerpts=False,
    )
