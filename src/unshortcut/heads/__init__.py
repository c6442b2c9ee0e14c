"""Predictors on features, and the learners that fit them.

A new kind is one file here, with a line in `HEADS` to be stored and one in `LEARNERS` to be fitted.
"""

from typing import Any

import numpy as np

from unshortcut.heads.head import Head
from unshortcut.heads.kernel import KernelHead
from unshortcut.heads.labels import LabelsHead
from unshortcut.heads.learner import Learner
from unshortcut.heads.linear.head import LinearHead
from unshortcut.heads.linear.learner import LogisticLearner, RidgeLearner
from unshortcut.heads.mlp import MLPHead
from unshortcut.heads.trees.head import TreeHead
from unshortcut.heads.trees.learner import TreeLearner

__all__ = [
    "HEADS",
    "LEARNERS",
    "Head",
    "KernelHead",
    "LabelsHead",
    "LinearHead",
    "MLPHead",
    "restore_head",
]

HEADS: dict[str, type[Head]] = {
    head.name: head for head in (LinearHead, KernelHead, MLPHead, TreeHead, LabelsHead)
}
LEARNERS: dict[str, dict[str, Learner]] = {  # by head, then by task
    "linear": {"classification": LogisticLearner(), "regression": RidgeLearner()},
    "trees": {"classification": TreeLearner(), "regression": TreeLearner()},
}


def restore_head(config: dict[str, Any], arrays: dict[str, np.ndarray]) -> Head:
    """The head whose `state` this is."""
    values = dict(config)
    return HEADS[values.pop("type")].from_state(values | arrays)
