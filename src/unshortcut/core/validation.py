"""Checks of the arrays that an estimator is given."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.errors import UnshortcutError, listing, warn
from unshortcut.utils.frames import align_rows

FLOATS = [np.float64, np.float32, np.float16]


def check_finite(X: np.ndarray, name: str) -> np.ndarray:
    finite = np.concatenate([np.isfinite(X[rows]).all(axis=1) for rows in row_blocks(*X.shape)])
    if not finite.all():
        raise UnshortcutError(
            f"{name} contains NaN or infinity in row {listing(np.flatnonzero(~finite), 5)} "
            "(counting from 0). Impute those values or drop the rows."
        )
    return X


def check_features(estimator: Any, X: Any, *, reset: bool = False) -> np.ndarray:
    if not reset:
        check_is_fitted(estimator)
    X = validate_data(estimator, X, reset=reset, dtype=FLOATS, ensure_all_finite=False)
    return check_finite(X, "X")


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    weight = np.full(n_rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (n_rows,):
        raise UnshortcutError(f"sample_weight must have the shape ({n_rows},), not {weight.shape}.")
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise UnshortcutError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise UnshortcutError("Every sample_weight is zero. At least one weight must be positive.")
    return weight


def in_order_of(values: Any, X: Any, name: str) -> Any:
    """Per-row values in the row order of X, where a pandas index says that they are in another.

    scikit-learn matches rows by position, so values whose index only counts from 0 stay put.
    """
    if isinstance(values, pd.Series | pd.DataFrame) and isinstance(X, pd.DataFrame):
        counting = pd.RangeIndex(len(values))
        if values.index.equals(counting):
            if (
                len(X) == len(values)
                and counting.isin(X.index).all()
                and not counting.equals(X.index)
            ):
                warn(
                    f"The index of X is shuffled and that of {name} is not, so rows were matched "
                    f"by position. To match them by index, pass {name}.loc[X.index]."
                )
            return values
    return align_rows(values, X, name)


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
