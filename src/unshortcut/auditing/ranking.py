"""The leads of all three measures in order, with one finding for each cause."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.auditing.findings import LEAKS, Lead
from unshortcut.hints.edits.registry import is_matched
from unshortcut.utils.errors import listing

_SAME_ROWS = 1 / 3  # the correlation between two leads' disagreeing rows that makes them one
# Of leads with one cause, the kind that comes first here names it best.
_PLAINEST = (*LEAKS, "attribute", "file", "dicom", "missing", "column", "term", "words", "mark")
_OF_THE_FILES = ("file", "dicom", "edge", "look")


def precedence(lead: Lead) -> tuple[bool, bool, float]:
    return lead.level != "shortcut", lead.kind != "leak", -lead.strength


def ranked(leads: Sequence[Lead]) -> list[Lead]:
    causes: list[list[Lead]] = []
    for lead in sorted(sorted(leads, key=precedence), key=_vagueness):
        if same := next((leads for leads in causes if _are_one(leads[0], lead)), None):
            same.append(lead)
        else:
            causes.append([lead])
    return sorted((_joined(*leads) for leads in causes), key=precedence)


def of_their_model(leads: Sequence[Lead]) -> list[Lead]:
    """A shortcut of the data is none of a model that does as well without it."""
    caveat = "That is a shortcut in these data, but your model was not shown to use it."

    def judged(lead: Lead) -> Lead:
        is_testable = lead.kind in LEAKS or not lead.inseparable
        if lead.level == "shortcut" and lead.unproven and is_testable:
            return replace(
                lead,
                level="suspect",
                caveat=caveat,
                remedies=[*filter(is_matched, lead.remedies)][:1],
                to_settle="",
            )
        return lead

    return sorted(map(judged, leads), key=precedence)


def _vagueness(lead: Lead) -> tuple[bool, int]:
    place = _PLAINEST.index(lead.kind) if lead.kind in _PLAINEST else len(_PLAINEST)
    return lead.level != "shortcut", place


def _are_one(first: Lead, second: Lead) -> bool:
    kinds = {first.kind, second.kind}
    if {*first.columns} & {*second.columns}:
        return True
    if first.level == "shortcut" and (kinds <= {*_OF_THE_FILES} or kinds == {"term", "swap"}):
        return True
    if first.against is None or second.against is None or "column" in kinds:
        return False
    varies = first.against.std() > 0 and second.against.std() > 0
    return bool(varies and np.corrcoef(first.against, second.against)[0, 1] > _SAME_ROWS)


def _joined(first: Lead, *others: Lead) -> Lead:
    names = [each.what for each in others if not {*each.columns} & {*first.columns}]
    remedies = list(first.remedies)
    for each in () if first.kind in _OF_THE_FILES else others:
        remedies += [new for new in each.remedies if new not in remedies and not each.looks_real]
    return replace(
        first,
        evidence=first.evidence + f" The same cause shows in {listing(names)}." * bool(names),
        strength=max(each.strength for each in (first, *others)),
        remedies=remedies,
    )
