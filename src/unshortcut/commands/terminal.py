"""How every command prints, and how it ends."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

from unshortcut.utils.cluster import is_main_process
from unshortcut.utils.errors import UnshortcutError, UnshortcutWarning, printable


class _Printer(logging.Handler):
    """Unlike logging's own handler, it lets a failure to write stop the command."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        write(record.getMessage() + "\n", self.stream)


@contextmanager
def reporting(*, stdout_is_data: bool) -> Iterator[None]:
    """Show what a command says and warns of, and end a user's mistake with exit code 2."""
    log, shown = logging.getLogger("unshortcut"), set()
    handler = _Printer(sys.stderr if stdout_is_data else sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    log.propagate = False
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a label may not fit a legacy console's encoding
            is_file = stdout_is_data and stream is sys.stdout and not stream.isatty()
            stream.reconfigure(encoding="utf-8" if is_file else None, errors="backslashreplace")

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown and log.isEnabledFor(logging.INFO):
            shown.add(str(message))
            write(printable(f"Warning: {message}\n"), sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UnshortcutWarning)
            warnings.showwarning = show
            yield
    except UnshortcutError as error:
        _fail(str(error), 2)
    except MemoryError:
        _fail("The memory ran out. Use fewer rows or features, or a larger machine.", 2)
    except KeyboardInterrupt:
        _fail("Interrupted. Earlier files are intact, and a rerun resumes from finished work.", 130)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def _fail(message: str, code: int) -> NoReturn:
    with suppress(OSError):
        print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(code)


def write(text: str, stream: TextIO | None = None) -> None:
    """Write to stdout at once, so that a full disk is noticed while it can still be reported."""
    stream = stream or sys.stdout
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Python would otherwise try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has had enough
            raise SystemExit(141) from error
        _fail(f"Cannot write the output: {error.strerror}. Free some space, or redirect it.", 2)


def show(text: object) -> None:
    write(printable(f"\n{text}\n"))


def show_json(content: Any) -> None:
    write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def show_result(result: Any, written: Any, as_json: bool) -> None:
    """The result as JSON, or else as text with the names of any files that were written."""
    written = ", ".join(written) if isinstance(written, list) else written
    if as_json:
        show_json(result)
    else:
        show(f"{result}\n\nWrote {written}." if written else result)
