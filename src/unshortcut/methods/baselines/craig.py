"""CRAIG (Mirzasoleiman et al., 2020): a weighted subset whose gradient is near the full one.

For a linear model, the distance between two rows of one class bounds that between their gradients
at any weights. So the subset is chosen once, by greedy facility location within each class.
"""

import heapq
from functools import partial

import numpy as np
from sklearn.metrics import euclidean_distances

from unshortcut._hashing import mix
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.methods.baselines.erm import fit_untold
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem

_ROWS_AT_ONCE = 2000  # a larger class is covered in random parts, to bound the distance matrix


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


def fit_craig(problem: Problem, options: Options) -> Fit:
    scaler = Scaler.fit(problem.X, problem.weight * problem.trains, options.scale)
    note = "CRAIG trains on the half of each class that best stands in for the rest."
    return fit_untold("craig", note, partial(coreset, scaler), problem, options)
