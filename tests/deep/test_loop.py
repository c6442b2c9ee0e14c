"""Stopping, resuming and several processes, seen through torch's own hook on optimiser steps."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from tests.deep import runs  # noqa: E402
from unshortcut import UnshortcutError, UnshortcutWarning  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path))
    return lambda: list(tmp_path.glob("training/*"))


@pytest.fixture
def script(table, tiny, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "flags.json").write_text(json.dumps(tiny))
    return [sys.executable, "-m", "tests.deep.runs", str(tmp_path)]


def interrupt(table, tiny, step):
    def stop():
        raise KeyboardInterrupt

    with runs.slow_steps(step, stop), pytest.raises(KeyboardInterrupt):
        runs.resumable(table, tiny)


def counted(table, tiny, **options):
    with runs.slow_steps() as steps:
        return runs.resumable(table, tiny, **options), len(steps)


@pytest.fixture
def unbroken(table, tiny, tmp_path, monkeypatch):
    """Makes the answers and the steps of a whole run, in a cache of its own."""

    def run():
        with monkeypatch.context() as patch:
            patch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "another"))
            return counted(table, tiny)

    return run


def test_a_killed_run_resumes_to_the_same_model(table, tiny, checkpoints, script, unbroken):
    whole, steps = unbroken()
    assert subprocess.run(script, cwd=ROOT).returncode == -signal.SIGKILL
    assert len(checkpoints()) == 1
    for left in (steps - 9, 0):  # the tenth step was never saved, and finished networks stay
        answers, taken = counted(table, tiny)
        assert np.array_equal(answers, whole) and taken == left


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_every_precision_resumes_exactly(table, tiny, precision, monkeypatch, unbroken):
    monkeypatch.setenv("UNSHORTCUT_PRECISION", precision)
    whole, steps = unbroken()
    interrupt(table, tiny, 9)
    answers, taken = counted(table, tiny)
    assert np.array_equal(answers, whole) and taken == steps - 8


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:9000] + b"x" * 99 + b[9099:]])
def test_a_damaged_checkpoint_is_not_used(table, tiny, checkpoints, damage):
    whole = runs.resumable(table, tiny)
    assert not checkpoints()  # a quick run writes none
    interrupt(table, tiny, 3)
    (path,) = checkpoints()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UnshortcutWarning, match="damaged"):
        assert np.array_equal(runs.resumable(table, tiny), whole)


def test_other_pixels_or_settings_do_not_find_the_checkpoint(table, tiny, tmp_path):
    _, steps = counted(table, tiny)
    changed = table.copy()
    with Image.open(table.path[20]) as image:
        image.putpixel((0, 0), (255, 255, 255))
        image.save(tmp_path / "changed.png")
    changed.loc[20, "path"] = str(tmp_path / "changed.png")
    assert counted(changed, tiny)[1] == counted(table, tiny, learning_rate=0.0123)[1] == steps > 0


def test_the_callers_random_stream_is_left_alone(table, tiny):
    before = torch.get_rng_state()
    runs.resumable(table, tiny)
    assert torch.equal(before, torch.get_rng_state())


def test_divergence_is_explained(table, tiny):
    with pytest.raises(UnshortcutError, match=r"diverged.*learning.rate"):
        runs.fit(table, tiny, epochs=5, learning_rate=1e20)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_agree_with_one_and_resume_from_the_first(
    table, tiny, script, tmp_path, monkeypatch
):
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
            processes.append(subprocess.Popen(script, cwd=ROOT, env=os.environ | shared | own))
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in "01")
    np.testing.assert_allclose(first["divisible"], runs.divisible(table, tiny), atol=1e-3)
    for other in (first["again"], second["whole"], second["again"]):
        assert np.array_equal(first["whole"], other)
    assert second["whole_steps"] > second["again_steps"] == 0
    assert not list(tmp_path.glob("1/training/*"))
    assert [path.name for path in tmp_path.glob("*.model")] == ["0.model"]
