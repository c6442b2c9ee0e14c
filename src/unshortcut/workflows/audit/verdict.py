"""The audit's conclusion, and the command to run next."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from unshortcut.data import Roles
from unshortcut.report.text import percent
from unshortcut.workflows.audit.case import Lead


def conclude(leads: list[Lead], share_flagged: float, command: list[str]) -> dict[str, Any]:
    """`command` is the fit that repeats what the user gave the audit."""
    shown = [lead for lead in leads if lead.level == "shortcut"]
    acted_on = shown or leads[:1]
    if shown:
        names = " and on ".join(dict.fromkeys(lead.what for lead in shown))
        verdict = f"Shortcut found: the plain model leans on {names}."
    elif leads:
        verdict = f"The strongest feature is {leads[0].what}. {leads[0].caveat}"
    else:
        verdict = (
            "No shortcut was found. The strongest feature may well be the real one; "
            f"{percent(share_flagged)} of training rows contradict it, and the page shows them. If "
            "they share "
            "something that should not matter, add --method fsr."
        )
    return {
        "shortcut_found": bool(shown),
        "verdict": verdict,
        "command": shlex.join(_with_flags(command, [lead.flags for lead in acted_on])),
        "leads": [
            asdict(lead) for lead in (*shown, *(lead for lead in leads if lead not in shown))
        ],
    }


def _with_flags(command: list[str], flags: Sequence[tuple[str, ...]]) -> list[str]:
    edits = [value for name, value in filter(None, flags) if name == "--ignore"]
    given = set(pairwise(command))
    others = [
        part
        for flag in dict.fromkeys(flags)
        if flag and flag[0] != "--ignore" and flag not in given
        for part in flag
    ]
    if "--method" in others:  # FSR stands alone: the pairs that were tested showed nothing
        edits = []
    return [
        *command,
        *others,
        *(["--ignore", ",".join(edits)] if edits else []),
        "-o",
        "robust.model",
    ]


def fit_command(data: Any, roles: Roles, flags: dict[str, Any]) -> list[str]:
    def text(value: Any, placeholder: str) -> str:
        return os.fspath(value) if isinstance(value, str | os.PathLike) else placeholder

    command = ["unshortcut", "fit", text(data, "DATA")]
    for name, value in (asdict(roles) | flags).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            command.append(flag)
        elif isinstance(value, int) and value:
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
