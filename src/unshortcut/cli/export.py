"""unshortcut export"""

from typing import Annotated

from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    IdleSeed,
    Json,
    ModelFile,
    MovedEncoder,
    keywords,
    option,
)


def export(
    model: ModelFile,
    output: Annotated[str, option("--output", "ONNX", "The .onnx file to write.", "-o")],
    encoder: MovedEncoder = None,
    seed: IdleSeed = 0,
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, with a text model's tokenizer beside it."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import export as workflow

        result = workflow.export(**keywords(arguments, "seed"))
        terminal.show_result(result, as_json)
