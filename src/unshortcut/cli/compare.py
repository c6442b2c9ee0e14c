"""unshortcut compare"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def compare(
    data: common.Data,
    methods: Annotated[
        list[str] | None,
        option(
            "--methods", "NAME,...", "Such as auto,erm,groupdro,dfr (default: all that can run)."
        ),
    ] = None,
    output: Annotated[
        list[str] | None,
        option(
            "--output",
            "FILE",
            "Write .md, .csv, .json or a plot (.png, .svg, .pdf). Repeatable.",
            "-o",
        ),
    ] = None,
    leave_one_out: Annotated[
        str | None,
        option(
            "--leave-one-out", "COL", "Test on each value of this attribute, unseen in training."
        ),
    ] = None,
    holdout: Annotated[
        float | None,
        option("--holdout", "SHARE", "With no test rows, the share to set aside (default 0.2)."),
    ] = None,
    seeds: Annotated[int, option("--seeds", "N", "How many seeds to run (default 1).")] = 1,
    selection: Annotated[
        str | None,
        option(
            "--selection",
            "RULE",
            "One rule to choose all methods' settings: groups, shift, in-domain, or oracle, which "
            "sees the test rows (default: each method's own).",
        ),
    ] = None,
    label: common.Label = None,
    attribute: common.Attribute = None,
    no_attribute: Annotated[
        bool, option("--no-attribute", None, "Tell no method the attribute; still score by it.")
    ] = False,
    split: common.Split = None,
    unit: common.Unit = None,
    input: common.Input = None,
    drop: common.Drop = None,
    task: common.Task = "classification",
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
    pairs: common.Pairs = None,
    pair_id: common.PairId = None,
    ignore: common.Ignore = None,
    swap: common.Swap = None,
    like: common.Like = None,
    n_pairs: common.NPairs = 400,
    scale: common.Scale = "auto",
    encoder: common.Encoder = None,
    image_size: common.ImageSize = None,
    device: common.Device = "auto",
    ray: common.Ray = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Compare methods on the same splits, with the same tuning budget."""
    keywords = common.keywords(locals())
    with common.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import compare as workflow

        keywords["pairs"] = common.pair_sources(pairs)
        result = workflow.compare(**keywords)
        common.print_result(result, as_json)
        if output and not as_json:
            print(f"\nWrote {', '.join(output)}.")
