"""Kernel GRIT: choose gamma, C and the pair penalty under shift, then fit on every row."""

from dataclasses import replace
from typing import cast

import numpy as np

from unshortcut._hashing import hash_rows, mix
from unshortcut.methods.folds import held_pairs, make_folds, sample_rows
from unshortcut.methods.grit.diagnostics import signal_warnings
from unshortcut.methods.grit.kernel_solvers import Grams, KernelSettings, solve_dual, solve_nystrom
from unshortcut.methods.grit.shift import survival
from unshortcut.methods.groups import balanced_weights, group_indices, plain_weights
from unshortcut.methods.heads import Kernel, KernelHead
from unshortcut.methods.linear.scaling import Scaler
from unshortcut.methods.options import Options, as_list
from unshortcut.methods.problem import Fit, Problem
from unshortcut.methods.selection import Judge, calibrating_factor, credit

_SELECTION_ROWS = 3000
_EXACT_ROWS = 8000
_LANDMARKS = 2048
_GAMMAS = (0.25, 1.0, 4.0)  # scaled rows lie at a mean squared distance of 2
_COSTS = (0.1, 1.0, 10.0, 100.0)
_PENALTIES = (0.0, 30.0, 1e3, 3e4)  # shared out over the pairs


def fit_kernel_grit(given: Problem, options: Options) -> Fit:
    problem, copy_of = _without_repeats(given)
    scaler = Scaler.fit(problem.X, problem.weight * problem.trains, options.scale)
    rows, sample = sample_rows(problem, _SELECTION_ROWS)
    search = _Search(sample, scaler, options)
    settings = search.best()
    scores, flips = search.results[settings][1:]
    if options.C is None:  # more rows deserve a little more weight, but not in proportion
        settings = replace(settings, C=settings.C * np.sqrt(len(sample) / len(problem)).item())

    landmarks, weights, bias, solver = _fit_all(problem, scaler, settings, options, search)
    factor = 1.0
    if len(search.results) > 1:
        factor = calibrating_factor(scores, sample.y, search.judge.shares, len(sample))
    head = KernelHead(
        scaler.center, scaler.scale, landmarks, factor * weights, factor * bias,
        settings.kernel, settings.gamma, settings.degree,
    )  # fmt: skip
    held_out = np.full((len(problem), problem.n_classes), np.nan)
    held_out[rows[search.held]] = factor * scores[search.held]

    notes = [f"Kernel GRIT, {settings.kernel} kernel ({solver}), with {len(search.A):,} pairs."]
    warnings = []
    if len(search.A):
        notes.append(f"{flips:.1%} of held-out pairs still get different answers.")
        if settings.pair_penalty:
            warnings = signal_warnings(scores, sample.y, sample.weight * search.held)
        else:
            notes.append("No pair penalty did best, so the pairs remove nothing.")
    return Fit(
        head,
        "kernel-grit",
        balanced=options.balance,
        settings={**vars(settings), "solver": solver},
        diagnostics={"held_out_pairs_flipped": flips} if len(search.A) else {},
        notes=tuple(notes),
        warnings=tuple(warnings),
        held_out=held_out[copy_of],
    )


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


