"""A key for the code itself, so that a kept result is never taken for that of other code."""

from functools import cache
from pathlib import Path

from unshortcut._hashing import hash_bytes


@cache
def source_hash(folder: Path = Path(__file__).parent) -> int:
    """Changes with any Python file in the folder, which by default is this package."""
    return hash_bytes(b"\0".join(file.read_bytes() for file in sorted(folder.rglob("*.py"))))
