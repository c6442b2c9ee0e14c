"""unshortcut demo"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def demo(
    output: Annotated[
        str | None, option("--output", "HTML", "Also write the audit page.", "-o")
    ] = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Plant a shortcut in small digits and remove it three ways. No download, no torch."""
    with common.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import demo as workflow

        common.print_result(workflow.demo(output=output, seed=seed), as_json)
