"""The audit of several labels: one for each, on the same features, with their leads merged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut._result import say
from unshortcut.auditing.check import Context, Request
from unshortcut.auditing.command import FitCommand
from unshortcut.auditing.plain import PlainModel
from unshortcut.auditing.report import run_checks
from unshortcut.auditing.result import Audit
from unshortcut.auditing.row_scores import row_scores
from unshortcut.data.multilabel import one_label
from unshortcut.data.summary import describe
from unshortcut.methods.each_label import label_problem, training_counts
from unshortcut.pages.render import render
from unshortcut.pages.result import PageResult
from unshortcut.pages.sections import MOST_SECTIONS, as_section
from unshortcut.prepared import Prepared, take

_FEWEST_ROWS = 5  # with the label and without it: one for each fold
_LISTED = 8
_SHARED_KEYS = ("kind", "features", "date", "version", "command", "command_note")


def audit_labels(
    request: Request, prepared: Prepared, command: FitCommand, inputs: Sequence[object]
) -> Audit:
    labels, audits = prepared.problem.task.labels, {}
    for index, label in enumerate(labels):
        problem = label_problem(prepared.problem, index)
        if training_counts(problem).min() >= _FEWEST_ROWS:
            say(f"Auditing {label} ({index + 1} of {len(labels)}).")
            rows = one_label(prepared.rows, index)
            plain = PlainModel(replace(prepared, rows=take(rows, rows.labelled), problem=problem))
            part = replace(request, dataset=one_label(request.dataset, index))
            context = Context.of_plain_model(part, plain)
            audits[label] = Audit(run_checks(context, command), row_scores(context), ())
    why = f"A label needs {_FEWEST_ROWS} training rows that have it, and as many that do not."
    if not audits:
        raise UnshortcutError(f"No label can be audited. {why}")
    if skipped := [label for label in labels if label not in audits]:
        warn(f"These labels are not audited: {listing(skipped)}. {why}")
    untested = [{"what": f"the label {label}", "why": why, "label": label} for label in skipped]
    found = _merged(audits, untested) | {"data": describe(request.dataset)}
    return LabelsAudit(found, audits, inputs)


class LabelsAudit(Audit):
    """Its `scores` have a line for each training row and label."""

    def __init__(
        self, found: dict[str, Any], audits: Mapping[str, Audit], inputs: Sequence[object]
    ) -> None:
        PageResult.__init__(self, found, _summary(found), _page(found, audits), inputs)
        scores = pd.concat({label: audit.scores for label, audit in audits.items()}, names=["of"])
        self.scores = scores.reset_index("of").reset_index(drop=True)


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
    leans = "may lean" if lead["inseparable"] else "leans"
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
