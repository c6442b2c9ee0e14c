"""The audit's conclusion, and the command to run next."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from unshortcut._text import percent
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.attributes import AttributeCheck
from unshortcut.auditing.checks.strongest import StrongestFeatureCheck
from unshortcut.auditing.finding import Finding, Lead


@dataclass(frozen=True)
class Verdict:
    shortcut_found: bool
    verdict: str
    command: str
    leads: list[Lead]  # shortcuts, then suspects


def conclude(context: Context, findings: Sequence[Finding], command: list[str]) -> Verdict:
    """`command` is the fit that repeats what the user gave the audit, as `fit_command` makes it."""
    in_order = sorted(findings, key=lambda finding: not finding.leads_come_first)
    leads = [lead for finding in in_order for lead in finding.leads]
    leads.sort(key=lambda lead: (lead.level != "shortcut", -lead.strength))
    leads = [replace(a, command=shlex.join(_with_remedies(command, [a.flags]))) for a in leads]
    shortcuts = [lead for lead in leads if lead.level == "shortcut"]
    if shortcuts:
        names = " and on ".join(dict.fromkeys(lead.what for lead in shortcuts))
        verdict = f"Shortcut found: the plain model leans on {names}."
    elif leads:
        verdict = f"The strongest feature is {leads[0].what}. {leads[0].caveat}"
    else:
        verdict = f"No shortcut was found. {_advice_without_leads(context)}"
    advised = _with_remedies(command, [lead.flags for lead in shortcuts or leads[:1]])
    return Verdict(bool(shortcuts), verdict, shlex.join(advised), leads)


def _advice_without_leads(context: Context) -> str:
    if not context.plain.beats_guessing():
        return (
            "But the plain model does no better than guessing, so it has learnt nothing to audit."
        )
    attributes, strongest = context.finding(AttributeCheck), context.finding(StrongestFeatureCheck)
    assert attributes and strongest
    remedy = "--method fsr"
    if attributes.candidates:
        column = attributes.candidates[0]
        remedy = f"--attribute if it is a column, such as {column}, and else {remedy}"
    return (
        f"The strongest feature may well be the real one; {percent(strongest.share_flagged)} of "
        "training rows contradict it, and the page shows them. If they share something that "
        f"should not matter, add {remedy}."
    )


def _with_remedies(command: list[str], flags: Sequence[tuple[str, ...]]) -> list[str]:
    given = set(pairwise(command))
    wanted = [flag for flag in dict.fromkeys(flags) if flag and flag not in given]
    edits = ",".join(flag[1] for flag in wanted if flag[0] == "--ignore")
    others = [part for flag in wanted if flag[0] != "--ignore" for part in flag]
    if any(flag[:1] == ("--attribute",) for flag in flags):
        command = [part for part in command if part != "--no-attribute"]
    return [*command, *others, *(["--ignore", edits] if edits else []), "-o", "robust.model"]


def fit_command(data: Any, keywords: Mapping[str, object]) -> list[str]:
    """The words of `unshortcut fit` with these keywords as flags. A list repeats its flag."""
    command = ["unshortcut", "fit", _word(data, "DATA")]
    for name, value in keywords.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            command.append(flag)
        elif not (value is None or value is False or callable(value)):
            items = value if isinstance(value, tuple | list) else [value]
            command += [word for item in items for word in (flag, _word(item, name.upper()))]
    return command


def _word(value: Any, placeholder: str) -> str:
    """What only Python can hold, such as a data frame, becomes a placeholder for its file."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float) else placeholder
