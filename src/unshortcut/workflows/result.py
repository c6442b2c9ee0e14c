"""What a command returns to Python, and how it tells the user what it understood."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from unshortcut._errors import listing
from unshortcut._json import to_json
from unshortcut.data import Dataset
from unshortcut.data.dataset import SPLIT_NAMES

_LOG = logging.getLogger("unshortcut")
_QUIET = ContextVar("quiet", default=False)


class Result(dict[str, Any]):
    """The dict that `--json` prints. Its keys are attributes too, and it prints as the command."""

    def __init__(self, content: dict[str, Any], render: Callable[[dict[str, Any]], str]) -> None:
        super().__init__(to_json(content))
        self._render = render

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def __str__(self) -> str:
        return self._render(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def say(*lines: str) -> None:
    """The command line shows these at once; Python logs them to "unshortcut" as INFO."""
    for line in () if _QUIET.get() else lines:
        _LOG.info("%s", line)


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the steps inside one command from each saying what they read."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def describe(dataset: Dataset) -> list[str]:
    """Rows, classes, groups, inputs, and what was skipped."""
    schema, roles = dataset.schema, dataset.schema.roles
    rows = f"Rows: {len(dataset):,}"
    if dataset.split is not None and dataset.split.any():
        rows += f" ({_counts(SPLIT_NAMES, np.bincount(dataset.split, minlength=3), 3)})"
    if dataset.unit is not None:
        rows += f", in {len(set(dataset.unit)):,} units ({roles.unit})"
    lines = [rows]
    if schema.kind == "table":
        kinds = (("numeric", schema.numeric), ("categorical", schema.categorical))
        lines.append(
            "Inputs: "
            + "; ".join(
                f"{len(names):,} {kind} ({listing(names, 15)})" for kind, names in kinds if names
            )
        )
    elif schema.kind != "array":
        lines.append(f"Inputs: {schema.kind}s" + (f" ({roles.input})" if roles.input else ""))
    elif schema.width:
        lines.append(f"Inputs: {schema.width:,} features")
    if dataset.labelled.any() and schema.classes:
        sizes = np.bincount(dataset.y[dataset.labelled], minlength=len(schema.classes))
        lines.append(f"Classes of {listing(roles.label)}: {_counts(schema.classes, sizes, 12)}")
    elif dataset.labelled.any():
        lines.append(f"Targets: {listing(roles.label)}")
    for name, values in dataset.attributes.items():
        names = np.array(["unknown" if value is None else value for value in values])
        lines.append(f"Groups by {name}: {_counts(*np.unique(names, return_counts=True), 12)}")
    return [*lines, *dataset.notes]


def _counts(names: Iterable[Any], sizes: np.ndarray, most: int) -> str:
    return listing(
        (f"{name}: {size:,}" for name, size in zip(names, sizes, strict=True) if size), most
    )
