"""A whole model as one ONNX graph: preprocessing, encoder, head and decision."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut.encoders.base import GraphFeatures
from unshortcut.heads.base import Head
from unshortcut.models.model import Model
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.onnx import Graph, import_runtime, open_session

_TOLERANCE = 0.01  # of the scores' size: a faulty conversion misses by far more


@dataclass(frozen=True)
class Exported:
    content: bytes
    inputs: list[dict[str, Any]]  # each with its name, type and shape
    outputs: list[dict[str, Any]]
    metadata: dict[str, Any]
    tokenizer: str | None  # a text model's tokenizer.json


def to_onnx(model: Model) -> Exported:
    """Convert the model, and make sure that ONNX Runtime scores trial rows as it does."""
    import_runtime()  # if it is missing, say so before the slow conversion
    graph = Graph()
    features = model.robust.encoder.to_onnx(graph, model.schema)
    # The head works in float64, because it takes features unscaled and sums cancel.
    scores = model.robust.head.to_onnx(graph, graph.cast(features.name, "f8"))
    task, decision = model.schema.task, model.robust.decision
    task.to_onnx(graph, scores, model.robust.head.n_outputs, decision)

    described = task.metadata(decision, model.card["balanced"])
    metadata = {"method": model.card["method"]} | described | features.metadata
    content = graph.serialised({key: json.dumps(value) for key, value in metadata.items()})
    try:
        session = open_session(content)
        _try_out(session, features, model.robust.head)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise UnshortcutError(
            f"ONNX Runtime does not reproduce this model ({error}), so nothing was written. "
            "Fit with another --encoder, or deploy with unshortcut.load."
        ) from error
    inputs, outputs = (
        [{"name": end.name, "type": end.type, "shape": end.shape} for end in ends]
        for ends in (session.get_inputs(), session.get_outputs())
    )
    return Exported(content, inputs, outputs, metadata, features.tokenizer)


def _try_out(session: Any, features: GraphFeatures, head: Head) -> None:
    given, first = features.trial_input, session.get_inputs()[0].name
    batches = given if isinstance(given, list) else [given]
    feeds = [batch if isinstance(batch, dict) else {first: batch} for batch in batches]
    expected = head.scores(features.trial_features)
    found = np.concatenate([session.run(None, feed)[-1] for feed in feeds])
    gap = float(np.abs(found - expected).max())
    if not gap <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise ValueError(f"a trial row's score is off by {gap:.3g}")
