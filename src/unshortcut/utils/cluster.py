"""Run blocks of work here or on Ray, with the same results; and detect a distributed launch."""

import logging
import os
import socket
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import islice
from types import ModuleType
from typing import Any, TypeVar
from urllib.parse import urlsplit

from unshortcut.utils.errors import UnshortcutError, require

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Output = TypeVar("Output")
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 5
# Ray speaks gRPC, whose servers answer this greeting with a frame of that type.
_HTTP2_GREETING, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"
_RETRIES = 3
_BLOCKS_IN_FLIGHT_PER_WORKER = 2
_HOW_TO_START = 'Start a cluster with `ray start --head` and give its HOST:PORT, or use "local".'


def run_blocks(
    function: Callable[[Shared, Block], Output],
    shared: Shared,
    blocks: Iterable[Block],
    *,
    ray: str | None = None,
    gpu: bool = False,
) -> Generator[tuple[int, Output], None, None]:
    """Yield `(position, function(shared, block))` for each block, in order.

    `ray` is a cluster's address, or "local" to start one for this call. There, `function` must be
    importable, each worker unpacks `shared` once (its arrays are read-only), `gpu` reserves one
    for each block, and a block whose worker is lost runs again.
    """
    if ray is None:
        yield from enumerate(function(shared, block) for block in blocks)
        return
    waiting = iter(blocks)
    first = list(islice(waiting, 1))
    if not first:
        return
    with _connected(ray) as api:
        task = api.remote(num_cpus=1, num_gpus=int(gpu), max_retries=_RETRIES, max_calls=0)(_run)
        # Inside a tuple, a reference reaches the worker as it is and can key its cache.
        stored = (api.put(shared),)
        first += islice(waiting, _BLOCKS_IN_FLIGHT_PER_WORKER * _count_workers(api, gpu) - 1)
        running = deque(task.remote(function, stored, block) for block in first)
        position = 0
        try:
            while running:
                result = _collect(api, running.popleft(), position)
                running.extend(task.remote(function, stored, block) for block in islice(waiting, 1))
                yield position, result
                position += 1
        finally:
            for unwanted in running:
                api.cancel(unwanted)


def _run(function: Callable, stored: tuple[Any], block: Any) -> tuple[Any, list[Any]]:
    with warnings.catch_warnings(record=True) as caught:
        result = function(_unpacked(*stored), block)
    return result, [warning.message for warning in caught]


@lru_cache(maxsize=1)
def _unpacked(reference: Any) -> Any:
    return require("ray", "ray").get(reference)


def _collect(api: ModuleType, reference: Any, position: int) -> Any:
    """A block's result, with its warnings and errors raised as if it had run here."""
    try:
        result, doubts = api.get(reference)
    except api.exceptions.RayTaskError as error:
        raise error.cause from error
    except api.exceptions.RayError as error:
        raise UnshortcutError(
            f"Ray could not finish block {position} ({type(error).__name__}), though a lost block "
            f"is retried {_RETRIES} times. Check that the nodes are up and have memory to spare, "
            "then run again."
        ) from error
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    return result


def _count_workers(api: ModuleType, gpu: bool) -> int:
    resources = api.cluster_resources()
    if gpu and not resources.get("GPU"):
        raise UnshortcutError("The Ray cluster has no GPU. Add a node with one, or use the CPU.")
    return max(1, int(resources.get("GPU" if gpu else "CPU", 0)))


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
    """Ray, connected. A connection that the caller opened is used as it is, and left open."""
    api = require("ray", "ray")
    if api.is_initialized():
        yield api
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    with ExitStack() as stack:
        stack.callback(api.shutdown)
        if address == "local":
            with loopback_only():
                # Having found a TPU, Ray would ask the cloud's metadata service about it.
                api.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
        else:
            if _check_reachable(address) in (_LOOPBACK, "localhost"):
                stack.enter_context(loopback_only())
            try:
                api.init(address, **options)
            except (ConnectionError, RuntimeError) as error:
                raise UnshortcutError(
                    f"Cannot join a Ray cluster at {address}: {error} {_HOW_TO_START}"
                ) from error
        yield api


def _check_reachable(address: str) -> str | None:
    """The address's host, once it has answered. Ray itself would keep trying for minutes."""
    if address == "auto":
        return None
    try:
        place = urlsplit(address if "//" in address else f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("it is not of the form HOST:PORT")
        with socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS) as link:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                link.sendall(_HTTP2_GREETING)
                if link.recv(4)[3:] != _HTTP2_SETTINGS:
                    raise ValueError("something else answers there, such as Ray's dashboard")
    except (OSError, ValueError) as error:
        raise UnshortcutError(
            f"Cannot reach a Ray cluster at {address!r}: {error}. {_HOW_TO_START}"
        ) from error
    return place.hostname


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make the Ray nodes that start meanwhile listen on loopback and contact nothing else."""
    from unittest.mock import patch

    # Outside cluster mode Ray takes the loopback address, and does not look for this machine's
    # own by opening a socket towards a public DNS server.
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # This server queries cloud metadata addresses even with the dashboard and usage
        # statistics off. No option leaves it out, and tasks do not need it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def is_launched() -> bool:
    """Whether a launcher such as torchrun started several processes. RANK alone is no sign."""
    size = os.environ.get("WORLD_SIZE", "")
    return size.isdecimal() and int(size) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys()


def is_main_process() -> bool:
    """Every launched process runs the same command, and only the first may print and write."""
    return not is_launched() or os.environ["RANK"] == "0"
