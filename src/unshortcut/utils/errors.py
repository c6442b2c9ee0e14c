"""How the package tells a user about a mistake or a doubt."""

import difflib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

# Control characters but tab and newline, and those that reverse the direction of writing.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with anything that a terminal would obey spelt out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class UnshortcutError(ValueError):
    """A problem that the user can fix. The message gives the cause, the place and the fix."""

    def __str__(self) -> str:
        return printable(super().__str__())


class UnshortcutWarning(UserWarning):
    """The work went on, but the result may not mean what the user expects."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = str(Path(__file__).parents[1])
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), UnshortcutWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_patiently(module)
    except ImportError as error:
        raise UnshortcutError(
            f"This needs {module}, which could not be imported ({error}). "
            f'Install it from your clone of unshortcut with: pip install ".[{extra}]"'
        ) from error


def import_patiently(module: str) -> ModuleType:
    """Import a library whose OpenMP threads, as in torch and LightGBM, must sleep while they wait.

    Spinning threads take ten times as long on a busy machine. OpenMP reads its policy once, when
    it loads, so the environment is put back afterwards.
    """
    if module in sys.modules or "OMP_WAIT_POLICY" in os.environ:
        return import_module(module)
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        return import_module(module)
    finally:
        os.environ.pop("OMP_WAIT_POLICY", None)


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence with the known names nearest to a misspelt one; else `otherwise`, or all."""
    by_folded = {str(item).casefold(): str(item) for item in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(by_folded[item]) for item in close)}?"
    return f"Choose from: {listing(by_folded.values(), 30)}." if otherwise is None else otherwise


def check_choice(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UnshortcutError(f"Unknown {what} {value!r}. {suggestion(value, choices)}")
