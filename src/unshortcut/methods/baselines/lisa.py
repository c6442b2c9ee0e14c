"""LISA (Yao et al., 2022): mix rows that share only their label, or only their environment."""

import numpy as np

from unshortcut.methods.baselines.shared.cells import normalised
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Layers
from unshortcut.selection.groups import balanced_weights
from unshortcut.units import UNKNOWN


class LISA(Learner):
    """Groups are drawn evenly. `same_label` is the share of mixtures that cross environments."""

    NAME = "lisa"
    NOTE = "LISA trains on mixtures of rows across environments and across labels."
    SETTINGS = tuple({"same_label": share} for share in (1.0, 0.75, 0.5, 0.0))

    def row_weights(self) -> np.ndarray:
        return np.array([balanced_weights(self.problem, mask) for mask in self.masks])

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        return super().gradient(layers, self.mixed(batch))

    def mixed(self, batch: Batch) -> Batch:
        """Even rows mix across environments, and odd ones across labels, where they can."""
        y, environment = self.problem.y[batch.rows], self.environment[batch.rows]
        own, known = np.arange(len(y)), environment != UNKNOWN
        keeps_label = own % 2 == 0
        same_label, same_place = y[:, None] == y, environment[:, None] == environment
        allowed = (same_label != same_place) & (same_label == keeps_label[:, None])
        allowed &= known & known[:, None]
        lots = allowed * self.rng.random(allowed.shape, np.float32)
        partner = np.where(allowed.any(axis=1), lots.argmax(axis=1), own)
        share = self.rng.beta(2, 2, len(y)).astype(np.float32)
        kind = np.where(keeps_label, self.setting["same_label"], 1 - self.setting["same_label"])
        return Batch(
            batch.rows,
            batch.Z[partner] + share[:, None] * (batch.Z - batch.Z[partner]),
            batch.targets[:, partner] + share * (batch.targets - batch.targets[:, partner]),
            normalised(kind * batch.weight * (batch.weight[:, partner] > 0)),
            batch.progress,
        )
