"""Telling the user what a command understood, and how far it has got."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from unshortcut.utils.errors import UnshortcutWarning, printable

_LOG = logging.getLogger("unshortcut")
_QUIET = ContextVar("quiet", default=False)
_SECONDS_BETWEEN_LOG_LINES = 15
_HIDDEN: ContextVar[dict[str, int] | None] = ContextVar("hidden", default=None)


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
    """As `quietly`, and without their warnings."""
    with quietly(), warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        yield


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(steps)`. A terminal gets a bar, and a log gets an occasional line."""
    if not sys.stderr.isatty():
        yield _line_printer(description, total)
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


def _line_printer(description: str, total: int) -> Callable[[int], None]:
    start = last_line = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        now = time.monotonic()
        if done and now - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            print(f"{description}: {done:,}/{total:,}, {left} left", file=sys.stderr, flush=True)

    return advance


@contextmanager
def hiding_excerpts(hides: bool) -> Iterator[None]:
    """For --no-excerpts: within it, `quoted` gives no cell or phrase away."""
    token = _HIDDEN.set({} if hides else None)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


def quoted(text: str) -> str:
    """A cell or a phrase of the data, as a report may show it. Equal ones get the same stand-in."""
    hidden = _HIDDEN.get()
    return text if hidden is None else f"hidden {hidden.setdefault(text, len(hidden) + 1)}"
