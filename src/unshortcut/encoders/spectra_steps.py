"""The usual corrections of a spectrum. Each works on one row at a time, in NumPy and in ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import factorial

import numpy as np

from unshortcut._errors import UnshortcutError, check_choice
from unshortcut._onnx import Graph

_FLAT = 1e-9  # a spread this small beside a spectrum's size is rounding


@dataclass(frozen=True, eq=False)
class ScatterCorrection:
    """Removes each spectrum's offset, and divides it by its size.

    The standard normal variate (Barnes et al., 1989) takes its standard deviation as the size.
    Multiplicative scatter correction (Geladi et al., 1985) takes its slope against a reference.
    """

    name: str
    reference: np.ndarray | None = None  # for msc, once fitted: the mean training spectrum

    def fitted(self, spectra: np.ndarray) -> "ScatterCorrection":
        if self.name == "snv":
            return self
        reference = np.sort(spectra, axis=0).mean(axis=0)  # so that row order changes no bit
        if reference.std() <= _FLAT * np.abs(spectra).max():
            raise UnshortcutError(
                "--preprocess msc fits each spectrum to the mean one, which is flat here. Give "
                "spectra that have not been centred, or use snv."
            )
        return replace(self, reference=reference)

    def apply(self, spectra: np.ndarray) -> np.ndarray:
        level = spectra.mean(axis=1, keepdims=True)
        centred = spectra - level
        if self.reference is None:
            size, offset = centred.std(axis=1, keepdims=True), 0.0
        else:
            size, offset = centred @ self._slope_weights(), self.reference.mean()
        return centred / np.where(np.abs(size) > _FLAT * np.abs(level), size, 1) + offset

    def to_onnx(self, graph: Graph, spectra: str, width: int) -> str:
        mean = np.full((width, 1), 1 / width)
        level = graph.op("MatMul", spectra, mean)
        centred = graph.op("Sub", spectra, level)
        if self.reference is None:
            size = graph.op("Sqrt", graph.op("MatMul", graph.op("Mul", centred, centred), mean))
        else:
            size = graph.op("MatMul", centred, self._slope_weights())
        least = graph.op("Mul", graph.op("Abs", level), np.float64(_FLAT))
        varies = graph.op("Greater", graph.op("Abs", size), least)
        scaled = graph.op("Div", centred, graph.op("Where", varies, size, np.float64(1)))
        return scaled if self.reference is None else graph.op("Add", scaled, self.reference.mean())

    def _slope_weights(self) -> np.ndarray:
        assert self.reference is not None
        centred = self.reference - self.reference.mean()
        return (centred / (centred @ centred))[:, None]


@dataclass(frozen=True)
class SavitzkyGolay:
    """A derivative of the polynomial fitted around each point (Savitzky and Golay, 1964).

    Points near an end share the first or last window's polynomial, as in SciPy.
    """

    window: int = 15
    order: int = 2
    derivative: int = 1

    @property
    def name(self) -> str:
        usual = self == SavitzkyGolay()
        return "savgol" if usual else f"savgol:{self.window}:{self.order}:{self.derivative}"

    def fitted(self, spectra: np.ndarray) -> "SavitzkyGolay":
        if self.window > spectra.shape[1]:
            raise UnshortcutError(
                f"savgol's window has {self.window} points, but the spectra have only "
                f"{spectra.shape[1]}. Give a smaller one, as in --preprocess savgol:5."
            )
        return self

    def apply(self, spectra: np.ndarray) -> np.ndarray:
        points, weights = self._filter(spectra.shape[1])
        filtered = np.zeros_like(spectra)
        for at, weight in zip(points.T, weights.T, strict=True):
            filtered += spectra[:, at] * weight
        return filtered

    def to_onnx(self, graph: Graph, spectra: str, width: int) -> str:
        points, weights = self._filter(width)
        terms = graph.op("Mul", graph.op("Gather", spectra, points, axis=1), weights)
        return graph.op("ReduceSum", terms, np.array([2], np.int64), keepdims=0)

    def _filter(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """For each point, those of its window and their weights. Both are (width, window)."""
        half, lowest = max(self.window // 2, 1), self.derivative
        powers = np.vander(np.arange(self.window) / half - 1, self.order + 1, increasing=True)
        factors = [factorial(k) / factorial(k - lowest) for k in range(lowest, self.order + 1)]
        derived = powers[:, : len(factors)] * factors / float(half) ** lowest
        weights = derived @ np.linalg.pinv(powers)[lowest:]
        starts = (np.arange(width) - self.window // 2).clip(0, width - self.window)
        points = starts[:, None] + np.arange(self.window)
        return points.astype(np.int64), weights[np.arange(width) - starts]


Step = ScatterCorrection | SavitzkyGolay


def step_names(given: str | Sequence[str] | None) -> list[str]:
    """What `--preprocess` lists, whether with commas or by repeating the flag."""
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    names = (name.strip().lower() for item in items for name in str(item).split(","))
    return [name for name in names if name not in ("", "none")]


def parse_step(text: str) -> Step:
    name, *numbers = text.split(":")
    if name == "auto":
        raise UnshortcutError("--preprocess auto chooses all the steps. Give it alone.")
    check_choice("preprocessing step", name, ("snv", "savgol", "msc", "auto"))
    if name != "savgol":
        if numbers:
            raise UnshortcutError(f"The step {name} has no settings. Write {name}, not {text}.")
        return ScatterCorrection(name)
    if len(numbers) <= 3 and all(number.isdecimal() for number in numbers):
        step = SavitzkyGolay(*map(int, numbers))
        if step.window % 2 and step.derivative <= step.order < step.window:
            return step
    raise UnshortcutError(
        f"Cannot use --preprocess {text}. Write savgol:WINDOW:ORDER:DERIVATIVE, as in "
        "savgol:15:2:1. The window is odd and above the order, and the derivative is at most the "
        "order."
    )
