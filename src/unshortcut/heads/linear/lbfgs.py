"""Preconditioned L-BFGS on many convex problems at once, so that they share matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np

# Each takes points (models, parameters) and the indices of those models.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]

_MEMORY = 8
_SUFFICIENT_DECREASE = 1e-4
_SMALLEST_STEP = 1e-6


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
