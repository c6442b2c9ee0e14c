import os
import signal
import socket
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, islice
from operator import call, mul
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from unshortcut import Datamodels, UnshortcutError, UnshortcutWarning
from unshortcut._errors import warn
from unshortcut.parallel import loopback_only, run_blocks

# A worker takes seconds to import this file, so blocks that can be are built-in functions.


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def meet(folder, block):
    """Block 0 ends only after block 1, so they must run at once."""
    import ray

    (folder / str(block)).touch()
    wait_for((folder / "1").exists)
    return ray.get_runtime_context().get_node_id()


def count_calls(calls, block):
    calls.append(block)
    return os.getpid(), len(calls)


def fail(_, block):
    if block == "warn":
        return warn("A doubt.")
    raise UnshortcutError("A mistake.")


class MortalTree(DecisionTreeClassifier):
    """Kills its worker in the middle of a block, once, if the file `fuse` exists."""

    fits = count()

    def __init__(self, fuse=None):
        super().__init__(max_depth=3, random_state=0)
        self.fuse = fuse

    def fit(self, X, y, sample_weight=None):
        if self.fuse and next(self.fits) == 20:
            with suppress(FileNotFoundError):
                Path(self.fuse).unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X, y, sample_weight)


def test_without_ray_blocks_run_lazily_and_in_order():
    assert list(islice(run_blocks(mul, 10, count(1)), 3)) == [(0, 10), (1, 20), (2, 30)]


def test_no_blocks_need_no_cluster():
    assert list(run_blocks(mul, 10, [], ray="not an address")) == []


def test_an_address_where_nothing_listens():
    pytest.importorskip("ray")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(UnshortcutError, match=f"Cannot reach a Ray cluster at '{address}'"):
            list(run_blocks(mul, 1, [1], ray=address))


def test_an_address_where_a_web_server_listens():
    pytest.importorskip("ray")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(UnshortcutError, match="something else answers"):
            list(run_blocks(mul, 1, [1], ray=f"127.0.0.1:{server.server_port}"))


@pytest.mark.parametrize("address", ["locl", "127.0.0.1:port", ""])
def test_a_malformed_address(address):
    pytest.importorskip("ray")
    with pytest.raises(UnshortcutError, match="HOST:PORT"):
        list(run_blocks(mul, 1, [1], ray=address))


def test_a_local_cluster_stays_on_loopback_and_leaves_nothing_behind():
    ray = pytest.importorskip("ray")
    import psutil  # Ray brings its own copy

    environment, earlier = dict(os.environ), set(psutil.Process().children(recursive=True))
    results = run_blocks(mul, 10, count(1), ray="local")
    assert list(islice(results, 3)) == [(0, 10), (1, 20), (2, 30)]
    started = set(psutil.Process().children(recursive=True)) - earlier
    hosts, commands = set(), ""
    for process in started:
        with suppress(psutil.NoSuchProcess):
            commands += " ".join(process.cmdline())
            links = process.net_connections()
            hosts |= {end.ip for link in links for end in (link.laddr, link.raddr) if end}
    results.close()

    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that asks for cloud metadata
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not ray.is_initialized()
    assert dict(os.environ) == environment
    wait_for(lambda: all(p.status() == "zombie" for p in psutil.wait_procs(started, 0)[1]))


class TestOnTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def address():
        pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        with loopback_only():
            cluster = Cluster()
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False, resources={"TPU": 0})
        yield cluster.address
        cluster.shutdown()

    def test_an_address_is_joined_for_one_run(self, address):
        import ray

        assert list(run_blocks(mul, 10, [1, 2], ray=address)) == [(0, 10), (1, 20)]
        assert not ray.is_initialized()

    def test_several_runs_on_the_callers_connection(self, address, tmp_path):
        import ray

        def results(*arguments, **options):
            return [result for _, result in run_blocks(*arguments, ray=address, **options)]

        with loopback_only(), ray.init(address):
            assert len(set(results(meet, tmp_path, range(2)))) == 2

            # Each worker unpacks what is shared once, so its list of calls keeps growing.
            calls = results(count_calls, [], range(12))
            assert sum(dict(sorted(calls)).values()) == 12

            X, y = make_classification(80, n_informative=4, n_classes=3, random_state=0)
            here, there = (Datamodels(n_models=9000, ray=at).fit(X, y) for at in (None, address))
            np.testing.assert_allclose(there.influence(), here.influence(), atol=1e-5)

            with pytest.warns(UnshortcutWarning, match="A doubt"):
                results(fail, None, ["warn"])
            with pytest.raises(UnshortcutError, match=r"^A mistake\.$"):
                results(fail, None, ["raise"])
            with pytest.raises(UnshortcutError, match="no GPU"):
                results(mul, 1, [1], gpu=True)

            fuse = tmp_path / "fuse"
            fuse.touch()
            X, y = make_classification(60, random_state=0)
            here = Datamodels(estimator=MortalTree(), n_models=128).fit(X, y)
            there = Datamodels(estimator=MortalTree(str(fuse)), n_models=128, ray=address).fit(X, y)
            assert not fuse.exists()
            np.testing.assert_array_equal(there.influence(), here.influence())

            with pytest.raises(UnshortcutError, match="could not finish block 0"):
                results(call, signal.raise_signal, [signal.SIGKILL])
            assert ray.is_initialized()
