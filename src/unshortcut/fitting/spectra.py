"""`--preprocess auto`: choosing the steps for spectra by cross-validation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.estimate import Estimate
from unshortcut.core.flags import with_flags
from unshortcut.core.recipe import EncoderSpec, Recipe
from unshortcut.core.tasks.regression import Regression
from unshortcut.encoders.spectra import (
    SavitzkyGolay,
    SpectrumEncoder,
    spectrum_axis,
    step_names,
    within_range,
)
from unshortcut.fitting.rows import encode_rows
from unshortcut.heads.cross_fit import sample_rows
from unshortcut.hints.plan import PairPlan, add_pairs
from unshortcut.methods.base import PAIR_GAP
from unshortcut.methods.registry import fit_method
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import say

CANDIDATES = ("none", "snv", "savgol", "snv,savgol", "savgol,snv", "snv,savgol:15:2:2")
_MOST_ROWS = 1000
_NOISY = 10  # times the median point's noise


class _Trial(NamedTuple):
    features: EncoderSpec
    loss: float  # the held-out rows' squared error plus the held-out pairs' squared gap
    standard_error: float
    gap: float


def choose_steps(dataset: Dataset, plan: PairPlan | None, recipe: Recipe) -> Recipe:
    """The recipe, with `auto` replaced by steps and, unless one was given, by a range.

    Each candidate is cross-validated. Of those within a standard error of the best, it takes the
    one whose answers differ least within held-out pairs. Test rows play no part.
    """
    features = recipe.features
    if step_names(features.preprocess) != ["auto"]:
        return recipe
    axis = spectrum_axis(dataset.schema)
    if not (dataset.labelled & dataset.within(TRAIN)).any():
        raise UnshortcutError(
            "--preprocess auto chooses by how well the label is predicted. Give --label, or name "
            "the steps, as in --preprocess snv,savgol."
        )
    whole = f"{min(axis.values()):.15g}:{max(axis.values()):.15g}"
    ranges = [whole, *_quiet_range(dataset)] if features.range is None else [features.range]
    trials = [
        _try(dataset, plan, with_flags(recipe, preprocess=steps, range=bounds))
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
    return replace(recipe, features=chosen)


def _try(dataset: Dataset, plan: PairPlan | None, recipe: Recipe) -> _Trial:
    encoded = encode_rows(dataset, recipe)
    encoded = add_pairs(encoded, plan, recipe.hardware)[0] if plan else encoded
    _, problem = sample_rows(encoded.problem.without_attributes(), _MOST_ROWS)
    # Classes are scored as a target each, since accuracy is too coarse to tell steps apart.
    y = np.eye(problem.n_classes)[problem.y] if problem.y.ndim == 1 else problem.y.astype(float)
    known = (y >= 0) | (not dataset.schema.label_names)  # of several labels, some may be unknown
    y = np.where(known, y, (y * known).sum(axis=0) / known.sum(axis=0).clip(1))
    problem = replace(problem, y=y, task=Regression())
    fit = fit_method("auto", problem, scale=encoded.scale, head="linear")
    assert fit.held_out is not None
    variance = np.where(y.var(axis=0) > 0, y.var(axis=0), 1)
    errors = (np.square(fit.held_out - y) / variance).mean(axis=1, where=known)
    gap = float(np.mean(np.square(fit.diagnostics.get(PAIR_GAP, 0.0)) / variance))
    scored = ~np.isnan(errors)
    mean = Estimate.of_mean(np.nan_to_num(errors), problem.folds.clusters, scored / scored.sum())
    return _Trial(recipe.features, mean.value + gap, mean.error, gap)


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
