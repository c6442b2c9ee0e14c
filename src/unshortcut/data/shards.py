"""A folder of Parquet files as one table, as Hugging Face stores a data set."""

from pathlib import Path

import pandas as pd

from unshortcut.data.cells import Column
from unshortcut.data.decoding import IMAGE_SUFFIXES
from unshortcut.data.files import read_parquet
from unshortcut.data.splits import split_indices
from unshortcut.data.table import Table, frame_table
from unshortcut.utils.errors import UnshortcutError, listing


def shards_table(folder: Path) -> Table | None:
    """The table, if the folder holds no images. A name such as train-0001.parquet is a split."""
    entries = sorted(folder.glob("[!._]*"))
    folders = [entry.name for entry in entries if entry.is_dir()]
    if folders == ["data"]:
        return shards_table(folder / "data")
    shards = [entry for entry in entries if entry.suffix == ".parquet"]
    if not shards or folders or any(entry.suffix.lower() in IMAGE_SUFFIXES for entry in entries):
        return None
    frames = [read_parquet(shard) for shard in shards]
    if all(set(frame) != set().union(*frames) for frame in frames):
        raise UnshortcutError(
            f"The Parquet files of {folder} have different columns, so they are not parts of one "
            "table. Give one of them."
        )
    splits = [shard.stem.partition("-")[0] for shard in shards]
    are_splits = not any(map(str.isdigit, splits)) and (split_indices(Column.of(splits)) >= 0).all()
    if are_splits and "split" not in frames[0]:
        frames = [frame.assign(split=name) for frame, name in zip(frames, splits, strict=True)]
    table = frame_table(pd.concat(frames), str(folder))
    table.folder = folder
    table.notes.append(f"Joined {listing((shard.name for shard in shards), 5)}.")
    return table