class _Search:
    """Cross-fitted SVMs, improving one setting at a time: a full grid of them would be slow."""

    def __init__(self, sample: Problem, scaler: Scaler, options: Options) -> None:
        self.sample, self.options = sample, options
        self.Z = scaler.transform(sample.X, float)
        self.folds = make_folds(sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)
        self.A = self.B = self.Z[:0]
        self.held_pairs = [np.zeros(0, bool)] * len(self.folds)
        if sample.pairs is not None:
            self.A, self.B = (
                scaler.transform(side, float) for side in (sample.pairs.a, sample.pairs.b)
            )
            self.held_pairs = held_pairs(sample, self.folds)
        self.rule = options.selection or ("shift" if len(self.A) else "groups")
        self.judge = Judge(sample, self.rule, self.held)
        self.results: dict[KernelSettings, tuple[float, np.ndarray, float]] = {}
        self._grams: tuple[float, Grams] | None = None

    def weights(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        weight = (balanced_weights if self.options.balance else plain_weights)(problem, rows)
        return weight * (problem.weight[rows].sum() / weight.sum())

    def best(self) -> KernelSettings:
        options, n_pairs = self.options, len(self.A)
        penalties = [penalty / n_pairs for penalty in _PENALTIES] if n_pairs else [0.0]
        grids = {
            "pair_penalty": penalties
            if options.pair_penalty is None
            else as_list(options.pair_penalty),
            "C": _COSTS if options.C is None else [options.C],
            "gamma": [options.gamma or 1.0]
            if options.gamma or options.kernel == "linear"
            else _GAMMAS,
        }
        kernel = cast(Kernel, options.kernel)
        best = KernelSettings(kernel, options.gamma or 1.0, options.degree, options.C or 1.0, 0.0)
        for name in ("pair_penalty", "C", "gamma", "C", "pair_penalty"):
            best = max((replace(best, **{name: value}) for value in grids[name]), key=self._score)
        return best

    def _score(self, settings: KernelSettings) -> float:
        if settings not in self.results:
            self.results[settings] = self._cross_fit(settings)
        return round(self.results[settings][0], 9)

    def _cross_fit(self, settings: KernelSettings) -> tuple[float, np.ndarray, float]:
        if self._grams is None or self._grams[0] != settings.gamma:
            self._grams = settings.gamma, Grams.of(self.Z, self.A, self.B, settings)
            self._to_a = np.c_[
                settings.gram(self.A, self.Z),
                settings.gram(self.A, self.A) - settings.gram(self.A, self.B),
            ]
        grams, y, n_classes = self._grams[1], self.sample.y, self.sample.n_classes
        scores, credits, flipped = np.zeros((len(y), n_classes)), np.zeros(len(y)), [np.zeros(0)]
        for fold, held in zip(self.folds, self.held_pairs, strict=True):
            kept = ~held if not held.all() else held
            held = held if held.any() else kept
            weight = self.weights(self.sample, fold.train)[fold.train]
            on_rows, on_pairs = np.zeros(scores.shape), np.zeros((len(kept), n_classes))
            on_rows[fold.train], on_pairs[kept], bias = solve_dual(
                grams.take(fold.train, kept), y[fold.train], n_classes, weight, settings
            )
            scores[fold.held] = (grams.rows @ on_rows + grams.cross.T @ on_pairs + bias)[fold.held]
            shifts = (grams.cross @ on_rows + grams.pairs @ on_pairs)[held]
            at_a = self._to_a[held] @ np.r_[on_rows, on_pairs] + bias
            flipped.append(at_a.argmax(axis=1) != (at_a - shifts).argmax(axis=1))
            if self.rule == "shift" and len(shifts):
                credits[fold.held] = survival(scores[fold.held], y[fold.held], shifts)
            else:
                credits[fold.held] = credit(scores[fold.held], y[fold.held])
        flips = np.concatenate(flipped)
        return float(self.judge.score(credits)), scores, float(flips.mean()) if len(flips) else 0.0


def _fit_all(
    problem: Problem, scaler: Scaler, settings: KernelSettings, options: Options, search: _Search
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Landmarks, their weights, the bias, and which solver found them."""
    rows, A, B = np.flatnonzero(problem.trains), search.A, search.B
    y, weight = problem.y[rows], search.weights(problem, problem.trains)[rows]
    n_landmarks = options.n_components or (len(rows) if len(rows) <= _EXACT_ROWS else _LANDMARKS)
    if n_landmarks >= len(rows):
        Z = scaler.transform(problem.X[rows], float)
        on_rows, on_pairs, bias = solve_dual(
            Grams.of(Z, A, B, settings), y, problem.n_classes, weight, settings
        )
        landmarks, weights = np.r_[Z, A, B], np.r_[on_rows, on_pairs, -on_pairs]
        used = weights.any(axis=1)
        return landmarks[used], weights[used], bias, "exact"
    Z = scaler.transform(problem.X[rows])
    chosen = np.argsort(mix(hash_rows(problem.X)[rows], problem.seed))[:n_landmarks]
    # The far ends of pairs may lie where no training row does, so some become landmarks too.
    ends = B[: n_landmarks // 4]
    landmarks = np.r_[Z[chosen[len(ends) :]], ends].astype(float)
    weights, bias = solve_nystrom(Z, (A, B), landmarks, y, problem.n_classes, weight, settings)
    return landmarks, weights, bias, f"Nyström, {len(landmarks):,} landmarks"
