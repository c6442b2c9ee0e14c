"""A whole model as one ONNX graph: preprocessing, encoder, head and decision."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, require
from unshortcut._onnx import Graph
from unshortcut.encoders.base import GraphFeatures
from unshortcut.heads.head import Head, KernelHead, MLPHead
from unshortcut.model.model import ModelContents, Threshold

_TOLERANCE = 0.01  # of the scores' size: a faulty conversion misses by far more


@dataclass(frozen=True)
class Exported:
    content: bytes
    inputs: list[dict[str, Any]]  # each with its name, type and shape
    outputs: list[dict[str, Any]]
    metadata: dict[str, Any]


def to_onnx(parts: ModelContents) -> Exported:
    """Convert the model, and make sure that ONNX Runtime scores trial rows as it does."""
    runtime, graph, classes = require("onnxruntime", "onnx"), Graph(), parts.schema.classes
    features = parts.robust.encoder.to_onnx(graph, parts.schema)
    # The head works in float64, because it takes features unscaled and sums cancel.
    scores = _scores(graph, parts.robust.head, graph.cast(features.name, "f8"))
    shape: list[int | str] = ["rows", len(parts.robust.head.bias)]
    if classes:
        _label(graph, scores, np.array(classes), parts.robust.threshold)
        graph.output("probabilities", graph.op("Softmax", scores, axis=1), "f8", shape)
    graph.output("scores" if classes else "prediction", scores, "f8", shape)

    metadata = _metadata(parts) | features.metadata
    content = graph.serialised({key: json.dumps(value) for key, value in metadata.items()})
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        _try_out(session, features, parts.robust.head)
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
    schema, threshold = parts.schema, parts.robust.threshold
    metadata: dict[str, Any] = {"method": parts.card["method"]}
    if schema.classes:
        metadata |= {"classes": list(schema.classes), "balanced": parts.card["balanced"]}
    else:
        metadata["targets"] = list(schema.roles.label)
    if threshold is not None:
        positive = schema.classes[threshold.positive]
        metadata["threshold"] = {"positive": positive, "log_odds": threshold.log_odds}
    return metadata


def _try_out(session: Any, features: GraphFeatures, head: Head) -> None:
    (given,) = session.get_inputs()
    expected = head.scores(features.trial_features)
    found = session.run(None, {given.name: features.trial_input})[-1]
    gap = float(np.abs(found - expected).max())
    if not gap <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise ValueError(f"a trial row's score is off by {gap:.3g}")
