"""From scaled features to the columns that trees split on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.projection import Projection


@dataclass(frozen=True)
class Columns:
    """The numbers, and then a code for each run of one-hot features: 1, 2, … or 0 for none."""

    projection: Projection
    numbers: np.ndarray  # indices of features
    codes: np.ndarray  # (features, columns of categories): the code that each feature stands for

    @classmethod
    def of(cls, projection: Projection, categories: Sequence[slice]) -> "Columns":
        """One-hot features that the projection has changed count as numbers."""
        whole = [span for span in categories if not projection.grain[span].any()]
        codes = np.zeros((len(projection.grain), len(whole)), np.float32)
        for column, span in enumerate(whole):
            codes[span, column] = 1 + np.arange(span.stop - span.start)
        return cls(projection, np.flatnonzero(~codes.any(axis=1)), codes)

    @property
    def categorical(self) -> list[int]:
        return [len(self.numbers) + column for column in range(self.codes.shape[1])]

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        # Once centred, a one-hot feature is above 0 just where it was 1.
        return np.c_[self.projection(Z)[:, self.numbers], (Z > 0) @ self.codes]

    def to_onnx(self, graph: Graph, Z: str) -> str:
        parts = []
        if len(self.numbers):
            projected = self.projection.to_onnx(graph, Z)
            parts.append(graph.op("Gather", projected, self.numbers.astype("i8"), axis=1))
        if self.categorical:
            present = graph.cast(graph.op("Greater", Z, np.float64(0)), "f8")
            parts.append(graph.op("MatMul", present, self.codes.astype("f8")))
        return graph.op("Concat", *parts, axis=1)
