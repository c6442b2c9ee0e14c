"""Features that are already numbers: an .npz file, a mapping with its keys, or an array."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy  # which loads each of its parts on first use

from unshortcut.core.inputs import ArrayInputs, Inputs
from unshortcut.data.cells import Column
from unshortcut.data.table import Table, row_names
from unshortcut.utils.arrays import check_fits, row_blocks
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.hashing import hash_rows

_ROLE_KEYS = ("y", "attribute", "split", "unit")
_MAP_FROM_BYTES = 1 << 28


class ArrayFile(Mapping[str, np.ndarray]):
    """An .npz or .npy file, read one array at a time and never unpickled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.members: dict[str, zipfile.ZipInfo | None] = {"X": None}
        if path.suffix.lower() != ".npz":
            return
        try:
            with zipfile.ZipFile(path) as archive:
                self.members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        except (OSError, zipfile.BadZipFile) as error:
            raise UnshortcutError(
                f"{path} is truncated, or is no .npz file ({error}). Save it again."
            ) from error

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __contains__(self, key: object) -> bool:
        return key in self.members

    def __getitem__(self, key: str) -> np.ndarray:
        member = self.members[key]
        try:
            if member is None:
                return np.load(self.path, mmap_mode="r", allow_pickle=False)
            with self.path.open("rb") as file, zipfile.ZipFile(file).open(member) as content:
                is_plain = member.compress_type == zipfile.ZIP_STORED
                if is_plain and member.file_size >= _MAP_FROM_BYTES:
                    return self._map(file)  # opening the member has moved the file to its start
                way_round = "Save it with numpy.savez, not savez_compressed."
                check_fits(member.file_size, f"the array {key} in {self.path}", way_round)
                return np.lib.format.read_array(content, allow_pickle=False)
        except UnshortcutError:
            raise
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if re.search("object(s| arrays)", str(error).lower()):
                raise UnshortcutError(
                    f"{key} in {self.path} holds Python objects, which are never loaded because "
                    f"they can run code. Save it as numbers, or as {key}.astype(str)."
                ) from error
            raise UnshortcutError(
                f"Cannot read {key} in {self.path} ({error}). Save the file again."
            ) from error

    def _map(self, file: BinaryIO) -> np.ndarray:
        """The array at the file's position. `numpy.load` maps no member of an .npz."""
        formats = np.lib.format
        is_first = formats.read_magic(file) == (1, 0)
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, fortran, dtype = read(file)
        if dtype.hasobject:
            raise ValueError("objects")
        return np.memmap(self.path, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def find_key(arrays: Mapping[str, Any], *names: str | None) -> str | None:
    """The first of these names that is a key, in any case."""
    by_folded = {str(key).lower(): key for key in arrays}
    found = (name if name in arrays else by_folded.get(name.lower()) for name in names if name)
    return next(filter(None, found), None)


def array_inputs(values: Any, name: str) -> Inputs:
    """A matrix of finite numbers, not copied if it is one already."""
    if scipy.sparse.issparse(values):
        way_round = "Reduce its columns first, as scikit-learn's TruncatedSVD does."
        check_fits(8 * math.prod(values.shape), f"{name}, which is sparse, made dense", way_round)
        values = values.toarray()
    try:
        X = np.asanyarray(values) if isinstance(values, np.memmap) else np.asarray(values)
        if X.ndim == 2 and X.dtype.kind not in "fiubc":
            X = X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise UnshortcutError(
            f"{name} is not a matrix of numbers ({error}). Give categories or text as a table."
        ) from error
    if X.ndim != 2 or not X.size or X.dtype.kind == "c":
        raise UnshortcutError(
            f"{name} has shape {X.shape} and type {X.dtype}, but it must be a dense matrix of real "
            "numbers with one row for each example. Reshape it to (rows, features)."
        )
    bad = np.concatenate([~np.isfinite(X[rows]).all(axis=1) for rows in row_blocks(*X.shape)])
    if bad.any():
        raise UnshortcutError(
            f"{name} has NaN or infinity in row {listing(np.flatnonzero(bad))} (counted from 0). "
            "Remove those rows, or fill in their values."
        )
    return ArrayInputs(X, hash_rows(X))


def array_table(
    arrays: Mapping[str, Any], source: str, rows: int, named: Sequence[str], *, skip: str
) -> Table:
    """The arrays that have one value a row. A named matrix gives the columns y.0, y.1 and so on."""
    table = Table(source, {}, row_names(rows))
    wanted = {*_ROLE_KEYS, *(name.lower().partition(".")[0] for name in named)}
    for key in (key for key in arrays if key != skip):
        is_wanted = key.lower() in wanted
        try:
            values = arrays[key]
        except UnshortcutError:
            if is_wanted:
                raise
            continue
        if values is None:
            continue
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if values.shape in ((rows,), (rows, 1)):
            table.columns[key] = Column.of(values.reshape(rows))
        elif is_wanted and values.ndim == 2 and len(values) == rows:
            table.columns |= {f"{key}.{i}": Column.of(part) for i, part in enumerate(values.T)}
        elif is_wanted:
            raise UnshortcutError(
                f"{source}: {key} has shape {values.shape}, but the features have {rows:,} rows. "
                "Give one value for each row."
            )
    return table
