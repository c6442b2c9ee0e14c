"""What the three measures give back. The JSON, the summary and the page are all made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass
from typing import Any, Literal

import numpy as np

from unshortcut.core import metrics
from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import Interval
from unshortcut.core.recipe import Recipe

NOT_IN_JSON = {"json": False}  # a field's metadata
EXAMPLES = 6
# Kinds of lead: those that a rung of the ladder takes out, and those of a harder split.
LEAKS, RELATIVES = ("leak", "fixed text"), ("subject", "copies", "order")
CATEGORY = "category"  # a harder split that only the user can say is the right one

Level = Literal["shortcut", "suspect"]


def as_json(value: Any) -> Any:
    """Dataclasses as dicts, at any depth. A field's name is its JSON key."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if not is_dataclass(value):
        return value
    kept = (each.name for each in fields(value) if each.metadata.get("json", True))
    return {name: as_json(getattr(value, name)) for name in kept}


@dataclass(frozen=True)
class Example:
    """A row, with what the page shows of it: a thumbnail, an excerpt, or some cells by name."""

    name: str
    label: Any
    shown: Any = field(metadata=NOT_IN_JSON)


def example(rows: Dataset, row: int, columns: Sequence[str] = ()) -> Example:
    """`columns` are the cells to show of a table or an array."""
    task, y = rows.schema.task, rows.y[[row]]
    label = task.values(y).tolist()[0] if task.labelled(y)[0] else None
    return Example(rows.names[row], label, rows.inputs.preview(row, columns))


@dataclass(frozen=True)
class Plot:
    """Bars in a grid: a line for each value, and a column for each class."""

    title: str
    columns: Sequence[str]
    shares: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Lead:
    """One cause of a score that may not hold.

    It is a "shortcut" only if it plainly must not matter, or the user said so. Otherwise it is a
    "suspect": the data cannot tell it from the real signal, so the user is asked.
    """

    level: Level
    kind: str
    what: str  # names the column, term, property or words
    evidence: str
    strength: float  # the share of the skill, from guessing to perfect, that it accounts for
    caveat: str = ""  # a suspect's question
    inseparable: bool = False  # too few rows disagree with it to show whether the model leans
    unproven: bool = False  # it goes with the label, but the model was not shown to lean on it
    # `advise` fills these in. There is no command if no remedy helped when it was tried.
    flags: Sequence[str] = ()
    command: str | None = None
    advice: str = ""

    _: KW_ONLY
    plot: Plot = field(metadata=NOT_IN_JSON)
    columns: Sequence[str] = ()  # of the table, that it is about
    # Rows to show. The two of a pair stand side by side.
    examples: Sequence[Example] = field(default=(), metadata=NOT_IN_JSON)
    pairs: Sequence[tuple[Example, Example]] = field(default=(), metadata=NOT_IN_JSON)
    # Changes to the recipe that might remove it, the likeliest first.
    remedies: Sequence[Recipe] = field(default=(), metadata=NOT_IN_JSON)
    # Removing a real signal also helps the rows in which it misleads. So if it may well be one,
    # its remedy is left to the user.
    looks_real: bool = field(default=False, metadata=NOT_IN_JSON)
    # A mask of the rows in which it speaks against the label.
    against: np.ndarray | None = field(default=None, compare=False, metadata=NOT_IN_JSON)
    to_settle: str = field(default="", metadata=NOT_IN_JSON)  # what data would, as a sentence


@dataclass(frozen=True)
class Split:
    """A rung of the ladder from the score on random rows to the one to expect."""

    what: str
    score: float
    interval: Interval
    sets_expected: bool = False
    cases: str = field(default="", metadata=NOT_IN_JSON)  # completes "Expect about 71% on ..."
    lead: Lead | None = field(default=None, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class BlindView:
    """The score of a model that cannot see the subject."""

    what: str
    score: float
    lead: Lead | None = field(default=None, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Reliance:
    """Something that the model may rest on. A score is None where it cannot be measured."""

    what: str
    alone: float | None
    without: float | None
    columns: Sequence[str] = ()
    lead: Lead | None = field(default=None, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Untested:
    what: str
    why: str


@dataclass(frozen=True)
class Rate:
    """A share of `n` rows, with its 95% interval."""

    rate: float
    interval: Interval
    n: int

    @classmethod
    def of(cls, hits: np.ndarray, units: np.ndarray, weights: np.ndarray | None) -> "Rate":
        interval = metrics.proportion_interval(hits, units, weights)
        return cls(float(np.average(hits, weights=weights)), interval, len(hits))
