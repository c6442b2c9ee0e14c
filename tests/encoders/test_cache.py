import sqlite3
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning

N = 300
EXPECTED = np.arange(N)[:, None] + np.arange(200.0)
RUN_ELSEWHERE = "from tests.encoders.test_cache import *; assert (run()[0] == EXPECTED).all()"


def run(features=EXPECTED, before_batch=len, n=N):
    """The features, and how many rows had to be computed."""
    computed = set()

    def encoder(texts):
        before_batch(computed)
        computed.update(rows := [int(text.split()[-1]) for text in texts])
        return features[rows]

    encoder.cache_key = "test"
    return tiny.features([f"the row {row}" for row in range(n)], encoder), len(computed)


def largest_file(folder):
    return max(filter(Path.is_file, folder.rglob("*")), key=lambda path: path.stat().st_size)


def test_a_second_run_computes_nothing():
    assert run()[1] == N
    features, computed = run()
    assert computed == 0 and (features == EXPECTED).all()


def test_a_damaged_entry_alone_is_recomputed(tmp_path):
    run()
    content = bytearray((path := largest_file(tmp_path)).read_bytes())
    content[content.rindex(EXPECTED[-1].astype("<f4").tobytes()) + 9] ^= 1
    path.write_bytes(content)
    features, computed = run()
    assert computed == 1 and (features == EXPECTED).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_file_gives_right_results_and_heals(tmp_path, seed):
    run()
    path, rng = largest_file(tmp_path), np.random.default_rng(seed)
    content = bytearray(path.read_bytes())
    start = [0, 100, 16384][seed % 3]
    content[start : start + 30000] = rng.bytes(30000)
    path.write_bytes(content if seed < 3 else content[: rng.integers(len(content))])
    for _ in range(2):
        assert (run()[0] == EXPECTED).all()
    assert run()[1] == 0


def test_two_runs_share_one_cache(request):
    command = [sys.executable, "-W", "error::UserWarning", "-c", RUN_ELSEWHERE]
    runs = [subprocess.Popen(command, cwd=request.config.rootpath) for _ in range(2)]
    assert [process.wait() for process in runs] == [0, 0]
    assert run()[1] == 0


def test_a_full_disk_warns_once_and_keeps_what_fitted(request):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)); "
    command = [sys.executable, "-c", limit + RUN_ELSEWHERE]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("UNSHORTCUT_CACHE") == 1
    features, computed = run()
    assert 0 < computed < N and (features == EXPECTED).all()


def test_a_folder_that_cannot_be_made_only_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "file"))
    with pytest.warns(UnshortcutWarning, match="UNSHORTCUT_CACHE"):
        assert (run()[0] == EXPECTED).all()


def test_a_read_only_cache_is_still_read(monkeypatch):
    run(n=N - 10)
    connect = partial(sqlite3.connect, uri=True)  # file modes would not stop root
    monkeypatch.setattr("sqlite3.connect", lambda p, **k: connect(f"file:{p}?mode=ro", **k))
    with pytest.warns(UnshortcutWarning, match="readonly"):
        features, computed = run()
    assert computed == 10 and (features == EXPECTED).all()


def test_features_that_are_not_finite_are_refused_and_not_kept():
    with pytest.raises(UnshortcutError, match="NaN"):
        run(np.full_like(EXPECTED, np.nan))
    assert (run()[0] == EXPECTED).all()


def test_content_size_and_precision_key_the_cache_and_names_do_not(tmp_path, monkeypatch):
    folder, paths = tiny.timm_folder(tmp_path / "net")[0], tiny.picture_files(tmp_path / "a", 4)

    def embed(name, size=32):
        return unshortcut.embed(tmp_path / name, encoder=folder, image_size=size)["X"]

    first = embed("a")
    tiny.picture_files(tmp_path / "b", 4)
    with tiny.torch_calls() as calls:
        assert (embed("b") == first).all() and not calls
    tiny.pictures(1, seed=9)[0].save(paths[0])
    assert list((embed("a") != first).any(axis=1)) == [True, False, False, False]
    assert (embed("b", size=40) != first).any(axis=1).all()
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "bfloat16")
    assert (embed("b") != first).any(axis=1).all()


def test_a_killed_run_resumes_from_its_finished_batches(request):
    script = (
        "from tests.encoders.test_cache import *\n"
        "run(before_batch=lambda done: len(done) > 50 and input(f'{len(done)}\\n'))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": request.config.rootpath}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        finished = int(process.stdout.readline())
        process.kill()
    features, computed = run()
    assert computed == N - finished and (features == EXPECTED).all()
