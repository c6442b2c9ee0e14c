"""From the margins of subset models to datamodels, by one regression shared among all rows.

Subsets come in complementary pairs, coded as one vector x of ±1. Exactly one subset of each pair
lacks row i, and it is x or -x. Either adds the same xxᵀ to the Gram matrix, so every row can be
fitted on just the subsets without it and still share that matrix with all the others. Row i's own
coordinate is constant in those subsets, and serves as its intercept.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, solve_triangular
from sklearn.linear_model import lasso_path

from unshortcut.utils.arrays import check_fits, row_blocks
from unshortcut.utils.messages import progress
from unshortcut.utils.threads import blas_threads_for

Blocks = Iterable[tuple[np.ndarray, np.ndarray]]  # signs (pairs, rows), margins (pairs, targets)

_NOISE_RATIOS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_PAIRS_PER_PRODUCT = 512
_LASSO_ROUNDS = 20


@dataclass
class MarginRegression:
    """With `own_rows`, targets are the training rows, each seen in the subset that lacks it.
    Otherwise a target's margin is half the difference between a pair's two subsets."""

    n_rows: int
    n_targets: int
    n_pairs: int
    own_rows: bool
    # The ridge penalty, or None to choose it by how well these targets are explained.
    penalty: float | None
    probes: np.ndarray

    def ridge_factors(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """`left, right` with W = left @ right.T. For fewer pairs than rows."""
        self._check_fits(4 * self.n_pairs * (self.n_rows + self.n_targets + 5 * self.n_pairs))
        signs = np.empty((self.n_pairs, self.n_rows), np.float32)
        responses = np.empty((self.n_pairs, self.n_targets), np.float32)
        at = 0
        for block_signs, margins in blocks:
            signs[at : at + len(margins)], responses[at : at + len(margins)] = block_signs, margins
            at += len(margins)
        if self.own_rows:
            np.subtract(responses.mean(axis=0), responses, out=responses)
            responses *= signs

        def misfit(factor: np.ndarray, penalty: float) -> np.ndarray:
            return penalty * _explained(factor, responses.T[self.probes])

        with blas_threads_for(signs.size):
            gram = (signs @ signs.T).T
        _solve_in_place(self._likeliest_factor(gram, misfit), responses.T)
        responses *= 2  # from a coefficient of ±1 to one of presence
        return np.ascontiguousarray(responses.T), np.ascontiguousarray(signs.T)

    def ridge(self, blocks: Blocks) -> np.ndarray:
        gram, cross, squares = self._moments(blocks)

        def misfit(factor: np.ndarray, penalty: float) -> np.ndarray:
            return squares[self.probes] - _explained(factor, cross[self.probes])

        _solve_in_place(self._likeliest_factor(gram, misfit), cross)
        return self._finish(cross)

    def lasso(self, blocks: Blocks) -> np.ndarray:
        gram, cross, squares = self._moments(blocks)
        gram = np.ascontiguousarray(gram.T, float)
        with progress("Fitting datamodels", self.n_targets) as advance:
            for target, square in enumerate(squares):
                own = target if self.own_rows else None
                cross[target] = _scaled_lasso(gram, cross[target].astype(float), square, own)
                advance(1)
        return self._finish(cross)

    def _finish(self, coefficients: np.ndarray) -> np.ndarray:
        coefficients *= 2
        if self.own_rows:
            np.fill_diagonal(coefficients, 0)
        return coefficients

    def _check_fits(self, n_bytes: int) -> None:
        check_fits(
            n_bytes,
            f"the regression of {2 * self.n_pairs:,} subset models on {self.n_rows:,} rows",
            "Use the closed form (no n_models or estimator), or ridge with fewer models.",
        )

    def _moments(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gram matrix, and for each target its products with the signs and with itself."""
        self._check_fits(4 * self.n_rows * (5 * self.n_rows + self.n_targets))
        gram = np.zeros((self.n_rows, self.n_rows), np.float32, order="F")
        cross = np.zeros((self.n_rows, self.n_targets), np.float32, order="F")
        sums, squares = np.zeros((2, self.n_targets))
        origin = None
        for signs, margins in _regrouped(blocks):
            if self.own_rows:
                # Measured from near their mean, the margins keep their precision in float32.
                origin = margins.mean(axis=0) if origin is None else origin
                margins -= origin
                sums += margins.sum(axis=0)
                margins *= -signs
            squares += np.einsum("ij,ij->j", margins, margins)
            with blas_threads_for(gram.size):
                blas.ssyrk(1, signs.T, 1, gram, overwrite_c=True)
                blas.sgemm(1, signs.T, margins.T, 1, cross, trans_b=True, overwrite_c=True)
        gram += np.triu(gram, 1).T
        if self.own_rows:
            cross += gram * (sums / self.n_pairs).astype(np.float32)
        return gram, cross.T, squares - sums**2 / self.n_pairs

    def _likeliest_factor(self, gram: np.ndarray, misfit: Callable) -> np.ndarray:
        """The Cholesky factor of gram + penalty, at the penalty with the best marginal likelihood.

        Factorising is most of the work, so penalties are tried only while that likelihood rises.
        """
        if self.penalty is not None:
            return _factorise(gram, self.penalty)
        best, least = gram, np.inf
        for penalty in (ratio * self.n_rows for ratio in _NOISE_RATIOS):
            factor = _factorise(gram, penalty)
            volume = np.log(np.diag(factor).astype(float) ** 2 / penalty).sum()
            misfits = misfit(factor, penalty)
            misfits = np.log(misfits[misfits > 0])  # a constant margin says nothing
            surprise = len(misfits) * volume + self.n_pairs * misfits.sum()
            if surprise >= least:
                break
            best, least, self.penalty = factor, surprise, penalty
        return best


