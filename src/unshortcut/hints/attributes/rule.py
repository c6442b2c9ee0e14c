"""What an attribute that is no column must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.inputs import object_array
from unshortcut.core.recipe import EncoderSpec, Hardware
from unshortcut.data.images import ImageInputs
from unshortcut.utils.errors import UnshortcutError

State = Mapping[str, Any]  # JSON: what a model remembers of a fitted rule
# The share of the variance that a split explains: 64% for one bell, 75% for three even clusters.
_GAP = 0.72
_LEAST_SHARE = 0.02  # of the rows, on each side of a gap, so that outliers get no bin


class SourceMissingError(UnshortcutError):
    """What a rule reads is not here. A rule that the model only remembers is then left out."""


@dataclass(frozen=True)
class Resources:
    """What a rule may need beyond the rows."""

    features: EncoderSpec = field(default_factory=EncoderSpec)
    hardware: Hardware = field(default_factory=Hardware)
    encoding: str | None = None  # of any text file that the rule names
    # For a quick trial of `shows:`: only this many images are scored against the phrases.
    n_described: int | None = None


@dataclass(frozen=True)
class Rule(ABC):
    """Gives each row a named value. A new kind is a subclass, and a line in `RULES`."""

    name: str  # as the user wrote it: KIND:ARGUMENT
    resources: Resources = field(default_factory=Resources)

    usage: ClassVar[str]
    is_costly: ClassVar[bool] = False  # whether it opens each image, or runs the user's code

    @property
    def argument(self) -> str:
        return self.name.partition(":")[2].strip()

    @abstractmethod
    def fit(self, dataset: Dataset) -> tuple[State, np.ndarray]:
        """What is learnt from all but the test rows, and the `values` that it gives every row."""

    @abstractmethod
    def values(self, dataset: Dataset, state: State) -> np.ndarray:
        """A text for each row, or None if unknown. It depends on that row and `state` alone."""

    def require_images(self, dataset: Dataset) -> None:
        if not isinstance(dataset.inputs, ImageInputs):
            raise self.error("describes images, and these inputs are not images.")

    def error(self, problem: str, fix: str = "Name a column instead.") -> UnshortcutError:
        return UnshortcutError(f"--attribute {self.name!r} {problem} {fix}")

    def missing(self, problem: str, fix: str) -> SourceMissingError:
        return SourceMissingError(*self.error(problem, fix).args)


class Measurement(Rule):
    """A rule with a raw value for each row. Numbers are put into a few bins."""

    @abstractmethod
    def measure(self, dataset: Dataset) -> np.ndarray:
        """Floats, with NaN where there is none; or texts, with None."""

    @property
    def unit(self) -> str:
        return ""

    @property
    def is_ratio(self) -> bool:
        """Whether 1 is as far from 2 as 100 is from 200."""
        return False

    @property
    def no_number(self) -> str | None:
        """The value of a row that has no number."""
        return None

    def fit(self, dataset: Dataset) -> tuple[State, np.ndarray]:
        raw, training = self.measure(dataset), ~dataset.within(TEST)
        state = {}
        if raw.dtype.kind == "f":
            seen = raw[training] if training.any() else raw
            state["edges"] = fit_edges(seen, is_ratio=self.is_ratio)
        return state, self._named(raw, state)

    def values(self, dataset: Dataset, state: State) -> np.ndarray:
        return self._named(self.measure(dataset), state)

    def _named(self, raw: np.ndarray, state: State) -> np.ndarray:
        if raw.dtype.kind != "f":
            return raw
        return bin_names(raw, state.get("edges", ()), self.unit, self.no_number)


def fit_edges(values: np.ndarray, *, is_ratio: bool = False) -> list[float]:
    """Up to three round numbers, in order, each the start of a bin."""
    values = np.sort(values[np.isfinite(values)])
    if len(np.unique(values)) < 2:
        return []
    scaled = np.log(values) if is_ratio and values[0] > 0 else values
    least = max(1, round(_LEAST_SHARE * len(values)))
    if first := _gap(scaled, least):
        # A second gap must be wide for the whole spread too, or two tight clusters become four.
        width = (scaled[first:].mean() - scaled[:first].mean()) / 4
        upper = _gap(scaled[first:], least, width)
        cuts = [_gap(scaled[:first], least, width), first, upper and first + upper]
    else:
        starts = np.flatnonzero(np.diff(values)) + 1
        cuts = [starts[np.abs(starts - third * len(values) / 3).argmin()] for third in (1, 2)]
    return sorted({_round_between(values[cut - 1], values[cut]) for cut in cuts if cut})


def bin_names(
    values: np.ndarray, edges: Sequence[float], unit: str = "", no_number: str | None = None
) -> np.ndarray:
    """The name of each value's bin, such as "under 1.5" or "1.5 or more"."""
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    names = ["any"]
    if texts:
        between = [f"{low} to {high}{unit}" for low, high in pairwise(texts)]
        names = [f"under {texts[0]}{unit}", *between, f"{texts[-1]}{unit} or more"]
    bins = np.searchsorted(edges, values, side="right")
    return object_array([*names, no_number])[np.where(np.isnan(values), len(names), bins)]


def _gap(values: np.ndarray, least: int, width: float = 0) -> int:
    """Where sorted values fall into two clusters (Otsu's method), or 0 if they do not."""
    n = len(values)
    cuts = np.flatnonzero(np.diff(values)) + 1
    cuts = cuts[(cuts >= least) & (cuts <= n - least)]
    if not len(cuts) or not values.var():  # the variance of tiny numbers underflows
        return 0
    below = np.cumsum(values - values.mean())[cuts - 1]
    distance = -below * n / (cuts * (n - cuts))  # between the means of the two sides
    explained = -below * distance / (n * values.var())
    best = explained.argmax()
    return int(cuts[best]) if explained[best] >= _GAP and distance[best] >= width else 0


def _round_between(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of the way from `low` to `high`."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((edge for edge in rounded if abs(edge - middle) <= (high - low) / 4), float(high))
