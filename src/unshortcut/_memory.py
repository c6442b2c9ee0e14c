"""Refusing an allocation that cannot succeed, before it is tried."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from unshortcut._errors import UnshortcutError

_ASSUMED_BYTES = 8 << 30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The least of the machine's memory, the container's limit and what is left of ulimit -v."""
    if sys.platform == "win32":
        return _ASSUMED_BYTES
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        with suppress(OSError):
            address_space -= page * int(Path("/proc/self/statm").read_text().split()[0])
        limits.append(address_space)
    return min(limits)


def check_fits(n_bytes: float, what: str, way_round: str) -> None:
    """Raise unless `what` takes at most three quarters of the memory."""
    allowed = 0.75 * memory_limit()
    if n_bytes > allowed:
        raise UnshortcutError(
            f"{what[0].upper()}{what[1:]} would take {n_bytes / 1e9:,.1f} GB of memory, and the "
            f"limit here is {allowed / 1e9:,.1f} GB. {way_round}"
        )
