"""The columns that could be an attribute, though the user named none of them."""

from typing import Any

import numpy as np

from unshortcut.data import Dataset
from unshortcut.pages.previews import quoted

_MOST_VALUES = 30


def possible_attributes(rows: Dataset) -> dict[str, np.ndarray]:
    """The columns of few values that have no role yet, as texts."""
    roles = rows.schema.roles
    frames = [rows.other_columns, rows.inputs.values if rows.inputs.kind == "table" else None]
    taken = {*roles.label, *roles.attribute, roles.split, roles.unit, roles.input, roles.pair_id}
    return {
        name: column.map(_as_text, na_action="ignore").to_numpy(object, na_value=None)
        for frame in frames
        if frame is not None
        for name, column in frame.items()
        if name not in taken and 1 < column.nunique() <= min(_MOST_VALUES, len(column) / 10)
    }


def _as_text(value: Any) -> str:
    return quoted(f"{value:g}" if isinstance(value, float) else str(value))
