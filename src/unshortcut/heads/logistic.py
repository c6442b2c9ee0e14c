"""Logistic regression: the weighted mean loss plus alpha·‖W‖²/2, for one model or many.

Coefficients have the shape (outputs, features + 1). The last column is an unpenalised intercept.
Two classes share one output. `offsets` (rows, classes) are added to the scores in training only.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from unshortcut.heads.learner import Restriction
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.errors import warn
from unshortcut.utils.threads import spread

ALPHAS = tuple(np.logspace(0, -5, 11).tolist())
SPARE_ALPHAS = tuple(np.logspace(-5.5, -6, 2).tolist())  # tried if the weakest is still best
_SPECTRUM_ROWS = 4096
_SPECTRUM_RANK = 192
_SELECTION_TOLERANCE = 2e-5
# Each takes points (models, parameters) and the indices of those models.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]
_MEMORY = 8
_SUFFICIENT_DECREASE = 1e-4
_SMALLEST_STEP = 1e-6


def logits(Z: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """One column a class, also for two classes."""
    scores = Z @ coef[:, :-1].T.astype(Z.dtype) + coef[:, -1]
    return scores * [-0.5, 0.5] if len(coef) == 1 else scores


def fit_logistic(
    Z: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    alpha: float,
    restriction: Restriction | None = None,
    start: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """One model, solved as exactly as is cheap at this size and precision."""
    tolerance = 1e-8 if Z.dtype != np.float64 else 1e-24 if Z.size < 100_000 else 1e-12
    batch = _Batch(Z, y, n_classes, weight[None], [restriction], Spectrum(Z, weight), offsets)
    coefs = batch.zeros() if start is None else start[None].copy()
    coefs, converged = batch.solve(coefs, alpha, tolerance, most_steps=2000)
    if not converged and tolerance > 1e-15:
        warn(f"The fit did not converge at alpha={alpha:g}. A larger alpha would.")
    # Softmax ignores what all classes share, so the solver leaves that part to chance.
    return coefs[0] - (n_classes > 2) * coefs[0].mean(axis=0)


def logistic_path(
    Z: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    weights: np.ndarray,
    restrictions: Sequence[Restriction | None],
    alphas: Sequence[float],
    spectrum: "Spectrum | None" = None,
    offsets: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """For each alpha in turn, a model for each row of `weights`, accurate enough to compare."""
    spectrum = spectrum or Spectrum(Z, weights.mean(axis=0))
    batch = _Batch(Z, y, n_classes, weights, restrictions, spectrum, offsets)
    coefs = batch.zeros()
    for alpha in alphas:
        # A strong penalty leaves tiny logits, which a loose intercept would swamp.
        tolerance = _SELECTION_TOLERANCE * min(1, (0.01 / alpha) ** 2)
        coefs, _ = batch.solve(coefs, alpha, tolerance, most_steps=200)
        yield coefs


class Spectrum:
    """The leading eigenvectors of the rows' second moment, from which a Hessian is guessed."""

    def __init__(self, Z: np.ndarray, weight: np.ndarray) -> None:
        rows = np.flatnonzero(weight)
        rows = rows[:: -(-len(rows) // _SPECTRUM_ROWS)]
        sample = Z[rows] * np.sqrt(weight[rows] / weight[rows].sum()).astype(Z.dtype)[:, None]
        width = Z.shape[1]
        basis = np.eye(width)
        if width > _SPECTRUM_RANK:  # a randomised range finder: the guess need not be exact
            probe = np.random.default_rng(0).standard_normal((width, _SPECTRUM_RANK))
            for _ in range(2):
                probe = np.linalg.qr(sample.T @ (sample @ probe.astype(Z.dtype)).astype(Z.dtype))[0]
            basis = np.linalg.qr(probe.astype(np.float64))[0]
        reduced = sample @ basis
        values, vectors = np.linalg.eigh(reduced.T @ reduced)
        self.vectors, self.values = basis @ vectors, np.maximum(values, 0)
        self.rest = self.values[0] / 2


class _Batch:
    def __init__(
        self,
        Z: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        weights: np.ndarray,
        restrictions: Sequence[Restriction | None],
        spectrum: Spectrum,
        offsets: np.ndarray | None,
    ) -> None:
        if offsets is not None:
            offsets = np.diff(offsets) if n_classes == 2 else offsets
            offsets = np.ascontiguousarray(offsets.T, Z.dtype)
        self.offsets = offsets  # (outputs, rows)
        self.Z, self.y, self.spectrum = Z, y, spectrum
        self.weights = (weights / weights.sum(axis=1, keepdims=True)).astype(Z.dtype)
        self.shape = (1 if n_classes == 2 else n_classes, Z.shape[1] + 1)
        self.restrictions = {
            model: restriction
            for model, restriction in enumerate(restrictions)
            if restriction is not None and len(restriction.directions)
        }
        self.overlaps = {m: r.directions @ spectrum.vectors for m, r in self.restrictions.items()}

    def zeros(self) -> np.ndarray:
        return np.zeros((len(self.weights), *self.shape))

    def solve(
        self, start: np.ndarray, alpha: float, tolerance: float, most_steps: int
    ) -> tuple[np.ndarray, bool]:
        self.alpha = alpha
        self._guess_hessian(self._enforce(start))
        solutions, converged = minimise(
            self._objective,
            self._precondition,
            start.reshape(len(start), -1),
            tolerance=tolerance,
            noise=10 * float(np.finfo(self.Z.dtype).eps),
            most_steps=most_steps,
        )
        return self._enforce(solutions.reshape(start.shape)), converged

    def _enforce(self, coefs: np.ndarray, models: np.ndarray | None = None) -> np.ndarray:
        for at, model in enumerate(range(len(coefs)) if models is None else models):
            if rule := self.restrictions.get(model):
                coefs[at, :, :-1] = rule.forbidden.project(coefs[at, :, :-1])
        return coefs

    def _loss_and_residuals(self, coefs: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Losses (models, rows), and probabilities minus targets (models, outputs, rows)."""
        Z, y = self.Z[rows], self.y[rows]
        flat = coefs.reshape(-1, self.shape[1]).astype(Z.dtype)
        scores = flat[:, :-1] @ Z.T
        scores += flat[:, -1:]
        if self.offsets is not None:
            scores += np.tile(self.offsets[:, rows], (len(coefs), 1))
        if self.shape[0] == 1:
            sign = (1 - 2 * y).astype(Z.dtype)
            scores *= sign
            losses = np.maximum(scores, 0) + np.log1p(np.exp(-np.minimum(np.abs(scores), 60)))
            return losses, (np.expm1(-losses) * -sign)[:, None]
        scores = scores.reshape(len(coefs), self.shape[0], -1)
        scores -= scores.max(axis=1, keepdims=True)
        own = (slice(None), y, np.arange(len(y)))
        losses = -scores[own]
        # The floor keeps subnormal numbers, which are slow, out of the matrix product.
        np.exp(np.maximum(scores, -50, out=scores), out=scores)
        total = scores.sum(axis=1)
        scores /= total[:, None]
        scores[own] -= 1
        return losses + np.log(total), scores

    def _objective(self, points: np.ndarray, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefs = points.reshape(-1, *self.shape)
        W = coefs[..., :-1]
        gradient = np.zeros_like(coefs)
        gradient[..., :-1] = self.alpha * W
        for at, model in enumerate(models):
            rule = self.restrictions.get(model)
            if rule and rule.stiffness is not None:
                along = W[at] @ rule.directions.T
                gradient[at, :, :-1] += (
                    along * np.where(np.isinf(rule.stiffness), 0, rule.stiffness)
                ) @ rule.directions
        loss = np.einsum("mcd,mcd->m", gradient, coefs) / 2

        def sums(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            losses, residuals = self._loss_and_residuals(coefs, rows)
            weights = self.weights[models, rows]
            residuals *= weights[:, None]
            slopes = residuals.reshape(-1, residuals.shape[-1]) @ self.Z[rows]
            return (losses * weights).sum(axis=1, dtype=np.float64), slopes, residuals.sum(axis=-1)

        # Blocks small enough to stay in the processor's cache between the two products.
        width = max(4 * self.Z.shape[1], min(8 * len(models) * self.shape[0], 8192))
        for losses, slopes, intercepts in spread(sums, row_blocks(len(self.Z), width)):
            loss += losses
            gradient[..., :-1] += slopes.reshape(W.shape)
            gradient[..., -1] += intercepts
        # The pull along forbidden directions never vanishes, and would feed on rounding errors.
        return loss, self._enforce(gradient, models).reshape(points.shape)

    def _guess_hessian(self, coefs: np.ndarray) -> None:
        """Curvature × second moment + alpha, with each restriction added by Woodbury's identity."""
        some = slice(None, None, -(-len(self.Z) // 512))
        errors = np.abs(self._loss_and_residuals(coefs, some)[1])
        self.curvature = max(float((errors * (1 - errors)).mean()), 1e-4)
        self.flat = 1 / (self.curvature * self.spectrum.rest + self.alpha)
        self.relief = self.flat - 1 / (self.curvature * self.spectrum.values + self.alpha)
        self.cores = {}
        for model, overlap in self.overlaps.items():
            stiffness = self.restrictions[model].stiffness
            core = -(overlap * self.relief) @ overlap.T
            core[np.diag_indices_from(core)] += self.flat + (
                0 if stiffness is None else 1 / stiffness
            )
            self.cores[model] = np.linalg.inv(core)

    def _unrestricted_inverse(self, gradients: np.ndarray) -> np.ndarray:
        flat, vectors = gradients.reshape(-1, gradients.shape[-1]), self.spectrum.vectors
        solved = self.flat * flat - ((flat @ vectors) * self.relief) @ vectors.T
        return solved.reshape(gradients.shape)

    def _precondition(self, gradients: np.ndarray, models: np.ndarray) -> np.ndarray:
        steps = gradients.reshape(-1, *self.shape) / self.curvature
        free = self._unrestricted_inverse(gradients.reshape(steps.shape)[..., :-1])
        if self.restrictions:
            pull = np.zeros_like(free)
            for at, model in enumerate(models):
                if rule := self.restrictions.get(model):
                    pull[at] = free[at] @ rule.directions.T @ self.cores[model] @ rule.directions
            free -= self._unrestricted_inverse(pull)
        steps[..., :-1] = free
        return steps.reshape(gradients.shape)


def minimise(
    objective: Objective,
    precondition: Preconditioner,
    start: np.ndarray,
    *,
    tolerance: float,
    noise: float,
    most_steps: int,
) -> tuple[np.ndarray, bool]:
    """The minimisers, and whether all converged.

    A model is done when its predicted decrease is under `tolerance` times its loss. `noise` is
    the rounding error of the loss, which the line search forgives.
    """
    solutions, models = start.copy(), np.arange(len(start))
    point = start
    loss, gradient = objective(point, models)
    smoothed = precondition(gradient, models)
    history: list[tuple[np.ndarray, ...]] = []
    step, scale = np.ones(len(start)), np.ones(len(start))
    for _ in range(most_steps):
        direction = -_two_loop(gradient, smoothed, history, scale)
        slope = _dot(gradient, direction)
        going = (-slope > tolerance * (loss + 1e-3)) & (step > _SMALLEST_STEP)
        if not going.all():
            solutions[models] = point
            state: tuple[Any, ...] = (
                models,
                point,
                loss,
                gradient,
                smoothed,
                step,
                scale,
                direction,
                slope,
            )
            models, point, loss, gradient, smoothed, step, scale, direction, slope = (
                part[going] for part in state
            )
            if not len(models):
                return solutions, True
            history = [tuple(part[going] for part in entry) for entry in history]

        move = step[:, None] * direction
        new_loss, new_gradient = objective(point + move, models)
        # A model whose step failed stays put, and tries a shorter one with the next batch.
        failed = ~(new_loss <= loss + noise * (loss + 0.1) + _SUFFICIENT_DECREASE * step * slope)
        move[failed], new_loss[failed], new_gradient[failed] = 0, loss[failed], gradient[failed]
        step = np.where(failed, step / 3, 1.0)

        new_smoothed = precondition(new_gradient, models)
        change, smoothed_change = new_gradient - gradient, new_smoothed - smoothed
        curvature, size = _dot(move, change), _dot(change, smoothed_change)
        usable = (curvature > 0) & (size > 0)
        inverse = np.divide(1, curvature, out=np.zeros_like(size), where=usable)
        np.divide(curvature, size, out=scale, where=usable)
        history = [*history[1 - _MEMORY :], (move, change, smoothed_change, inverse)]
        point, loss, gradient, smoothed = point + move, new_loss, new_gradient, new_smoothed
    solutions[models] = point
    return solutions, False


def _two_loop(
    gradient: np.ndarray,
    smoothed: np.ndarray,
    history: list[tuple[np.ndarray, ...]],
    scale: np.ndarray,
) -> np.ndarray:
    # The preconditioner is linear, so its stored results spare a second application.
    rest, result, amounts = gradient.copy(), smoothed.copy(), []
    for move, change, smoothed_change, inverse in reversed(history):
        amount = (inverse * _dot(move, rest))[:, None]
        rest -= amount * change
        result -= amount * smoothed_change
        amounts.append(amount)
    result *= scale[:, None]
    for (move, change, _, inverse), amount in zip(history, reversed(amounts), strict=True):
        result += (amount - (inverse * _dot(change, result))[:, None]) * move
    return result


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)
