"""unshortcut demo"""

from typing import Annotated

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    Json,
    Seed,
    keywords,
    option,
)


def demo(
    output: Annotated[
        str | None, option("--output", "HTML", "Also write the audit page.", "-o")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Plant a shortcut in small digits and remove it three ways. No download, no torch."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import demo as workflow

        result = workflow.demo(**keywords(arguments))
        terminal.show_result(result, as_json)
