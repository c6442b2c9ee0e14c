"""Which images are put into words. The audit and `shows:` agree, so each is encoded once."""

import numpy as np
import pandas as pd

from unshortcut._hashing import mix
from unshortcut.data import Dataset
from unshortcut.data.dataset import TRAIN

SAMPLE_SIZE = 1100


def sample_order(dataset: Dataset) -> np.ndarray:
    """The distinct training rows, taking the classes in turn, each in an order that content sets.

    Any start of it is a stratified sample, and a longer start holds the shorter one.
    """
    rows = np.flatnonzero(dataset.labelled & dataset.within(TRAIN))
    rows = rows if len(rows) else np.arange(len(dataset))
    rows = rows[np.unique(mix(dataset.inputs.hashes[rows]), return_index=True)[1]]
    classes = dataset.y[rows] if dataset.schema.classes else np.zeros(len(rows))
    turn = pd.Series(classes).groupby(classes).cumcount()
    return rows[np.argsort(turn.to_numpy(), kind="stable")]
