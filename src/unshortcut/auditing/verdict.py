"""The audit's conclusion, and the command to run next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from unshortcut._errors import listing
from unshortcut._text import percent
from unshortcut.auditing.advice import Adviser
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.strongest import StrongestFeatureCheck
from unshortcut.auditing.command import FitCommand
from unshortcut.auditing.finding import Finding, Flags, Lead, flag_values
from unshortcut.auditing.judged import beats_guessing
from unshortcut.auditing.user_model import UserModel

_MOST_TRIED = 4


@dataclass(frozen=True)
class Verdict:
    shortcut_found: bool
    verdict: str
    command: str
    command_note: str  # what the command is, and what any placeholders in it stand for
    leads: list[Lead]  # shortcuts, then suspects; within each, the strongest first


def conclude(context: Context, findings: Sequence[Finding], command: FitCommand) -> Verdict:
    found = [lead for finding in findings for lead in finding.leads]
    if isinstance(context.subject, UserModel) and context.subject.doubt:
        found = []  # a model that is misread leans on nonsense
    found.sort(key=lambda lead: (lead.level != "shortcut", lead.kind != "leak", -lead.strength))
    found = list({lead.what: lead for lead in reversed(found)}.values())[::-1]
    adviser, unrepaired = Adviser(context), command
    if isinstance(context.subject, UserModel):
        command = command.for_model(context.subject)
    leads = [_advised(lead, adviser, command, at < _MOST_TRIED) for at, lead in enumerate(found)]
    shortcuts = [lead for lead in leads if lead.level == "shortcut"]
    advisable = [lead for lead in shortcuts if lead.command]
    advisable = advisable if shortcuts else [lead for lead in leads if lead.command][:1]
    flags = _together(advisable[:_MOST_TRIED], adviser)
    if not (advisable or context.rows.attributes or context.request.has_pairs):
        command = unrepaired
    sentence = _sentence(context, shortcuts, leads)
    note = f"{_purpose(context, advisable, command)} {command.note}".strip()
    return Verdict(bool(shortcuts), sentence, command.line(flags), note, leads)


def _advised(lead: Lead, adviser: Adviser, command: FitCommand, is_tried: bool) -> Lead:
    if not (lead.flags or adviser.context.request.has_pairs or lead.kind == "attribute"):
        return replace(lead, advice="No flag of fit can remove it.")
    if not is_tried:
        return replace(lead, command=command.line(lead.flags), advice="This was not tried.")
    flags, advice = adviser.advise(lead)
    if flags is None:
        return replace(lead, flags=(), advice=advice)
    return replace(lead, flags=flags, command=command.line(flags), advice=advice)


def _together(leads: Sequence[Lead], adviser: Adviser) -> Flags:
    """The first lead's remedy, with each further one that does no harm beside it."""
    flags = leads[0].flags if leads else ()
    for count, lead in enumerate(leads[1:], 2):
        both = flags + lead.flags
        clashes = len({*flag_values(both, "--swap")}) > 1 or flag_values(both, "--method")
        if not clashes and not any(adviser.harms(each, both) for each in leads[:count]):
            flags = both
    return flags


def _purpose(context: Context, advised: Sequence[Lead], command: FitCommand) -> str:
    if advised and advised[0].level == "shortcut":
        return "This fits a model without it." if command.name == "fit" else "This repairs yours."
    if advised:
        return "Run this only if you decide that it should not matter."
    if context.rows.attributes or context.request.has_pairs:
        return "The audit adds nothing: this uses only what you named."
    return "This is a plain fit, with no repair."


def _sentence(context: Context, shortcuts: Sequence[Lead], leads: Sequence[Lead]) -> str:
    if isinstance(context.subject, UserModel) and context.subject.doubt:
        return f"Your model may have been read wrongly. {context.subject.doubt}"
    if shortcuts and shortcuts[0].kind == "leak":
        return f"Shortcut found: the label leaks through {shortcuts[0].what}."
    if shown := [lead.what for lead in shortcuts if not lead.inseparable]:
        return f"Shortcut found: {context.subject_name} leans on {' and on '.join(shown[:3])}."
    if shortcuts:
        return f"Shortcut found: the label can be read from {shortcuts[0].what}."
    if leads and leads[0].unproven:
        return f"The label goes closely with {leads[0].what}. Leaning on it was not shown."
    if leads:
        return f"The strongest feature is {leads[0].what}. {leads[0].caveat}"
    return f"No shortcut was found among the things tested. {_advice_without_leads(context)}"


def _advice_without_leads(context: Context) -> str:
    if not beats_guessing(context):
        name = context.subject_name
        return f"But {name} does no better than guessing, so it has learnt nothing to audit."
    untested = listing(each.what[:1].lower() + each.what[1:] for each in context.not_tested)
    advice = f"Not tested: {untested}. " if context.not_tested else ""
    if strongest := context.finding(StrongestFeatureCheck):
        advice += (
            f"The page shows the {percent(strongest.share_flagged)} of training rows that "
            "contradict the strongest feature; see whether they have something in common. "
        )
    return f"{advice}If you suspect something, name it with --attribute."
