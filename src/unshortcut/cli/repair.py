"""unshortcut repair"""

from typing import Annotated, Any

import typer

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    ContactSheet,
    Data,
    Json,
    NoAttribute,
    Positive,
    Seed,
    Threshold,
    flags_of,
    keywords,
    option,
)
from unshortcut.external.spec import NOT_FOR_REPAIR, ExternalSpec
from unshortcut.specs import Hardware, MethodSpec, PairSpec, Roles, SplitSpec


@flags_of(
    ExternalSpec, Roles, PairSpec, MethodSpec, SplitSpec, Hardware,
    without=(*NOT_FOR_REPAIR, "transform"),
)  # fmt: skip
def repair(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="An ONNX file, torch weights, or a Hugging Face or timm folder or name.",
        ),
    ],
    data: Data,
    output: Annotated[
        str, option("--output", "OUT", "The repaired model to write, in the same format.", "-o")
    ],
    report: Annotated[
        str | None, option("--report", "PAGE", "Write the before-and-after report (.html).")
    ] = None,
    no_excerpts: Annotated[
        bool, option("--no-excerpts", None, "Keep the rows' texts and cells out of the page.")
    ] = False,
    no_attribute: NoAttribute = False,
    contact_sheet: ContactSheet = None,
    positive: Positive = None,
    threshold: Threshold = None,
    seed: Seed = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Refit the last layer of your own model so that it avoids a shortcut."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import repair as workflow

        terminal.show_result(workflow.repair(**keywords(arguments)), as_json, output)
