"""The `unshortcut fit` or `unshortcut repair` line that the audit advises."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from unshortcut.auditing.finding import Flags, flag_pairs
from unshortcut.auditing.user_model import UserModel
from unshortcut.specs import EncoderSpec


@dataclass(frozen=True)
class FitCommand:
    """A fit that repeats what the user gave the audit, to which remedies are added."""

    data: Any
    keywords: Mapping[str, Any]  # a list repeats its flag
    output: str = "robust.model"
    repairs: Any = None  # the user's model, if this is a repair of it
    remark: str = ""

    def for_model(self, model: UserModel) -> "FitCommand":
        """The repair of this model, if it has one."""
        if (repair := model.repair) is None:
            return replace(self, remark=model.why_no_repair)
        fit_only = {"task", "holdout", *(each.name for each in fields(EncoderSpec))}
        shared = {name: value for name, value in self.keywords.items() if name not in fit_only}
        return FitCommand(self.data, {**shared, **repair.keywords}, repair.output, repair.source)

    @property
    def name(self) -> str:
        return "fit" if self.repairs is None else "repair"

    def line(self, remedy: Flags = ()) -> str:
        given = [(flag, _word(value, flag)) for flag, value in self._flags()]
        added = [pair for pair in dict.fromkeys(flag_pairs(remedy)) if pair not in given]
        replaced = {"--swap": "--swap", "--attribute": "--no-attribute"}
        obsolete = {replaced.get(flag) for flag, _ in added}
        edits = [name for flag, names in added if flag == "--ignore" for name in names.split(",")]
        flags = [pair for pair in given if pair[0] not in obsolete]
        flags += [pair for pair in added if pair[0] != "--ignore"]
        flags += [("--ignore", ",".join(dict.fromkeys(edits)))] * bool(edits)
        paths = (str(_word(value, name)) for name, value in self._arguments())
        words = ["unshortcut", self.name]
        words += [os.curdir + os.sep + path if path[:1] == "-" else path for path in paths]
        words += [word for pair in flags for word in pair if word is not None]
        join = _windows_join if os.name == "nt" else shlex.join
        return join([*words, "-o", self.output])

    @property
    def note(self) -> str:
        """What its placeholders stand for, if it has any."""
        values = [*self._arguments(), *self._flags()]
        words = [_placeholder(flag) for flag, value in values if not _has_a_word(value)]
        if not words:
            return self.remark
        return (
            f"{', '.join(dict.fromkeys(words))}: a command line cannot hold what you passed in "
            f"Python. Call unshortcut.{self.name} with the same objects, and these flags as "
            f"keywords. {self.remark}"
        ).strip()

    def _arguments(self) -> list[tuple[str, Any]]:
        return [("--model", self.repairs)] * (self.repairs is not None) + [("--data", self.data)]

    def _flags(self) -> list[tuple[str, Any]]:
        return [
            (f"--{name.replace('_', '-')}", item)
            for name, value in self.keywords.items()
            if value is not None and value is not False
            for item in (value if isinstance(value, tuple | list) else [value])
        ]


def _windows_join(words: list[str]) -> str:
    """Quoted so that cmd.exe and PowerShell pass each word on whole."""
    # list2cmdline quotes a word that starts with a space, and escapes quotes and backslashes.
    return " ".join(
        word
        if re.fullmatch(r"[\w.:/\\=+-]+", word)
        else '"' + subprocess.list2cmdline([f" {word}"])[2:]
        for word in words
    )


def _has_a_word(value: Any) -> bool:
    is_function = hasattr(value, "function")  # an attribute's name carries its function
    return isinstance(value, str | os.PathLike | int | float) and not is_function


def _placeholder(flag: str) -> str:
    return flag[2:].upper()


def _word(value: Any, flag: str) -> str | None:
    if value is True:
        return None
    if not _has_a_word(value):
        return _placeholder(flag)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
