import numpy as np
import pytest
from scipy.special import comb
from scipy.stats import chisquare

from unshortcut.datamodels.sampling import Design


@pytest.mark.parametrize("n_rows", [6, 7])
def test_every_half_is_equally_likely(n_rows):
    design = Design(np.arange(n_rows), n_pairs=3000, models_per_block=512, seed=0)
    masks = np.concatenate([design.halves(block) for block in range(design.n_blocks)])
    assert masks.shape == (3000, n_rows)
    assert (masks.sum(axis=1) == 3).all()
    _, counts = np.unique(masks, axis=0, return_counts=True)
    assert len(counts) == comb(n_rows, 3)
    assert chisquare(counts).pvalue > 0.01
