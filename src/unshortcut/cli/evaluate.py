"""unshortcut evaluate"""

from typing import Annotated

import typer

from unshortcut.cli import common
from unshortcut.cli.common import option


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A file that fit wrote. With --predictions, it may be left out."
        ),
    ],
    data: Annotated[str | None, typer.Argument(metavar="DATA", help="Labelled rows.")] = None,
    label: common.Label = None,
    attribute: common.Attribute = None,
    split: common.Split = None,
    unit: common.Unit = None,
    input: common.Input = None,
    task: common.Task = "classification",
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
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
    positive: common.Positive = None,
    threshold: Annotated[
        float | None,
        option("--threshold", "X", "The score from which --predictions means positive."),
    ] = None,
    encoder: common.MovedEncoder = None,
    device: common.Device = "auto",
    seed: common.IdleSeed = 0,
    as_json: common.Json = False,
) -> None:
    """Score a model per group, with intervals, beside the plain model."""
    keywords = common.keywords(locals(), "seed")
    with common.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import evaluate as workflow

        common.print_result(workflow.evaluate(**keywords), as_json)
