"""The head of boosted trees."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.head import Head, row_blocks, widened
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.heads.projection import Projection
from unshortcut.heads.trees.columns import Columns
from unshortcut.heads.trees.forest import Forest


@dataclass(frozen=True)
class TreeHead(Head):
    name = "trees"

    scaler: Scaler
    columns: Columns
    forest: Forest
    bias: np.ndarray

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    def scores(self, X: np.ndarray) -> np.ndarray:
        blocks = (self.scaler.transform(X[rows], float) for rows in row_blocks(*X.shape))
        return np.concatenate([self.forest.scores(self.columns(Z)) for Z in blocks]) + self.bias

    def to_onnx(self, graph: Graph, X: str) -> str:
        Z = graph.op("Div", graph.op("Sub", X, self.scaler.center), self.scaler.scale)
        return graph.op(
            "Add", self.forest.to_onnx(graph, self.columns.to_onnx(graph, Z)), self.bias
        )

    def with_classes(self, learnt: np.ndarray) -> Self:
        outputs, bias = widened(self.forest.outputs, self.bias, learnt)
        return replace(self, forest=replace(self.forest, outputs=outputs), bias=bias)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        parts = (self.scaler, self.columns.projection, self.columns, self.forest, self)
        named = {name: value for part in parts for name, value in vars(part).items()}
        return {"type": self.name}, {n: v for n, v in named.items() if isinstance(v, np.ndarray)}

    @classmethod
    def from_state(cls, values: dict[str, Any]) -> Self:
        def part(kind: Any) -> Any:
            return kind(*(values[each.name] for each in fields(kind)))

        columns = Columns(part(Projection), values["numbers"], values["codes"])
        return cls(part(Scaler), columns, part(Forest), values["bias"])
