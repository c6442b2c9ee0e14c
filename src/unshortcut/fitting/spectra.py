"""`--preprocess auto`: choosing the steps for spectra by cross-validation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut._result import say
from unshortcut.data import Dataset
from unshortcut.data.dataset import TRAIN
from unshortcut.encoders.spectra import SpectrumEncoder, spectrum_axis, within_range
from unshortcut.encoders.spectra_steps import SavitzkyGolay, step_names
from unshortcut.estimate import Estimate
from unshortcut.fitting.prepare import prepare
from unshortcut.methods.registry import fit_method
from unshortcut.pairs import PairPlan, add_pairs
from unshortcut.problem import PAIR_GAP
from unshortcut.selection.folds import sample_rows
from unshortcut.specs import EncoderSpec, Hardware
from unshortcut.tasks import Regression

CANDIDATES = ("none", "snv", "savgol", "snv,savgol", "savgol,snv", "snv,savgol:15:2:2")
_MOST_ROWS = 1000
_NOISY = 10  # times the median point's noise


class _Trial(NamedTuple):
    features: EncoderSpec
    loss: float  # the held-out rows' squared error plus the held-out pairs' squared gap
    standard_error: float
    gap: float


def choose_steps(
    dataset: Dataset, plan: PairPlan | None, features: EncoderSpec, seed: int
) -> EncoderSpec:
    """`features`, with `auto` replaced by steps and, unless one was given, by a range.

    Each candidate is cross-validated. Of those within a standard error of the best, it takes the
    one whose answers differ least within held-out pairs. Test rows play no part.
    """
    if step_names(features.preprocess) != ["auto"]:
        return features
    axis = spectrum_axis(dataset.schema)
    if not (dataset.labelled & dataset.within(TRAIN)).any():
        raise UnshortcutError(
            "--preprocess auto chooses by how well the label is predicted. Give --label, or name "
            "the steps, as in --preprocess snv,savgol."
        )
    whole = f"{min(axis.values()):.15g}:{max(axis.values()):.15g}"
    ranges = [whole, *_quiet_range(dataset)] if features.range is None else [features.range]
    trials = [
        _try(dataset, plan, replace(features, preprocess=steps, range=bounds), seed)
        for bounds in ranges
        for steps in CANDIDATES
        if "savgol" not in steps or len(within_range(axis, bounds)) >= SavitzkyGolay.window
    ]
    best = min(trials, key=lambda trial: trial.loss)
    close = [trial for trial in trials if trial.loss <= best.loss + best.standard_error]
    chosen = min(close, key=lambda trial: (trial.gap, trial.loss)).features
    trimmed = "" if chosen.range == ranges[0] else f" --range {chosen.range}"
    judges = "rows and pairs" if plan else "rows"
    say(
        f"Held-out {judges} chose --preprocess {chosen.preprocess}{trimmed}, of {len(trials)} ways."
    )
    return chosen


def _try(dataset: Dataset, plan: PairPlan | None, features: EncoderSpec, seed: int) -> _Trial:
    prepared = prepare(dataset, features, Hardware(), seed=seed)
    problem = add_pairs(prepared.problem, prepared, plan)[0] if plan else prepared.problem
    _, problem = sample_rows(problem.without_attributes(), _MOST_ROWS)
    # Classes are scored as a target each, since accuracy is too coarse to tell steps apart.
    y = np.eye(problem.n_classes)[problem.y] if problem.y.ndim == 1 else problem.y.astype(float)
    known = (y >= 0) | (not dataset.schema.label_names)  # of several labels, some may be unknown
    y = np.where(known, y, (y * known).sum(axis=0) / known.sum(axis=0).clip(1))
    problem = replace(problem, y=y, task=Regression())
    fit = fit_method("auto", problem, scale=prepared.scale, head="linear")
    assert fit.held_out is not None
    variance = np.where(y.var(axis=0) > 0, y.var(axis=0), 1)
    errors = (np.square(fit.held_out - y) / variance).mean(axis=1, where=known)
    gap = float(np.mean(np.square(fit.diagnostics.get(PAIR_GAP, 0.0)) / variance))
    scored = ~np.isnan(errors)
    mean = Estimate.of_mean(np.nan_to_num(errors), problem.folds.draws, scored / scored.sum())
    return _Trial(features, mean.value + gap, mean.error, gap)


def _quiet_range(dataset: Dataset) -> list[str]:
    """The range without the ends at which the detector gives mostly noise, if it has such ends."""
    inputs = dataset.inputs.take(np.flatnonzero(dataset.within(TRAIN)))
    encoder = SpectrumEncoder.fit(inputs, dataset.schema, EncoderSpec(scale="global"))
    window, axis = SavitzkyGolay.window, list(spectrum_axis(dataset.schema).values())
    if len(axis) < 2 * window:
        return []
    # A fourth difference leaves little of any smooth band, and so measures the noise.
    roughness = np.diff(encoder.encode(inputs)[:, : len(axis)], 4).std(axis=0)
    noise = pd.Series(np.pad(roughness, 2, mode="edge")).rolling(window, 1, center=True).median()
    # Noise sets in gradually, so a point is kept only if its whole window is quiet.
    worst = noise.rolling(window, 1, center=True).max()
    quiet = np.flatnonzero(worst <= _NOISY * np.median(roughness))
    if len(quiet) < window or quiet[-1] - quiet[0] + 1 == len(axis):
        return []
    return [f"{axis[quiet[0]]:.15g}:{axis[quiet[-1]]:.15g}"]
