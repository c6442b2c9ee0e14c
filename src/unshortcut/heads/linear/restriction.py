"""Directions in feature space that a model may not use, or pays for using."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Restriction:
    """Forbids orthonormal `directions`, or adds ½ Σ stiffness·(w·direction)² to the loss."""

    directions: np.ndarray  # (rank, features)
    stiffness: np.ndarray | None = None

    def project(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self.directions.T) @ self.directions
