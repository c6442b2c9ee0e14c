"""Going through growing samples until one decides every finding."""

import warnings
from collections.abc import Iterable
from typing import Any

from unshortcut.auditing.check import Check, Context, UndecidedError
from unshortcut.auditing.checks.attributes import AttributeCheck
from unshortcut.auditing.checks.dicom_tags import DicomCheck
from unshortcut.auditing.checks.files import FileCheck
from unshortcut.auditing.checks.terms import TermCheck
from unshortcut.auditing.checks.words import WordCheck
from unshortcut.auditing.judged import beats_guessing
from unshortcut.utils.errors import UnshortcutWarning
from unshortcut.utils.messages import say

# The cheapest first.
_DECIDING: tuple[type[Check[Any]], ...] = (
    DicomCheck,
    FileCheck,
    AttributeCheck,
    TermCheck,
    WordCheck,
)


def first_that_decides(contexts: Iterable[Context]) -> Context:
    """The first context in which no check needs more rows, or else the last."""
    for context in contexts:
        if context.drawn.stage.is_last:
            return context
        try:
            _decide(context)
            return context
        except UndecidedError as undecided:
            say(f"{len(context.rows):,} rows leave {undecided} undecided, so it looks at more.")
    raise AssertionError("the last look must say that it is")


def _decide(context: Context) -> None:
    if context.audits_plain and not beats_guessing(context):
        raise UndecidedError("whether the label can be learnt")
    with warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        for check in _DECIDING:
            context.finding(check)
