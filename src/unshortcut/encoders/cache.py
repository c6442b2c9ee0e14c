"""Rows of features on disk, by content key. A cache that fails costs time, never a result."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np

from unshortcut._errors import warn
from unshortcut._files import cache_folder
from unshortcut._hashing import hash_bytes

_FORMAT = 1  # raise it when the same input and settings would give other features
_KEYS_PER_QUERY = 900


class FeatureCache:
    """One SQLite file for each encoder: its transactions survive a kill and a second run."""

    def __init__(self, *identity: object) -> None:
        name = hash_bytes(json.dumps([_FORMAT, *identity], sort_keys=True).encode())
        self.path = cache_folder("features") / f"{name:016x}.sqlite"
        self._writable = True

    def read(self, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (position, features) for each of the distinct keys whose entry is intact."""
        with suppress(sqlite3.Error, OSError), self._database() as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                wanted = keys[start : start + _KEYS_PER_QUERY].view(np.int64).tolist()
                position = {key: start + offset for offset, key in enumerate(wanted)}
                query = f"SELECT * FROM rows WHERE key IN ({','.join('?' * len(wanted))})"
                for key, checksum, row in database.execute(query, wanted).fetchall():
                    if key in position and isinstance(row, bytes) and checksum == _sum(key, row):
                        yield position[key], np.frombuffer(row, "<f4")

    def write(self, keys: np.ndarray, features: np.ndarray) -> None:
        if not self._writable:
            return
        rows = zip(keys.view(np.int64).tolist(), map(bytes, features.astype("<f4")), strict=True)
        entries = [(key, _sum(key, row), row) for key, row in rows]
        for _ in range(2):  # the first try may find the file damaged, and remove it
            try:
                with self._database() as database, database:
                    database.executemany("REPLACE INTO rows VALUES (?, ?, ?)", entries)
                return
            except (sqlite3.Error, OSError) as error:
                cause = error
        self._writable = False
        warn(
            f"Features are not being kept in {self.path.parent} ({cause}), so the next run will "
            "compute them again. Free some space, or set UNSHORTCUT_CACHE to another folder."
        )

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=20)) as database:
                # The checksums catch what a power cut tears, so there is no need to sync.
                database.executescript(
                    "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;"
                    "CREATE TABLE IF NOT EXISTS rows (key INTEGER PRIMARY KEY, checksum, features)"
                )
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                self.path.unlink(missing_ok=True)
            raise sqlite3.Error(str(error)) from error


def _sum(key: int, row: bytes) -> int:
    return zlib.crc32(row, zlib.crc32(key.to_bytes(8, "little", signed=True)))
