"""Kernel GRIT: choose gamma, C and the pair penalty under shift, then fit on every row."""

from dataclasses import replace

import numpy as np

from unshortcut._hashing import hash_rows, mix
from unshortcut.heads import KernelHead
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.methods.base import Method
from unshortcut.methods.grit.diagnostics import signal_warnings
from unshortcut.methods.grit.kernel_search import KernelSearch, KernelSettings, svm_weights
from unshortcut.methods.grit.kernel_solvers import (
    CorrectedGram,
    Grams,
    SVMParameters,
    check_size,
    solve_nystrom,
)
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.folds import make_folds, sample_rows
from unshortcut.selection.groups import group_indices
from unshortcut.selection.scorer import calibrating_factor

_SELECTION_ROWS = 3000
_EXACT_ROWS = 8000
_LANDMARKS = 2048
_MOST_PAIRS = 4096  # their Gram matrix is factorised for every setting and fold


def fit_kernel_grit(given: Problem, settings: KernelSettings) -> FitResult:
    problem, copy_of = _without_repeats(given)
    n_rows = int(problem.trains.sum())
    n_landmarks = settings.n_components or (n_rows if n_rows <= _EXACT_ROWS else _LANDMARKS)
    check_size(n_rows, n_landmarks, min(len(problem.pairs or ()), _MOST_PAIRS))
    scaler = Scaler.fit(problem.X, problem.weight * problem.trains, settings.scale)
    rows, sample = _search_sample(problem)
    search = KernelSearch(sample, scaler, settings)
    best = search.best()
    parameters, scores, flips = best.parameters, best.held_out, best.flips
    if settings.C is None:  # keep the balance of mean loss and penalty that was validated
        trained = np.mean([sample.weight[fold.train].sum() for fold in search.folds])
        parameters = replace(
            parameters, C=float(parameters.C * trained / problem.weight[problem.trains].sum())
        )

    landmarks, weights, bias, solver = _fit_all(problem, scaler, parameters, n_landmarks, search)
    factor = 1.0
    if len(search.trials) > 1:
        factor = calibrating_factor(scores, sample.y, search.scorer.shares, len(sample))
    head = KernelHead(
        scaler.center, scaler.scale, landmarks, factor * weights, factor * bias,
        parameters.kernel, parameters.gamma, parameters.degree,
    )  # fmt: skip
    held_out = np.full((len(problem), problem.n_classes), np.nan)
    held_out[rows[search.held]] = factor * scores[search.held]

    notes = [f"Kernel GRIT, {settings.kernel} kernel ({solver}), with {len(search.A):,} pairs."]
    warnings = []
    if len(search.A):
        notes.append(f"{flips:.1%} of held-out pairs still get different answers.")
        if parameters.pair_penalty:
            warnings = signal_warnings(sample, scores, search.held)
        else:
            notes.append("No pair penalty did best, so the pairs remove nothing.")
    return FitResult(
        head,
        "kernel-grit",
        balanced=settings.balance,
        settings={**vars(parameters), "solver": solver},
        diagnostics={"held_out_pairs_flipped": flips} if len(search.A) else {},
        notes=tuple(notes),
        warnings=tuple(warnings),
        held_out=held_out[copy_of],
    )


def _search_sample(problem: Problem) -> tuple[np.ndarray, Problem]:
    """The rows and pairs on which settings are chosen, and those rows' indices."""
    rows, sample = sample_rows(problem, _SELECTION_ROWS)
    pairs = sample.pairs
    if pairs is not None and len(pairs) > _MOST_PAIRS:
        pairs = pairs.take(np.argsort(mix(pairs.keys))[:_MOST_PAIRS])
    # A sample's weights stand for all the rows; undo that, so that C means what it says.
    return rows, replace(sample, pairs=pairs, weight=sample.weight * (len(sample) / len(problem)))


def _without_repeats(problem: Problem) -> tuple[Problem, np.ndarray]:
    """Merge repeated rows and sort by content: the SVM solver is sensitive to both."""
    identity = np.c_[
        mix(problem.units),
        hash_rows(problem.X),
        group_indices(problem).astype(np.uint64),
        problem.trains,
    ]
    _, first, copy_of = np.unique(identity, axis=0, return_index=True, return_inverse=True)
    if isinstance(problem.cv, list):
        folds = [
            (np.flatnonzero(f.train[first]), np.flatnonzero(f.held[first]))
            for f in make_folds(problem)
        ]
        problem = replace(problem, cv=folds)
    weight = np.bincount(copy_of.ravel(), problem.weight)
    return replace(problem.take(first), weight=weight), copy_of.ravel()


def _fit_all(
    problem: Problem,
    scaler: Scaler,
    parameters: SVMParameters,
    n_landmarks: int,
    search: KernelSearch,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Landmarks, their weights, the bias, and which solver found them."""
    rows, A, B = np.flatnonzero(problem.trains), search.A, search.B
    y, weight = problem.y[rows], svm_weights(problem, problem.trains, search.settings)
    if n_landmarks >= len(rows):
        Z = scaler.transform(problem.X[rows], float)
        corrected = CorrectedGram(Grams.of(Z, A, B, parameters), parameters.pair_penalty)
        on_rows, on_pairs, bias = corrected.solve(y, problem.n_classes, weight, parameters.C)
        landmarks, weights = np.r_[Z, A, B], np.r_[on_rows, on_pairs, -on_pairs]
        used = weights.any(axis=1)
        return landmarks[used], weights[used], bias, "exact"
    Z = scaler.transform(problem.X[rows])
    chosen = np.argsort(mix(hash_rows(problem.X)[rows], problem.seed))[:n_landmarks]
    # The far ends of pairs may lie where no training row does, so some become landmarks too.
    ends = B[: n_landmarks // 4]
    landmarks = np.r_[Z[chosen[len(ends) :]], ends].astype(float)
    weights, bias = solve_nystrom(Z, (A, B), landmarks, y, problem.n_classes, weight, parameters)
    return landmarks, weights, bias, f"Nyström, {len(landmarks):,} landmarks"


KERNEL_GRIT = Method(
    "kernel-grit", {"classification": fit_kernel_grit}, settings=KernelSettings, needs="pairs"
)
