"""Heads and learners by name, and `LabelsHead`, which holds a head for each of several labels.

A new kind is one file here, with a line in `HEADS` to be stored and one in `LEARNERS` to be fitted.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unshortcut.heads.base import Head, LinearHead
from unshortcut.heads.boosting import TreeLearner
from unshortcut.heads.learner import Learner
from unshortcut.heads.linear import LogisticLearner, RidgeLearner
from unshortcut.heads.nonlinear import KernelHead, MLPHead
from unshortcut.heads.trees import TreeHead
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.onnx import Graph

LEARNERS: dict[str, dict[str, Learner]] = {  # by head, then by task
    "linear": {"classification": LogisticLearner(), "regression": RidgeLearner()},
    "trees": {"classification": TreeLearner(), "regression": TreeLearner()},
}
_YES_LESS_NO = np.array([[-1.0], [1.0]])


@dataclass(frozen=True)
class LabelsHead(Head):
    """A two-class head for each label, of any kinds. Its scores are each label's log odds."""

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
        def arrays(start: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(start): values[key] for key in values if key.startswith(start)}

        configs = enumerate(values["heads"])
        return cls(tuple(restore_head(config, arrays(f"{at}.")) for at, config in configs))


HEADS: dict[str, type[Head]] = {
    head.name: head for head in (LinearHead, KernelHead, MLPHead, TreeHead, LabelsHead)
}


def find_learner(head: str, task: str) -> Learner:
    if task not in LEARNERS[head]:
        raise UnshortcutError(f"The head {head} does not do {task}. Leave out --head.")
    return LEARNERS[head][task]


def restore_head(config: dict[str, Any], arrays: dict[str, np.ndarray]) -> Head:
    """The head whose `state` this is."""
    values = dict(config)
    if (kind := values.pop("type")) not in HEADS:
        raise UnshortcutError(f"This model's head is of a newer kind, {kind}. Upgrade unshortcut.")
    return HEADS[kind].from_state(values | arrays)
