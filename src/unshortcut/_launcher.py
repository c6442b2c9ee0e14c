"""Whether this process is one of several that a distributed launcher, such as torchrun, started."""

import os


def is_launched() -> bool:
    """RANK alone is no sign: schedulers and users set that name for ends of their own."""
    size = os.environ.get("WORLD_SIZE", "")
    return size.isdecimal() and int(size) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys()


def is_main_process() -> bool:
    """Every launched process runs the same command, and only the first may print and write."""
    return not is_launched() or os.environ["RANK"] == "0"
