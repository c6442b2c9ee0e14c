"""What an image's file gives away: its size, shape, format, quality, borders and the like."""

from dataclasses import dataclass, replace
from typing import Any

from unshortcut.auditing.candidates import Candidate, Evidence, alike, pictures, screen
from unshortcut.auditing.check import ALL_TASKS, Check, Context
from unshortcut.auditing.finding import Finding, Lead, as_json
from unshortcut.auditing.survey import Survey
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.hints.attributes.files import FILE_PROPERTIES, file_properties
from unshortcut.utils.errors import listing

_MOST_IMAGES = 2400
_OF_CONTENT = ("sharpness", "brightness", "border", "grey")  # what is shown affects these too
_NOUNS = {"aspect": "aspect ratio", "grey": "colouring (grey or not)"}
_EDITS = {
    "aspect": "aspect",
    "size": "resolution",
    "border": "border",
    "quality": "jpeg",
    "format": "jpeg",
    "grey": "grey",
    "sharpness": "resolution",
    "brightness": "lighting",
}


@dataclass(frozen=True)
class FileProperty:
    property: str
    outcome: str
    separation: float
    evidence: str


@dataclass(frozen=True)
class FileProperties(Finding):
    properties: list[FileProperty]  # the strongest first

    title, template = "The image files", "files.html"

    def json(self) -> Any:
        return as_json(self.properties)


class FileCheck(Check[FileProperties]):
    key, empty, tasks = "file_properties", (), ALL_TASKS

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, ImageInputs)

    def run(self, context: Context) -> FileProperties:
        rows = context.sample(_MOST_IMAGES)
        values = file_properties(context.rows.inputs.take(rows))
        surveyed_tests = Survey(context, _MOST_IMAGES).surveyed_tests(
            lambda rows: file_properties(rows.inputs)
        )
        candidates = [
            Candidate(
                "file",
                name,
                values[name],
                (),
                "shortcut",
                surveyed_tests=surveyed_tests.get(name, ()),
            )
            for name in _EDITS
        ]
        found = screen(context, candidates, rows)
        context.need_more_rows(f"the images' {e.candidate.what}" for e in found if _is_open(e))
        context.tested.append(f"the image files' {listing(_EDITS, len(_EDITS))}")
        # What the user named is the attribute check's to report.
        named = {name.lower() for name in context.rows.attributes}
        raised = [e for e in found if _is_raised(e) and f"file:{e.candidate.what}" not in named]
        # Where the model was not shown to lean, the effect is noise, and must not set the order.
        raised.sort(key=lambda e: (not e.is_lead, -(e.strength if e.is_lead else e.separation)))
        raised = [e for at, e in enumerate(raised) if not _is_side_effect(e, raised[:at])]
        return FileProperties(
            [FileProperty(e.candidate.what, e.outcome, e.separation, e.sentences()) for e in found],
            leads=[_lead(context, same) for same in alike(raised)],
        )


def _is_raised(evidence: Evidence) -> bool:
    return evidence.is_telling or (evidence.is_lead and evidence.candidate.what not in _OF_CONTENT)


def _is_open(evidence: Evidence) -> bool:
    return evidence.undecided and (
        evidence.is_telling or evidence.candidate.what not in _OF_CONTENT
    )


def _is_side_effect(evidence: Evidence, stronger: list[Evidence]) -> bool:
    """A black border also darkens a picture, and heavy compression blurs it."""
    unlike = [other for other in stronger if not other.association.is_like(evidence.association)]
    return evidence.candidate.what in _OF_CONTENT and any(map(evidence.is_explained_by, unlike))


def _lead(context: Context, same: list[Evidence]) -> Lead:
    names = [evidence.candidate.what for evidence in same]
    first, nouns = same[0], [_NOUNS.get(name, FILE_PROPERTIES[name].noun) for name in names]
    what = f"the images' {' and '.join(nouns)}"
    balance = Recipe.of(attribute=f"file:{names[0]}")
    edit = Recipe.of(ignore=[_EDITS[name] for name in names])
    # Balancing needs rows that disagree; edits make their own.
    remedies = [edit] if first.outcome == "inseparable" else [balance, edit | balance, edit]
    lead = replace(
        first.lead(),
        what=what,
        evidence=first.sentences(f"The {nouns[0]}", FILE_PROPERTIES[names[0]].unit),
        remedies=remedies,
        pictures=pictures(context, first),
    )
    if first.is_lead and names != ["brightness"]:
        return lead
    caveat = "If that comes from how the images were taken or saved, it is a shortcut."
    return replace(lead, level="suspect", caveat=caveat)
