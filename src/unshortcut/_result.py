"""What a command returns to Python, and how it tells the user what it understood."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from unshortcut._errors import UnshortcutWarning, printable
from unshortcut._json import to_json

_LOG = logging.getLogger("unshortcut")
_QUIET = ContextVar("quiet", default=False)


class Result(dict[str, Any]):
    """The dict that `--json` prints. Its keys are attributes too, and it prints as the command."""

    def __init__(self, content: dict[str, Any], render: Callable[[dict[str, Any]], str]) -> None:
        super().__init__(to_json(content))
        self._render = render

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def __str__(self) -> str:
        return printable(self._render(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def say(*lines: str) -> None:
    """The command line shows these at once; Python logs them to "unshortcut" as INFO."""
    for line in () if _QUIET.get() else lines:
        _LOG.info("%s", printable(line))


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the steps inside one command from each saying what they read."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


@contextmanager
def silently() -> Iterator[None]:
    """The same, and without their warnings: for work that is done again aloud."""
    with quietly(), warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        yield
