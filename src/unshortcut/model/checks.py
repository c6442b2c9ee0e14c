"""When not to trust an answer: inputs far from the training rows, and a regression's interval."""

from dataclasses import dataclass

import numpy as np

from unshortcut._errors import listing

LEVEL = 0.95  # of a prediction interval
_CHANCE_SHARE = 0.01  # up to this share of a large file may be just past the limit by chance
_WELL_PAST = 3  # times the limit, which is no chance


@dataclass(frozen=True, eq=False)
class Extent:
    """Where the training rows' features lie: along their main directions, and off them.

    Chemometrics knows the two distances as the roots of Hotelling's T² and of the Q residual.
    """

    center: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # orthonormal rows
    deviations: np.ndarray  # along each of them
    limits: np.ndarray  # of the two distances

    def distances(self, features: np.ndarray) -> np.ndarray:
        """(rows, 2): the distance along the directions, in deviations, and that off them."""
        scaled = (np.asarray(features, float) - self.center) / self.scale
        along = scaled @ self.directions.T
        parts = along / self.deviations, scaled - along @ self.directions
        return np.transpose([np.linalg.norm(part, axis=1) for part in parts])

    def remoteness(self, features: np.ndarray) -> np.ndarray:
        """Each row's distance as a multiple of the limit. Above 1, it is outside."""
        blocks = np.array_split(features, 1 + features.size // 2**22)
        return np.concatenate([(self.distances(rows) / self.limits).max(axis=1) for rows in blocks])


def outside_warning(remoteness: np.ndarray, names: np.ndarray) -> str | None:
    """A sentence on the rows outside, unless they are as few and as near as chance would give."""
    outside = np.flatnonzero(remoteness > 1)
    if len(outside) <= _CHANCE_SHARE * len(names) and not (remoteness > _WELL_PAST).any():
        return None
    furthest = outside[np.argsort(-remoteness[outside], kind="stable")]
    return (
        f"Far outside the training data: {len(outside):,} of {len(names):,} rows "
        f"({listing(names[furthest], 5)}). Their answers are guesses. Check their units and how "
        "they were measured; `predict --check` flags each one."
    )


def conformal_margins(residuals: np.ndarray) -> np.ndarray | None:
    """For each target, the size of error that a new row stays within with probability `LEVEL`.

    `residuals` is (rows, targets), from models that did not train on those rows. With too few rows
    to promise that level, there is none.
    """
    sizes = np.sort(np.abs(residuals[~np.isnan(residuals).any(axis=1)]), axis=0)
    rank = int(np.ceil(round(LEVEL * (len(sizes) + 1), 9)))
    return sizes[rank - 1] if rank <= len(sizes) else None
