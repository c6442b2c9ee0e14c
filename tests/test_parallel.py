import json
import os
import signal
import socket
import time
import warnings
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from threading import Thread

import numpy as np
import psutil
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from unshortcut import Datamodels, UnshortcutError, UnshortcutWarning
from unshortcut.utils.cluster import loopback_only

X, Y = make_classification(60, random_state=0)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Learner:
    """A batch learner that calls `act(self, *arguments)` in each block, wherever that runs."""

    def __init__(self, act=None, *arguments):
        self.act, self.arguments, self.calls = act, arguments, 0

    def subset_scores(self, X, y, masks, X_eval):
        self.calls += 1
        if self.act:
            self.act(self, *self.arguments)
        return np.einsum("mj,ij,jc->mic", masks, X_eval @ X.T, np.eye(2)[y])


def influence(ray, *action, blocks=1):
    model = Datamodels(estimator=Learner(*action), n_models=64 * blocks, ray=ray)
    return model.fit(X, Y).influence()


def meet(_, folder):
    """A block ends only once two nodes have one, so they must run at once."""
    import ray

    (folder / ray.get_runtime_context().get_node_id()).touch()
    wait_for(lambda: len(list(folder.iterdir())) == 2)


def count_calls(learner, folder):
    (folder / str(os.getpid())).write_text(str(learner.calls))


def survey(_, parent, earlier, path):
    """Write down the processes that `parent` has started, and the hosts of their sockets."""
    found = {"pids": [], "commands": "", "hosts": []}
    for process in psutil.Process(parent).children(recursive=True):
        if process.pid not in earlier:
            with suppress(psutil.NoSuchProcess):
                found["pids"].append(process.pid)
                found["commands"] += " ".join(process.cmdline())
                links = process.net_connections()
                found["hosts"] += [end.ip for at in links for end in (at.laddr, at.raddr) if end]
    path.write_text(json.dumps(found))


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == "zombie"
    return True


def fail(_, how):
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "raise":
        raise UnshortcutError("A mistake.")
    warnings.warn("A doubt.", UnshortcutWarning, stacklevel=1)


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


def test_an_address_where_nothing_listens():
    pytest.importorskip("ray")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(UnshortcutError, match=f"Cannot reach.*{address}"):
            influence(address)


def test_an_address_where_a_web_server_listens():
    pytest.importorskip("ray")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(UnshortcutError, match="something else answers"):
            influence(f"127.0.0.1:{server.server_port}")


@pytest.mark.parametrize("address", ["locl", "127.0.0.1:port", ""])
def test_a_malformed_address(address):
    pytest.importorskip("ray")
    with pytest.raises(UnshortcutError, match="HOST:PORT"):
        influence(address)


def test_a_local_cluster_stays_on_loopback_and_leaves_nothing_behind(tmp_path):
    ray = pytest.importorskip("ray")
    environment, path = dict(os.environ), tmp_path / "survey.json"
    earlier = [process.pid for process in psutil.Process().children(recursive=True)]
    there = influence("local", survey, os.getpid(), earlier, path)
    np.testing.assert_allclose(there, influence(None), atol=1e-5)
    found = json.loads(path.read_text())
    assert "raylet" in found["commands"]
    assert "dashboard.py" not in found["commands"]  # the process that asks for cloud metadata
    assert found["hosts"]
    assert set(found["hosts"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not ray.is_initialized()
    assert dict(os.environ) == environment
    wait_for(lambda: all(map(has_ended, found["pids"])))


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

        np.testing.assert_allclose(influence(address), influence(None), atol=1e-5)
        assert not ray.is_initialized()

    def test_several_runs_on_the_callers_connection(self, address, tmp_path, tmp_path_factory):
        import ray

        nodes, calls = (tmp_path_factory.mktemp(name) for name in ("nodes", "calls"))
        with loopback_only(), ray.init(address):
            influence(address, meet, nodes, blocks=2)
            assert len(list(nodes.iterdir())) == 2

            # Each worker unpacks the learner once, so its count of calls keeps growing.
            influence(address, count_calls, calls, blocks=12)
            assert sum(int(path.read_text()) for path in calls.iterdir()) == 12

            rows = make_classification(80, n_informative=4, n_classes=3, random_state=0)
            here, there = (Datamodels(n_models=9000, ray=at).fit(*rows) for at in (None, address))
            np.testing.assert_allclose(there.influence(), here.influence(), atol=1e-5)

            with pytest.warns(UnshortcutWarning, match="A doubt"):
                influence(address, fail, "warn")
            with pytest.raises(UnshortcutError, match=r"^A mistake\.$"):
                influence(address, fail, "raise")
            with pytest.raises(UnshortcutError, match="no GPU"):
                Datamodels(n_models=8, device="cuda", ray=address).fit(X, Y)

            fuse = tmp_path / "fuse"
            fuse.touch()
            here = Datamodels(estimator=MortalTree(), n_models=128).fit(X, Y)
            there = Datamodels(estimator=MortalTree(str(fuse)), n_models=128, ray=address).fit(X, Y)
            assert not fuse.exists()
            np.testing.assert_array_equal(there.influence(), here.influence())

            with pytest.raises(UnshortcutError, match="could not finish"):
                influence(address, fail, "kill")
            assert ray.is_initialized()
