"""Linear algebra that must not fail on awkward matrices."""

import numpy as np
import scipy.linalg


def svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin SVD. The fast driver can fail where singular values repeat, as in one-hot tables."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
