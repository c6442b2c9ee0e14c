"""What a check gives back. The JSON, the summary and the page are all made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from unshortcut.core import metrics
from unshortcut.core.dataset import Dataset
from unshortcut.core.recipe import Recipe
from unshortcut.utils.formatting import percent

# A field's metadata, for one that JSON leaves out: always, or while it is None.
NOT_IN_JSON = {"json": "never"}
IF_MEASURED = {"json": "if measured"}

Level = Literal["shortcut", "suspect"]


def as_json(value: Any) -> Any:
    """Dataclasses as dicts, at any depth. A field's name is its JSON key."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if not is_dataclass(value):
        return value
    members = ((f.name, getattr(value, f.name), f.metadata.get("json")) for f in fields(value))
    return {
        name: as_json(member)
        for name, member, when in members
        if when is None or (when == "if measured" and member is not None)
    }


@dataclass(frozen=True)
class Lead:
    """Something that the model was shown to lean on.

    It is a "shortcut" only if it plainly must not matter, or the user said so. Otherwise it is a
    "suspect": the evidence cannot tell it from the real signal.
    """

    level: Level
    kind: str
    what: str  # completes "The model leans on ...", and names the column, term, property or words
    evidence: str
    # Changes to the recipe that might remove it, the likeliest first.
    remedies: Sequence[Recipe] = field(metadata=NOT_IN_JSON)
    caveat: str = ""
    # From 0 to 1: about the share of answers that follow it when it points to another class.
    strength: float = 0.0
    inseparable: bool = False  # too few rows disagree with it to show whether the model leans
    unproven: bool = False  # it goes closely with the label, but the model was not shown to lean
    pictures: "Sequence[Example]" = field(default=(), metadata=NOT_IN_JSON)
    # The verdict fills these in. There is no command if every remedy did harm when it was tried.
    flags: Sequence[str] = ()  # of the advised remedy, as they are typed
    command: str | None = None
    advice: str = ""
    # What a remedy is judged by: some of the context's rows, a mask of those among them where
    # the lead speaks against the label, and its value in each.
    rows: np.ndarray | None = field(default=None, compare=False, metadata=NOT_IN_JSON)
    against: np.ndarray | None = field(default=None, compare=False, metadata=NOT_IN_JSON)
    values: np.ndarray | None = field(default=None, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Untested:
    what: str
    why: str


@dataclass(frozen=True)
class Rate:
    """A share of `n` rows, with its 95% interval."""

    rate: float
    interval: tuple[float, float]
    n: int

    @classmethod
    def of(
        cls, hits: np.ndarray, units: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> "Rate":
        interval = metrics.proportion_interval(hits, units, weights)
        return cls(float(np.average(hits, weights=weights)), interval, len(hits))

    @property
    def low(self) -> float:
        return self.interval[0]

    def __str__(self) -> str:
        return percent(self.rate, self.interval)


@dataclass(frozen=True)
class Example:
    """A row, with what the page shows of it: a thumbnail, an excerpt, or some cells by name."""

    name: str
    label: Any
    shown: Any = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A subclass adds what was measured as fields, which become its JSON.

    The default template shows `title`, `lines` and `pictures`. Another gets it as `finding`.
    """

    leads: Sequence[Lead] = field(default=(), metadata=NOT_IN_JSON)
    pictures: Sequence[Example] = field(default=(), metadata=NOT_IN_JSON)

    title: ClassVar[str]
    template: ClassVar[str] = "finding.html"  # in templates/checks

    def json(self) -> Any:
        return as_json(self)

    def lines(self) -> list[str]:
        """Sentences for the summary's list of facts."""
        return []

    def paragraph(self) -> list[str]:
        """Lines, such as a table's, that stand apart in the summary."""
        return []


def example(rows: Dataset, row: int, columns: Sequence[str] = ()) -> Example:
    """`columns` are the cells to show of a table or an array."""
    task, y = rows.schema.task, rows.y[[row]]
    label = task.values(y).tolist()[0] if task.labelled(y)[0] else None
    return Example(rows.names[row], label, rows.inputs.preview(row, columns))
