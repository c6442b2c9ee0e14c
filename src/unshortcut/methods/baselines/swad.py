"""SWAD (Cha et al., 2021): average every step's weights while the validation loss is low."""

import numpy as np

from unshortcut.methods.baselines.shared.cells import normalised
from unshortcut.methods.baselines.shared.judging import untold_judge
from unshortcut.methods.baselines.shared.learner import Learner
from unshortcut.methods.baselines.shared.network import Layers, forward
from unshortcut.methods.baselines.shared.search import fit_learner
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import deal
from unshortcut.selection.tuning import Tuner

_STEPS_PER_CHECK = 10
_OPTIMUM_PATIENCE, _OVERFIT_PATIENCE, _TOLERANCE = 3, 6, 1.3
_MOST_WATCHED = 2000


def valley(losses: np.ndarray) -> slice:
    """From the first check that its successors do not beat, until the loss stays too high."""
    checks = range(len(losses))
    start = next(t for t in checks if losses[t] <= losses[t : t + _OPTIMUM_PATIENCE].min())
    limit = _TOLERANCE * losses[start : start + _OPTIMUM_PATIENCE].mean()
    late = range(start + 1, len(losses) - _OVERFIT_PATIENCE + 1)
    return slice(
        start, next((t for t in late if losses[t:][:_OVERFIT_PATIENCE].min() > limit), None)
    )


class SWAD(Learner):
    NAME = "swad"
    NOTE = (
        "SWAD averages the weights along training, watching the loss on up to a fifth of the rows."
    )
    SETTINGS = tuple({"rate": rate} for rate in (0.25, 0.5, 1.0, 2.0))

    def prepare(self) -> None:
        every = max(5, len(self.problem) // _MOST_WATCHED)
        watched = deal(self.problem.units, self.problem.y, self.problem.seed + 3) % every == 4
        watched &= (self.masks & ~watched).any(axis=1).all()
        self.watched = np.flatnonzero(watched)
        self.watch_weights = normalised(self.row_weights()[:, watched])
        self.masks = self.masks & ~watched

    def rate(self, progress: float) -> np.ndarray:
        return self.setting["rate"][..., None]  # constant, so that the steps keep exploring

    def train(self) -> Layers:
        Z = self.rows.Z[self.watched]
        targets = np.eye(self.problem.n_classes, dtype=np.float32)[:, self.problem.y[self.watched]]
        means, losses, total = [], [], self.start()[0]
        for step, layers in enumerate(self.descend(), 1):
            total += layers[0]
            if step % _STEPS_PER_CHECK == 0:
                means.append(total / _STEPS_PER_CHECK)
                losses.append((forward(layers, Z).losses(targets)[0] * self.watch_weights).sum(1))
                total[:] = 0
        by_model = zip(np.stack(means, axis=1), np.stack(losses, axis=1), strict=True)
        return [np.array([path[valley(loss)].mean(axis=0) for path, loss in by_model])]


def fit_swad(problem: Problem, options: Options) -> Fit:
    tuner = Tuner(problem.without_attributes(), options.scale)
    return fit_learner(SWAD, tuner, options, untold_judge(tuner, problem, options, "groups"))
