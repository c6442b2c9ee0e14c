"""A whole model as one ONNX graph: preprocessing, encoder, head and decision."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unshortcut._errors import UnshortcutError, listing, require
from unshortcut.data import Inputs, Schema, open_image
from unshortcut.encoders import ImageEncoder
from unshortcut.encoders.direct import ArrayEncoder
from unshortcut.encoders.table import TableEncoder
from unshortcut.encoders.text import TextEncoder
from unshortcut.heads.head import Head, KernelHead, MLPHead
from unshortcut.model.model import ModelContents, Threshold
from unshortcut.model.onnx_graph import Graph
from unshortcut.specs import Hardware

_TRIAL_ROWS = 3
_TOLERANCE = 0.01  # of the scores' size: a faulty conversion misses by far more


@dataclass(frozen=True)
class Exported:
    content: bytes
    inputs: list[dict[str, Any]]  # each with its name, type and shape
    outputs: list[dict[str, Any]]
    metadata: dict[str, Any]


def to_onnx(parts: ModelContents) -> Exported:
    """Convert the model, and make sure that ONNX Runtime scores trial rows as it does."""
    encoder, classes = _exportable(parts), parts.schema.classes
    runtime, graph = require("onnxruntime", "onnx"), Graph()
    if isinstance(encoder, ImageEncoder):
        features = _image_features(graph, encoder)
    elif isinstance(encoder, TableEncoder):
        features = _table_features(graph, encoder, _columns(parts.schema))
    else:
        features = graph.input("X", "f4", ["rows", encoder.width])
    # The head works in float64, because it takes features unscaled and sums cancel.
    scores = _scores(graph, parts.robust.head, graph.cast(features, "f8"))
    shape: list[int | str] = ["rows", len(parts.robust.head.bias)]
    if classes:
        _label(graph, scores, np.array(classes), parts.robust.threshold)
        graph.output("probabilities", graph.op("Softmax", scores, axis=1), "f8", shape)
    graph.output("scores" if classes else "prediction", scores, "f8", shape)

    metadata = _metadata(parts)
    content = graph.serialised({key: json.dumps(value) for key, value in metadata.items()})
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        _try_out(session, parts)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise UnshortcutError(
            f"ONNX Runtime does not reproduce this model ({error}), so nothing was written. "
            "Fit with another --encoder, or deploy with unshortcut.load."
        ) from error
    inputs, outputs = (
        [{"name": end.name, "type": end.type, "shape": end.shape} for end in ends]
        for ends in (session.get_inputs(), session.get_outputs())
    )
    return Exported(content, inputs, outputs, metadata)


def _exportable(parts: ModelContents) -> ImageEncoder | TableEncoder | ArrayEncoder:
    encoder = parts.robust.encoder
    if isinstance(encoder, TableEncoder) and encoder.categories:
        reason = f"it reads columns of categories ({listing(encoder.categories)})"
        fix = "Fit without them (--drop)"
    elif isinstance(encoder, ImageEncoder | TableEncoder | ArrayEncoder):
        return encoder
    else:
        reason = (
            "ONNX has no standard operator for its tokenizer"
            if isinstance(encoder, TextEncoder)
            else f"its encoder is Python code ({encoder.describe()})"
        )
        fix = "Fit on the features from `unshortcut embed` and export that model"
    raise UnshortcutError(
        f"This model cannot be exported: {reason}. {fix}, or deploy with unshortcut.load."
    )


def _image_features(graph: Graph, encoder: ImageEncoder) -> str:
    images = graph.input("images", "u1", ["rows", "height", "width", 3])
    pixels = graph.op("Transpose", graph.cast(images, "f4"), perm=[0, 3, 1, 2])
    size = np.array([encoder.size], np.int64)
    # Pillow's bicubic filter: across and then down, each time rounded to eight bits.
    cubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    for axis in (3, 2):
        sides = graph.op("Shape", pixels, end=axis), size, graph.op("Shape", pixels, start=axis + 1)
        resized = graph.op("Resize", pixels, "", "", graph.op("Concat", *sides, axis=0), **cubic)
        rounded = graph.op("Floor", graph.op("Add", resized, np.float32(0.5)))
        pixels = graph.op("Clip", rounded, np.float32(0), np.float32(255))
    mean, std = (255 * np.array(v, "f4").reshape(3, 1, 1) for v in (encoder.mean, encoder.std))
    return graph.network(encoder, graph.op("Div", graph.op("Sub", pixels, mean), std))


def _table_features(graph: Graph, encoder: TableEncoder, columns: list[str]) -> str:
    given = graph.input("X", "f8", ["rows", len(columns)])
    position = {name: index for index, name in enumerate(columns)}
    X = graph.op("Gather", given, np.array([position[n] for n in encoder.numeric], "i8"), axis=1)
    filled = graph.op("Where", graph.op("IsNaN", X), encoder.fill, X)
    return graph.op("Div", graph.op("Sub", filled, encoder.center), encoder.scale)


def _columns(schema: Schema) -> list[str]:
    """A table's inputs in the order of the training file."""
    numeric = set(schema.numeric)
    return [name for name in dict.fromkeys((*schema.columns, *schema.numeric)) if name in numeric]


