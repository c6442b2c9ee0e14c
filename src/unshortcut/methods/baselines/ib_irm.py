"""IB-IRM (Ahuja et al., 2021): IRM, with a bottleneck on the representation's variance."""

import numpy as np

from unshortcut.methods.baselines.irm import IRM
from unshortcut.methods.baselines.shared.learner import Batch
from unshortcut.methods.baselines.shared.network import Pass


class IBIRM(IRM):
    """IRM's objective + bottleneck × the hidden units' mean variance."""

    NAME = "ib-irm"
    NOTE = "IB-IRM adds to IRM a penalty on the variance of a small network's hidden units."
    SETTINGS = tuple(
        {"penalty": penalty, "bottleneck": bottleneck}
        for penalty in (1.0, 100.0)
        for bottleneck in (0.1, 10.0)
    )
    HIDDEN = True

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        centred = out.hidden - out.hidden @ batch.weight[..., None]
        centred *= (2 / out.hidden.shape[1] * self.setting["bottleneck"] * batch.weight)[:, None]
        return super().slopes(out, batch)[0], centred
