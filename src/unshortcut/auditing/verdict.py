"""The audit's conclusion, and the command to run next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unshortcut.auditing.advice import Adviser
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.strongest import StrongestFeatureCheck
from unshortcut.auditing.command import AdvisedFit, typed_flags
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Lead
from unshortcut.auditing.judged import beats_guessing
from unshortcut.core.flags import changed_flags
from unshortcut.core.recipe import MethodSpec, Recipe
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import percent

_MOST_TRIED = 4


@dataclass(frozen=True)
class Verdict:
    shortcut_found: bool
    verdict: str  # the headline and the detail
    command: str
    command_note: str  # what the command is for, and then the remarks
    leads: list[Lead]  # shortcuts, then suspects; within each, the strongest first
    headline: str = field(metadata=NOT_IN_JSON)
    detail: str = field(metadata=NOT_IN_JSON)
    cause: str = field(metadata=NOT_IN_JSON)  # completes "Shortcut found: ", if one was
    remarks: str = field(metadata=NOT_IN_JSON)  # such as what any placeholders stand for
    is_repair: bool = field(metadata=NOT_IN_JSON)


def conclude(context: Context, findings: Sequence[Finding], plain_fit: AdvisedFit) -> Verdict:
    model = None if context.audits_plain else context.request.model
    doubt, fit = (model.doubt, plain_fit.for_model(model)) if model else ("", plain_fit)
    # A model that is misread leans on nonsense.
    found = [] if doubt else [lead for finding in findings for lead in finding.leads]
    found.sort(key=precedence)
    found = list({lead.what: lead for lead in reversed(found)}.values())[::-1]
    adviser = Adviser(context, fit)
    leads = [_advised(lead, adviser, at < _MOST_TRIED) for at, lead in enumerate(found)]
    shortcuts = [lead for lead in leads if lead.level == "shortcut"]
    advisable = [lead for lead in shortcuts if lead.command]
    advisable = advisable if shortcuts else [lead for lead in leads if lead.command][:1]
    remedy = _together(advisable[:_MOST_TRIED], adviser)
    if not (advisable or context.rows.attributes or context.request.has_pairs):
        fit = plain_fit
    cause = _cause(context, shortcuts) if shortcuts else ""
    if doubt:
        headline, detail = "Your model may have been read wrongly.", doubt
    else:
        headline, detail = (f"Shortcut found: {cause}", "") if cause else _headline(context, leads)
    return Verdict(
        bool(shortcuts),
        f"{headline} {detail}".strip(),
        fit.line(remedy),
        f"{_purpose(context, advisable, fit)} {fit.note}".strip(),
        leads,
        *(headline, detail, cause, fit.note, fit.repairs is not None),
    )


def precedence(lead: Lead) -> tuple[bool, bool, float]:
    return lead.level != "shortcut", lead.kind != "leak", -lead.strength


def _advised(lead: Lead, adviser: Adviser, is_tried: bool) -> Lead:
    """With the one remedy that is advised, if there is any."""
    has_remedy = any(map(changed_flags, lead.remedies))
    if not (has_remedy or adviser.context.request.has_pairs or lead.kind == "attribute"):
        return replace(lead, advice="No flag of fit can remove it.")
    first = next(iter(lead.remedies), Recipe())
    remedy, advice = adviser.advise(lead) if is_tried else (first, "This was not tried.")
    if remedy is None:
        return replace(lead, remedies=(), advice=advice)
    command = adviser.advised.line(remedy)
    return replace(
        lead, remedies=[remedy], flags=typed_flags(remedy), command=command, advice=advice
    )


def _together(leads: Sequence[Lead], adviser: Adviser) -> Recipe:
    """The first lead's remedy, with each further one that does no harm beside it."""
    remedy = leads[0].remedies[0] if leads else Recipe()
    for count, lead in enumerate(leads[1:], 2):
        both = remedy | lead.remedies[0]
        swaps_clash = remedy.pairing.swap not in (None, both.pairing.swap)
        clashes = swaps_clash or both.learning != MethodSpec()
        if not clashes and not any(adviser.harms(each, both) for each in leads[:count]):
            remedy = both
    return remedy


def _cause(context: Context, shortcuts: Sequence[Lead]) -> str:
    if shortcuts[0].kind == "leak":
        return f"the label leaks through {shortcuts[0].what}."
    if shown := [lead.what for lead in shortcuts if not lead.inseparable]:
        return f"{context.audited_name} leans on {' and on '.join(shown[:3])}."
    return f"the label can be read from {shortcuts[0].what}."


def _headline(context: Context, leads: Sequence[Lead]) -> tuple[str, str]:
    """Where no shortcut was found: a sentence, and what follows it."""
    if leads and leads[0].unproven:
        return f"The label goes closely with {leads[0].what}.", "Leaning on it was not shown."
    if leads:
        return f"The strongest feature is {leads[0].what}.", leads[0].caveat
    return "No shortcut was found among the things tested.", _advice_without_leads(context)


def _purpose(context: Context, advised: Sequence[Lead], fit: AdvisedFit) -> str:
    if advised and advised[0].level == "shortcut":
        return "This repairs yours." if fit.repairs else "This fits a model without it."
    if advised:
        return "Run this only if you decide that it should not matter."
    if context.rows.attributes or context.request.has_pairs:
        return "The audit adds nothing: this uses only what you named."
    return "This is a plain fit, with no repair."


def _advice_without_leads(context: Context) -> str:
    if not beats_guessing(context):
        name = context.audited_name
        return f"But {name} does no better than guessing, so it has learnt nothing to audit."
    untested = listing(each.what[:1].lower() + each.what[1:] for each in context.not_tested)
    advice = f"Not tested: {untested}. " if context.not_tested else ""
    if strongest := context.finding(StrongestFeatureCheck):
        advice += (
            f"The page shows the {percent(strongest.share_flagged)} of training rows that "
            "contradict the strongest feature; see whether they have something in common. "
        )
    return f"{advice}If you suspect something, name it with --attribute."
