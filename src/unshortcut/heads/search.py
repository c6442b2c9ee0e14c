"""A grid search over restrictions and regularisation strengths, and then the final fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.core.problem import Problem
from unshortcut.heads.base import Head
from unshortcut.heads.cross_fit import CrossFit, Fold, make_folds, sample_rows
from unshortcut.heads.learner import Candidates, Learner, Restriction, ScaledModel, ScaledRows
from unshortcut.heads.registry import find_learner
from unshortcut.heads.scaling import in_span
from unshortcut.heads.scoring import BrierScorer, Scorer, calibrating_factor
from unshortcut.utils.threads import one_blas_thread

Weighting = Callable[[Problem, np.ndarray], np.ndarray]  # from a mask of training rows to weights
# Row scores (candidates, alphas, rows), and models by alpha, candidate and fold.
Grid = tuple[np.ndarray, list[list[list[ScaledModel]]]]
SELECTION_ROWS = 20_000
_SELECTION_CELLS = 2e7
_FLOAT64_CELLS = {"selection": 1e5, "final": 1e7}
# Above this many multiplications a step, compare candidates at one alpha, then tune the winner's.
_FULL_GRID_WORK = 2.5e9
_STILL_RISING = 1e-3


# From a fold's model, the fold and the model's scores there, to a row score for each held row.
RowScorer = Callable[[ScaledModel, Fold, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Choice:
    """The settings that won a search, and how they did on the sampled rows."""

    candidate: int
    alpha: float
    row_scores: np.ndarray
    best_scores: np.ndarray  # each candidate's best score
    models: CrossFit[ScaledModel]
    held_out: np.ndarray  # (sampled rows, classes)
    scorer: Scorer
    alpha_was_chosen: bool
    offsets: np.ndarray | None = None  # that its models trained with, for all the problem's rows


class GridSearch:
    """What all candidates for one problem share: a sample of its rows, scaled, and their folds.

    For a linear learner, a wide table is rotated into the span of its rows, so `Z` may have fewer
    columns than the problem. `keep_columns` is for a model that a rotation changes, like a lasso.
    """

    @one_blas_thread()
    def __init__(
        self,
        problem: Problem,
        scale: str,
        head: str | Learner = "linear",
        *,
        keep_columns: bool = False,
    ) -> None:
        self.problem = problem
        self.learner = find_learner(head, problem.task.name) if isinstance(head, str) else head
        self.scaler = self.learner.scaler(problem.X, problem.weight * problem.trains, scale)
        if self.learner.is_linear and not keep_columns:
            self.scaler = in_span(self.scaler, problem.X, problem.pair_sides)
        most = int(np.clip(_SELECTION_CELLS / problem.X.shape[1], 5000, SELECTION_ROWS))
        self.rows, self.sample = sample_rows(problem, most)
        self.Z = self.scaled(self.sample.X, "selection")
        self.folds = make_folds(self.sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)

    def scaled(self, X: np.ndarray, purpose: str = "final") -> np.ndarray:
        is_small = len(X) * self.scaler.width <= _FLOAT64_CELLS[purpose]
        return self.scaler.transform(X, float if is_small else np.float32)

    def fold_weights(self, weighting: Weighting) -> np.ndarray:
        return np.array([weighting(self.sample, fold.train) for fold in self.folds])

    def scorer(self, rule: str) -> Scorer:
        return Scorer(self.sample, rule, self.held)

    def smooth_scorer(self, rule: str) -> Scorer:
        """As `scorer`, but the `groups` rule uses the Brier score in place of accuracy."""
        if rule != "groups":
            return self.scorer(rule)
        # Only a linear head gains from a stronger penalty than the best; others just underfit.
        return BrierScorer(self.sample, self.held, allowance=float(self.learner.is_linear))

    @one_blas_thread()
    def choose(
        self,
        weighting: Weighting,
        alphas: Sequence[float],
        scorer: Scorer,
        candidates: Candidates | None = None,
        row_scorer: RowScorer | None = None,
        *,
        offsets: np.ndarray | None = None,
        spare_alphas: Sequence[float] = (),
    ) -> Choice:
        """Cross-fit a classifier for every candidate at every alpha, and let the scorer pick.

        `spare_alphas` follow the others, and are tried only while the score still rises.
        """
        candidates = candidates or [[None] * len(self.folds)]
        weights = self.fold_weights(weighting)
        sampled_offsets = None if offsets is None else offsets[self.rows]
        rows = ScaledRows(self.Z, self.sample.y, self.sample.task, sampled_offsets)

        def grid(some: Candidates, alphas: Sequence[float], spare: Sequence[float] = ()) -> Grid:
            path = self.learner.path(rows, weights, some, [*alphas, *spare])
            return self._score_path(path, len(alphas), scorer, row_scorer)

        if len(candidates) > 1 and len(alphas) > 1 and self._is_costly(len(candidates)):
            typical = min(alphas, key=lambda alpha: abs(np.log(alpha / self.learner.typical_alpha)))
            best_scores = scorer.score(grid(candidates, [typical])[0])[:, 0]
            finalists = [int(np.argmax(best_scores))]
            row_scores, models = grid([candidates[finalists[0]]], alphas, spare_alphas)
        else:
            finalists = list(range(len(candidates)))
            row_scores, models = grid(candidates, alphas, spare_alphas)
            best_scores = scorer.score(row_scores).max(axis=1)
        at, strength = scorer.choose(row_scores)
        if scorer.rule == "shift" and (tied := scorer.near_best(row_scores[at]))[-1]:
            # Even the weakest penalty holds up under shift, so break the tie by log loss.
            strength = min(
                np.flatnonzero(tied).tolist(),
                key=lambda tie: self._log_loss(models[tie][at], scorer),
            )
        winner = CrossFit(self.folds, models[strength][at])
        return Choice(
            finalists[at],
            [*alphas, *spare_alphas][strength],
            row_scores[at, strength].copy(),
            best_scores,
            winner,
            self._held_out(winner.models),
            scorer,
            len(alphas) > 1,
            offsets,
        )

    def _held_out(self, by_fold: Sequence[ScaledModel]) -> np.ndarray:
        return CrossFit(self.folds, by_fold).held_out(lambda m, fold: m.scores(self.Z[fold.held]))

    def _log_loss(self, by_fold: Sequence[ScaledModel], scorer: Scorer) -> float:
        y = self.sample.y
        logs = scorer.log_probabilities(self._held_out(by_fold), y)
        return -float(scorer.score(logs[np.arange(len(y)), y]))

    def _is_costly(self, n_candidates: int) -> bool:
        outputs = 1 if self.problem.n_classes == 2 else self.problem.n_classes
        work = self.Z.size * outputs * len(self.folds) * n_candidates
        return work > _FULL_GRID_WORK or not self.learner.is_linear

    def _score_path(
        self,
        path: Iterator[list[list[ScaledModel]]],
        n_required: int,
        scorer: Scorer,
        row_scorer: RowScorer | None,
    ) -> Grid:
        held = [self.Z[fold.held] for fold in self.folds]

        def score_rows(by_fold: Sequence[ScaledModel]) -> np.ndarray:
            models = CrossFit(self.folds, by_fold)
            if row_scorer:
                return models.held_out(lambda m, f: row_scorer(m, f, m.scores(held[f.index])))
            scores = models.held_out(lambda model, fold: model.scores(held[fold.index]))
            return scorer.row_scores(scores, self.sample.y)

        row_scores, kept, best = [], [], [-np.inf]
        for models in path:
            row_scores.append(np.array([score_rows(by_fold) for by_fold in models], self.Z.dtype))
            kept.append(models)
            best.append(scorer.score(row_scores[-1]).max())
            if len(kept) >= n_required and best[-1] < max(best[:-1]) + _STILL_RISING:
                break
        return np.stack(row_scores, axis=1), kept

    @one_blas_thread()
    def refit(
        self, choice: Choice, weight: np.ndarray, restriction: Restriction | None = None
    ) -> tuple[Head, np.ndarray]:
        """The head fitted on all training rows, and held-out scores for the problem's rows."""
        problem, scorer = self.problem, choice.scorer
        rows = ScaledRows(self.scaled(problem.X), problem.y, problem.task, choice.offsets)
        model = self.learner.fit(rows, weight, choice.alpha, restriction, choice.models.models)
        factor = 1.0
        if choice.alpha_was_chosen:
            y = self.sample.y
            factor = calibrating_factor(choice.held_out, y, scorer.shares, scorer.n_units)
        return model.head(self.scaler, factor), self.to_all_rows(factor * choice.held_out)

    def to_all_rows(self, sampled: np.ndarray) -> np.ndarray:
        """Held-out values of the sampled rows, placed among all rows with NaN for the rest."""
        values = np.full((len(self.problem), sampled.shape[1]), np.nan, np.float32)
        values[self.rows[self.held]] = sampled[self.held]
        return values
