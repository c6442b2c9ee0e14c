"""Fish (Shi et al., 2022): favour weights at which the environments' gradients agree."""

import numpy as np

from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Layers, forward


class Fish(Learner):
    """A copy takes one step in each environment in turn; the model moves towards where it ends."""

    NAME = "fish"
    NOTE = "Fish steps through the environments in turn, which aligns their gradients."
    SETTINGS = tuple({"inner_rate": rate} for rate in (0.3, 1.0, 4.0, 16.0))

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        cells, environment = self.by_environment(batch), self.environment[batch.rows]
        weight = cells.mixture(cells.evenly)
        rate = self.setting["inner_rate"][..., None] * max(self.n_environments, 1)
        moved = np.zeros_like(layers[0])
        # Dealt by position, because the environments' numbers follow their names.
        values, first = np.unique(environment, return_index=True)
        for value in self.rng.permutation(values[np.argsort(first)]):
            rows = environment == value
            out = forward([layers[0] - rate * moved], batch.Z[rows])
            moved += out.backward(out.losses(batch.targets[:, rows])[1] * weight[:, None, rows])[0]
        return [moved]