def _factorise(gram: np.ndarray, penalty: float) -> np.ndarray:
    """It reads the upper triangle, and works in float32 unless that would blur the penalty."""
    shifted = gram.astype(np.float32 if penalty > 1e-4 * gram[0, 0] else float, order="F")
    shifted[np.diag_indices_from(gram)] += penalty
    with blas_threads_for(gram.size):
        return cholesky(shifted, overwrite_a=True, check_finite=False)


def _explained(factor: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row r, r·(gram + penalty)⁻¹·r."""
    solved = solve_triangular(factor, rows.T, trans="T", check_finite=False)
    return np.square(solved, dtype=float).sum(axis=0)


def _scaled_lasso(
    gram: np.ndarray, cross: np.ndarray, square: float, own: int | None
) -> np.ndarray:
    """The lasso whose penalty is √(log n) times the norm of its own residuals."""
    coef, residual = np.zeros(len(gram)), square
    if square <= 0:
        return coef
    # Given the moments, scikit-learn needs of the data only its width and the target's norm.
    X, least = np.zeros((1, len(gram))), 1e-3 * square
    for _ in range(_LASSO_ROUNDS):
        penalty = np.sqrt(np.log(len(gram)) * residual)
        moments = {"precompute": gram, "Xy": cross, "check_input": False}
        coef = lasso_path(X, np.sqrt([square]), alphas=[penalty], coef_init=coef, **moments)[1][
            :, 0
        ]
        # At the optimum, coef·gram·coef is coef·cross less the penalty term.
        left = square - coef @ cross - penalty * np.abs(coef).sum()
        if own is not None:  # the intercept has no penalty, so it is taken out of the target
            shift = (cross[own] - gram[own] @ coef) / gram[own, own]
            left -= shift**2 * gram[own, own]
            square += shift * (shift * gram[own, own] - 2 * cross[own])
            cross = cross - shift * gram[own]
        if max(left, least) > 0.97 * residual:
            break
        residual = max(left, least)
    return coef


def _solve_in_place(factor: np.ndarray, rows: np.ndarray) -> None:
    for part in row_blocks(*rows.shape):
        with blas_threads_for(factor.size):
            rows[part] = cho_solve((factor, False), rows[part].T, check_finite=False).T


def _regrouped(blocks: Blocks) -> Iterator[list[np.ndarray]]:
    """Small blocks joined, since every product passes over the whole of both matrices."""
    held: list[tuple[np.ndarray, np.ndarray]] = []
    for block in blocks:
        held.append(block)
        if sum(len(signs) for signs, _ in held) >= _PAIRS_PER_PRODUCT:
            yield [np.concatenate(parts) for parts in zip(*held, strict=True)]
            held = []
    if held:
        yield [np.concatenate(parts) for parts in zip(*held, strict=True)]
