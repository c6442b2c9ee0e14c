"""Moving class scores so that their probabilities, or their answers, have given rates."""

import numpy as np
from scipy.special import logsumexp

_SHARPNESS = 100  # in standard deviations of the scores: probabilities are then nearly answers
_STIFFNESS = 1e-6  # keeps the shift finite where a class is never, or always, right
_RAREST = 1e-9


def shift_to_rates(scores: np.ndarray, shares: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """What to add to each class's score so that its mean probability is its rate.

    `shares` is how much each row counts, and adds up to 1.
    """
    from scipy.optimize import minimize

    scores = scores.astype(float)

    def means(shift: np.ndarray) -> tuple[float, np.ndarray]:
        totals = logsumexp(scores + shift, axis=1)
        return shares @ totals, shares @ np.exp(scores + shift - totals[:, None])

    start = np.log(rates.clip(_RAREST) / means(np.zeros(len(rates)))[1].clip(_RAREST))

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        (total, found), moved = means(shift), shift - start
        penalty = _STIFFNESS * moved @ moved / 2
        return total - rates @ shift + penalty, found - rates + _STIFFNESS * moved

    shift = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13}).x
    return np.asarray(shift - shift.mean())


def answers_as_often(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The answers of these scores, with thresholds that give each as often as `others` do."""
    counts = np.bincount(others[others >= 0], minlength=scores.shape[1])
    given = np.flatnonzero(counts)
    if len(given) == 2:
        order = np.argsort(scores[:, given[1]] - scores[:, given[0]], kind="stable")
        return given[(np.argsort(order) >= counts[given[0]]).astype(int)]
    centred = scores[:, given] - scores[:, given].mean(axis=1, keepdims=True)
    sharp = _SHARPNESS * centred / (centred.std() or 1)
    shares = np.full(len(scores), 1 / len(scores))
    return given[(sharp + shift_to_rates(sharp, shares, counts[given] / counts.sum())).argmax(1)]
