"""unshortcut audit"""

from typing import Annotated, Any

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    Data,
    Json,
    NoAttribute,
    Seed,
    flags_of,
    keywords,
    option,
)
from unshortcut.external.spec import ExternalSpec
from unshortcut.specs import (
    EncoderSpec,
    Hardware,
    PairSpec,
    Roles,
)


@flags_of(
    ExternalSpec, Roles, PairSpec, EncoderSpec, Hardware, without=("like", "ignore", "transform")
)
def audit(
    data: Data,
    output: Annotated[
        str, option("--output", "HTML", "The page to write (default audit.html).", "-o")
    ] = "audit.html",
    model: Annotated[
        str | None,
        option(
            "--model",
            "MODEL",
            "The model to audit: a file of fit's, an ONNX file, torch weights, or a Hugging Face "
            "or timm folder or name.",
        ),
    ] = None,
    new: Annotated[
        str | None, option("--new", "UNLABELLED", "New inputs: how far have they moved?")
    ] = None,
    scores: Annotated[
        str | None, option("--scores", "FILE", "Write each row's scores and weight as a table.")
    ] = None,
    no_attribute: NoAttribute = False,
    words: Annotated[
        str | None, option("--words", "FILE", "More things to look for in images, one a line.")
    ] = None,
    no_words: Annotated[
        bool, option("--no-words", None, "Do not describe images in words, which is slow.")
    ] = False,
    no_excerpts: Annotated[
        bool, option("--no-excerpts", None, "Quote none of the data's texts and cells.")
    ] = False,
    min_rows: Annotated[
        int,
        option("--min-rows", "N", "Look at this many images or texts or more, not a small sample."),
    ] = 0,
    ignore: Annotated[
        list[str] | None,
        option(
            "--ignore",
            "KIND,...",
            "The image edits to test (default: background, color, style, text).",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Show what a plain model leans on, how much that hurts, and what to run next."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import audit as workflow

        result = workflow.audit(**keywords(arguments))
        terminal.show_result(result, as_json, output)
