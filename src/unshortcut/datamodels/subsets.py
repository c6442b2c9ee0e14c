"""Many logistic models at once, each on its own subset of the same rows.

Every model starts from the fit to all rows and takes L-BFGS steps, preconditioned by that fit's
Hessian. A step is two matrix products for the whole batch, in NumPy or on a torch device.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unshortcut.utils.errors import UnshortcutError, require, warn
from unshortcut.utils.threads import spread

Array = Any  # of NumPy or of torch

# A model is done when its estimated error is this share of its distance from the full fit.
TOLERANCE = 1e-2
_MOST_STEPS = 500
_HISTORY = 8
_PAIRS_PER_BATCH, _LEAST_PAIRS_PER_BATCH = 256, 32  # the first is shared among a model's outputs
_CELLS_PER_TILE = 1 << 21


@dataclass(frozen=True)
class FullFit:
    """The fit to all rows, in coordinates where its Hessian is close to diagonal.

    A row's logits are `contrasts @ coef @ z`.
    """

    Z: np.ndarray  # (rows, width); the last column is 1, and its coefficients have no penalty
    y: np.ndarray
    weight: np.ndarray  # sums to 1
    alpha: float
    contrasts: np.ndarray  # (classes, classes - 1)
    coef: np.ndarray  # (classes - 1, width)
    # The inverse Hessian: exact among the last columns, which vary most, and diagonal elsewhere.
    inverse_core: np.ndarray
    inverse_diagonal: np.ndarray  # shaped like `coef`, and zero in the core's columns


def precondition(gradients: Array, diagonal: Array, core: Array) -> Array:
    """The inverse Hessian times each of `gradients`."""
    width = len(core) // len(diagonal)
    steps = gradients * diagonal
    in_core = gradients[..., -width:].reshape(len(gradients), -1) @ core
    steps[..., -width:] = in_core.reshape(len(gradients), -1, width)
    return steps


def solve_subsets(
    full: FullFit, halves: np.ndarray, Z: np.ndarray, y: np.ndarray, device: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Train on each mask in `halves`, and on its complement.

    Returns the margins on the rows `Z` as (2, masks, rows), and the steps taken as (2, masks).
    """
    solver = _Solver(full, device)
    Z, y = solver.put(Z), solver.put(y)
    margins, steps = np.empty((2, len(halves), len(y)), np.float32), np.empty((2, len(halves)), int)

    def solve(batch: slice) -> None:
        coefs, counts = solver.fit(solver.put(halves[batch]))
        steps[:, batch] = counts.reshape(2, -1)
        margins[:, batch] = _to_numpy(solver.margins(coefs, Z, y)).reshape(2, -1, len(y))

    on_cpu = max(_LEAST_PAIRS_PER_BATCH, _PAIRS_PER_BATCH // len(full.coef))
    size = len(halves) if device else on_cpu
    batches = [slice(at, at + size) for at in range(0, len(halves), size)]
    list(spread(solve, batches))
    if steps.max() >= _MOST_STEPS:
        warn(f"Some subset models did not converge at alpha={full.alpha:g}. A larger alpha would.")
    return margins, steps


def check_device(device: str) -> None:
    torch = require("torch", "vision")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise UnshortcutError(
            f"torch cannot use device={device!r}: {str(error).splitlines()[0]} "
            'Name one that is here, such as "cuda", or leave it out.'
        ) from error


def _to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


class _Solver:
    """Uses only operations that NumPy and torch spell alike."""

    def __init__(self, full: FullFit, device: str | None) -> None:
        self.xp: Any = require("torch", "vision") if device else np
        self.put = partial(self.xp.tensor, device=device) if device else np.asarray
        self.cells = _CELLS_PER_TILE << 5 if device else _CELLS_PER_TILE
        outputs, width = full.coef.shape
        self.Z, self.weight, self.start = map(self.put, (full.Z, full.weight, full.coef))
        self.inverse_hessian = self.put(full.inverse_diagonal), self.put(full.inverse_core)
        self.penalty = self.put(np.float32(full.alpha) * (np.arange(width) < width - 1))
        # Logits are taken relative to the first class's, which saves one output.
        self.relative = self.put(full.contrasts[1:] - full.contrasts[0])
        self.classes = self.put(np.arange(1, outputs + 1)[:, None])
        targets = (full.y == np.arange(1, outputs + 1)[:, None]).astype(np.float32)
        # With two classes, 2(p - y) is tanh(logit / 2) - (2y - 1): the fewest passes.
        self.unit = 0.5 if outputs == 1 else 1.0
        self.targets = self.put(2 * targets - 1 if outputs == 1 else targets)
        residuals = self._residuals(self._mix(self.start[None] * self.unit), slice(None))
        self.start_residuals = residuals * self.weight
        self.start_total = self.start_residuals[0] @ self.Z

    def fit(self, halves: Array) -> tuple[Array, np.ndarray]:
        xp = self.xp
        weights = xp.concatenate([halves, ~halves]) * self.weight
        mass = weights.sum(axis=1, keepdims=True)
        to_mean = (mass > 0) / mass.clip(1e-30) * self.unit
        weights *= to_mean
        coefs = self.start + xp.zeros_like(weights[:, :1, None])
        gradient = self._with_penalty(self._start_totals(halves) * to_mean[..., None], coefs)
        active = np.arange(len(coefs))
        solved, steps = xp.zeros_like(coefs), np.zeros(len(coefs), int)
        step = self._direction(gradient, [])
        first_size = size = _size(gradient, step)
        history: list[tuple[Array, Array, Array]] = []
        for count in range(2, _MOST_STEPS + 1):
            trial = self._gradient(coefs + step, weights)
            descent, slope = -_dot(gradient, step), _dot(trial, step)
            # The loss is convex, so a slope that has turned steeply upward marks an overshoot.
            taken = slope <= 0.5 * descent
            bend = descent + slope
            scale = (taken & (bend > 1e-6 * descent)) / bend.clip(1e-30)
            history = [*history[1 - _HISTORY :], (step, trial - gradient, scale)]
            coefs, gradient = coefs + step * taken, xp.where(taken, trial, gradient)
            shorter = step * (descent / bend.clip(1e-30)).clip(0.1, 0.5)
            step = xp.where(taken, self._direction(gradient, history), shorter)

            # The step to come removes most of the error, and leaves the rest of a geometric series.
            last_size, size = size, _size(gradient, step)
            rate = xp.maximum(size / last_size, (size / first_size) ** (1 / (count - 1)))
            rate = rate.clip(0, 0.95)
            done = taken & (size * rate / (1 - rate) <= TOLERANCE * first_size) | (size < 1e-6)
            done = _to_numpy(done).ravel() | (count == _MOST_STEPS)
            if done.any():
                solved[active[done]], steps[active[done]] = (coefs + step)[done], count
                active = active[~done]
                if not len(active):
                    break
                state = (coefs, gradient, step, weights, size, first_size)
                coefs, gradient, step, weights, size, first_size = (part[~done] for part in state)
                history = [(s[~done], change[~done], r[~done]) for s, change, r in history]
        return solved, steps

    def margins(self, coefs: Array, Z: Array, y: Array) -> Array:
        """The true class's logit minus the largest other, as (models, rows)."""
        xp, mixed = self.xp, self._mix(coefs)
        if len(self.classes) == 1:
            margins = mixed @ Z.T
            margins *= xp.asarray(2 * y - 1, dtype=xp.float32)
            return margins
        parts = []
        for rows in self._tiles(len(Z), len(mixed)):
            logits = (mixed @ Z[rows].T).reshape(len(coefs), len(self.classes), -1)
            is_true = xp.asarray(y[rows] == self.classes, dtype=xp.float32)
            true = xp.einsum("mcr,cr->mr", logits, is_true)
            logits -= 1e30 * is_true
            other = xp.amax(logits, axis=1)
            parts.append(true - xp.where(y[rows] == 0, other, other.clip(0)))
        return xp.concatenate(parts, axis=1)

    def _tiles(self, n_rows: int, outputs: int) -> list[slice]:
        """Rows few enough that a batch's logits take a few megabytes."""
        size = max(256, self.cells // outputs)
        return [slice(at, at + size) for at in range(0, n_rows, size)]

    def _mix(self, coefs: Array) -> Array:
        return (self.relative @ coefs).reshape(-1, coefs.shape[-1])

    def _residuals(self, mixed: Array, rows: slice) -> Array:
        """Probabilities minus targets, over `unit`, as (models, outputs, rows)."""
        xp, outputs = self.xp, len(self.classes)
        values = (mixed @ self.Z[rows].T).reshape(len(mixed) // outputs, outputs, -1)
        if outputs == 1:
            xp.tanh(values, out=values)
        else:
            top = xp.amax(values, axis=1, keepdims=True).clip(0)
            values -= top
            # The floor keeps subnormal numbers, which are slow, out of the next product.
            xp.exp(xp.clip(values, -50, 0, out=values), out=values)
            values *= 1 / (values.sum(axis=1, keepdims=True) + xp.exp(-top))
        values -= self.targets[:, rows]
        return values

    def _start_totals(self, halves: Array) -> Array:
        """At the start all models have the same residuals, and a pair's sum to the whole."""
        outputs = len(self.classes) * len(halves)
        totals = sum(
            (self.start_residuals[..., rows] * halves[:, None, rows]).reshape(outputs, -1)
            @ self.Z[rows]
            for rows in self._tiles(len(self.Z), outputs)
        )
        totals = self.xp.reshape(totals, (-1, *self.start.shape))
        return self.xp.concatenate([totals, self.start_total - totals])

    def _gradient(self, coefs: Array, weights: Array) -> Array:
        mixed = self._mix(coefs * self.unit)
        totals = self.xp.zeros_like(mixed)
        for rows in self._tiles(len(self.Z), len(mixed)):
            residuals = self._residuals(mixed, rows)
            residuals *= weights[:, None, rows]
            totals += residuals.reshape(len(mixed), -1) @ self.Z[rows]
        return self._with_penalty(totals.reshape(coefs.shape), coefs)

    def _with_penalty(self, totals: Array, coefs: Array) -> Array:
        return self.relative.T @ totals + self.penalty * coefs

    def _direction(self, gradient: Array, history: list[tuple[Array, Array, Array]]) -> Array:
        """L-BFGS's two loops. A pair with a scale of zero has no effect."""
        direction, amounts = -gradient, []
        for step, change, scale in reversed(history):
            amounts.append(scale * _dot(step, direction))
            direction -= amounts[-1] * change
        direction = precondition(direction, *self.inverse_hessian)
        for (step, change, scale), amount in zip(history, reversed(amounts), strict=True):
            direction += (amount - scale * _dot(change, direction)) * step
        return direction


def _size(gradient: Array, step: Array) -> Array:
    """The length of a quasi-Newton step, as the Hessian measures it."""
    return (-_dot(gradient, step)).clip(1e-30) ** 0.5


def _dot(a: Array, b: Array) -> Array:
    """One inner product a model, shaped (models, 1, 1)."""
    return a.reshape(len(a), 1, -1) @ b.reshape(len(b), -1, 1)
