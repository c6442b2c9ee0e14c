"""V-REx (Krueger et al., 2021): the environments' risks should be equal."""

import numpy as np

from unshortcut.methods.baselines.irm import WARM_UP
from unshortcut.methods.baselines.shared.cells import normalised
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Pass


class REx(Learner):
    """The mean of the environments' risks + penalty × their variance."""

    NAME = "rex"
    NOTE = "REx penalises the variance of the loss between environments."
    SETTINGS = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))
    BATCH_MULTIPLE = 4  # risks differ by less than a small batch's noise

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        losses, residuals = out.losses(batch.targets)
        cells = self.by_environment(batch)
        weight = cells.mixture(cells.evenly)
        if batch.progress >= WARM_UP:
            halves = self.by_half(batch)
            risks = halves.means(losses).reshape(len(losses), 2, -1)
            shares = normalised(halves.totals.reshape(risks.shape).all(axis=1) * cells.evenly)[
                :, None
            ]
            excess = risks - (shares * risks).sum(axis=2, keepdims=True)
            pull = self.setting["penalty"] * (shares * excess[:, ::-1]).reshape(len(losses), -1)
            weight += halves.row_weights(pull)
        return residuals * weight[:, None], 0.0
