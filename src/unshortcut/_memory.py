"""Refusing an allocation that cannot succeed, before it is tried."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from unshortcut._errors import UnshortcutError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The least of the machine's memory, the container's limit and what is left of ulimit -v."""
    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    if sys.platform == "linux":  # no other system enforces it
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
    return min(limits)


def check_fits(n_bytes: float, what: str, way_round: str) -> None:
    """Raise unless `what` takes at most three quarters of the memory."""
    allowed = 0.75 * memory_limit()
    if n_bytes > allowed:
        raise UnshortcutError(
            f"{what[0].upper()}{what[1:]} would take {n_bytes / 1e9:,.1f} GB of memory, and the "
            f"limit here is {allowed / 1e9:,.1f} GB. {way_round}"
        )
