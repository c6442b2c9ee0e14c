"""Checking output paths, and writing files so that a crash loses nothing."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unshortcut.utils.errors import UnshortcutError

PathLike = str | os.PathLike[str]


def check_outputs(outputs: object, inputs: object = ()) -> None:
    """Refuse bad output paths before the long work, and never let one replace an input.

    Each argument is a path, or lists and tuples that hold paths. Anything else is passed over.
    """
    targets = [Path(path) for path in _paths(outputs)]
    for index, path in enumerate(targets):
        _check_writable(path)
        if path.resolve() in [earlier.resolve() for earlier in targets[:index]]:
            raise UnshortcutError(f"Two outputs would both be {path}. Give each its own name.")
        if path.exists() and any(_is_same_file(path, source) for source in _paths(inputs)):
            raise UnshortcutError(f"Writing {path} would overwrite an input. Choose another name.")


def _paths(value: object) -> Iterator[PathLike]:
    if isinstance(value, str | os.PathLike):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths(item)


def _is_same_file(path: Path, other: PathLike) -> bool:
    with suppress(OSError, ValueError):  # a text or a model's name is no path at all
        return path.samefile(other)
    return False


def _check_writable(path: Path) -> None:
    folder = (path.resolve() if path.is_symlink() else path).parent
    if path.is_dir():
        raise UnshortcutError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        raise UnshortcutError(f"Cannot write {path}: it is a device or a pipe. Give a file name.")
    if not folder.is_dir():
        raise UnshortcutError(f"Cannot write {path}: there is no folder {folder}. Create it.")
    if not os.access(folder, os.W_OK):
        raise UnshortcutError(f"Cannot write {path}: the folder is read-only. Choose another.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has finished.

    A link is written through, and a file that is replaced keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}.partial{Path(path).suffix}")
    if target.exists():
        _check_writable(target)
    try:
        if target.exists():
            partial.touch(0o600)  # what was private is never readable by others, even half written
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            _copy_permissions(target, partial)
        partial.replace(target)
    except OSError as error:
        raise UnshortcutError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file of that name is "
            "intact. Check the folder and its free space, then run again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    with suppress(OSError, LookupError, AttributeError):  # only some users and systems may
        os.chown(target, source.stat().st_uid, source.stat().st_gid)
    shutil.copymode(source, target)
