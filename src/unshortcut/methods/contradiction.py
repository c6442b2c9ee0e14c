"""Rows that contradict the strongest feature, and weights that make them count as much as the rest.

FSR trains with these weights. GRIT uses them for what its projection leaves of a shortcut.
"""

from dataclasses import replace

import numpy as np

from unshortcut.core.groups import balanced_weights, equalise
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import CrossFit, Fold, make_folds
from unshortcut.heads.learner import Restriction
from unshortcut.heads.logistic import logistic_path, logits
from unshortcut.heads.scaling import Scaler, in_span
from unshortcut.heads.scoring import margins
from unshortcut.methods.defaults import Fsr
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.threads import one_blas_thread


def strongest_feature_margins(
    problem: Problem, scale: str = "auto", restriction: Restriction | None = None
) -> np.ndarray:
    """A row with a negative margin contradicts the strongest feature."""
    return margins(strongest_feature_scores(problem, scale, restriction), problem.y)


@one_blas_thread()
def strongest_feature_scores(
    problem: Problem, scale: str = "auto", restriction: Restriction | None = None
) -> np.ndarray:
    """Each row's scores from a strongly regularised model that never saw it, on any weak view.

    `restriction` is in the coordinates of a `GridSearch` of this problem.
    """
    problem = replace(
        problem.without_attributes(), cv=None if problem.cv == "validation" else problem.cv
    )
    X = next(each for each in (problem.surroundings, problem.view, problem.X) if each is not None)
    scaler = Scaler.fit(X, problem.weight * problem.trains, scale)
    scaler = in_span(scaler, X, problem.pair_sides if restriction else ())
    Z = scaler.transform(X, float if len(X) * scaler.width < 1e5 else np.float32)
    folds = make_folds(problem)
    weights = np.array([balanced_weights(problem, fold.train) for fold in folds])
    restrictions = [restriction] * len(folds)
    (coefs,) = logistic_path(
        Z, problem.y, problem.n_classes, weights, restrictions, [Fsr.STRONG_ALPHA]
    )

    def held_scores(coef: np.ndarray, fold: Fold) -> np.ndarray:
        held = np.flatnonzero(fold.held)
        parts = (held[part] for part in row_blocks(len(held), Z.shape[1]))
        return np.concatenate([logits(Z[rows], coef) for rows in parts])

    return CrossFit(folds, list(coefs)).held_out(held_scores, fill=np.nan)


def contradicting_rows(problem: Problem, margin: np.ndarray) -> np.ndarray:
    """A mask of the rows with a negative margin, in the classes that have enough to weight up."""
    counts = np.bincount(problem.y, problem.weight * (margin < 0), problem.n_classes)
    return (margin < 0) & (counts >= Fsr.FEWEST_CONTRADICTING)[problem.y]


def contradiction_weights(
    y: np.ndarray, margin: np.ndarray, n_classes: int, weight: np.ndarray | None = None
) -> np.ndarray:
    """Weights with mean 1 and the classes balanced, from held-out margins.

    Contradicting rows share half of their class's weight in proportion to how far they miss:
    a near miss is often just a hard row. A class with too few of them stays flat. A mask of the
    contradicting rows may stand in for the margins.
    """
    weight = np.ones(len(y)) if weight is None else weight
    miss = margin.astype(float) if margin.dtype == bool else np.where(margin < 0, -margin, 0)
    against = np.bincount(y, weight * (miss > 0), n_classes)
    agreeing = np.bincount(y, weight * (miss == 0), n_classes)
    enough = against >= Fsr.FEWEST_CONTRADICTING
    against[~enough] = 1
    mean_miss = np.where(enough, np.bincount(y, weight * miss, n_classes) / against, 1)
    emphasis = np.minimum(miss / mean_miss[y], Fsr.LARGEST_EMPHASIS)
    factor = np.maximum(np.minimum(agreeing / against, Fsr.LARGEST_RATIO)[y] * emphasis, 1)
    return len(y) * equalise(y, None, weight * np.where(enough[y], factor, 1))
