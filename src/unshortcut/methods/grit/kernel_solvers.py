"""Kernel GRIT at fixed settings: ½‖w‖² + C Σ loss + pair_penalty Σ (w·δ)², in feature space."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from unshortcut.heads.logistic import fit_logistic
from unshortcut.heads.nonlinear import Kernel, gram
from unshortcut.methods.grit.subspace import Subspace
from unshortcut.utils.arrays import check_fits, row_blocks
from unshortcut.utils.threads import spread


@dataclass(frozen=True)
class SVMParameters:
    kernel: Kernel
    gamma: float
    degree: int
    C: float
    pair_penalty: float

    def gram(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return gram(A, B, self.kernel, self.gamma, self.degree)


@dataclass(frozen=True)
class Grams:
    """Kernel values among the rows and the pair differences."""

    rows: np.ndarray  # (n, n)
    cross: np.ndarray  # (pairs, n)
    pairs: np.ndarray  # (pairs, pairs)

    @classmethod
    def of(cls, Z: np.ndarray, A: np.ndarray, B: np.ndarray, parameters: SVMParameters) -> "Grams":
        k = parameters.gram
        return cls(k(Z, Z), k(A, Z) - k(B, Z), k(A, A) - k(A, B) - k(B, A) + k(B, B))

    def take(self, rows: np.ndarray, pairs: np.ndarray) -> "Grams":
        return Grams(
            self.rows[np.ix_(rows, rows)],
            self.cross[np.ix_(pairs, rows)],
            self.pairs[np.ix_(pairs, pairs)],
        )


def check_size(n_rows: int, n_landmarks: int, n_pairs: int) -> None:
    """Refuse a final fit that the memory cannot hold, before the search for its settings."""
    if n_landmarks >= n_rows:
        what = f"an exact kernel on {n_rows:,} rows and {n_pairs:,} pairs"
        check_fits(
            24 * (n_rows + n_pairs) ** 2,
            what,
            "Set n_components to about 2000, to use Nyström features.",
        )
    else:
        size = (4 * n_rows + 32 * n_landmarks + 32 * n_pairs) * n_landmarks
        check_fits(
            size, f"{n_landmarks:,} Nyström features of {n_rows:,} rows", "Lower n_components."
        )


class CorrectedGram:
    """The Gram matrix with the pair penalty folded in, which leaves an ordinary SVM.

    The dual rises with the pairs' multiplier, so that sits at its bound, and one Cholesky
    factorisation serves every C.
    """

    def __init__(self, grams: Grams, pair_penalty: float) -> None:
        self.matrix, self.response = grams.rows, np.zeros(grams.cross.shape)
        if pair_penalty > 0 and len(grams.pairs):
            ridge = max(0.5 / pair_penalty, 1e-10 * np.trace(grams.pairs))
            factor = cholesky(grams.pairs + ridge * np.eye(len(grams.pairs)), lower=True)
            whitened = solve_triangular(factor, grams.cross, lower=True)
            self.matrix = grams.rows - whitened.T @ whitened
            self.response = -solve_triangular(factor.T, whitened)

    def solve(
        self, y: np.ndarray, n_classes: int, weight: np.ndarray, C: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One-against-rest SVMs: weights on the rows and on the differences, and the bias."""
        from sklearn.svm import SVC

        on_rows, bias = np.zeros((len(y), n_classes)), np.full(n_classes, -1.0)
        # Two classes need one SVM. The first row picks which, so that their names do not matter.
        for label in [y[0]] if n_classes == 2 else range(n_classes):
            if (y == label).all():
                bias[label] = 1
            elif (y == label).any():
                svm = SVC(kernel="precomputed", C=C).fit(self.matrix, y == label, weight)
                on_rows[svm.support_, label], bias[label] = svm.dual_coef_[0], svm.intercept_[0]
        if n_classes == 2:
            halves = np.where(np.arange(2) == y[0], 0.5, -0.5)
            on_rows, bias = on_rows[:, [y[0]]] * halves, bias[y[0]] * halves
        return on_rows, self.response @ on_rows, bias


def solve_nystrom(
    Z: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    landmarks: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    parameters: SVMParameters,
) -> tuple[np.ndarray, np.ndarray]:
    """The logistic head on Nyström features: weights on the landmarks, and the bias."""
    values, vectors = np.linalg.eigh(parameters.gram(landmarks, landmarks))
    kept = values > 1e-6 * values[-1]
    embedding = vectors[:, kept] / np.sqrt(values[kept])
    center = parameters.gram(landmarks, landmarks).mean(axis=0)
    features = np.empty((len(Z), kept.sum()), np.float32)
    fast_landmarks, fast_embedding = landmarks.astype(Z.dtype), embedding.astype(Z.dtype)

    def embed(rows: slice) -> None:
        centred = parameters.gram(Z[rows], fast_landmarks) - center.astype(Z.dtype)
        features[rows] = centred @ fast_embedding

    list(spread(embed, row_blocks(len(Z), len(landmarks))))
    differences = (
        parameters.gram(pairs[0], landmarks) - parameters.gram(pairs[1], landmarks)
    ) @ embedding
    alpha = 1 / (parameters.C * weight.sum())
    restriction = Subspace.of(differences).soft(parameters.pair_penalty * alpha)
    coef = fit_logistic(features, y, n_classes, weight, alpha, restriction)
    weights = embedding @ coef[:, :-1].T
    bias = coef[:, -1] - center @ weights
    return (weights * [-0.5, 0.5], bias * [-0.5, 0.5]) if n_classes == 2 else (weights, bias)
