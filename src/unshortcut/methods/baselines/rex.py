"""V-REx (Krueger et al., 2021): the environments' risks should be equal."""

import numpy as np

from unshortcut.methods.baselines.irm import WARM_UP
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Pass


class REx(Learner):
    """The mean of the environments' risks + penalty × their variance."""

    NAME = "rex"
    NOTE = "REx penalises the variance of the loss between environments."
    SETTINGS = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        losses, residuals = out.losses(batch.targets)
        cells = self.by_environment(batch)
        weight = cells.mixture(cells.evenly)
        if batch.progress >= WARM_UP:
            risks = cells.means(losses)
            excess = risks - (cells.evenly * risks).sum(axis=1, keepdims=True)
            weight += cells.row_weights(2 * self.setting["penalty"] * cells.evenly * excess)
        return residuals * weight[:, None], 0.0
