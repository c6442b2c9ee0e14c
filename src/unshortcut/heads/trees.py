"""The head of boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unshortcut.heads.base import Head, widened
from unshortcut.heads.learner import Projection
from unshortcut.heads.scaling import Scaler
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.onnx import Graph

_STAYS_IN_CACHE = 64  # shrinks the blocks of rows by this much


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


@dataclass(frozen=True)
class Forest:
    """A row goes left if its column is at most `threshold`, or is a code in the node's set.

    The first nodes are the roots. A leaf always goes left, to itself.
    """

    column: np.ndarray  # these have an entry for each node
    threshold: np.ndarray
    category_set: np.ndarray  # a row of `sets`
    left: np.ndarray  # the right child is the next node
    value: np.ndarray
    sets: np.ndarray  # (sets, codes) of whether the code is in the set; the first is empty
    outputs: np.ndarray  # (trees, outputs): how much of each tree's value goes to each score

    @classmethod
    def from_lightgbm(cls, roots: Sequence[dict[str, Any]], outputs: np.ndarray) -> "Forest":
        """From each tree's `tree_structure` in `Booster.dump_model()`. No value may be missing."""
        nodes, rows = list(roots), []
        sets: dict[tuple[int, ...], int] = {(): 0}
        for at, node in enumerate(nodes):  # the list grows as children are found
            if "leaf_value" in node:
                rows.append((0, np.inf, 0, at, node["leaf_value"]))
                continue
            threshold, category_set = node["threshold"], 0
            if node["decision_type"] == "==":
                codes = tuple(map(int, str(threshold).split("||")))
                threshold, category_set = -np.inf, sets.setdefault(codes, len(sets))
            rows.append((node["split_feature"], threshold, category_set, len(nodes), 0.0))
            nodes += [node["left_child"], node["right_child"]]
        # The last place is in no set, and stands for every higher code.
        members = np.zeros((len(sets), max(max(codes, default=0) for codes in sets) + 2), bool)
        for codes, row in sets.items():
            members[row, list(codes)] = True
        column, limit, in_set, left, value = map(np.array, zip(*rows, strict=True))
        return cls(column, limit.astype(float), in_set, left, value.astype(float), members, outputs)

    @cached_property
    def depth(self) -> int:
        level, depth = np.arange(len(self.outputs)), 0
        while len(left := self.left[level][self.left[level] != level]):
            level, depth = np.r_[left, left + 1], depth + 1
        return depth

    def scores(self, columns: np.ndarray) -> np.ndarray:
        depth, blocks = self.depth, row_blocks(len(columns), _STAYS_IN_CACHE * len(self.outputs))
        leaves = (self._leaves(columns[rows], depth) for rows in blocks)
        return np.concatenate([self.value[each] @ self.outputs for each in leaves])

    def _leaves(self, columns: np.ndarray, depth: int) -> np.ndarray:
        n_codes = self.sets.shape[1]
        codes = np.clip(columns, 0, n_codes - 1).astype(np.intp)
        row_start = columns.shape[1] * np.arange(len(columns))[:, None]
        nodes = np.tile(np.arange(len(self.outputs)), (len(columns), 1))
        for _ in range(depth):
            cells = row_start + self.column.take(nodes)
            goes_left = columns.take(cells) <= self.threshold.take(nodes)
            if len(self.sets) > 1:
                goes_left |= self.sets.take(
                    n_codes * self.category_set.take(nodes) + codes.take(cells)
                )
            nodes = self.left.take(nodes) + ~goes_left
        return nodes

    def to_onnx(self, graph: Graph, columns: str) -> str:
        """The same walk, in standard operators: ONNX's own for trees answer in float32."""
        n_trees, n_codes = len(self.outputs), self.sets.shape[1]
        column, threshold, set_start, left, sets = map(
            graph.constant,
            (
                self.column,
                self.threshold,
                n_codes * self.category_set,
                self.left,
                self.sets.ravel(),
            ),
        )
        codes = graph.cast(graph.op("Clip", columns, np.float64(0), np.float64(n_codes - 1)), "i8")
        shape = graph.op("Concat", graph.op("Shape", columns, end=1), np.array([n_trees]), axis=0)
        nodes = graph.op("Expand", np.arange(n_trees), shape)
        for _ in range(self.depth):
            asked = graph.op("Gather", column, nodes)
            number, code = (graph.op("GatherElements", v, asked, axis=1) for v in (columns, codes))
            is_below = graph.op("LessOrEqual", number, graph.op("Gather", threshold, nodes))
            place = graph.op("Add", graph.op("Gather", set_start, nodes), code)
            goes_right = graph.op("Not", graph.op("Or", is_below, graph.op("Gather", sets, place)))
            nodes = graph.op("Add", graph.op("Gather", left, nodes), graph.cast(goes_right, "i8"))
        return graph.op("MatMul", graph.op("Gather", self.value, nodes), self.outputs)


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
