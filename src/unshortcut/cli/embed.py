"""unshortcut embed"""

from typing import Annotated, Any

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    Data,
    IdleSeed,
    Json,
    flags_of,
    keywords,
    option,
)
from unshortcut.specs import (
    EncoderSpec,
    Hardware,
    Roles,
)


@flags_of(Roles, EncoderSpec, Hardware)
def embed(
    data: Data,
    output: Annotated[str, option("--output", "NPZ", "The .npz file to write.", "-o")],
    seed: IdleSeed = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Write every row's features to an .npz that the other commands read."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import embed as workflow

        rows, width = workflow.embed(**keywords(arguments, "seed"))["X"].shape
        summary = {"output": output, "rows": rows, "features": width}
        text = f"Wrote {rows:,} rows of {width:,} features to {output}."
        terminal.show_result(summary if as_json else text, as_json)
