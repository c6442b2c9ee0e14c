"""Finished blocks of a long run, kept on disk until the run ends so that a rerun resumes."""

import shutil
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import atomic_write, cache_folder

SECONDS_BEFORE_SAVING = 5.0
MOST_BYTES = 4 << 30


class Checkpoints:
    """`name()` identifies the run by its content. It is called only if the disk is involved."""

    def __init__(self, name: Callable[[], str]) -> None:
        self._name, self._root = name, cache_folder("datamodels")
        self._started, self._saving = time.monotonic(), True

    @cached_property
    def _folder(self) -> Path:
        return self._root / self._name()

    def finished(self) -> set[int]:
        if not any(self._root.glob("*/*.npz")):
            return set()
        return {int(path.stem) for path in self._folder.glob("*.npz") if path.stem.isdigit()}

    def load(self, block: int) -> np.ndarray | None:
        """None if the file has gone, or fails its checksum."""
        with (
            suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            (self._folder / f"{block}.npz").open("rb") as file,
        ):
            return np.load(file)["margins"]
        return None

    def save(self, block: int, margins: np.ndarray) -> None:
        if not self._saving or time.monotonic() - self._started < SECONDS_BEFORE_SAVING:
            return
        try:
            if not self._make_room(margins.nbytes):
                raise OSError(f"they would take over {MOST_BYTES / 2**30:.0f} GiB")
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._folder / f"{block}.npz") as path:
                np.savez(path, margins=margins)
        except (OSError, UnshortcutError) as error:
            self._saving = False
            warn(
                f"No more finished subset models can be kept in {self._root} "
                f"({error.__cause__ or error}). The run goes on, but a rerun would repeat the rest."
            )

    def clear(self) -> None:
        if any(self._root.glob("*")):
            shutil.rmtree(self._folder, ignore_errors=True)

    def _make_room(self, wanted: int) -> bool:
        """Drop what other runs left, oldest first, until all runs together fit the limit."""
        files = []
        for path in self._root.glob("*/*"):
            with suppress(FileNotFoundError):  # another run has just ended
                files.append((path.stat().st_mtime, path.stat().st_size, path))
        excess = wanted + sum(size for _, size, _ in files) - MOST_BYTES
        for _, size, path in sorted(files):
            if excess > 0 and path.parent != self._folder:
                path.unlink(missing_ok=True)
                excess -= size
        return excess <= 0
