"""Choosing a baseline's settings on the product's own folds, and then its final fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import group_warnings
from unshortcut.core.problem import Problem
from unshortcut.heads.base import Head
from unshortcut.heads.cross_fit import CrossFit, Fold
from unshortcut.heads.nonlinear import MLPHead
from unshortcut.heads.scaling import Scaler
from unshortcut.heads.scoring import Scorer, calibrating_factor, correctness
from unshortcut.heads.search import GridSearch, Weighting
from unshortcut.methods.base import FitResult
from unshortcut.methods.baselines.trainer import (
    HIDDEN_UNITS,
    LINEAR_ALPHAS,
    NETWORK_ALPHAS,
    Candidate,
    Layers,
    RotatedRows,
    Trainer,
    environments,
    forward,
)
from unshortcut.methods.settings import AlphaSettings, Settings
from unshortcut.utils.arrays import row_blocks

_PARAMETERS_AT_ONCE = 2.5e5  # so that the optimiser's state stays in the processor's cache
_MOST_AXES = 4096


@dataclass(frozen=True, kw_only=True)
class TrainerSettings(AlphaSettings):
    balance: bool = True  # whether every class counts equally


def scorer_without_attribute(
    search: GridSearch,
    given: Problem,
    settings: Settings,
    default: str,
    inferred: np.ndarray | None = None,
) -> Scorer:
    """The scorer for a method that may not train on the attribute.

    It uses the true groups of the validation rows if those have any, and else the `inferred` ones.
    On true groups, the authors of the methods that infer them all choose by the worst.
    """
    sample, attributes, rule = search.sample, given.attributes[search.rows], settings.rule(default)
    labelled = search.held & ~sample.trains & (attributes != UNKNOWN).any(axis=1)
    if np.isin(sample.y[search.held], sample.y[labelled]).all():
        rule = rule if inferred is None else settings.rule("worst-group")
        return Scorer(replace(sample, attributes=attributes), rule, labelled)
    known = attributes[:, :0] if inferred is None or rule == "oracle" else inferred[search.rows]
    return Scorer(replace(sample, attributes=known), rule, search.held)


def fit_reweighted(
    name: str,
    note: str,
    search: GridSearch,
    scorer: Scorer,
    alphas: Sequence[float],
    weightings: Sequence[tuple[Candidate, Weighting]],
    *,
    balanced: bool = False,
) -> FitResult:
    """Choose a weighting of the rows and a penalty out of fold, then fit on all training rows."""
    choices = [search.choose(weighting, alphas, scorer) for _, weighting in weightings]
    best = int(np.argmax([choice.best_scores[0] for choice in choices]))
    candidate, weighting = weightings[best]
    weight = weighting(search.problem, search.problem.trains)
    head, held_out = search.refit(choices[best], weight)
    chosen = {**candidate, "alpha": choices[best].alpha, "selection": scorer.rule}
    return FitResult(
        head, name, balanced, chosen, notes=(note,), held_out=held_out, row_weights=weight
    )


def fit_on_environments(
    kind: type[Trainer], problem: Problem, settings: TrainerSettings
) -> FitResult:
    search = GridSearch(problem, settings.scale)
    warnings = group_warnings(problem, has_pairs=False)
    if len(np.setdiff1d(environments(problem)[problem.trains], UNKNOWN)) < 2:
        warnings.append(f"{kind.NAME} compares environments, and the training rows have only one.")
    return fit_trainer(kind, search, settings, search.scorer(settings.rule("groups")), warnings)


def fit_trainer(
    kind: type[Trainer],
    search: GridSearch,
    settings: TrainerSettings,
    scorer: Scorer,
    warnings: Sequence[str] = (),
) -> FitResult:
    problem = search.problem
    alphas = settings.alphas(NETWORK_ALPHAS if kind.HIDDEN else LINEAR_ALPHAS)
    candidates = [{**own, "alpha": alpha} for own in kind.GRID for alpha in alphas]
    variances, axes = _principal_axes(search.Z, search.sample.weight * search.sample.trains)
    rows = _rows(search.sample, search.scaler, variances, axes)
    scores, row_scores = _try_candidates(
        kind, rows, search.folds, candidates, scorer.rule, settings.balance
    )
    own, strength = scorer.choose(row_scores.reshape(len(kind.GRID), len(alphas), -1))
    best = own * len(alphas) + strength

    if search.sample is not problem:
        rows = _rows(problem, search.scaler, variances, axes)
    whole = Fold(problem.trains, np.zeros(len(problem), bool))
    layers = kind(rows, [candidates[best]], [whole], balance=settings.balance).train()
    factor = calibrating_factor(scores[best], search.sample.y, scorer.shares, scorer.n_units)
    return FitResult(
        _head(layers, axes, search.scaler, factor),
        kind.NAME,
        balanced=settings.balance,
        settings={**candidates[best], "selection": scorer.rule},
        notes=(kind.NOTE,),
        warnings=tuple(warnings),
        held_out=search.to_all_rows(factor * scores[best]),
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

    sides = tuple(map(rotated, problem.pair_sides))
    return RotatedRows(problem, rotated(problem.X), variances, scaler.expand(axes.T).T, sides)


def _try_candidates(
    kind: type[Trainer],
    rows: RotatedRows,
    folds: list[Fold],
    candidates: list[Candidate],
    rule: str,
    balance: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out scores (candidates, rows, classes), and row scores (candidates, rows)."""
    y, n_classes = rows.problem.y, rows.problem.n_classes
    width = max(2 * n_classes, HIDDEN_UNITS) if kind.HIDDEN else n_classes
    at_once = max(1, int(_PARAMETERS_AT_ONCE / (len(folds) * rows.Z.shape[1] * width)))

    def answer(model: tuple[Trainer, Layers], fold: Fold) -> np.ndarray:
        """The held rows' scores, with their row scores as a last column."""
        trainer, layers = model
        found, truth = forward(layers, rows.Z[fold.held]).scores[0].T, y[fold.held]
        if rule == "shift":
            return np.c_[found, trainer.shift_scores(layers, fold, found, truth)]
        return np.c_[found, correctness(found, truth)]

    scores = np.zeros((len(candidates), len(y), n_classes), np.float32)
    row_scores = np.zeros(scores.shape[:2])
    for start in range(0, len(candidates), at_once):
        trainer = kind(rows, candidates[start : start + at_once], folds, balance=balance)
        models = [(trainer, [w[None] for w in each]) for each in zip(*trainer.train(), strict=True)]
        for at, first in enumerate(range(0, len(models), len(folds)), start):
            held_out = CrossFit(folds, models[first : first + len(folds)]).held_out(answer)
            scores[at], row_scores[at] = held_out[:, :-1], held_out[:, -1]
    return scores, row_scores


def _head(layers: Layers, axes: np.ndarray, scaler: Scaler, factor: float) -> Head:
    coefs = [layer[0].astype(float) for layer in layers]
    coefs[-1] *= factor
    first = scaler.head(np.c_[coefs[0][:, :-1] @ axes.T, coefs[0][:, -1]], n_classes=0)
    if len(coefs) == 1:
        return first
    return MLPHead(first.weights, first.bias, coefs[1][:, :-1].T.copy(), coefs[1][:, -1].copy())
