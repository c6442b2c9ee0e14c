"""unshortcut export"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def export(
    model: common.ModelFile,
    output: Annotated[str, option("--output", "ONNX", "The .onnx file to write.", "-o")],
    encoder: common.MovedEncoder = None,
    seed: common.IdleSeed = 0,
    as_json: common.Json = False,
) -> None:
    """Write an image, array or numeric-table model as one ONNX file."""
    keywords = common.keywords(locals(), "seed")
    with common.reporting(stdout_is_data=as_json):
        from unshortcut.workflows import export as workflow

        common.print_result(workflow.export(**keywords), as_json)
