"""A batch learner whose datamodels are known."""

import numpy as np

from unshortcut import Datamodels


class Linear:
    """Training row j adds `W[i, j]` to row i's margin. It keeps the masks and margins."""

    def __init__(self, W, noise=0.0):
        self.W, self.noise, self.rng = W, noise, np.random.default_rng(0)
        self.masks, self.margins = np.empty((0, len(W)), bool), np.empty((0, len(W)))

    def subset_scores(self, X, y, masks, X_eval):
        margins = 50 + masks @ self.W.T + self.noise * self.rng.normal(size=masks.shape)
        self.masks, self.margins = np.r_[self.masks, masks], np.r_[self.margins, margins]
        return margins[..., None] * np.eye(2)[y]

    def datamodels(self, n_models, **options):
        rows = np.arange(len(self.W))
        model = Datamodels(estimator=self, n_models=n_models, **options)
        return model.fit(1.0 * rows[:, None], rows % 2)
