"""The one cache of features: a runner is called, here or on Ray, on the rows that it lacks."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from unshortcut.core.recipe import Hardware
from unshortcut.data.images import open_image
from unshortcut.encoders.hardware import choose_device
from unshortcut.utils.cache import Store
from unshortcut.utils.cluster import run_blocks
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import progress

Runner = Callable[[list[Any]], np.ndarray]  # a batch of loaded inputs -> features
_BATCHES_PER_RAY_BLOCK = 8
_FEATURES_VERSION = 1  # raise it when the same input and settings would give other features
_ROUNDING = 0.03  # of the features' length: half precision stays well below, dropout well above
_OVERFLOW_ADVICE = (
    "Set UNSHORTCUT_PRECISION=float32 in case a number overflowed, or choose another --encoder."
)


_FORESEEING = ContextVar("foreseeing", default=False)


class Cache(Protocol):
    def read(self, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]: ...

    def write(self, entries: Mapping[int, bytes]) -> None: ...


class _Foreseen(BaseException):
    """Ends the call that `foresee` made."""


@dataclass(frozen=True)
class Job:
    """Rows to encode. Nothing is loaded, the network included, unless the cache lacks a row."""

    description: str
    keys: np.ndarray  # uint64; equal keys must mean equal features
    load: Callable[[int], Any]  # called from several threads; Ray's workers get what it returns
    make_runner: Callable[[], Runner]
    batch_size: int
    lengths: np.ndarray | None = None  # rows of like length share a batch, and so its padding
    advice: str = _OVERFLOW_ADVICE  # for features that are not finite
    columns: slice = field(default_factory=lambda: slice(None))  # of the runner's, those wanted
    by_product: tuple[slice, Store] | None = None  # other columns, and the cache that keeps them


def feature_cache(*identity: object) -> Store:
    """`identity` is everything but the input that decides the features."""
    return Store("features", _FEATURES_VERSION, *identity)


def check_repeatable(name: str, features: np.ndarray, again: np.ndarray) -> None:
    """Refuse an encoder whose two answers for the same inputs differ by more than rounding."""
    if np.linalg.norm(features - again) > _ROUNDING * np.linalg.norm(features):
        raise UnshortcutError(
            f"The encoder {name} gave two different answers for one input, so a model on it "
            "would answer at random. An input's features must depend on that input alone: turn "
            "off dropout (model.eval()), random crops and masks, and whatever is fitted to a "
            "batch, or choose another encoder."
        )


def foresee(encode: Callable[[], object]) -> tuple[int, float]:
    """How many rows `encode`'s first long job has left, and the seconds that each takes here.

    Two batches are encoded, and kept, to find out. (0, 0.0) if `encode` has no more to do.
    """
    token = _FORESEEING.set(True)
    try:
        encode()
    except _Foreseen as foreseen:
        return foreseen.args[0], foreseen.args[1]
    finally:
        _FORESEEING.reset(token)
    return 0, 0.0


def run_cached(job: Job, cache: Cache | None, hardware: Hardware) -> np.ndarray:
    """A float32 row for each key. Every finished batch is kept, so a rerun resumes."""
    keys, first, inverse = np.unique(job.keys, return_index=True, return_inverse=True)
    result = np.empty((0, 0), np.float32)
    missing = np.ones(len(keys), bool)

    def fill(positions: Any, features: np.ndarray) -> None:
        nonlocal result
        if not result.size:
            result = np.empty((len(job.keys), features.shape[-1]), np.float32)
        result[first[positions]] = features
        missing[positions] = False

    position = {key: index for index, key in enumerate(keys.tolist())}
    for key, content in cache.read(position) if cache is not None else ():
        fill(position[key], np.frombuffer(content, "<f4"))
    waiting = np.sort(first[missing])
    if job.lengths is not None:
        waiting = waiting[np.argsort(-job.lengths[waiting], kind="stable")]
    if _FORESEEING.get() and len(waiting) > 2 * job.batch_size:
        raise _Foreseen(*_rows_left_and_pace(job, waiting, cache, hardware))
    if len(waiting):
        for rows, features in _compute(job, waiting, cache, hardware):
            fill(inverse[rows], features)
    repeats = np.flatnonzero(first[inverse] != np.arange(len(inverse)))
    result[repeats] = result[first[inverse[repeats]]]
    return result


def stacked_images(batch: list[Any], size: int) -> np.ndarray:
    """Images as (rows, size, size, 3) uint8. A file's bytes are decoded."""
    return np.array([open_image(x, size) if isinstance(x, bytes) else x for x in batch])


def _rows_left_and_pace(
    job: Job, rows: np.ndarray, cache: Cache | None, hardware: Hardware
) -> tuple[int, float]:
    """The second of two batches of middling length is timed, as the first loads the network."""
    trial = rows[len(rows) // 2 - job.batch_size :][: 2 * job.batch_size]
    batches = _compute(job, trial, cache, replace(hardware, ray=None))
    start, end = (time.perf_counter() for _ in batches)
    return len(rows) - (len(trial) if cache is not None else 0), (end - start) / job.batch_size


def _keep(keys: np.ndarray, output: np.ndarray, columns: slice, cache: Cache) -> None:
    contents = map(bytes, output[:, columns].astype("<f4"))
    cache.write(dict(zip(keys.tolist(), contents, strict=True)))


def _compute(
    job: Job, rows: np.ndarray, cache: Cache | None, hardware: Hardware
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    batches = _in_pieces(rows, job.batch_size)
    runner = job.make_runner()
    if hardware.ray:
        finished = _on_ray(runner, job.load, batches, hardware)
    else:
        finished = zip(batches, map(runner, _load_ahead(job.load, batches)), strict=True)
    with progress(job.description, len(rows)) as advance:
        for batch, features in finished:
            if len(bad := batch[~np.isfinite(features).all(axis=1)]):
                raise UnshortcutError(
                    f"The encoder returned NaN or infinity for input {bad[0]} (counting from 0). "
                    + job.advice
                )
            if job.by_product:
                _keep(job.keys[batch], features, *job.by_product)
            if cache is not None:
                _keep(job.keys[batch], features, job.columns, cache)
            yield batch, features[:, job.columns]
            advance(len(batch))


def _load_ahead(load: Callable[[int], Any], batches: Sequence[np.ndarray]) -> Iterator[list[Any]]:
    """Decode the next batch in threads while the caller works on this one."""
    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    waiting: deque[list[Future]] = deque()
    try:
        for batch in batches:
            waiting.append([pool.submit(load, row) for row in batch.tolist()])
            if len(waiting) > 1:
                yield [item.result() for item in waiting.popleft()]
        yield from ([item.result() for item in batch] for batch in waiting)
    finally:
        pool.shutdown(cancel_futures=True)


def _on_ray(
    runner: Runner, load: Callable[[int], Any], batches: Sequence[np.ndarray], hardware: Hardware
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    blocks = _in_pieces(batches, _BATCHES_PER_RAY_BLOCK)
    loaded = (list(_load_ahead(load, block)) for block in blocks)
    gpu = choose_device(hardware.device).startswith("cuda")
    for index, results in run_blocks(_run_block, runner, loaded, ray=hardware.ray, gpu=gpu):
        yield from zip(blocks[index], results, strict=True)


def _run_block(runner: Runner, block: list[list[Any]]) -> list[np.ndarray]:
    return [runner(batch) for batch in block]


def _in_pieces(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]
