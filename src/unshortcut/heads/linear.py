"""The linear learner: logistic regression for classes, and ridge regression for targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.heads.base import LinearHead
from unshortcut.heads.learner import Candidates, Learner, Restriction, ScaledModel, ScaledRows
from unshortcut.heads.logistic import ALPHAS, Spectrum, fit_logistic, logistic_path, logits
from unshortcut.heads.scaling import Scaler
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.threads import spread

# Spectra carry their signal in directions of very little variance, so the grid runs far down.
_RIDGE_ALPHAS = tuple(np.logspace(1, -9, 21).tolist())
_PARAMETERS_AT_ONCE = 1e6


@dataclass(frozen=True)
class LinearModel(ScaledModel):
    coef: np.ndarray  # (outputs, features + 1), the intercept last
    n_classes: int = 0

    def scores(self, Z: np.ndarray) -> np.ndarray:
        if self.n_classes:
            return logits(Z, self.coef)
        return Z @ self.coef[:, :-1].T + self.coef[:, -1]

    def shifts(self, Z: np.ndarray, differences: np.ndarray) -> np.ndarray:
        no_intercept = np.c_[self.coef[:, :-1], np.zeros(len(self.coef))]
        return LinearModel(no_intercept, self.n_classes).scores(differences)

    def head(self, scaler: Scaler, factor: float = 1.0) -> LinearHead:
        return scaler.head(factor * self.coef, self.n_classes)


class LogisticLearner(Learner):
    is_linear = True
    alphas = ALPHAS

    def fit(
        self,
        rows: ScaledRows,
        weight: np.ndarray,
        alpha: float | Sequence[float],
        restriction: Restriction | None = None,
        similar: Sequence[ScaledModel] = (),
    ) -> LinearModel:
        n_classes, start = len(rows.task.classes), None
        coefs = [model.coef for model in similar if isinstance(model, LinearModel)]
        if coefs and np.bincount(rows.y, weight, n_classes).all():
            start = np.array(coefs, float).mean(axis=0)
        penalty = np.asarray(alpha).item()
        coef = fit_logistic(
            rows.Z, rows.y, n_classes, weight, penalty, restriction, start, rows.offsets
        )
        return LinearModel(coef, n_classes)

    def path(
        self, rows: ScaledRows, weights: np.ndarray, candidates: Candidates, alphas: Sequence[float]
    ) -> Iterator[list[list[ScaledModel]]]:
        """All folds and many candidates are solved at once, each alpha starting from the last."""
        Z, n_classes, n_folds = rows.Z, len(rows.task.classes), len(weights)
        spectrum = Spectrum(Z, weights.mean(axis=0))
        size = n_folds * (1 if n_classes == 2 else n_classes) * Z.shape[1]
        at_once = max(1, int(_PARAMETERS_AT_ONCE / size))
        paths = []
        for start in range(0, len(candidates), at_once):
            some = candidates[start : start + at_once]
            tiled, flat = np.tile(weights, (len(some), 1)), [r for each in some for r in each]
            paths.append(
                logistic_path(Z, rows.y, n_classes, tiled, flat, alphas, spectrum, rows.offsets)
            )
        for batches in zip(*paths, strict=True):
            coefs = np.concatenate(batches, dtype=Z.dtype)
            by_candidate = coefs.reshape(len(candidates), n_folds, *coefs.shape[1:])
            yield [[LinearModel(coef, n_classes) for coef in by_fold] for by_fold in by_candidate]


class RidgeLearner(Learner):
    is_linear = True
    alphas = _RIDGE_ALPHAS

    def fit(
        self,
        rows: ScaledRows,
        weight: np.ndarray,
        alpha: float | Sequence[float],
        restriction: Restriction | None = None,
        similar: Sequence[ScaledModel] = (),
    ) -> LinearModel:
        alphas, own = np.unique(np.broadcast_to(alpha, rows.y.shape[1]), return_inverse=True)
        (coefs,) = ridge_path(rows.Z, rows.y, weight, [restriction], alphas.tolist())
        return LinearModel(coefs[own, np.arange(len(own))])

    def path(
        self, rows: ScaledRows, weights: np.ndarray, candidates: Candidates, alphas: Sequence[float]
    ) -> Iterator[list[list[ScaledModel]]]:
        """One decomposition for each candidate and fold serves every alpha."""
        by_fold = [
            ridge_path(rows.Z, rows.y, weight, restrictions, alphas)
            for weight, *restrictions in zip(weights, *candidates, strict=True)
        ]
        for strength in range(len(alphas)):
            yield [
                [LinearModel(coefs[at, strength]) for coefs in by_fold]
                for at in range(len(candidates))
            ]


def ridge_path(
    Z: np.ndarray,
    Y: np.ndarray,
    weight: np.ndarray,
    restrictions: Sequence[Restriction | None],
    alphas: Sequence[float],
) -> np.ndarray:
    """Coefficients (restrictions, alphas, targets, features + 1), the intercept last."""
    share = weight / weight.sum()
    blocks = row_blocks(*Z.shape)
    z_mean, y_mean = sum(share[rows] @ Z[rows] for rows in blocks), share @ Y
    basis = _span(Z, restrictions)
    moment, cross = np.zeros((len(basis),) * 2), np.zeros((len(basis), Y.shape[1]))

    def products(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        centred = Z[rows] - z_mean
        if len(basis) < Z.shape[1]:
            centred = centred @ basis.T
        weighted = centred.T * share[rows]
        return weighted @ centred, weighted @ (Y[rows] - y_mean)

    for with_rows, with_targets in spread(products, blocks):
        moment += with_rows
        cross += with_targets

    coefs = np.empty((len(restrictions), len(alphas), Y.shape[1], Z.shape[1] + 1))
    for coef, restriction in zip(coefs, restrictions, strict=True):
        hessian, target = moment, cross.T
        if restriction is not None:
            reduced = Restriction(restriction.directions @ basis.T)
            if restriction.stiffness is None:
                hessian, target = (
                    reduced.project(reduced.project(moment).T),
                    reduced.project(target),
                )
            else:
                hessian = (
                    moment + (reduced.directions.T * restriction.stiffness) @ reduced.directions
                )
        values, vectors = np.linalg.eigh(hessian)
        shrunk = (target @ vectors) / (np.maximum(values, 0) + np.array(alphas)[:, None, None])
        W = shrunk @ vectors.T @ basis
        if restriction is not None and restriction.stiffness is None:
            W = restriction.project(W)
        coef[..., :-1], coef[..., -1] = W, y_mean - W @ z_mean
    return coefs


def _span(Z: np.ndarray, restrictions: Sequence[Restriction | None]) -> np.ndarray:
    """Orthonormal rows that contain every solution: few, when the table is wide."""
    # Restrictions mostly take the first directions of one list, so the rest adds nothing.
    longest: dict[bytes, np.ndarray] = {}
    for directions in sorted((r.directions for r in restrictions if r is not None), key=len):
        longest[directions[:1].tobytes()] = directions
    parts = [Z, *longest.values()]
    if sum(map(len, parts)) >= Z.shape[1]:
        return np.eye(Z.shape[1])
    return np.linalg.qr(np.vstack(parts).astype(np.float64).T)[0].T
