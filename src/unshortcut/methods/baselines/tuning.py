"""Choosing a baseline's settings on the product's own folds, and then its final fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.heads.head import Head, MLPHead, row_blocks
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.methods.baselines.stacked import Layers, forward
from unshortcut.methods.baselines.trainer import (
    HIDDEN_UNITS,
    LINEAR_ALPHAS,
    NETWORK_ALPHAS,
    Candidate,
    RotatedRows,
    Trainer,
    environments,
)
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import Fold
from unshortcut.selection.groups import group_warnings
from unshortcut.selection.rules import Judge, calibrating_factor, credit
from unshortcut.selection.tuning import Tuner, Weigh
from unshortcut.units import UNKNOWN

_PARAMETERS_AT_ONCE = 2.5e5  # so that the optimiser's state stays in the processor's cache
_MOST_AXES = 4096


def _rule(options: Options, default: str) -> str:
    """The rule that was asked for. Without pairs there is no shift, so that one falls back."""
    return default if options.selection in (None, "shift") else str(options.selection)


def make_scorer(tuner: Tuner, options: Options, default: str) -> Judge:
    return Judge(tuner.sample, _rule(options, default), tuner.held)


def scorer_without_attribute(
    tuner: Tuner, given: Problem, options: Options, default: str, inferred: np.ndarray | None = None
) -> Judge:
    """The scorer for a method that may not train on the attribute.

    It uses the true groups of the validation rows if those have any, and else the `inferred` ones.
    """
    sample, attributes, rule = tuner.sample, given.attributes[tuner.rows], _rule(options, default)
    labelled = tuner.held & ~sample.trains & (attributes != UNKNOWN).any(axis=1)
    if np.isin(sample.y[tuner.held], sample.y[labelled]).all():
        return Judge(replace(sample, attributes=attributes), rule, labelled)
    known = attributes[:, :0] if inferred is None or rule == "oracle" else inferred[tuner.rows]
    return Judge(replace(sample, attributes=known), rule, tuner.held)


def fit_reweighted(
    name: str,
    note: str,
    tuner: Tuner,
    judge: Judge,
    alphas: Sequence[float],
    weightings: Sequence[tuple[Candidate, Weigh]],
    *,
    balanced: bool = False,
) -> Fit:
    """Choose a weighting of the rows and a penalty out of fold, then fit on all training rows."""
    choices = [tuner.choose(weigh, alphas, judge) for _, weigh in weightings]
    best = int(np.argmax([choice.best_scores[0] for choice in choices]))
    setting, weigh = weightings[best]
    weight = weigh(tuner.problem, tuner.problem.trains)
    head, held_out = tuner.finish(choices[best], weight)
    settings = {**setting, "alpha": choices[best].alpha, "selection": judge.rule}
    return Fit(head, name, balanced, settings, notes=(note,), held_out=held_out, row_weights=weight)


def fit_on_environments(kind: type[Trainer], problem: Problem, options: Options) -> Fit:
    tuner = Tuner(problem, options.scale)
    warnings = group_warnings(problem, has_pairs=False)
    if len(np.setdiff1d(environments(problem)[problem.trains], UNKNOWN)) < 2:
        warnings.append(f"{kind.NAME} compares environments, and the training rows have only one.")
    return fit_trainer(kind, tuner, options, make_scorer(tuner, options, "groups"), warnings)


def fit_trainer(
    kind: type[Trainer], tuner: Tuner, options: Options, judge: Judge, warnings: Sequence[str] = ()
) -> Fit:
    problem = tuner.problem
    alphas = options.alphas(NETWORK_ALPHAS if kind.HIDDEN else LINEAR_ALPHAS)
    settings = [{**own, "alpha": alpha} for own in kind.SETTINGS for alpha in alphas]
    variances, axes = _principal_axes(tuner.Z, tuner.sample.weight * tuner.sample.trains)
    rows = _rows(tuner.sample, tuner.scaler, variances, axes)
    scores, credits = _cross_fit(kind, rows, tuner, settings, judge.rule, options.balance)
    own, strength = judge.choose(credits.reshape(len(kind.SETTINGS), len(alphas), -1))
    best = own * len(alphas) + strength

    if tuner.sample is not problem:
        rows = _rows(problem, tuner.scaler, variances, axes)
    whole = Fold(problem.trains, np.zeros(len(problem), bool))
    layers = kind(rows, [settings[best]], [whole], balance=options.balance).train()
    factor = calibrating_factor(scores[best], tuner.sample.y, judge.shares, judge.units.max() + 1)
    return Fit(
        _head(layers, axes, tuner.scaler, factor),
        kind.NAME,
        balanced=options.balance,
        settings={**settings[best], "selection": judge.rule},
        notes=(kind.NOTE,),
        warnings=tuple(warnings),
        held_out=tuner.spread(factor * scores[best]),
    )


def _principal_axes(Z: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances along the axes that the weighted rows span, and those axes as columns."""
    used = np.flatnonzero(weight)
    if Z.shape[1] > _MOST_AXES:
        used = used[:: -(-len(used) // _MOST_AXES)]
    sample = Z[used] * np.sqrt(weight[used] / weight[used].sum())[:, None]
    wide = len(sample) < sample.shape[1]
    variances, vectors = np.linalg.eigh(sample @ sample.T if wide else sample.T @ sample)
    variances[-1] = max(variances[-1], 1e-9)  # constant features still get one axis
    kept = np.flatnonzero(variances > 1e-10)[::-1]
    axes = sample.T @ vectors[:, kept] / np.sqrt(variances[kept]) if wide else vectors[:, kept]
    return variances[kept], axes


def _rows(problem: Problem, scaler: Scaler, variances: np.ndarray, axes: np.ndarray) -> RotatedRows:
    def rotated(X: np.ndarray) -> np.ndarray:
        Z = np.ones((len(X), axes.shape[1] + 1), np.float32)
        for block in row_blocks(*X.shape):
            Z[block, :-1] = scaler.transform(X[block]) @ axes.astype(np.float32)
        return Z

    sides = () if problem.pairs is None else (problem.pairs.a, problem.pairs.b)
    return RotatedRows(problem, rotated(problem.X), variances, axes, tuple(map(rotated, sides)))


def _cross_fit(
    kind: type[Trainer],
    rows: RotatedRows,
    tuner: Tuner,
    settings: list[Candidate],
    rule: str,
    balance: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out scores (settings, rows, classes) and credits (settings, rows)."""
    y, n_classes, folds = rows.problem.y, rows.problem.n_classes, tuner.folds
    size = (
        len(folds)
        * rows.Z.shape[1]
        * (max(2 * n_classes, HIDDEN_UNITS) if kind.HIDDEN else n_classes)
    )
    at_once = max(1, int(_PARAMETERS_AT_ONCE / size))
    scores = np.zeros((len(settings), len(y), n_classes), np.float32)
    credits = np.zeros(scores.shape[:2])
    for start in range(0, len(settings), at_once):
        trainer = kind(rows, settings[start : start + at_once], folds, balance=balance)
        stacked = trainer.train()
        for model in range(len(trainer.masks)):
            at, held = start + model // len(folds), folds[model % len(folds)].held
            layers = [layer[model, None] for layer in stacked]
            scores[at, held] = found = forward(layers, rows.Z[held]).scores[0].T
            credits[at, held] = (
                trainer.shift_scores(layers, model, found, y[held])
                if rule == "shift"
                else credit(found, y[held])
            )
    return scores, credits


def _head(layers: Layers, axes: np.ndarray, scaler: Scaler, factor: float) -> Head:
    coefs = [layer[0].astype(float) for layer in layers]
    coefs[-1] *= factor
    first = scaler.head(np.c_[coefs[0][:, :-1] @ axes.T, coefs[0][:, -1]], n_classes=0)
    if len(coefs) == 1:
        return first
    return MLPHead(first.weights, first.bias, coefs[1][:, :-1].T.copy(), coefs[1][:, -1].copy())
