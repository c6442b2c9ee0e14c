"""Spectra as features: a range of wavelengths, corrected by `--preprocess`."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, listing
from unshortcut._onnx import Graph
from unshortcut.data.dataset import Dataset, Inputs, Schema
from unshortcut.data.spectra import FEWEST_POINTS, wavelengths
from unshortcut.data.table_inputs import table_inputs
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.direct import ArrayEncoder
from unshortcut.encoders.spectra_steps import ScatterCorrection, Step, parse_step, step_names
from unshortcut.encoders.table import TableEncoder
from unshortcut.specs import EncoderSpec

_RANGE = re.compile(r"\s*(-?[\d.]*)\s*(?:nm)?\s*:\s*(-?[\d.]*)\s*(?:nm)?\s*")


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
        if schema.kind == "table":
            raw = TableEncoder.fit(inputs, schema, scale="global", units=units)
        features, spans = raw.encode(inputs), raw.column_spans
        place = {key: spans[key].start if spans else key for key in axis}
        points = np.array([place[key] for key in kept])
        others = np.setdiff1d(np.arange(features.shape[1]), list(place.values()))
        spectra, steps = features[:, points].astype(float), []
        for step in map(parse_step, step_names(spec.preprocess)):
            steps.append(step.fitted(spectra))
            spectra = steps[-1].apply(spectra)
        each_point = spec.scale == "columns" and schema.kind == "table"  # else the head does it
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
    def learnt_from_rows(self) -> bool:
        return True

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
    if schema.kind != "table" or not outside:
        return dataset
    schema = replace(
        schema,
        numeric=tuple(name for name in schema.numeric if name not in outside),
        formats={name: form for name, form in schema.formats.items() if name not in outside},
    )
    frame = dataset.inputs.values[list(schema.input_columns)]
    return replace(dataset, schema=schema, inputs=table_inputs(frame, schema))


def spectrum_axis(schema: Schema) -> dict[Any, float]:
    """The wavelengths in rising order, by a table's column name or by an array's position."""
    if schema.kind == "array":
        named = wavelengths(schema.columns)
        if len(named) == schema.width:
            return {schema.columns.index(name): value for name, value in named.items()}
        return {position: position for position in range(schema.width)}
    if schema.kind != "table":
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
    """The spectrum keeps its own unit, and each feature beside it varies as much as all of it."""
    own, beside = (np.sort(part, axis=0).std(axis=0) for part in (spectra, others))
    scale = np.where(each_point & (own > 1e-12 * own.max()), own, 1)
    is_constant = np.ptp(others, axis=0) == 0
    return np.r_[scale, np.where(is_constant, 1, beside) / (np.linalg.norm(own / scale) or 1)]
