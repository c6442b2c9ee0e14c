"""`export`: a model as one ONNX file, which runs without Python."""

from pathlib import Path
from typing import Any

from unshortcut._errors import listing
from unshortcut._files import PathLike, atomic_write
from unshortcut._result import Result, say
from unshortcut.fitting.prepare import protect_inputs
from unshortcut.model.model import Model
from unshortcut.model.onnx_export import to_onnx
from unshortcut.model.storage import open_contents
from unshortcut.specs import EncoderSpec


def export(model: Model | PathLike, output: PathLike, *, encoder: str | None = None) -> Result:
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
    protect_inputs(output, model, EncoderSpec(encoder))
    parts = open_contents(model, encoder=encoder)
    say(f"Model: {parts.card['method']} on {parts.robust.encoder.describe()}")
    exported = to_onnx(parts)
    tokenizer = Path(output).with_suffix(".tokenizer.json")
    with atomic_write(output) as partial:
        partial.write_bytes(exported.content)
        if exported.tokenizer:
            protect_inputs([output, tokenizer], model, EncoderSpec(encoder))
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
