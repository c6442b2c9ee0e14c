"""When not to trust an answer: inputs far from the training rows, and a regression's interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from unshortcut._errors import listing, warn

LEVEL = 0.95  # of a prediction interval
_CHANCE = 0.02  # generously, that an ordinary row is outside


@dataclass(frozen=True, eq=False)
class Extent:
    """Where the training rows' features lie: along their main directions, and off them.

    Chemometrics knows the two distances as the roots of Hotelling's T² and of the Q residual.
    """

    center: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # orthonormal rows, in half precision to keep the file small
    deviations: np.ndarray  # along each of them
    limits: np.ndarray  # of the two distances: a row beyond either is outside
    gross_limits: np.ndarray  # one row beyond these is no chance, even in a large file

    def distances(self, features: np.ndarray) -> np.ndarray:
        """(rows, 2): the distance along the directions, in deviations, and that off them."""
        scaled = (np.asarray(features, float) - self.center) / self.scale
        directions = self.directions.astype(float)
        along = scaled @ directions.T
        parts = along / self.deviations, scaled - along @ directions
        return np.transpose([np.linalg.norm(part, axis=1) for part in parts])

    def check(self, features: np.ndarray, names: np.ndarray) -> np.ndarray:
        """A mask of the rows outside. It warns, unless they are as few and as near as by chance."""
        blocks = np.array_split(features, 1 + features.size // 2**22)
        distances = np.concatenate([self.distances(rows) for rows in blocks])
        remoteness = (distances / self.limits).max(axis=1)
        count = int((remoteness > 1).sum())
        chance = bdtrc(count - 1, len(names), _CHANCE) if count else 1
        if round(chance, 9) <= _CHANCE or (distances > self.gross_limits).any():
            furthest = np.argsort(-remoteness, kind="stable")[:count]
            warn(
                f"Far outside the training data: {count:,} of {len(names):,} rows "
                f"({listing(names[furthest], 5)}). Their answers are guesses. Check their units "
                "and where they came from; `predict --check` flags each one."
            )
        return remoteness > 1


def conformal_margins(held_out: np.ndarray | None, y: np.ndarray) -> np.ndarray | None:
    """For each target, the size of error that a new row stays within with probability `LEVEL`.

    `held_out` has each row's answers from a model that did not train on it, or NaN. With too few
    rows to promise that level, there is none.
    """
    residuals = y[:0] if held_out is None else held_out - y
    sizes = np.sort(np.abs(residuals[~np.isnan(residuals).any(axis=1)]), axis=0)
    rank = int(np.ceil(round(LEVEL * (len(sizes) + 1), 9)))
    return sizes[rank - 1] if rank <= len(sizes) else None
