"""The audit's conclusion, and the command to run next."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from unshortcut._text import percent
from unshortcut.auditing.case import Lead
from unshortcut.specs import Roles


def conclude(leads: list[Lead], findings: dict[str, Any], command: list[str]) -> dict[str, Any]:
    """`command` is the fit that repeats what the user gave the audit."""
    shown = [lead for lead in leads if lead.level == "shortcut"]
    if shown:
        names = " and on ".join(dict.fromkeys(lead.what for lead in shown))
        verdict = f"Shortcut found: the plain model leans on {names}."
    elif leads:
        verdict = f"The strongest feature is {leads[0].what}. {leads[0].caveat}"
    else:
        verdict = f"No shortcut was found. {_without_leads(findings)}"
    return {
        "shortcut_found": bool(shown),
        "verdict": verdict,
        "command": shlex.join(_with_flags(command, [lead.flags for lead in shown or leads[:1]])),
        "leads": [asdict(lead) for lead in (*shown, *(one for one in leads if one not in shown))],
    }


def _without_leads(findings: dict[str, Any]) -> str:
    if not findings["beats_guessing"]:
        return (
            "But the plain model does no better than guessing, so it has learnt nothing to audit."
        )
    candidates = [a["attribute"] for a in findings["attributes"] if not a["named"]]
    step = (
        f"--attribute if it is a column, such as {candidates[0]}, and else " if candidates else ""
    )
    share = percent(findings["strongest_feature"]["share_flagged"])
    return (
        f"The strongest feature may well be the real one; {share} of training rows contradict it, "
        "and the page shows them. If they share something that should not matter, add "
        f"{step}--method fsr."
    )


def _with_flags(command: list[str], flags: Sequence[tuple[str, ...]]) -> list[str]:
    given = set(pairwise(command))
    wanted = [flag for flag in dict.fromkeys(flags) if flag and flag not in given]
    edits = ",".join(value for name, value in wanted if name == "--ignore")
    others = [part for flag in wanted if flag[0] != "--ignore" for part in flag]
    if any(flag[:1] == ("--attribute",) for flag in flags):
        command = [part for part in command if part != "--no-attribute"]
    return [*command, *others, *(["--ignore", edits] if edits else []), "-o", "robust.model"]


def fit_command(data: Any, roles: Roles, flags: dict[str, Any]) -> list[str]:
    def text(value: Any, placeholder: str) -> str:
        return os.fspath(value) if isinstance(value, str | os.PathLike) else placeholder

    command = ["unshortcut", "fit", text(data, "DATA")]
    for name, value in (asdict(roles) | flags).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            command.append(flag)
        elif isinstance(value, int | float) and value:
            command += [flag, str(value)]
        elif name not in ("task", "swap") and isinstance(value, tuple | list):
            command += [part for item in value for part in (flag, text(item, name.upper()))]
        elif (
            name != "task"
            and value is not None
            and not isinstance(value, int)
            and not callable(value)
        ):
            command += [flag, text(value, name.upper())]
    return command
