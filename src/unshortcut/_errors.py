"""How the package tells a user about a mistake or a doubt."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType


class UnshortcutError(ValueError):
    """A problem that the user can fix. The message gives the cause, the place and the fix."""


class UnshortcutWarning(UserWarning):
    """The work went on, but the result may not mean what the user expects."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = str(Path(__file__).parent)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UnshortcutWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnshortcutError(
            f"This needs {module}, which could not be imported ({error}). "
            f'Install it with: pip install "unshortcut[{extra}]" '
            f'(in a clone: pip install ".[{extra}]")'
        ) from error


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a misspelt one, or else all of them."""
    by_folded = {str(item).casefold(): str(item) for item in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(by_folded[item]) for item in close)}?"
    return f"Choose from: {listing(by_folded.values(), 30)}."


def check_choice(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UnshortcutError(f"Unknown {what} {value!r}. {suggestion(value, choices)}")
