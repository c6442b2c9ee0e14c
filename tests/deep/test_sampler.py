import numpy as np
import pytest

pytest.importorskip("torch")

from unshortcut.deep.sampler import BatchSampler, Step


def batch(sampler, number, rank=0, processes=1):
    return sampler(Step(number, 0.0, None, rank, processes))


def test_equal_weights_give_shuffled_epochs_whatever_the_batch_size():
    for size in (4, 25):
        sampler = BatchSampler(np.ones(10), size, 0)
        epochs = np.concatenate([batch(sampler, number) for number in range(10)]).reshape(-1, 10)
        assert (np.sort(epochs) == np.arange(10)).all()
        assert len({tuple(epoch) for epoch in epochs}) == len(epochs)


def test_each_row_comes_up_within_one_of_its_due():
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(3, 50)) * (rng.random((3, 50)) < 0.5)
    for weight, rows in zip(weights, batch(BatchSampler(weights, 50, 1), 2), strict=True):
        counts = np.bincount(rows, minlength=50)
        assert np.abs(counts - 50 * weight / weight.sum()).max() < 1
        assert not counts[weight == 0].any()


def test_processes_share_the_batch_of_a_single_process():
    shares = [batch(BatchSampler(np.ones(11), 6, 0), 5, rank, 2) for rank in range(2)]
    assert np.concatenate(shares).tolist() == batch(BatchSampler(np.ones(11), 6, 0), 5).tolist()
