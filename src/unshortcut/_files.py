"""Writing files so that a crash loses nothing, and where cached work is kept."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unshortcut._errors import UnshortcutError

PathLike = str | os.PathLike[str]


def cache_folder(part: str) -> Path:
    """The folder for one kind of cached work: under $UNSHORTCUT_CACHE or the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("UNSHORTCUT_CACHE") or user_cache / "unshortcut") / part


def check_writable(path: PathLike, *, inputs: tuple[object, ...] = ()) -> None:
    """Refuse a bad output path before the long work, and never let it replace an input."""
    path = Path(path)
    if path.is_dir():
        raise UnshortcutError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise UnshortcutError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    if not os.access(path.parent, os.W_OK):
        raise UnshortcutError(f"Cannot write {path}: the folder is read-only. Choose another.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and path.resolve() == Path(source).resolve():
            raise UnshortcutError(f"Writing {path} would overwrite an input. Choose another name.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has finished."""
    path = Path(path)
    partial = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise UnshortcutError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file of that name is "
            "intact. Check the folder and its free space, then run again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)
