"""unshortcut audit"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def audit(
    data: common.Data,
    output: Annotated[
        str, option("--output", "HTML", "The page to write (default audit.html).", "-o")
    ] = "audit.html",
    model: Annotated[
        str | None, option("--model", "MODEL", "Audit this model too, beside the plain one.")
    ] = None,
    new: Annotated[
        str | None, option("--new", "UNLABELLED", "New inputs: how far have they moved?")
    ] = None,
    scores: Annotated[
        str | None, option("--scores", "FILE", "Write each row's scores and weight as a table.")
    ] = None,
    label: common.Label = None,
    attribute: common.Attribute = None,
    no_attribute: common.NoAttribute = False,
    split: common.Split = None,
    unit: common.Unit = None,
    input: common.Input = None,
    drop: common.Drop = None,
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
    pairs: common.Pairs = None,
    pair_id: common.PairId = None,
    ignore: Annotated[
        list[str] | None,
        option(
            "--ignore", "KIND,...", "The image edits to test (default: background, color, style)."
        ),
    ] = None,
    swap: common.Swap = None,
    n_pairs: common.NPairs = 400,
    encoder: common.Encoder = None,
    image_size: common.ImageSize = None,
    scale: common.Scale = "auto",
    device: common.Device = "auto",
    ray: common.Ray = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Show what a plain model leans on, how much that hurts, and what to run next."""
    keywords = common.keywords(locals())
    with common.reporting(stdout_is_data=as_json):
        keywords["pairs"] = common.pair_sources(pairs)
        from unshortcut.workflows import audit as workflow

        findings = workflow.audit(**keywords)
        common.print_result(findings if as_json else f"{findings}\n\nWrote {output}.", as_json)
