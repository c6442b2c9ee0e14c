"""GroupDRO (Sagawa et al., 2020): minimise the loss of the worst group."""

import numpy as np

from unshortcut.methods.baselines.shared.cells import Cells, known_groups, normalised, reciprocal
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Pass


class GroupDRO(Learner):
    """Each group's share grows by exp(step × (its loss + adjustment / √its size))."""

    NAME = "groupdro"
    NOTE = "GroupDRO shifts weight towards whichever group of label and attribute does worst."
    SETTINGS = tuple(
        {"step": step, "adjustment": adjustment} for step in (0.01, 0.3) for adjustment in (0, 2)
    )

    def prepare(self) -> None:
        self.group = known_groups(self.problem)
        sizes = Cells(self.problem.weight * self.masks, self.group, self.group.max() + 1).totals
        self.handicap = self.setting["adjustment"] * reciprocal(np.sqrt(sizes))
        self.log_shares = np.zeros(sizes.shape, np.float32)

    def slopes(self, out: Pass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        losses, residuals = out.losses(batch.targets)
        cells = Cells(batch.weight, self.group[batch.rows], self.log_shares.shape[1])
        self.log_shares += self.setting["step"] * (cells.means(losses) + self.handicap)
        self.log_shares -= self.log_shares.max(axis=1, keepdims=True, initial=-np.inf)
        shares = normalised(np.exp(np.maximum(self.log_shares, -20)) * cells.evenly)
        return residuals * cells.mixture(shares)[:, None], 0.0
