"""Encoders with no network of ours: arrays as they are, and a user's function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError
from unshortcut._onnx import Graph
from unshortcut._progress import progress
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures

_BATCH_SIZE = 32


@dataclass(frozen=True)
class ArrayEncoder(Encoder):
    width: int

    type_name = "array"

    def encode(self, inputs: Inputs) -> np.ndarray:
        if inputs.values.shape[1] != self.width:
            raise UnshortcutError(
                f"These rows have {inputs.values.shape[1]:,} columns, but the training rows have "
                f"{self.width:,}. Give features from the same source."
            )
        return inputs.values

    def describe(self) -> str:
        return f"{self.width:,} features, as given"

    def state(self) -> EncoderState:
        return EncoderState({"type": self.type_name, "width": self.width}, {})

    @classmethod
    def from_state(cls, state: EncoderState) -> "ArrayEncoder":
        return cls(state.config["width"])

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        trial = np.random.default_rng(0).standard_normal((3, self.width), np.float32)
        return GraphFeatures(graph.input("X", "f4", ["rows", self.width]), trial, trial)


@dataclass
class FunctionEncoder(Encoder):
    """A list of Pillow images or of texts -> an array. It is neither cached nor saved."""

    function: Callable[[list[Any]], Any] | None  # None after loading, until the user supplies it
    name: str
    size: int | None  # images are passed at their own size unless this is set
    width: int | None = None  # learnt from the first batch

    type_name, is_function = "function", True

    @property
    def image_size(self) -> int | None:
        return self.size

    def encode(self, inputs: Inputs) -> np.ndarray:
        if inputs.kind == "image":
            return self.run(len(inputs), lambda row: open_image(inputs.values[row], self.size))
        return self.run(len(inputs), inputs.values.__getitem__)

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self.run(len(keys), make)

    def run(self, n_rows: int, load: Callable[[int], Any]) -> np.ndarray:
        parts = []
        with progress(f"Encoding with {self.describe()}", n_rows) as advance:
            for start in range(0, n_rows, _BATCH_SIZE):
                rows = range(start, min(start + _BATCH_SIZE, n_rows))
                parts.append(self._call([load(row) for row in rows], start))
                advance(len(rows))
        return np.concatenate(parts) if parts else np.empty((0, self.width or 0), np.float32)

    def describe(self) -> str:
        return f"the function {self.name}"

    def state(self) -> EncoderState:
        config = {"name": self.name, "size": self.size, "width": self.width}
        return EncoderState({"type": self.type_name, **config}, {})

    @classmethod
    def from_state(cls, state: EncoderState) -> "FunctionEncoder":
        return cls(None, state.config["name"], state.config["size"], state.config["width"])

    def with_source(self, source: str | Callable) -> "FunctionEncoder":
        if not callable(source):
            raise UnshortcutError(
                f"This model's encoder is the function {self.name}. Pass that, not {source!r}."
            )
        return replace(self, function=source)

    def _call(self, batch: list[Any], start: int) -> np.ndarray:
        if self.function is None:
            raise UnshortcutError(
                f"This model's encoder is the function {self.name}, and a model file holds no "
                f"code. In Python, pass it again: unshortcut.load(path, encoder={self.name})."
            )
        output = self.function(batch)
        if hasattr(output, "detach"):  # a torch tensor, on any device
            output = output.detach().float().cpu().numpy()
        try:
            features = np.asarray(output.toarray() if hasattr(output, "toarray") else output, "f4")
        except (TypeError, ValueError):
            features = np.empty(0)
        if features.ndim == 2 and self.width is None:
            self.width = features.shape[1]
        if features.shape != (len(batch), self.width) or not self.width:
            raise UnshortcutError(
                f"The encoder {self.name} must return numbers of shape ({len(batch)}, "
                f"{self.width or 'features'}) for {len(batch)} inputs, but it returned "
                f"{type(output).__name__} of shape {features.shape}."
            )
        if len(bad := np.flatnonzero(~np.isfinite(features).all(axis=1))):
            raise UnshortcutError(
                f"The encoder {self.name} returned NaN or infinity for input {start + bad[0]} "
                "(counting from 0). Make it return finite numbers."
            )
        return features
