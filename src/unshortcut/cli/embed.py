"""unshortcut embed"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def embed(
    data: common.Data,
    output: Annotated[str, option("--output", "NPZ", "The .npz file to write.", "-o")],
    label: common.Label = None,
    attribute: common.Attribute = None,
    split: common.Split = None,
    unit: common.Unit = None,
    input: common.Input = None,
    drop: common.Drop = None,
    task: common.Task = "classification",
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
    encoder: common.Encoder = None,
    image_size: common.ImageSize = None,
    scale: common.Scale = "auto",
    device: common.Device = "auto",
    ray: common.Ray = None,
    seed: common.IdleSeed = 0,
    as_json: common.Json = False,
) -> None:
    """Write every row's features to an .npz that the other commands read."""
    keywords = common.keywords(locals(), "seed")
    with common.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import embed as workflow

        rows, features = workflow.embed(**keywords)["X"].shape
        summary = {"output": output, "rows": rows, "features": features}
        common.print_result(
            summary if as_json else f"Wrote {rows:,} rows of {features:,} features to {output}.",
            as_json,
        )
