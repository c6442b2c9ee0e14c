"""What a task computes its figures from: test rows in their groups, and a model's answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from unshortcut.core import metrics
from unshortcut.utils.formatting import table

Figures = dict[str, Any]  # JSON, with the keys that docs/formats.md lists
_MOST_GROUPS, _WORST = 30, 10  # in a printed table


@dataclass(frozen=True)
class Threshold:
    """Answer the positive class when its log odds against the rest are at least `log_odds`."""

    positive: int
    log_odds: float | list[float]  # with several labels, one for each


@dataclass(frozen=True)
class Decision:
    """How scores become answers. By default, the highest wins."""

    offsets: np.ndarray | None = None  # added to the scores first, so that classes count equally
    threshold: Threshold | None = None  # which looks at the scores without them

    def moved(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.offsets is None else scores + self.offsets

    def metadata(self) -> dict[str, Any]:
        return {} if self.offsets is None else {"offsets": self.offsets.tolist()}


def log_odds(scores: np.ndarray, positive: int) -> np.ndarray:
    """Of one class against all the others, from a logit for each class."""
    rest = np.delete(scores, positive, axis=1)
    return scores[:, positive] - (rest[:, 0] if rest.shape[1] == 1 else logsumexp(rest, axis=1))


@dataclass(frozen=True)
class Answers:
    decided: np.ndarray  # in the form of `y`
    positive_scores: np.ndarray | None = None  # higher means likelier to be what is looked for
    scores: np.ndarray | None = None  # for each class, so that a threshold can be moved

    @staticmethod
    def joined(parts: Sequence["Answers"], masks: Sequence[np.ndarray]) -> "Answers":
        """Those of several folds, in the order of the rows. Each mask has one fold's rows."""
        fields = zip(*((p.decided, p.positive_scores, p.scores) for p in parts), strict=True)
        whole: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
        return Answers(*whole).take(np.argsort(np.concatenate([*map(np.flatnonzero, masks)])))

    def take(self, rows: np.ndarray) -> "Answers":
        parts = (self.positive_scores, self.scores)
        return Answers(self.decided[rows], *(None if p is None else p[rows] for p in parts))


@dataclass(frozen=True, eq=False)
class Group:
    """The rows with one label and one value of one attribute."""

    name: str
    rows: np.ndarray
    label: Any
    attribute: str | None
    value: str | None  # None where it is missing

    @property
    def is_known(self) -> bool:
        return self.attribute is None or self.value is not None

    @property
    def is_small(self) -> bool:
        return len(self.rows) < metrics.SMALLEST_JUDGED_GROUP


@dataclass(frozen=True)
class ScoredRows:
    """Labelled rows with their groups and units, shared by every model that is scored on them."""

    y: np.ndarray
    units: np.ndarray
    positive: int | None  # the class that is looked for, against all the others
    groups: Sequence[Group]
    attribute_groups: Sequence[Group]  # by the attribute's value alone
    untested: Sequence[str] = ()  # groups that the data has, but these rows lack

    @property
    def all_small(self) -> bool:
        return all(group.is_small for group in self.groups if group.is_known)

    @property
    def judged(self) -> list[Group]:
        """The groups that set the headline. If none is large enough, small ones have to."""
        known = [group for group in self.groups if group.is_known] or list(self.groups)
        return known if self.all_small else [group for group in known if not group.is_small]

    @property
    def too_small(self) -> dict[str, int]:
        """The size of each group that cannot be judged, by name."""
        small = {g.name: len(g.rows) for g in self.groups if g.is_known and g.is_small}
        return dict.fromkeys(self.untested, 0) | small

    def describe(self, group: Group) -> Figures:
        names = {key: getattr(group, key) for key in ("name", "label", "attribute", "value")}
        return names | {"n": len(group.rows), "judged": group in self.judged}

    def rate(self, name: str, hits: np.ndarray, some: np.ndarray) -> Figures:
        """The share of hits among some rows, and its interval."""
        key = "interval" if name == "accuracy" else f"{name}_interval"
        if not len(some):
            return {name: None, key: None}
        interval = metrics.proportion_interval(hits[some], self.units[some])
        return {name: hits[some].mean(), key: interval}


@dataclass(frozen=True)
class Difference:
    """One figure of two models on the same rows, with a paired interval for ours less theirs."""

    key: str
    name: str
    ours: float
    theirs: float
    interval: metrics.Interval | None
    form: str  # how the figure is printed

    @classmethod
    def of(
        cls, key: str, name: str, both: Any, interval: metrics.Interval | None, form: str = ".1%"
    ) -> Self:
        if interval and form.endswith("%"):  # a share cannot change by more than all of it
            interval = max(interval[0], -1.0), min(interval[1], 1.0)
        return cls(key, name, float(both[0]), float(both[1]), interval, form)

    def as_json(self) -> Figures:
        both = {"model": self.ours, "other": self.theirs}
        return both | {"difference": self.ours - self.theirs, "interval": self.interval}

    def cells(self) -> list[str]:
        def change(value: float) -> str:
            return format(value, f"+{self.form}").removesuffix("%")

        text = change(self.ours - self.theirs) + " points" * self.form.endswith("%")
        interval = " to ".join(map(change, self.interval or ()))
        return [self.name, f"{self.theirs:{self.form}}", f"{self.ours:{self.form}}", text, interval]


def trade_table(differences: Sequence[Difference]) -> str:
    header = ["the trade", "before", "after", "change", "95% interval"]
    return table(header, [difference.cells() for difference in differences])


def worst_few(
    by_model: Sequence[Sequence[Figures]], badness: Callable[[Figures], float]
) -> tuple[list[tuple[Figures, ...]], str]:
    """Each group's figures under every model; of many, the first model's worst, and a remark."""
    groups = list(zip(*by_model, strict=True))
    if len(groups) <= _MOST_GROUPS:
        return groups, ""
    groups.sort(key=lambda same: (same[0].get("judged", True), badness(same[0])), reverse=True)
    return groups[:_WORST], f" (the worst {_WORST} of {len(groups):,} groups; --json has all)"


def marked_name(group: Figures) -> str:
    return str(group["name"] + ("" if group["judged"] else " *"))
