"""Kernel GRIT: choose gamma, C and the pair penalty under shift, then fit on every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, get_args

import numpy as np

from unshortcut.core.groups import balanced_weights, group_indices, plain_weights
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import Fold, cross_fit, make_folds, sample_rows
from unshortcut.heads.nonlinear import Kernel, KernelHead
from unshortcut.heads.scaling import Scaler
from unshortcut.heads.scoring import Scorer, calibrating_factor, correctness
from unshortcut.methods.base import FitResult, Method
from unshortcut.methods.defaults import KernelGrit
from unshortcut.methods.grit.diagnostics import signal_warnings
from unshortcut.methods.grit.kernel_solvers import (
    CorrectedGram,
    Grams,
    SVMParameters,
    check_size,
    solve_nystrom,
)
from unshortcut.methods.grit.shift import accuracy_under_shift, split_pairs
from unshortcut.methods.settings import LINEAR_ONLY, Settings, as_list, number
from unshortcut.utils.errors import check_choice
from unshortcut.utils.hashing import hash_rows, mix


@dataclass(frozen=True, kw_only=True)
class KernelSettings(Settings):
    scale: str = "auto"
    balance: bool = True
    kernel: Kernel = "rbf"
    gamma: float | None = number()
    C: float | None = number()
    pair_penalty: float | Sequence[float] | None = number(zero=True)
    degree: int = number(2, whole=True)
    n_components: int | None = number(whole=True)

    ONLY_WITH: ClassVar[Mapping[str, str]] = {**Settings.ONLY_WITH, **LINEAR_ONLY}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, get_args(Kernel))


def fit_kernel_grit(given: Problem, settings: KernelSettings) -> FitResult:
    problem, copy_of = _without_repeats(given)
    n_rows = int(problem.trains.sum())
    n_landmarks = settings.n_components or (
        n_rows if n_rows <= KernelGrit.EXACT_ROWS else KernelGrit.LANDMARKS
    )
    check_size(n_rows, n_landmarks, min(len(problem.pairs or ()), KernelGrit.MOST_PAIRS))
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
    rows, sample = sample_rows(problem, KernelGrit.SELECTION_ROWS)
    pairs = sample.pairs
    if pairs is not None and len(pairs) > KernelGrit.MOST_PAIRS:
        pairs = pairs.take(np.argsort(mix(pairs.keys))[: KernelGrit.MOST_PAIRS])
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


@dataclass(frozen=True)
class Trial:
    parameters: SVMParameters
    row_scores: np.ndarray
    held_out: np.ndarray
    flips: float  # the share of held-out pairs that get different answers


class KernelSearch:
    """Cross-fits SVMs on a sample of rows, and keeps each trial so that none is repeated."""

    def __init__(self, sample: Problem, scaler: Scaler, settings: KernelSettings) -> None:
        self.sample, self.settings = sample, settings
        self.Z = scaler.transform(sample.X, float)
        self.folds = make_folds(sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)
        self.A = self.B = self.Z[:0]
        self.pair_folds = [Fold(np.zeros(0, bool), np.zeros(0, bool))] * len(self.folds)
        if sample.pairs is not None:
            self.A, self.B = (
                scaler.transform(side, float) for side in (sample.pairs.a, sample.pairs.b)
            )
            self.pair_folds = split_pairs(sample, self.folds)
        self.rule = settings.selection or ("shift" if len(self.A) else "groups")
        self.scorer = Scorer(sample, self.rule, self.held)
        self.trials: dict[SVMParameters, Trial] = {}

    def best(self) -> Trial:
        settings = self.settings
        gammas = (
            [settings.gamma or 1.0]
            if settings.gamma or settings.kernel == "linear"
            else KernelGrit.GAMMAS
        )
        penalties = (
            KernelGrit.PAIR_PENALTIES
            if settings.pair_penalty is None
            else as_list(settings.pair_penalty)
        )
        grams = lru_cache(1)(self._grams)
        corrected = lru_cache(1)(lambda gamma, penalty: self._correct(grams(gamma)[0], penalty))

        def trial(gamma: float, cost: int, penalty: float) -> Trial:
            if settings.pair_penalty is None:
                penalty /= gamma * max(len(self.A), 1)
            parameters = self._parameters(
                gamma,
                settings.C or KernelGrit.COSTS[cost] / gamma,
                penalty * bool(len(self.A)),
            )
            if parameters not in self.trials:
                self.trials[parameters] = self._trial(
                    parameters, *grams(gamma), corrected(gamma, parameters.pair_penalty)
                )
            return self.trials[parameters]

        def score(gamma: float, cost: int, penalty: float) -> float:
            return round(float(self.scorer.score(trial(gamma, cost, penalty).row_scores)), 9)

        def climb(gamma: float, cost: int, penalty: float) -> int:
            while True:
                near = [at for at in (cost, cost - 1, cost + 1) if 0 <= at < len(KernelGrit.COSTS)]
                if (best := max(near, key=lambda at: score(gamma, at, penalty))) == cost:
                    return cost
                cost = best

        # Validation under shift forgives a little reliance on the shortcut, so start from none.
        penalty, gamma = penalties[0], gammas[len(gammas) // 3]
        cost = climb(gamma, KernelGrit.COSTS.index(2.0), penalty)
        gamma = max(gammas, key=lambda gamma: score(gamma, cost, penalty))
        cost = climb(gamma, cost, penalty)
        firm = trial(gamma, cost, penalty)
        loose = trial(gamma, cost, max(penalties, key=lambda penalty: score(gamma, cost, penalty)))
        gain = loose.row_scores - firm.row_scores
        return loose if self.scorer.estimate(gain).is_clearly_above() else firm

    def _parameters(self, gamma: float, C: float = 1.0, pair_penalty: float = 0.0) -> SVMParameters:
        return SVMParameters(self.settings.kernel, gamma, self.settings.degree, C, pair_penalty)

    def _grams(self, gamma: float) -> tuple[Grams, np.ndarray]:
        """The Gram matrices, and the kernel between side A and the rows and differences."""
        parameters, A = self._parameters(gamma), self.A
        to_a = np.c_[parameters.gram(A, self.Z), parameters.gram(A, A) - parameters.gram(A, self.B)]
        return Grams.of(self.Z, A, self.B, parameters), to_a

    def _correct(self, grams: Grams, pair_penalty: float) -> list[CorrectedGram]:
        return [
            CorrectedGram(grams.take(fold.train, pairs.train), pair_penalty)
            for fold, pairs in zip(self.folds, self.pair_folds, strict=True)
        ]

    def _trial(
        self,
        parameters: SVMParameters,
        grams: Grams,
        to_a: np.ndarray,
        corrected: list[CorrectedGram],
    ) -> Trial:
        y, task, n_classes = self.sample.y, self.sample.task, self.sample.n_classes

        def fit(fold: Fold) -> _FoldScores:
            kept, held = self.pair_folds[fold.index].train, self.pair_folds[fold.index].held
            weight = svm_weights(self.sample, fold.train, self.settings)
            on_rows, on_pairs = np.zeros((len(y), n_classes)), np.zeros((len(kept), n_classes))
            on_rows[fold.train], on_pairs[kept], bias = corrected[fold.index].solve(
                y[fold.train], n_classes, weight, parameters.C
            )
            return _FoldScores(
                (grams.rows @ on_rows + grams.cross.T @ on_pairs + bias)[fold.held],
                to_a[held] @ np.r_[on_rows, on_pairs] + bias,
                (grams.cross @ on_rows + grams.pairs @ on_pairs)[held],
            )

        def row_scores(found: _FoldScores, fold: Fold) -> np.ndarray:
            if self.rule == "shift" and len(found.shifts):
                return accuracy_under_shift(found.rows, y[fold.held], found.shifts)
            return correctness(found.rows, y[fold.held])

        fitted = cross_fit(self.folds, fit)
        flipped = np.concatenate(
            [task.decide(f.first_sides) != task.decide(f.first_sides - f.shifts) for f, _ in fitted]
        )
        scores = fitted.held_out(lambda found, _: found.rows)
        flips = flipped.sum() / max(len(flipped), 1)
        return Trial(parameters, fitted.held_out(row_scores), scores, flips)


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


@dataclass(frozen=True)
class _FoldScores:
    """What one fold's SVM gives for that fold's held-out rows and pairs."""

    rows: np.ndarray
    first_sides: np.ndarray
    shifts: np.ndarray  # a pair's first side minus its second


def svm_weights(problem: Problem, rows: np.ndarray, settings: KernelSettings) -> np.ndarray:
    """For the masked rows. Their total is the user's, so that C means what it says."""
    weight = (balanced_weights if settings.balance else plain_weights)(problem, rows)[rows]
    return weight * (problem.weight[rows].sum() / weight.sum())
