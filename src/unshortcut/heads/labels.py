"""A two-class head for each label, as one head."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unshortcut._onnx import Graph
from unshortcut.heads.head import Head

_YES_LESS_NO = np.array([[-1.0], [1.0]])


@dataclass(frozen=True)
class LabelsHead(Head):
    """Its scores are each label's log odds. The heads may be of different kinds."""

    name = "labels"

    heads: tuple[Head, ...]

    @property
    def n_outputs(self) -> int:
        return len(self.heads)

    def scores(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([head.scores(X) @ _YES_LESS_NO for head in self.heads])

    def to_onnx(self, graph: Graph, X: str) -> str:
        columns = [graph.op("MatMul", head.to_onnx(graph, X), _YES_LESS_NO) for head in self.heads]
        return graph.op("Concat", *columns, axis=1)

    def with_classes(self, learnt: np.ndarray) -> Self:
        assert learnt.all(), "a label that was not learnt has a constant head"
        return self

    def shifted(self, shift: np.ndarray) -> Self:
        moved = zip(self.heads, shift, strict=True)
        return type(self)(tuple(head.shifted(np.array([0, by])) for head, by in moved))

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        configs, parts = zip(*(head.state() for head in self.heads), strict=True)
        arrays = {f"{at}.{name}": part[name] for at, part in enumerate(parts) for name in part}
        return {"type": self.name, "heads": list(configs)}, arrays

    @classmethod
    def from_state(cls, values: dict[str, Any]) -> Self:
        from unshortcut.heads import restore_head  # which lists this head too

        def arrays(start: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(start): values[key] for key in values if key.startswith(start)}

        configs = enumerate(values["heads"])
        return cls(tuple(restore_head(config, arrays(f"{at}.")) for at, config in configs))
