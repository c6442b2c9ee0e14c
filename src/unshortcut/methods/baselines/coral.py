"""Deep CORAL (Sun and Saenko, 2016): the environments' representations should look alike."""

import numpy as np

from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Pass


class CORAL(Learner):
    """The mean risk + penalty × how far each environment's moments lie from the mean ones.

    As is usual between training environments, means are aligned as well as covariances. Both
    distances are mean squares over their entries.
    """

    NAME = "coral"
    NOTE = "CORAL aligns the means and covariances of a small network's units across environments."
    SETTINGS = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 300.0))
    HIDDEN = True

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        cells, units = self.by_environment(batch), out.hidden.shape[1]
        parts = []
        for cell in np.flatnonzero(cells.members.any(axis=0)):
            rows = np.flatnonzero(cells.members[:, cell])
            weight, hidden = cells.within[:, None, rows], out.hidden.take(rows, axis=2)
            mean = hidden @ weight.mT
            hidden -= mean
            share = cells.evenly[:, cell, None, None]
            parts.append((rows, share, weight, hidden, mean, (hidden * weight) @ hidden.mT))
        usual_mean = sum(share * mean for _, share, _, _, mean, _ in parts)
        usual_covariance = sum(share * covariance for _, share, *_, covariance in parts)
        by_hidden = np.zeros_like(out.hidden)
        for rows, share, weight, centred, mean, covariance in parts:
            away = 2 / units * (covariance - usual_covariance) @ centred + (mean - usual_mean)
            by_hidden[..., rows] = away * (2 / units * share * weight)
        by_hidden *= self.setting["penalty"][..., None]
        return out.losses(batch.targets)[1] * cells.mixture(cells.evenly)[:, None], by_hidden
