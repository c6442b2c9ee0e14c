"""A whole model as one ONNX graph: preprocessing, encoder, head and decision."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, require
from unshortcut._onnx import Graph
from unshortcut.encoders.base import GraphFeatures
from unshortcut.heads import Head
from unshortcut.model.model import ModelContents, Threshold

_TOLERANCE = 0.01  # of the scores' size: a faulty conversion misses by far more


@dataclass(frozen=True)
class Exported:
    content: bytes
    inputs: list[dict[str, Any]]  # each with its name, type and shape
    outputs: list[dict[str, Any]]
    metadata: dict[str, Any]


def to_onnx(contents: ModelContents) -> Exported:
    """Convert the model, and make sure that ONNX Runtime scores trial rows as it does."""
    runtime, graph, classes = require("onnxruntime", "onnx"), Graph(), contents.schema.classes
    features = contents.robust.encoder.to_onnx(graph, contents.schema)
    # The head works in float64, because it takes features unscaled and sums cancel.
    scores = contents.robust.head.to_onnx(graph, graph.cast(features.name, "f8"))
    shape: list[int | str] = ["rows", contents.robust.head.n_outputs]
    if classes:
        _label(graph, scores, np.array(classes), contents.robust.threshold)
        graph.output("probabilities", graph.op("Softmax", scores, axis=1), "f8", shape)
    graph.output("scores" if classes else "prediction", scores, "f8", shape)

    metadata = _metadata(contents) | features.metadata
    content = graph.serialised({key: json.dumps(value) for key, value in metadata.items()})
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        _try_out(session, features, contents.robust.head)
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


def _metadata(contents: ModelContents) -> dict[str, Any]:
    schema, threshold = contents.schema, contents.robust.threshold
    metadata: dict[str, Any] = {"method": contents.card["method"]}
    if schema.classes:
        metadata |= {"classes": list(schema.classes), "balanced": contents.card["balanced"]}
    else:
        metadata["targets"] = list(schema.roles.label)
    if threshold is not None:
        positive = schema.classes[threshold.positive]
        metadata["threshold"] = {"positive": positive, "log_odds": threshold.log_odds}
    return metadata


def _try_out(session: Any, features: GraphFeatures, head: Head) -> None:
    given = features.trial_input
    inputs = given if isinstance(given, dict) else {session.get_inputs()[0].name: given}
    expected = head.scores(features.trial_features)
    found = session.run(None, inputs)[-1]
    gap = float(np.abs(found - expected).max())
    if not gap <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise ValueError(f"a trial row's score is off by {gap:.3g}")
