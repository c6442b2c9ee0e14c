"""Baselines that train on the labels alone: ERM on all rows or on a subset, and SWAD."""

import heapq
from functools import partial

import numpy as np

from unshortcut.core.folds import Folds
from unshortcut.core.groups import plain_weights
from unshortcut.core.problem import Problem
from unshortcut.heads.scaling import Scaler
from unshortcut.heads.search import GridSearch, Weighting
from unshortcut.methods.base import FitResult
from unshortcut.methods.baselines.trainer import Layers, Trainer, forward, normalised
from unshortcut.methods.baselines.tuning import (
    TrainerSettings,
    fit_reweighted,
    fit_trainer,
    scorer_without_attribute,
)
from unshortcut.methods.settings import AlphaSettings
from unshortcut.utils.hashing import mix

_ROWS_AT_ONCE = 2000  # a larger class is covered in random parts, to bound the distance matrix
_STEPS_PER_CHECK = 10
_OPTIMUM_PATIENCE, _OVERFIT_PATIENCE, _TOLERANCE = 3, 6, 1.3
_MOST_WATCHED = 2000


def fit_erm(problem: Problem, settings: AlphaSettings) -> FitResult:
    """Empirical risk minimisation (Vapnik, 1991): the mean loss over the training rows."""
    note = "ERM minimises the mean loss, with no regard to groups."
    return fit_weighted_erm("erm", note, plain_weights, problem, settings)


def fit_weighted_erm(
    name: str, note: str, weighting: Weighting, problem: Problem, settings: AlphaSettings
) -> FitResult:
    """ERM on weighted rows, tuned by ordinary validation unless another rule is named."""
    search = GridSearch(problem.without_attributes(), settings.scale)
    scorer = scorer_without_attribute(search, problem, settings, "in-domain")
    return fit_reweighted(name, note, search, scorer, settings.alphas(), [({}, weighting)])


def random_half(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Weights that keep half of each class's units."""
    weight = problem.weight * rows
    weight[rows] *= Folds(problem.units[rows]).assign(2, problem.y[rows], problem.seed + 3) == 0
    lost = np.bincount(problem.y, weight)[problem.y] == 0  # a class of one unit
    return np.where(lost, problem.weight * rows, weight)


def fit_random_subset(problem: Problem, settings: AlphaSettings) -> FitResult:
    """ERM on a random half of the rows: the control for methods that choose a subset."""
    note = "The model is trained on a random half of each class."
    return fit_weighted_erm("random-subset", note, random_half, problem, settings)


def medoids(distances: np.ndarray, weight: np.ndarray, count: int) -> list[int]:
    """Add, each time, the row that most shortens the weighted distance to the nearest chosen."""
    nearest = np.full(len(weight), distances.max(), distances.dtype)
    # A row's gain can only fall, so a stale one is a bound and most need no update.
    bounds = [(-np.inf, row) for row in range(len(weight))]
    chosen: list[int] = []
    while len(chosen) < count:
        row = heapq.heappop(bounds)[1]
        entry = (-float(np.maximum(nearest - distances[row], 0) @ weight), row)
        if bounds and entry > bounds[0]:
            heapq.heappush(bounds, entry)
        else:
            chosen.append(row)
            np.minimum(nearest, distances[row], out=nearest)
    return chosen


def coreset(scaler: Scaler, problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Weights for half of each class: a chosen row takes that of every row nearest to it."""
    from sklearn.metrics import euclidean_distances

    weight = np.zeros(len(problem))
    order = np.argsort(mix(problem.units, problem.seed), kind="stable")
    for label in np.unique(problem.y[rows]):
        members = order[(rows & (problem.y == label))[order]]
        for part in np.array_split(members, -(-len(members) // _ROWS_AT_ONCE)):
            distances = euclidean_distances(scaler.transform(problem.X[part]))
            own = problem.weight[part].astype(distances.dtype)
            chosen = medoids(distances, own, -(-len(part) // 2))
            weight[part[chosen]] = np.bincount(distances[chosen].argmin(axis=0), own, len(chosen))
    return weight


def fit_craig(problem: Problem, settings: AlphaSettings) -> FitResult:
    """CRAIG (Mirzasoleiman et al., 2020): a weighted subset whose gradient is near the full one.

    For a linear model, the distance between two rows of one class bounds that between their
    gradients. So the subset is chosen once, by greedy facility location within each class.
    """
    scaler = Scaler.fit(problem.X, problem.weight * problem.trains, settings.scale)
    note = "CRAIG trains on the half of each class that best stands in for the rest."
    return fit_weighted_erm("craig", note, partial(coreset, scaler), problem, settings)


def valley(losses: np.ndarray) -> slice:
    """The checks that SWAD averages: from the first local minimum until the loss stays high."""
    checks = range(len(losses))
    start = next(t for t in checks if losses[t] <= losses[t : t + _OPTIMUM_PATIENCE].min())
    limit = _TOLERANCE * losses[start : start + _OPTIMUM_PATIENCE].mean()
    late = range(start + 1, len(losses) - _OVERFIT_PATIENCE + 1)
    return slice(
        start, next((t for t in late if losses[t:][:_OVERFIT_PATIENCE].min() > limit), None)
    )


class SWAD(Trainer):
    """SWAD (Cha et al., 2021): average every step's weights while the validation loss is low."""

    NAME = "swad"
    NOTE = (
        "SWAD averages the weights along training, watching the loss on up to a fifth of the rows."
    )
    GRID = tuple({"rate": rate} for rate in (0.25, 0.5, 1.0, 2.0))

    def prepare(self) -> None:
        every = max(5, len(self.problem) // _MOST_WATCHED)
        watched = self.problem.folds.assign(every, self.problem.y, self.problem.seed + 3) == 4
        watched &= (self.masks & ~watched).any(axis=1).all()
        self.watched = np.flatnonzero(watched)
        self.watch_weights = normalised(self.row_weights()[:, watched])
        self.masks = self.masks & ~watched

    def rate(self, progress: float) -> np.ndarray:
        return self.candidate["rate"][..., None]  # constant, so that the steps keep exploring

    def train(self) -> Layers:
        Z = self.rows.Z[self.watched]
        targets = np.eye(self.problem.n_classes, dtype=np.float32)[:, self.problem.y[self.watched]]
        means, losses, total = [], [], self.start()[0]
        for step, layers in enumerate(self.steps(), 1):
            total += layers[0]
            if step % _STEPS_PER_CHECK == 0:
                means.append(total / _STEPS_PER_CHECK)
                losses.append((forward(layers, Z).losses(targets)[0] * self.watch_weights).sum(1))
                total[:] = 0
        by_model = zip(np.stack(means, axis=1), np.stack(losses, axis=1), strict=True)
        return [np.array([path[valley(loss)].mean(axis=0) for path, loss in by_model])]


def fit_swad(problem: Problem, settings: TrainerSettings) -> FitResult:
    search = GridSearch(problem.without_attributes(), settings.scale)
    return fit_trainer(
        SWAD, search, settings, scorer_without_attribute(search, problem, settings, "groups")
    )
