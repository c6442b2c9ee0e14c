"""Using several cores without suffering on a busy machine.

BLAS's threads meet after every product. If another program has taken the core of one, the rest wait
out its whole turn, which is far longer than most products take. So a fit gives BLAS one thread,
and hands whole blocks of rows to the cores that are idle.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import psutil
import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which `_blas` must find)
from threadpoolctl import ThreadpoolController

from unshortcut.utils.messages import progress

Item = TypeVar("Item")
Output = TypeVar("Output")

_WINDOW = 0.1  # seconds: ten ticks of the system's clock
_BACKGROUND = 0.3  # of a core: what other programs may use of one that counts as idle
_CELLS_FOR_THREADS = 1e6  # on a smaller table, threads mostly wait for each other


class _Limit:
    """The BLAS thread limit that concurrent fits share: by process, or by thread in some BLAS."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), Counter[int]()  # by thread
        self.allowed = 1  # the count before, which the user may have set
        self.idle: int | None = None
        self.since = self.others = 0.0

    def hold(self) -> None:
        with self.lock:
            if not self.holders.total():
                counts = [library["num_threads"] for library in _blas().info()]
                self.allowed = min(counts, default=len(_cores()))
                self.idle, self.since, self.others = None, time.monotonic(), _seconds_of_others()
            if not self.holders[threading.get_ident()]:
                _blas().limit(limits=1)
            self.holders[threading.get_ident()] += 1

    def release(self) -> None:
        with self.lock:
            self.holders[threading.get_ident()] -= 1
            if not self.holders[threading.get_ident()]:
                _blas().limit(limits=self.allowed)

    def idle_cores(self) -> int:
        """Those that other programs left free of late. One, until a window has passed."""
        with self.lock:
            if self.allowed > 1 and (now := time.monotonic()) >= self.since + _WINDOW:
                others = _seconds_of_others()
                busy = max(0, others - self.others) / (now - self.since)
                self.idle = min(int(len(_cores()) - busy + _BACKGROUND), self.allowed, _quota())
                self.since, self.others = now, others
            return max(self.idle or 1, 1)


_LIMIT = _Limit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The counts come back afterwards. It also serves as a decorator."""
    _LIMIT.hold()
    try:
        yield
    finally:
        _LIMIT.release()


def spread(function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """`map`, on the idle cores. The results do not depend on how many there are."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with one_blas_thread():
        done = 0
        while done < len(items) and (count := min(len(items) - done, _LIMIT.idle_cores())) == 1:
            yield function(items[done])
            done += 1
        if done < len(items):
            # Some BLAS libraries keep a count for each thread.
            with ThreadPoolExecutor(count, initializer=lambda: _blas().limit(limits=1)) as pool:
                yield from pool.map(function, items[done:])


def in_threads(
    function: Callable[[Item], Output], items: Sequence[Item], description: str
) -> Iterator[Output]:
    """`map` with a progress bar, for reading and decoding files."""
    import joblib

    pool = joblib.Parallel(
        min(8, joblib.cpu_count()), "threading", return_as="generator", batch_size=32
    )
    with progress(description, len(items)) as advance:
        for result in pool(map(joblib.delayed(function), items)):
            yield result
            advance(1)


def threads_for(n_cells: int) -> int:
    """For work on a table of this size that another library divides among its own threads."""
    if n_cells < _CELLS_FOR_THREADS:
        return 1
    with one_blas_thread():
        if _LIMIT.allowed > 1 and _LIMIT.idle is None:
            time.sleep(max(0, _LIMIT.since + _WINDOW - time.monotonic()))
        return _LIMIT.idle_cores()


@contextmanager
def blas_threads_for(n_cells: int) -> Iterator[None]:
    """For work that we cannot cut into blocks: a huge factorisation, or a user's estimator."""
    with one_blas_thread(), _blas().limit(limits=threads_for(n_cells)):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _cores() -> set[int]:
    """The numbers of those that this process may run on."""
    affinity = getattr(os, "sched_getaffinity", None)
    return affinity(0) if affinity else set(range(os.cpu_count() or 1))


@cache
def _quota() -> int:
    """A container may see many cores and have the use of few."""
    import joblib

    return joblib.cpu_count()


def _seconds_of_others() -> float:
    """The time so far that those cores spent on other processes."""
    cores, times = _cores(), psutil.cpu_times(percpu=True)
    ours = [each for core, each in enumerate(times) if core in cores]
    used = sum(each.user + each.system + getattr(each, "nice", 0) for each in ours)
    return used - time.process_time()
