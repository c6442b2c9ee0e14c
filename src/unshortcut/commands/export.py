"""Write a model as one ONNX file, with a text model's tokenizer beside it."""

from pathlib import Path
from typing import Annotated, Any

from unshortcut.commands.declaring import ModelFile, MovedEncoder, command, output_flag
from unshortcut.commands.terminal import show_result
from unshortcut.core.recipe import Recipe
from unshortcut.fitting.rows import protect_inputs
from unshortcut.models.model import open_model
from unshortcut.models.onnx_export import to_onnx
from unshortcut.reports.result import Result
from unshortcut.utils.errors import listing
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.messages import say


@command(show=lambda result, output, as_json: show_result(result, None, as_json))
def export(
    model: ModelFile,
    output: Annotated[PathLike, output_flag("ONNX", "The .onnx file to write.", ...)],
    *,
    encoder: MovedEncoder = None,
) -> Result:
    """Write a model as ONNX, with its preprocessing.

    A text model's tokenizer goes beside it: `topics.tokenizer.json` for `topics.onnx`.

    Parameters
    ----------
    encoder : str, optional
        The folder to which the model's encoder has moved.

    Returns
    -------
    dict
        `output`, `bytes`, the graph's `inputs` and `outputs`, and the file's `metadata`.
        For a text model, also `tokenizer`, the path of that file.
    """
    protect_inputs(output, model, Recipe.of(encoder=encoder))
    fitted = open_model(model, encoder=encoder)
    say(f"Model: {fitted.card['method']} on {fitted.robust.encoder.describe()}")
    exported = to_onnx(fitted)
    tokenizer = Path(output).with_suffix(".tokenizer.json")
    with atomic_write(output) as partial:
        partial.write_bytes(exported.content)
        if exported.tokenizer:
            protect_inputs([output, tokenizer], model, Recipe.of(encoder=encoder))
            with atomic_write(tokenizer) as beside:
                beside.write_bytes(exported.tokenizer.encode())
    summary = {
        "output": str(output),
        "bytes": len(exported.content),
        "inputs": exported.inputs,
        "outputs": exported.outputs,
        "metadata": exported.metadata,
    }
    if exported.tokenizer:
        summary["tokenizer"] = str(tokenizer)
    return Result(summary, _render)


def _render(summary: dict[str, Any]) -> str:
    lines = [f"Wrote {summary['output']} ({summary['bytes']:,} bytes)."]
    if "tokenizer" in summary:
        lines.append(f"Wrote {summary['tokenizer']}, which turns texts into its inputs.")
    for side in ("input", "output"):
        lines += [
            f"{side.title()} {end['name']}: {end['type']}, {' x '.join(map(str, end['shape']))}"
            for end in summary[f"{side}s"]
        ]
    for key in ("columns", "category_columns", "text_columns", "classes", "labels", "targets"):
        if names := summary["metadata"].get(key):
            lines.append(f"{key.replace('_', ' ').capitalize()}, in order: {listing(names, 30)}")
    return "\n".join(lines)
