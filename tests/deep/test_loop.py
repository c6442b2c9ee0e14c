import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from tests.deep import runs  # noqa: E402
from unshortcut import UnshortcutError, UnshortcutWarning  # noqa: E402
from unshortcut.deep import loop  # noqa: E402
from unshortcut.deep.methods import train_network  # noqa: E402
from unshortcut.deep.network import Network  # noqa: E402
from unshortcut.deep.recipes import Recipe  # noqa: E402

SCRIPT, ROOT = [sys.executable, "-m", "tests.deep.runs"], Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path))
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", np.inf)
    return tmp_path / "training"


def interrupt(n_checkpoints):
    def stop():
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        runs.stop_after(n_checkpoints, stop, patch.setattr)
        runs.resumable()


def test_a_killed_run_resumes_to_the_same_weights(checkpoints):
    whole = runs.resumable()
    assert not checkpoints.exists()
    assert subprocess.run(SCRIPT, cwd=ROOT).returncode == -signal.SIGKILL
    assert [path.suffix for path in checkpoints.iterdir()] == [".safetensors"]
    resumed, finished = runs.resumable(), runs.resumable()
    assert "checkpoint at step 14." in resumed.notes[1] and "step 24." in finished.notes[1]
    for other in (resumed, finished):
        assert np.array_equal(runs.weights(whole), runs.weights(other))
        assert other.settings == whole.settings


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_every_precision_resumes_exactly(precision, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_PRECISION", precision)
    whole = runs.resumable()
    interrupt(9)
    resumed = runs.resumable()
    assert precision in resumed.notes[0] and "step 9." in resumed.notes[1]
    assert np.array_equal(runs.weights(whole), runs.weights(resumed))


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:-9] + b"x" + b[-8:]])
def test_a_damaged_checkpoint_is_not_used(checkpoints, damage):
    whole = runs.resumable()
    interrupt(3)
    (path,) = checkpoints.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UnshortcutWarning, match="damaged"):
        assert np.array_equal(runs.weights(whole), runs.weights(runs.resumable()))


def test_other_pixels_or_settings_do_not_find_the_checkpoint():
    interrupt(3)
    changed = runs.tinted()
    changed.inputs[0, 0, 0, 0] += 1
    for examples, rate in ((changed, Recipe.learning_rate), (runs.tinted(), 0.002)):
        recipe = Recipe("groupdro", 4, 12, rate, device="cpu")
        assert "checkpoint" not in "".join(
            train_network(runs.convolutional, examples, recipe).notes
        )


def test_the_callers_random_stream_is_left_alone():
    before = torch.get_rng_state()
    runs.resumable()
    assert torch.equal(before, torch.get_rng_state())


class Descent(loop.Objective):
    def forward(self, step):
        return self.network.head.bias.sum()


def test_the_best_scoring_weights_are_kept():
    network = Network(torch.nn.Identity(), torch.nn.Linear(1, 1), "cpu")
    scores, seen = iter([1, 3, 2]), []

    def score():
        seen.append(network.head.bias.item())
        return next(scores)

    outcome = loop.train(Descent(network), loop.Schedule(5, 0.1), loop.Job("Test", "", score, 2))
    assert outcome.kept_step == 4 and seen[0] > seen[1] == network.head.bias.item() > seen[2]


def test_divergence_is_explained():
    recipe = Recipe("erm", 9, 12, 1e20, optimizer="sgd")
    with pytest.raises(UnshortcutError, match=r"diverged.*learning rate"):
        train_network(runs.convolutional, runs.tinted(), recipe)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_agree_with_one_and_resume_from_the_first(tmp_path, monkeypatch):
    pytest.importorskip("accelerate")
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_WORLD_SIZE": "2"}
    processes = []
    try:
        for rank in "01":
            own = {"RANK": rank, "LOCAL_RANK": rank, "UNSHORTCUT_CACHE": str(tmp_path / rank)}
            env = os.environ | shared | own
            processes.append(subprocess.Popen([*SCRIPT, str(tmp_path)], cwd=ROOT, env=env))
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in "01")
    np.testing.assert_allclose(first["divisible"], runs.weights(runs.divisible()), atol=1e-5)
    for other in (first["again"], second["whole"], second["again"]):
        assert np.array_equal(first["whole"], other)
    assert "checkpoint" in second["notes"][1] and not (tmp_path / "1").exists()
