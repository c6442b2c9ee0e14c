"""Cross-fitting a linear head over candidate restrictions and penalties, then the final fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.heads.head import LinearHead
from unshortcut.heads.linear.logistic import Spectrum, fit_logistic, logistic_path, logits
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.heads.linear.scaling import Scaler
from unshortcut.problem import Problem
from unshortcut.selection.folds import make_folds, sample_rows
from unshortcut.selection.rules import Judge, calibrating_factor, credit

Weigh = Callable[[Problem, np.ndarray], np.ndarray]  # the problem and a mask of training rows
Credit = Callable[[int, np.ndarray, np.ndarray], np.ndarray]  # fold, coefficients, held scores
Candidates = Sequence[Sequence[Restriction | None]]  # a restriction for each candidate and fold

SELECTION_ROWS = 20_000
_SELECTION_CELLS = 2e7
_FLOAT64_CELLS = {"selection": 1e5, "final": 1e7}
# Above this many multiplications a step, candidates meet at one penalty, and the winner goes on.
_FULL_GRID_WORK = 2.5e9
_TYPICAL_ALPHA = 1e-3
_PARAMETERS_AT_ONCE = 1e6


@dataclass(frozen=True)
class Choice:
    candidate: int
    alpha: float
    credits: np.ndarray  # what each sampled row earned under these settings
    best_scores: np.ndarray  # each candidate's best score
    coefs: np.ndarray  # each fold's model under these settings
    held_out: np.ndarray  # (sampled rows, classes)
    judge: Judge
    alpha_was_chosen: bool


class Tuner:
    """The scaled rows and the folds, which every candidate for one problem shares."""

    def __init__(self, problem: Problem, scale: str) -> None:
        self.problem = problem
        self.scaler = Scaler.fit(problem.X, problem.weight * problem.trains, scale)
        most = int(np.clip(_SELECTION_CELLS / problem.X.shape[1], 5000, SELECTION_ROWS))
        self.rows, self.sample = sample_rows(problem, most)
        self.Z = self.scaled(self.sample.X, "selection")
        self.folds = make_folds(self.sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)

    def scaled(self, X: np.ndarray, purpose: str = "final") -> np.ndarray:
        return self.scaler.transform(X, float if X.size <= _FLOAT64_CELLS[purpose] else np.float32)

    def choose(
        self,
        weigh: Weigh,
        alphas: Sequence[float],
        judge: Judge,
        candidates: Candidates | None = None,
        earn: Credit | None = None,
    ) -> Choice:
        """Fit every candidate at every penalty in every fold, and let the judge pick."""
        candidates = candidates or [[None] * len(self.folds)]
        weights = np.array([weigh(self.sample, fold.train) for fold in self.folds])
        spectrum = Spectrum(self.Z, weights.mean(axis=0))
        outputs = 1 if self.problem.n_classes == 2 else self.problem.n_classes

        def run(some: Candidates, penalties: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
            at_once = max(1, int(_PARAMETERS_AT_ONCE / (len(weights) * outputs * self.Z.shape[1])))
            parts = [
                self._path(weights, some[start : start + at_once], penalties, spectrum, earn)
                for start in range(0, len(some), at_once)
            ]
            credits, coefs = zip(*parts, strict=True)
            return np.concatenate(credits), np.concatenate(coefs)

        work = self.Z.size * outputs * len(weights) * len(candidates)
        if len(candidates) > 1 and len(alphas) > 1 and work > _FULL_GRID_WORK:
            typical = min(alphas, key=lambda alpha: abs(np.log(alpha / _TYPICAL_ALPHA)))
            best_scores = judge.score(run(candidates, [typical])[0])[:, 0]
            finalists = [int(np.argmax(best_scores))]
            credits, coefs = run([candidates[finalists[0]]], alphas)
        else:
            finalists = list(range(len(candidates)))
            credits, coefs = run(candidates, alphas)
            best_scores = judge.score(credits).max(axis=1)
        at, strength = judge.choose(credits)
        held_out = np.zeros((len(self.Z), self.problem.n_classes))
        for fold, coef in zip(self.folds, coefs[at, strength], strict=True):
            held_out[fold.held] = logits(self.Z[fold.held], coef)
        return Choice(
            finalists[at],
            alphas[strength],
            credits[at, strength].copy(),
            best_scores,
            coefs[at, strength].astype(float),
            held_out,
            judge,
            len(alphas) > 1,
        )

    def _path(
        self,
        weights: np.ndarray,
        candidates: Candidates,
        alphas: Sequence[float],
        spectrum: Spectrum,
        earn: Credit | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Credits (candidates, alphas, rows) and coefficients (candidates, alphas, folds, ...)."""
        y = self.sample.y
        restrictions = [restriction for by_fold in candidates for restriction in by_fold]
        tiled = np.tile(weights, (len(candidates), 1))
        credits = np.zeros((len(candidates), len(alphas), len(y)), self.Z.dtype)
        kept = []
        path = logistic_path(
            self.Z, y, self.problem.n_classes, tiled, restrictions, alphas, spectrum
        )
        for strength, coefs in enumerate(path):
            coefs = coefs.reshape(len(candidates), len(self.folds), *coefs.shape[1:])
            kept.append(coefs.astype(self.Z.dtype))
            for index, fold in enumerate(self.folds):
                rows = self.Z[fold.held]
                for at, coef in enumerate(coefs[:, index]):
                    scores = logits(rows, coef)
                    earned = earn(index, coef, scores) if earn else credit(scores, y[fold.held])
                    credits[at, strength, fold.held] = earned
        return credits, np.stack(kept, axis=1)

    def finish(
        self, choice: Choice, weight: np.ndarray, restriction: Restriction | None = None
    ) -> tuple[LinearHead, np.ndarray]:
        """The head fitted on all training rows, and held-out scores for the problem's rows."""
        problem = self.problem
        Z, start = self.scaled(problem.X), choice.coefs.mean(axis=0)
        if not np.bincount(problem.y, weight, problem.n_classes).all():
            start = np.zeros_like(start)
        coef = fit_logistic(
            Z, problem.y, problem.n_classes, weight, choice.alpha, restriction, start
        )
        factor = 1.0
        if choice.alpha_was_chosen:
            judge = choice.judge
            factor = calibrating_factor(
                choice.held_out, self.sample.y, judge.shares, judge.units.max() + 1
            )
        return self.scaler.head(factor * coef, problem.n_classes), self.spread(
            factor * choice.held_out
        )

    def spread(self, sampled: np.ndarray) -> np.ndarray:
        """Held-out values of the sampled rows, placed among all rows with NaN for the rest."""
        values = np.full((len(self.problem), sampled.shape[1]), np.nan, np.float32)
        values[self.rows[self.held]] = sampled[self.held]
        return values
