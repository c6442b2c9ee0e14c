"""An ONNX file that takes images or a table, and finding and replacing its last layer."""

import ast
import copy
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.inputs import TableInputs
from unshortcut.data.images import ImageInputs
from unshortcut.models.external.base import (
    TABULAR,
    Batch,
    ExternalModel,
    Layer,
    NoLastLayer,
    failing_as,
)
from unshortcut.models.external.pixels import Pixels, choose_preprocessing
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.utils.errors import UnshortcutError, listing, require
from unshortcut.utils.onnx import open_session

_CLASS_KEYS = ("classes", "class_names", "labels", "names", "id2label")
_TYPES = {"float": "float32", "double": "float64", "string": "object"}
_AFTER_THE_LAYER = (
    *("Softmax", "LogSoftmax", "Sigmoid", "Identity", "Cast", "ZipMap"),
    *("Flatten", "Reshape", "Squeeze", "Unsqueeze"),
)


class OnnxModel(ExternalModel):
    saves_as, is_network = ".onnx", True

    def __init__(self, path: Path, spec: ExternalSpec) -> None:
        onnx, self.name = require("onnx", "onnx"), path.name
        fix = "Check that it is whole, and that any .data file of its weights lies beside it."
        with failing_as(f"Cannot open {path} as an ONNX model", fix):
            self.proto = onnx.load(path, format="protobuf")
            content = self.proto.SerializeToString()
            self.session = open_session(content)
        self.fingerprint = hashlib.sha256(content).hexdigest()
        self.inputs, self.output = self.session.get_inputs(), self._scores_name()
        self.classes = _class_names(self.proto)
        shape = self.inputs[0].shape
        self.batch_size = _fixed(shape[0]) if shape else None
        names = {each.name for each in self.inputs}
        if self.proto.producer_name == "unshortcut" and names & {"categories", "input_ids"}:
            raise UnshortcutError(
                f"{path} was written by `unshortcut export`, and does not hold how its data is "
                "read. Give the model file that it was exported from."
            )
        if "input_ids" in names:
            raise UnshortcutError(
                f"{path} takes tokens, and holds no tokenizer. Give the Hugging Face folder that "
                "it was exported from or, in Python, a function from texts to its scores."
            )
        if len(self.inputs) == 1 and len(shape) == 4:
            self.reads, self.preprocessing = (ImageInputs,), self._preprocessing(spec)
        elif len(self.inputs) == 1 and len(shape) == 2:
            self.reads, self.width = TABULAR, _fixed(shape[1])
        elif all(len(each.shape) <= 2 for each in self.inputs):
            self.reads, self.columns = (TableInputs,), tuple(each.name for each in self.inputs)
        else:
            taken = listing(f"{each.name} {each.shape}" for each in self.inputs)
            raise UnshortcutError(
                f"{path} takes {taken}, which is neither one batch of images nor a table. In "
                "Python, pass a function that runs it."
            )

    def _scores_name(self) -> str:
        for output in self.session.get_outputs():
            if "float" in output.type or "double" in output.type:
                return str(output.name)
        raise UnshortcutError(
            f"{self.name} gives no scores. Export it with its probabilities or logits."
        )

    def _preprocessing(self, spec: ExternalSpec) -> Any:
        shape = [_fixed(side) for side in self.inputs[0].shape[1:]]
        is_last = shape[0] not in (1, 3) and shape[2] in (1, 3)
        channels, height, width = (shape[2], *shape[:2]) if is_last else shape
        size = (width, height) if width and height else None
        if size and spec.input_size and size != (spec.input_size,) * 2:
            raise UnshortcutError(f"{self.name} takes {width} × {height}. Leave out --input-size.")
        are_bytes = "int" in self.inputs[0].type
        assumed = ("--input-size",) * (not size) + ("--crop",) + ("--normalize",) * (not are_bytes)
        normalize = "raw" if are_bytes else "unit" if channels == 1 else "imagenet"
        usual = Pixels(size, normalize, None, channels or 3, is_last, assumed)
        return choose_preprocessing(spec, usual)

    def outputs(self, batch: Batch) -> np.ndarray:
        return self._run(self.session, self.output, batch)

    def _run(self, session: Any, name: str, batch: Batch) -> np.ndarray:
        if self.columns:
            values = [batch.iloc[:, at].to_numpy() for at in range(len(self.inputs))]
        else:
            values = [self.preprocessing(batch) if self.preprocessing else np.asarray(batch)]
        n_rows, parts = len(values[0]), []
        for start in range(0, n_rows, step := self.batch_size or n_rows):
            rows = np.minimum(np.arange(start, start + step), n_rows - 1)  # fills up the last batch
            feed = {i.name: _as_input(v[rows], i) for i, v in zip(self.inputs, values, strict=True)}
            (result,) = session.run([name], feed)
            if isinstance(result, list):  # scikit-learn's converter gives a dict for each row
                result = pd.DataFrame(result)[list(self.classes)]
            parts.append(np.reshape(np.asarray(result), (step, -1)))
        return np.concatenate(parts)[:n_rows]

    def last_layer(self, trial: Batch) -> Layer:
        self._layer = GraphLayer.find(self.proto, self.output)
        self._feature_session = open_session(self._layer.with_features_as_output())
        return self._layer.read()

    def features(self, batch: Batch) -> np.ndarray:
        return self._run(self._feature_session, self._layer.features, batch)

    def with_layer(self, layer: Layer) -> Any:
        return self._layer.replaced(layer)

    def write(self, layer: Layer, path: Path) -> None:
        path.write_bytes(self.with_layer(layer).SerializeToString())

    def outputs_with(self, layer: Layer, path: Path | None, batch: Batch) -> np.ndarray:
        content = path.read_bytes() if path else self.with_layer(layer).SerializeToString()
        return self._run(open_session(content), self.output, batch)


