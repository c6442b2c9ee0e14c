"""FSR's weights as its paper gives them."""

from typing import Any

import numpy as np

from unshortcut._hashing import content_salts, hash_rows, mix
from unshortcut.datamodels.estimator import Datamodels


def paper_weights(
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    *,
    weight: np.ndarray | None = None,
    n_models: int | None = None,
    estimator: Any = None,
    share: float = 0.1,
    seed: int = 0,
    ray: str | None = None,
) -> np.ndarray:
    """A factor in (0, 1] for each row, falling linearly over the top `share` by search score.

    For the linear head, copies of a row count as one heavier row, so that integer weights equal
    repeats. Another estimator may take no weights, and gets the rows as they are.
    """
    weight = np.ones(len(y)) if weight is None else weight
    keys = hash_rows(X, content_salts(X, weight))
    used = np.flatnonzero(weight)
    labelled = keys[used] * np.uint64(n_classes | 1) + y[used].astype(np.uint64)
    identity = labelled if estimator is None else used
    _, first, copy_of = np.unique(identity, return_index=True, return_inverse=True)
    rows, factors = used[first], np.ones(len(y))
    if len(np.unique(y[rows])) < 2:
        return factors
    datamodels = Datamodels(estimator=estimator, n_models=n_models, ray=ray, random_state=seed)
    scores = datamodels.fit(X[rows], y[rows], np.bincount(copy_of, weight[used])).search_scores()
    count = min(round(share * len(rows)), int((scores > 0).sum()))
    decay = np.ones(len(rows))
    # Equal scores are common, and are ranked by lot.
    decay[np.lexsort((mix(keys[rows], seed), -scores))[:count]] = np.arange(1, count + 1) / (
        count + 1
    )
    factors[used] = decay[copy_of]
    return factors
