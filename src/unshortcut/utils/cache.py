"""The cache folder, and finished work in it by key. A failing store costs time, not a result."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from unshortcut.utils.errors import warn
from unshortcut.utils.hashing import hash_bytes

_KEYS_PER_QUERY = 900
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRIVATE = 0o700


class Store:
    """Bytes by key, in one SQLite file, whose transactions survive a kill and a second run.

    `part` is the folder within the cache, and `identity` (any JSON) names the file. A key is a
    whole number below 2**64, such as a position or `hash_bytes(...)`. With `most_bytes`, other
    files of that folder are removed, oldest first, to keep it within that size.

    Each entry has a checksum, and a damaged one counts as absent. Nothing here raises: the first
    write that fails gives a warning, and later ones are skipped.
    """

    def __init__(self, part: str, *identity: object, most_bytes: int | None = None) -> None:
        name = hash_bytes(json.dumps(identity, sort_keys=True).encode())
        self.path = cache_folder(part) / f"{name:016x}.sqlite"
        self._most_bytes = most_bytes
        self._writable = True

    def read(self, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """Yield (key, content) for those of the keys that have an intact entry, in any order."""
        stored = {_signed(key): key for key in keys}
        wanted = list(stored)
        with suppress(sqlite3.Error, OSError):
            if not self.path.exists():
                return
            with self._database() as database:
                for start in range(0, len(wanted), _KEYS_PER_QUERY):
                    some = wanted[start : start + _KEYS_PER_QUERY]
                    query = f"SELECT * FROM rows WHERE key IN ({','.join('?' * len(some))})"
                    for key, checksum, content in database.execute(query, some).fetchall():
                        whole = isinstance(content, bytes) and checksum == _checksum(key, content)
                        if whole and key in stored:
                            yield stored[key], content

    def write(self, entries: Mapping[int, bytes]) -> None:
        """Keep all of the entries, or none."""
        if not self._writable:
            return
        rows = [(_signed(k), _checksum(_signed(k), v), v) for k, v in entries.items()]
        for _ in range(2):  # the first try may find the file damaged, and remove it
            try:
                self._make_room(sum(map(len, entries.values())))
                with self._database() as database, database:
                    database.executemany("REPLACE INTO rows VALUES (?, ?, ?)", rows)
                return
            except (sqlite3.Error, OSError) as error:
                cause = error
        self._writable = False
        warn(
            f"Results are not being kept in {self.path.parent} ({cause}), so the next run will "
            "compute them again. Free some space, or set UNSHORTCUT_CACHE to another folder."
        )

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _make_room(self, wanted: int) -> None:
        if self._most_bytes is None:
            return
        files = []
        for path in self.path.parent.glob("*.sqlite"):
            with suppress(FileNotFoundError):  # another run has just cleared it
                files.append((path.stat().st_mtime, path.stat().st_size, path))
        excess = wanted + sum(size for _, size, _ in files) - self._most_bytes
        for _, size, path in sorted(files):
            if excess > 0 and path != self.path:
                path.unlink(missing_ok=True)
                excess -= size
        if excess > 0:
            raise OSError(f"they would take over {self._most_bytes / 2**30:.3g} GiB")

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        make_cache_folder(self.path.parent)
        if not self.path.exists():
            self.path.touch(0o600)
        try:
            with closing(sqlite3.connect(self.path, timeout=20)) as database:
                # The checksums catch what a power cut tears, so there is no need to sync.
                database.executescript(
                    "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;"
                    "CREATE TABLE IF NOT EXISTS rows (key INTEGER PRIMARY KEY, checksum, features)"
                )
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED:
                self.clear()
            raise sqlite3.Error(str(error)) from error


def _signed(key: int) -> int:
    """SQLite's integers are signed."""
    return (int(key) + 2**63) % 2**64 - 2**63


def _checksum(key: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key.to_bytes(8, "little", signed=True)))


@cache
def source_hash(folder: Path = Path(__file__).parents[1]) -> int:
    """Changes with any Python file in the folder, which by default is this package."""
    return hash_bytes(b"\0".join(file.read_bytes() for file in sorted(folder.rglob("*.py"))))


def cache_folder(part: str) -> Path:
    """The folder for one kind of cached work: under $UNSHORTCUT_CACHE or the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("UNSHORTCUT_CACHE") or user_cache / "unshortcut") / part
    with suppress(OSError):  # an earlier release left it open
        folder.chmod(_PRIVATE)
    return folder


def make_cache_folder(folder: Path) -> None:
    """Features tell much of their inputs, so no other account may enter one."""
    for each in (folder.parent, folder):
        each.mkdir(_PRIVATE, parents=True, exist_ok=True)