def _fixed(side: Any) -> int | None:
    return side if isinstance(side, int) and side > 0 else None


def _as_input(values: np.ndarray, described: Any) -> np.ndarray:
    kind = described.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = np.where(pd.isna(values), "", values).astype(str)
    elif "int" in kind and values.dtype.kind == "f":
        values = values.round()
    values = values.astype(_TYPES.get(kind, kind))
    return values[:, None] if values.ndim < len(described.shape) else values


def _class_names(proto: Any) -> tuple[Any, ...]:
    """From a classifier's own node, or from the metadata, which may hold a list or a dict."""
    for attribute in (each for node in proto.graph.node for each in node.attribute):
        if attribute.name.startswith("classlabels") and (attribute.ints or attribute.strings):
            return (*attribute.ints, *(name.decode(errors="replace") for name in attribute.strings))
    for entry in proto.metadata_props:
        if entry.key in _CLASS_KEYS:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                names = ast.literal_eval(entry.value)  # which runs nothing
                is_dict = isinstance(names, dict)
                return tuple(map(names.get, sorted(names, key=int)) if is_dict else names)
    return ()


@dataclass(frozen=True)
class GraphLayer:
    """A Gemm, a MatMul or a 1 × 1 Conv, and perhaps an Add after it."""

    proto: Any
    at: int  # the product's place among the nodes
    weights: np.ndarray  # as the product takes them
    bias: np.ndarray  # the product's own
    added: np.ndarray  # by the Add, which stays as it is

    @classmethod
    def find(cls, proto: Any, output: str) -> "GraphLayer":
        nodes, added = proto.graph.node, np.zeros(1)
        places = {name: at for at, node in enumerate(nodes) for name in node.output}
        while (at := places.get(output)) is not None:
            node = nodes[at]
            if node.op_type in _AFTER_THE_LAYER:
                output = node.input[0]
                continue
            values = [_constant(proto, places, name) for name in node.input]
            known = [value for value in values if value is not None]
            if node.op_type == "Add" and len(known) == 1:
                added, output = added + known[0].ravel(), node.input[int(values[0] is not None)]
                continue
            if node.op_type in ("Gemm", "MatMul", "Conv") and values[1] is not None:
                bias = values[2].ravel() if values[2:] and values[2] is not None else np.zeros(1)
                return cls(proto, at, values[1], bias, added)
            raise NoLastLayer(
                f"its graph ends in {node.op_type}, and not in a linear layer with plain weights"
            )
        raise NoLastLayer("its graph has no linear layer")

    @property
    def _node(self) -> Any:
        return self.proto.graph.node[self.at]

    @property
    def features(self) -> str:
        return str(self._node.input[0])

    def _setting(self, name: str, default: float) -> float:
        found = [each.f or each.i for each in self._node.attribute if each.name == name]
        return float(found[0]) if found else default

    @property
    def _outputs_first(self) -> bool:
        return self._node.op_type == "Conv" or bool(self._setting("transB", 0))

    def read(self) -> Layer:
        matrix = self.weights.reshape(len(self.weights), -1).astype(float)
        weights = self._setting("alpha", 1) * (matrix.T if self._outputs_first else matrix)
        bias = self._setting("beta", 1) * self.bias + self.added
        return Layer(weights, np.broadcast_to(bias, weights.shape[1]))

    def with_features_as_output(self) -> bytes:
        onnx, outputs = require("onnx", "onnx"), self.proto.graph.output
        if self.features in [each.name for each in outputs]:
            return bytes(self.proto.SerializeToString())
        outputs.append(onnx.ValueInfoProto(name=self.features))
        try:
            return bytes(self.proto.SerializeToString())
        finally:
            outputs.pop()

    def replaced(self, layer: Layer) -> Any:
        """A copy of the graph. The new weights get new names, as other nodes may share the old."""
        assert layer.bias is not None
        onnx, proto = require("onnx", "onnx"), copy.deepcopy(self.proto)
        graph, node = proto.graph, proto.graph.node[self.at]
        stem, old = f"{node.output[0]}_repaired_{len(graph.node)}", set(node.input[1:])
        while any(each.name.startswith(stem) for each in graph.initializer):
            stem += "_again"

        def constant(name: str, values: np.ndarray) -> str:
            tensor = onnx.numpy_helper.from_array(values.astype(self.weights.dtype), stem + name)
            graph.initializer.append(tensor)
            if proto.ir_version < 4:  # which lists every constant among the inputs
                described = tensor.name, tensor.data_type, tensor.dims
                graph.input.append(onnx.helper.make_tensor_value_info(*described))
            return str(tensor.name)

        weights = layer.weights.T if self._outputs_first else layer.weights
        node.input[1:] = [constant("_weights", weights.reshape(self.weights.shape))]
        bias = constant("_bias", layer.bias - self.added)
        for scaling in [each for each in node.attribute if each.name in ("alpha", "beta")]:
            scaling.f = 1.0
        if node.op_type == "MatMul":
            result, node.output[0] = node.output[0], f"{stem}_product"
            graph.node.insert(
                self.at + 1, onnx.helper.make_node("Add", [node.output[0], bias], [result])
            )
        else:
            node.input.append(bias)
        unused = old - {name for each in graph.node for name in each.input}
        for listed in (graph.initializer, graph.input, graph.value_info):
            for each in [each for each in listed if each.name in unused]:
                listed.remove(each)
        return proto


def _constant(proto: Any, places: dict[str, int], name: str) -> np.ndarray | None:
    """A value that does not depend on the input, if it is stored plainly."""
    to_array = require("onnx", "onnx").numpy_helper.to_array
    if name not in places:
        return next((to_array(each) for each in proto.graph.initializer if each.name == name), None)
    node = proto.graph.node[places[name]]
    if node.op_type == "Constant" and node.attribute[0].name == "value":
        return np.asarray(to_array(node.attribute[0].t))
    if node.op_type in ("Identity", "Transpose"):
        value = _constant(proto, places, node.input[0])
        return value.T if value is not None and node.op_type == "Transpose" else value
    return None
