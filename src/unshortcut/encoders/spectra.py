"""Spectra as features: a range of wavelengths, corrected by the steps of `--preprocess`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import factorial
from typing import Any

import numpy as np

from unshortcut.core.dataset import Dataset, Schema
from unshortcut.core.inputs import Inputs, TableInputs
from unshortcut.core.recipe import EncoderSpec
from unshortcut.data.spectra import FEWEST_POINTS, wavelengths
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.direct import ArrayEncoder
from unshortcut.encoders.table import TableEncoder
from unshortcut.utils.errors import UnshortcutError, check_choice, listing
from unshortcut.utils.onnx import Graph

_FLAT = 1e-9  # a spread this small beside a spectrum's size is rounding
_RANGE = re.compile(r"\s*(-?[\d.]*)\s*(?:nm)?\s*:\s*(-?[\d.]*)\s*(?:nm)?\s*")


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


@dataclass(frozen=True, eq=False)
class SpectrumEncoder(Encoder):
    """The corrected spectrum in order of wavelength, and then a table's other columns."""

    raw: Encoder  # gives every input unscaled, with its gaps filled
    points: np.ndarray  # which of its features are the spectrum
    others: np.ndarray  # and which lie beside it
    steps: tuple[Step, ...]
    scale: np.ndarray  # divides each feature
    ends: tuple[float, float]  # the first and the last wavelength

    type_name = "spectrum"

    @classmethod
    def fit(
        cls, inputs: Inputs, schema: Schema, spec: EncoderSpec, units: np.ndarray | None = None
    ) -> "SpectrumEncoder":
        """Learn from these rows, which must all be training rows."""
        axis = spectrum_axis(schema)
        kept = within_range(axis, spec.range)
        raw: Encoder = ArrayEncoder(schema.width)
        if schema.table_columns:
            raw = TableEncoder.fit(inputs, schema, scale="global", units=units)
        features, spans = raw.encode(inputs), raw.column_spans
        place = {key: spans[key].start if spans else key for key in axis}
        points = np.array([place[key] for key in kept])
        others = np.setdiff1d(np.arange(features.shape[1]), list(place.values()))
        spectra, steps = features[:, points].astype(float), []
        for step in map(parse_step, step_names(spec.preprocess)):
            steps.append(step.fitted(spectra))
            spectra = steps[-1].apply(spectra)
        each_point = spec.scale == "columns" and bool(schema.table_columns)  # else the head does it
        scale = _scale(spectra, features[:, others], each_point)
        return cls(
            raw, points, others, tuple(steps), scale, (min(kept.values()), max(kept.values()))
        )

    def encode(self, inputs: Inputs) -> np.ndarray:
        return self._corrected(self.raw.encode(inputs))

    def _corrected(self, features: np.ndarray) -> np.ndarray:
        spectra = np.ascontiguousarray(features[:, self.points], float)
        for step in self.steps:
            spectra = step.apply(spectra)
        return np.hstack([spectra, features[:, self.others]]) / self.scale

    def describe(self) -> str:
        text = f"spectra of {len(self.points):,} points ({self.ends[0]:g} to {self.ends[1]:g})"
        if self.steps:
            text += f", after {' then '.join(step.name for step in self.steps)}"
        beside = [name for name, at in self.column_spans.items() if at.start >= len(self.points)]
        return text + (f"; beside them, only rescaled: {listing(beside)}" if beside else "")

    def flags(self) -> dict[str, str]:
        """The values of `--preprocess` and `--range` that give this encoder."""
        steps = ",".join(step.name for step in self.steps) or "none"
        return {"preprocess": steps, "range": "{:.15g}:{:.15g}".format(*self.ends)}

    @property
    def column_spans(self) -> dict[str, slice]:
        place = {int(old): new for new, old in enumerate([*self.points, *self.others])}
        return {
            name: slice(place[span.start], place[span.stop - 1] + 1)
            for name, span in self.raw.column_spans.items()
            if span.start in place
        }

    def input_warnings(self, inputs: Inputs) -> list[str]:
        return self.raw.input_warnings(inputs)

    def state(self) -> EncoderState:
        raw, names = self.raw.state(), [step.name for step in self.steps]
        config = {"type": self.type_name, "raw": raw.config, "steps": names, "ends": self.ends}
        arrays = {"points": self.points, "others": self.others, "feature_scale": self.scale}
        for at, step in enumerate(self.steps):
            if isinstance(step, ScatterCorrection) and step.reference is not None:
                arrays[f"reference.{at}"] = step.reference
        return EncoderState(config, raw.arrays | arrays)

    @classmethod
    def from_state(cls, state: EncoderState) -> "SpectrumEncoder":
        config, arrays = state
        kind = TableEncoder if config["raw"]["type"] == TableEncoder.type_name else ArrayEncoder
        steps = tuple(
            ScatterCorrection(name, arrays[f"reference.{at}"])
            if name == "msc"
            else parse_step(name)
            for at, name in enumerate(config["steps"])
        )
        raw, ends = kind.from_state(EncoderState(config["raw"], arrays)), tuple(config["ends"])
        return cls(raw, arrays["points"], arrays["others"], steps, arrays["feature_scale"], ends)

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        raw = self.raw.to_onnx(graph, schema)
        given = graph.cast(raw.name, "f8")
        features = graph.op("Gather", given, self.points, axis=1)
        for step in self.steps:
            features = step.to_onnx(graph, features, len(self.points))
        if len(self.others):
            beside = graph.op("Gather", given, self.others, axis=1)
            features = graph.op("Concat", features, beside, axis=1)
        features = graph.op("Div", features, self.scale)
        return replace(raw, name=features, trial_features=self._corrected(raw.trial_features))