def _scores(graph: Graph, head: Head, X: str) -> str:
    def affine(X: str, weights: np.ndarray, bias: np.ndarray) -> str:
        return graph.op("Add", graph.op("MatMul", X, weights.astype("f8")), bias.astype("f8"))

    if isinstance(head, MLPHead):
        X = graph.op("Max", affine(X, head.hidden_weights, head.hidden_bias), np.float64(0))
    elif isinstance(head, KernelHead):
        X = _gram(graph, head, X)
    return affine(X, head.weights, head.bias)


def _gram(graph: Graph, head: KernelHead, X: str) -> str:
    landmarks, gamma = head.landmarks.astype("f8"), np.float64(head.gamma)
    center, scale = np.asarray(head.center, "f8"), np.asarray(head.scale, "f8")
    X = graph.op("Div", graph.op("Sub", X, center), scale)
    products = graph.op("MatMul", X, landmarks.T)
    if head.kernel == "linear":
        return products
    if head.kernel == "poly":
        base = graph.op("Add", graph.op("Mul", products, gamma), np.float64(1))
        return graph.op("Pow", base, np.float64(head.degree))
    norms = graph.op("ReduceSumSquare", X, np.array([1], "i8"))
    lengths = graph.op("Add", norms, (landmarks**2).sum(axis=1))
    distances = graph.op("Sub", lengths, graph.op("Add", products, products))
    return graph.op("Exp", graph.op("Mul", graph.op("Max", distances, np.float64(0)), -gamma))


def _label(graph: Graph, scores: str, classes: np.ndarray, threshold: Threshold | None) -> None:
    if threshold is None:
        index = graph.op("ArgMax", scores, axis=1, keepdims=0)
    else:
        positive, negative = np.int64(threshold.positive), np.int64(1 - threshold.positive)
        logits = (graph.op("Gather", scores, side, axis=1) for side in (positive, negative))
        above = graph.op("GreaterOrEqual", graph.op("Sub", *logits), np.float64(threshold.log_odds))
        index = graph.op("Where", above, positive, negative)
    classes = classes.astype(object) if classes.dtype.kind == "U" else classes
    graph.output("label", graph.op("Gather", classes, index), classes.dtype, ["rows"])


def _metadata(parts: ModelContents) -> dict[str, Any]:
    schema, encoder, threshold = parts.schema, parts.robust.encoder, parts.robust.threshold
    metadata: dict[str, Any] = {"method": parts.card["method"]}
    if schema.classes:
        metadata |= {"classes": list(schema.classes), "balanced": parts.card["balanced"]}
    else:
        metadata["targets"] = list(schema.roles.label)
    if threshold is not None:
        positive = schema.classes[threshold.positive]
        metadata["threshold"] = {"positive": positive, "log_odds": threshold.log_odds}
    if isinstance(encoder, TableEncoder):
        metadata["columns"] = _columns(schema)
    if isinstance(encoder, ImageEncoder):
        metadata["image_size"] = encoder.size
    return metadata


def _try_out(session: Any, parts: ModelContents) -> None:
    encoder, rng, (given,) = parts.robust.encoder, np.random.default_rng(0), session.get_inputs()
    rows: np.ndarray
    if isinstance(encoder, ImageEncoder):
        coarse = rng.integers(0, 256, (_TRIAL_ROWS, 6, 6, 3), np.uint8)
        rows = np.array([open_image(Image.fromarray(cells), encoder.size) for cells in coarse])
        runner = replace(encoder, hardware=Hardware("cpu")).runner
        features = replace(runner, precision="float32")(list(rows))
    else:
        features = rows = rng.standard_normal((_TRIAL_ROWS, given.shape[1]), np.float32)
    if isinstance(encoder, TableEncoder):
        table = pd.DataFrame(encoder.fill + rows * encoder.scale, columns=encoder.numeric)
        features = encoder.encode(Inputs("table", table, np.zeros(_TRIAL_ROWS, np.uint64)))
        rows = table[_columns(parts.schema)].to_numpy()
    expected, found = parts.robust.head.scores(features), session.run(None, {given.name: rows})[-1]
    gap = float(np.abs(found - expected).max())
    if not gap <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise ValueError(f"a trial row's score is off by {gap:.3g}")
