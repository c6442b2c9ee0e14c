"""Fits give BLAS one thread, share blocks among idle cores, and leave the counts as they were."""

import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

from tests.problems import run_python
from unshortcut import Datamodels, FSRClassifier, RobustClassifier, UnshortcutError

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0) * 1


def large(cells):
    X = np.random.default_rng(0).random((cells // 50, 50), np.float32)
    return X, X[:, 0] > 0.5


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


class Probe(LogisticRegression):
    seen = None

    def fit(self, X, y, sample_weight=None):
        Probe.seen = Probe.seen or counts()
        return super().fit(X, y, sample_weight)


@pytest.fixture(autouse=True)
def two_threads():
    Probe.seen = None
    with threadpool_limits(2, "blas"):
        yield


@pytest.fixture
def load(monkeypatch):
    """Sets how busy other programs keep each core."""
    if joblib.cpu_count() < 2:
        pytest.skip("needs two cores")

    def times(busy):
        seconds = busy * time.monotonic() + time.process_time() / joblib.cpu_count()
        return [SimpleNamespace(user=seconds, system=0, nice=0, idle=0)] * os.cpu_count()

    return lambda busy: monkeypatch.setattr(psutil, "cpu_times", lambda percpu: times(busy))


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("kind", [RobustClassifier, FSRClassifier, Datamodels])
def test_a_small_fit_has_one_thread_and_gives_the_others_back(kind):
    kind(estimator=Probe(), **{"n_models": 4} if kind is Datamodels else {}).fit(X, Y)
    assert Probe.seen == {1} and counts() == {2}


@pytest.mark.parametrize(("busy", "allowed", "used"), [(0, 2, 2), (0, 1, 1), (1, 2, 1)])
def test_large_work_gets_the_idle_cores_up_to_the_users_count(load, busy, allowed, used):
    load(busy)
    with threadpool_limits(allowed, "blas"):
        RobustClassifier(estimator=Probe(), method="plain").fit(*large(2_000_000))
    assert Probe.seen == {used}


def test_the_load_changes_no_bit_of_a_model(load):
    X, y = large(10_000_000)
    weights = []
    for busy in (0, 1):
        load(busy)
        weights.append(RobustClassifier(method="plain", head="linear", alpha=1).fit(X, y).coef_)
    np.testing.assert_array_equal(*weights)


def waiting(started, finish):
    class Waiting(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            started.set()
            finish.wait(30)
            return super().fit(X, y, sample_weight)

    return Waiting()


def test_a_fit_that_ends_before_a_later_one_gives_its_threads_back():
    started, finish, later = threading.Event(), threading.Event(), []

    with ThreadPoolExecutor(1) as pool:

        class Starting(LogisticRegression):
            def fit(self, X, y, sample_weight=None):
                if not later:
                    later.append(
                        pool.submit(RobustClassifier(estimator=waiting(started, finish)).fit, X, y)
                    )
                    assert started.wait(30)
                return super().fit(X, y, sample_weight)

        RobustClassifier(estimator=Starting()).fit(X, Y)
        finish.set()
        later[0].result()
    assert counts() == {2}


def test_fits_that_overlap_or_fail_leave_nothing_behind():
    started, finish = threading.Event(), threading.Event()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(RobustClassifier(estimator=waiting(started, finish)).fit, X, Y)
        started.wait(30)
        RobustClassifier().fit(X, Y)
        finish.set()
        other.result()
    with pytest.raises(UnshortcutError, match="one class"):
        RobustClassifier().fit(X, 0 * Y)
    assert counts() == {2}


def test_a_small_table_fit_loads_no_slow_library():
    code = """
import sys, unshortcut
unshortcut.fit({"x": range(40), "site": ["a", "b"] * 20, "y": [0, 0, 1, 1] * 10}, attribute="site")
slow = {"sklearn", "scipy.stats", "lightgbm", "matplotlib", "torch"}
print("loaded:", *slow & sys.modules.keys())
"""
    done = run_python(code)
    assert done.stdout.split() == ["loaded:"], done.stdout + done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads what GNU OpenMP prints")
def test_the_threads_of_trees_do_not_spin_and_the_environment_stays_as_it_was():
    code = """
import os
os.environ.pop("OMP_WAIT_POLICY", None)
os.environ["OMP_DISPLAY_ENV"] = "verbose"
import unshortcut
unshortcut.fit({"x": range(40), "y": [0, 0, 1, 1] * 10}, head="trees")
assert "OMP_WAIT_POLICY" not in os.environ
"""
    done = run_python(code)
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", done.stderr)) == {"0"}