def asks_for_spectra(spec: EncoderSpec) -> bool:
    return spec.range is not None or bool(step_names(spec.preprocess))


def keep_range(dataset: Dataset, features: EncoderSpec) -> Dataset:
    """A table without the wavelengths outside `--range`, so that later files need not have them."""
    if not asks_for_spectra(features):
        return dataset
    schema, axis = dataset.schema, spectrum_axis(dataset.schema)
    outside = axis.keys() - within_range(axis, features.range).keys()
    if not schema.table_columns or not outside:
        return dataset
    schema = replace(
        schema,
        numeric=tuple(name for name in schema.numeric if name not in outside),
        formats={name: form for name, form in schema.formats.items() if name not in outside},
    )
    frame = dataset.inputs.values[list(schema.input_columns)]
    return replace(
        dataset, schema=schema, inputs=TableInputs.of(frame, schema.numeric, schema.categorical)
    )


def spectrum_axis(schema: Schema) -> dict[Any, float]:
    """The wavelengths in rising order, by a table's column name or by an array's position."""
    if schema.width:
        named = wavelengths(schema.columns)
        if len(named) == schema.width:
            return {schema.columns.index(name): value for name, value in named.items()}
        return {position: position for position in range(schema.width)}
    if not schema.table_columns:
        raise UnshortcutError(
            f"--preprocess and --range are for spectra, but the inputs are {schema.kind}s. Leave "
            "them out."
        )
    if axis := wavelengths(schema.numeric):
        return axis
    raise UnshortcutError(
        f"--preprocess and --range need at least {FEWEST_POINTS} columns whose headers are "
        f"different wavelengths, such as 1100 or 1100nm, but the inputs are "
        f"{listing(schema.input_columns)}. Rename the columns, or leave these flags out."
    )


def within_range(axis: dict[Any, float], bounds: Any) -> dict[Any, float]:
    """The part of the axis that `--range` keeps, with both of its ends."""
    low, high = (-np.inf, np.inf) if bounds is None else _parse_range(bounds)
    kept = {key: value for key, value in axis.items() if low <= value <= high}
    if len(kept) < FEWEST_POINTS:
        what = "positions" if all(key == axis[key] for key in axis) else "wavelengths"
        raise UnshortcutError(
            f"The range {low:g}:{high:g} keeps {len(kept)} points, and a spectrum needs "
            f"{FEWEST_POINTS}. The {what} run from {min(axis.values()):g} to "
            f"{max(axis.values()):g}: give a --range among them."
        )
    return kept


def spectrum_features(encoder: Encoder) -> list[int] | None:
    """Which features of a table are its spectrum, by wavelength. None for other inputs."""
    spans = encoder.column_spans
    return [spans[name].start for name in wavelengths(spans)] if spans else None


def _parse_range(bounds: Any) -> list[float]:
    try:
        found = _RANGE.fullmatch(bounds) if isinstance(bounds, str) else None
        low, high = found.groups() if found else () if isinstance(bounds, str) else bounds
        ends = ((low, -np.inf), (high, np.inf))
        return sorted(widest if end in ("", None) else float(end) for end, widest in ends)
    except (TypeError, ValueError):
        raise UnshortcutError(
            f"Cannot use --range {bounds}. Give the first and the last wavelength to keep, with a "
            "colon between them, as in 600:1638."
        ) from None


def _scale(spectra: np.ndarray, others: np.ndarray, each_point: bool) -> np.ndarray:
    """Divisors that give each other feature the total variance of the spectrum."""
    own, beside = (np.sort(part, axis=0).std(axis=0) for part in (spectra, others))
    scale = np.where(each_point & (own > 1e-12 * own.max()), own, 1)
    is_constant = np.ptp(others, axis=0) == 0
    return np.r_[scale, np.where(is_constant, 1, beside) / (np.linalg.norm(own / scale) or 1)]
