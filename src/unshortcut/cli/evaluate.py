"""unshortcut evaluate"""

from typing import Annotated, Any

import typer

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    IdleSeed,
    Json,
    MovedEncoder,
    Positive,
    flags_of,
    keywords,
    option,
)
from unshortcut.external.spec import ExternalSpec
from unshortcut.specs import (
    Hardware,
    Roles,
)


@flags_of(ExternalSpec, Roles, Hardware, without=("ray", "transform"))
def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A file of fit's, or your own model. With --predictions, it may be left out.",
        ),
    ],
    data: Annotated[str | None, typer.Argument(metavar="DATA", help="Labelled rows.")] = None,
    output: Annotated[
        str | None, option("--output", "PAGE", "Write the before-and-after report (.html).", "-o")
    ] = None,
    no_excerpts: Annotated[
        bool, option("--no-excerpts", None, "Keep the rows' texts and cells out of the page.")
    ] = False,
    rows: Annotated[
        str | None, option("--rows", "SPLIT", "test (default, if there is one), val, train or all.")
    ] = None,
    keep_seen: Annotated[
        bool, option("--keep-seen", None, "Also score rows that the model trained on.")
    ] = False,
    predictions: Annotated[
        str | None,
        option("--predictions", "COL", "The labels or scores of the model that you run today."),
    ] = None,
    positive: Positive = None,
    threshold: Annotated[
        float | None,
        option(
            "--threshold", "X", "The score from which your model or --predictions means positive."
        ),
    ] = None,
    fail_under: Annotated[
        list[str] | None,
        option(
            "--fail-under",
            "KEY=VALUE",
            "Exit with code 1 if a figure is lower, as in worst_group_accuracy=0.8. Repeatable.",
        ),
    ] = None,
    fail_over: Annotated[
        list[str] | None,
        option("--fail-over", "KEY=VALUE", "The same if an error, such as rmse, is higher."),
    ] = None,
    encoder: MovedEncoder = None,
    seed: IdleSeed = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Score a model per group, with intervals, beside the plain model."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import evaluate as workflow

        result = workflow.evaluate(**keywords(arguments, "seed"))
        terminal.show_result(result, as_json, output)
    if not result.get("passed", True):
        raise typer.Exit(1)
