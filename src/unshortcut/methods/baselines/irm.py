"""IRMv1 (Arjovsky et al., 2019): no environment should gain from rescaling the scores."""

import numpy as np

from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Pass

WARM_UP = 0.2  # the share of training that comes before a penalty starts


class IRM(Learner):
    """The mean over environments of risk + penalty × (d risk / d scale)²."""

    NAME = "irm"
    NOTE = "IRM seeks scores whose best scale is the same in every environment."
    SETTINGS = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        residuals = out.losses(batch.targets)[1]
        cells = self.by_environment(batch)
        slopes = residuals * cells.mixture(cells.evenly)[:, None]
        if batch.progress < WARM_UP:
            return slopes, 0.0
        halves, count = self.by_half(batch), self.n_environments
        derivatives = halves.means((residuals * out.scores).sum(axis=1))
        pull = self.setting["penalty"] * np.tile(cells.evenly, 2) * np.roll(derivatives, count, 1)
        chances = residuals + batch.targets
        centred = out.scores - (chances * out.scores).sum(axis=1, keepdims=True)
        return slopes + (residuals + chances * centred) * halves.row_weights(pull)[:, None], 0.0
