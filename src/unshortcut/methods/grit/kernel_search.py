"""Choosing Kernel GRIT's settings under shift, one at a time: a full grid of SVMs is slow."""

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np

from unshortcut.heads.head import Kernel
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.methods.grit.kernel_solvers import CorrectedGram, Grams, KernelSettings
from unshortcut.methods.grit.shift import survival
from unshortcut.methods.options import Options, as_list
from unshortcut.problem import Problem
from unshortcut.selection.folds import held_pairs, make_folds
from unshortcut.selection.groups import balanced_weights, plain_weights
from unshortcut.selection.rules import Judge, credit

_GAMMAS = (0.1, 0.3, 1.0, 3.0)  # scaled rows lie at a mean squared distance of 2
# A small gamma shrinks the kernel's variation in proportion, so these two are divided by it.
_COSTS = (0.03, 0.1, 0.3, 1.0, 2.0, 4.0, 10.0, 30.0, 100.0)
_PENALTIES = (1e6, 1e3, 30.0, 0.0)  # shared out over the pairs


@dataclass(frozen=True)
class Trial:
    settings: KernelSettings
    credits: np.ndarray
    held_out: np.ndarray
    flips: float  # the share of held-out pairs that get different answers


def svm_weights(problem: Problem, rows: np.ndarray, options: Options) -> np.ndarray:
    """For the masked rows. Their total is the user's, so that C means what it says."""
    weight = (balanced_weights if options.balance else plain_weights)(problem, rows)[rows]
    return weight * (problem.weight[rows].sum() / weight.sum())


class KernelSearch:
    def __init__(self, sample: Problem, scaler: Scaler, options: Options) -> None:
        self.sample, self.options = sample, options
        self.Z = scaler.transform(sample.X, float)
        self.folds = make_folds(sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)
        self.A = self.B = self.Z[:0]
        masks = [np.zeros(0, bool)] * len(self.folds)
        if sample.pairs is not None:
            self.A, self.B = (
                scaler.transform(side, float) for side in (sample.pairs.a, sample.pairs.b)
            )
            masks = held_pairs(sample, self.folds)
        # With too few pairs to hold any out, a fold both learns from and is judged by all.
        self.kept_pairs = [held if held.all() else ~held for held in masks]
        self.held_pairs = [held if held.any() else ~held for held in masks]
        self.rule = options.selection or ("shift" if len(self.A) else "groups")
        self.judge = Judge(sample, self.rule, self.held)
        self.trials: dict[KernelSettings, Trial] = {}

    def best(self) -> Trial:
        options = self.options
        gammas = [options.gamma or 1.0] if options.gamma or options.kernel == "linear" else _GAMMAS
        penalties = _PENALTIES if options.pair_penalty is None else as_list(options.pair_penalty)
        grams = lru_cache(1)(self._grams)
        corrected = lru_cache(1)(lambda gamma, penalty: self._correct(grams(gamma)[0], penalty))

        def trial(gamma: float, cost: int, penalty: float) -> Trial:
            if options.pair_penalty is None:
                penalty /= gamma * max(len(self.A), 1)
            settings = self._settings(
                gamma, options.C or _COSTS[cost] / gamma, penalty * bool(len(self.A))
            )
            if settings not in self.trials:
                self.trials[settings] = self._cross_fit(
                    settings, *grams(gamma), corrected(gamma, settings.pair_penalty)
                )
            return self.trials[settings]

        def score(*point: float) -> float:
            return round(float(self.judge.score(trial(*point).credits)), 9)  # type: ignore[arg-type]

        def climb(gamma: float, cost: int, penalty: float) -> int:
            while True:
                near = [at for at in (cost, cost - 1, cost + 1) if 0 <= at < len(_COSTS)]
                if (best := max(near, key=lambda at: score(gamma, at, penalty))) == cost:
                    return cost
                cost = best

        # Validation under shift forgives a little reliance on the shortcut, so start from none.
        penalty, gamma = penalties[0], gammas[len(gammas) // 3]
        cost = climb(gamma, _COSTS.index(2.0), penalty)
        gamma = max(gammas, key=lambda gamma: score(gamma, cost, penalty))
        cost = climb(gamma, cost, penalty)
        firm = trial(gamma, cost, penalty)
        loose = trial(gamma, cost, max(penalties, key=lambda penalty: score(gamma, cost, penalty)))
        gain = loose.credits - firm.credits
        return loose if self.judge.score(gain) > 2 * self.judge.error(gain) else firm

    def _settings(self, gamma: float, C: float = 1.0, pair_penalty: float = 0.0) -> KernelSettings:
        return KernelSettings(
            cast(Kernel, self.options.kernel), gamma, self.options.degree, C, pair_penalty
        )

    def _grams(self, gamma: float) -> tuple[Grams, np.ndarray]:
        """The Gram matrices, and the kernel between side A and the rows and differences."""
        settings, A = self._settings(gamma), self.A
        to_a = np.c_[settings.gram(A, self.Z), settings.gram(A, A) - settings.gram(A, self.B)]
        return Grams.of(self.Z, A, self.B, settings), to_a

    def _correct(self, grams: Grams, pair_penalty: float) -> list[CorrectedGram]:
        return [
            CorrectedGram(grams.take(fold.train, kept), pair_penalty)
            for fold, kept in zip(self.folds, self.kept_pairs, strict=True)
        ]

    def _cross_fit(
        self,
        settings: KernelSettings,
        grams: Grams,
        to_a: np.ndarray,
        corrected: list[CorrectedGram],
    ) -> Trial:
        y, n_classes = self.sample.y, self.sample.n_classes
        scores, credits, flipped = np.zeros((len(y), n_classes)), np.zeros(len(y)), []
        for fold, kept, held, gram in zip(
            self.folds, self.kept_pairs, self.held_pairs, corrected, strict=True
        ):
            weight = svm_weights(self.sample, fold.train, self.options)
            on_rows, on_pairs = np.zeros(scores.shape), np.zeros((len(kept), n_classes))
            on_rows[fold.train], on_pairs[kept], bias = gram.solve(
                y[fold.train], n_classes, weight, settings.C
            )
            own = (grams.rows @ on_rows + grams.cross.T @ on_pairs + bias)[fold.held]
            shifts = (grams.cross @ on_rows + grams.pairs @ on_pairs)[held]
            at_a = to_a[held] @ np.r_[on_rows, on_pairs] + bias
            flipped += list(at_a.argmax(axis=1) != (at_a - shifts).argmax(axis=1))
            under_shift = self.rule == "shift" and len(shifts)
            scores[fold.held] = own
            credits[fold.held] = (
                survival(own, y[fold.held], shifts) if under_shift else credit(own, y[fold.held])
            )
        return Trial(settings, credits, scores, sum(flipped) / max(len(flipped), 1))
