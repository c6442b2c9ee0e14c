"""Resuming, through a learner that is given whole blocks and can be interrupted."""

import os
import time

import numpy as np
import pytest

from unshortcut import Datamodels, UnshortcutError, UnshortcutWarning

X = np.random.default_rng(0).normal(size=(30, 4))
Y = np.arange(30) % 3
BLOCKS = 6


class Votes:
    """Each training row adds its similarity to its class's score."""

    calls, interrupt_at, clock, seconds_a_block = 0, None, 0, 0

    def subset_scores(self, X, y, masks, X_eval):
        if Votes.calls == Votes.interrupt_at:
            raise KeyboardInterrupt
        Votes.calls += 1
        Votes.clock += Votes.seconds_a_block
        return np.einsum("mj,ij,jc->mic", masks, X_eval @ X.T, np.eye(y.max() + 1)[y])


def run(*, interrupt_at=None, X=X, seed=0):
    Votes.calls, Votes.interrupt_at = 0, interrupt_at
    datamodels = Datamodels(estimator=Votes(), n_models=64 * BLOCKS, random_state=seed)
    return datamodels.fit(X, Y).influence()


def interrupt(**options):
    with pytest.raises(KeyboardInterrupt):
        run(interrupt_at=4, **options)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path))
    monkeypatch.setattr(Votes, "seconds_a_block", 6)
    monkeypatch.setattr(time, "monotonic", lambda: Votes.clock)
    return lambda: sorted(tmp_path.glob("datamodels/*"))


def test_a_batch_learner_with_known_influences():
    Votes.interrupt_at, y = None, Y % 2
    truth = X @ X.T * np.outer(2 * y - 1, 2 * y - 1)
    found = Datamodels(estimator=Votes(), n_models=400).fit(X, y).influence(X, y)
    # Halves of one size fix each datamodel only up to a constant.
    np.testing.assert_allclose(found, truth - truth.mean(axis=1, keepdims=True), atol=0.01)


def test_a_rerun_resumes_with_the_same_result_and_cleans_up(saved):
    whole = run()
    interrupt()
    np.testing.assert_array_equal(run(), whole)
    assert Votes.calls == BLOCKS - 4
    assert not saved()


def test_a_damaged_block_is_trained_again(saved):
    whole = run()
    interrupt()
    (path,) = saved()
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    np.testing.assert_array_equal(run(), whole)
    assert Votes.calls == BLOCKS - 3


@pytest.mark.parametrize("change", [{"seed": 1}, {"X": X + 1}])
def test_another_run_takes_nothing_from_these_blocks(saved, change):
    interrupt()
    run(**change)
    assert Votes.calls == BLOCKS
    run()
    assert Votes.calls == BLOCKS - 4


def test_a_short_run_writes_nothing(saved, monkeypatch):
    monkeypatch.setattr(Votes, "seconds_a_block", 1)
    interrupt()
    assert not saved()


def test_disk_use_is_bounded_and_old_runs_go_first(saved):
    interrupt(seed=1)
    (old,) = saved()
    os.truncate(old, 4 << 30)  # sparse, so it takes no room
    interrupt()
    assert len(saved()) == 1 and not old.exists()


def test_an_unwritable_cache_does_not_stop_the_run(saved, tmp_path):
    whole = run()
    (tmp_path / "datamodels").rmdir()
    (tmp_path / "datamodels").write_text("a file where the folder should be")
    with pytest.warns(UnshortcutWarning, match="not being kept"):
        np.testing.assert_array_equal(run(), whole)


def test_scores_of_the_wrong_shape_are_refused():
    class Flat:
        def subset_scores(self, X, y, masks, X_eval):
            return np.zeros((len(masks), len(X_eval)))

    with pytest.raises(UnshortcutError, match=r"shape \(4, 30, 3\)"):
        Datamodels(estimator=Flat(), n_models=4).fit(X, Y)
