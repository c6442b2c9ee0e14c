"""A grid search over restrictions and regularisation strengths, and then the final fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.heads import LEARNERS, Head
from unshortcut.heads.learner import Candidates, Learner, ScaledModel, ScaledRows
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.problem import Problem
from unshortcut.selection.folds import CrossFit, Fold, make_folds, sample_rows
from unshortcut.selection.scorer import Scorer, calibrating_factor, correctness

Weighting = Callable[[Problem, np.ndarray], np.ndarray]  # from a mask of training rows to weights
# From a fold's model, the fold and the model's scores there, to a row score for each held row.
RowScorer = Callable[[ScaledModel, Fold, np.ndarray], np.ndarray]

SELECTION_ROWS = 20_000
_SELECTION_CELLS = 2e7
_FLOAT64_CELLS = {"selection": 1e5, "final": 1e7}
# Above this many multiplications a step, candidates meet at one alpha, and the winner goes on.
_FULL_GRID_WORK = 2.5e9
_TYPICAL_ALPHA = 1e-3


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


class GridSearch:
    """What all candidates for one problem share: a sample of its rows, scaled, and their folds."""

    def __init__(self, problem: Problem, scale: str, head: str | Learner = "linear") -> None:
        self.problem = problem
        self.learner = LEARNERS[head][problem.task.name] if isinstance(head, str) else head
        self.scaler = self.learner.scaler(problem.X, problem.weight * problem.trains, scale)
        most = int(np.clip(_SELECTION_CELLS / problem.X.shape[1], 5000, SELECTION_ROWS))
        self.rows, self.sample = sample_rows(problem, most)
        self.Z = self.scaled(self.sample.X, "selection")
        self.folds = make_folds(self.sample)
        self.held = np.any([fold.held for fold in self.folds], axis=0)

    def scaled(self, X: np.ndarray, purpose: str = "final") -> np.ndarray:
        return self.scaler.transform(X, float if X.size <= _FLOAT64_CELLS[purpose] else np.float32)

    def fold_weights(self, weighting: Weighting) -> np.ndarray:
        return np.array([weighting(self.sample, fold.train) for fold in self.folds])

    def scorer(self, rule: str) -> Scorer:
        return Scorer(self.sample, rule, self.held)

    def choose(
        self,
        weighting: Weighting,
        alphas: Sequence[float],
        scorer: Scorer,
        candidates: Candidates | None = None,
        row_scorer: RowScorer | None = None,
    ) -> Choice:
        """Cross-fit a classifier for every candidate at every alpha, and let the scorer pick."""
        candidates = candidates or [[None] * len(self.folds)]
        weights = self.fold_weights(weighting)
        outputs = 1 if self.problem.n_classes == 2 else self.problem.n_classes
        work = self.Z.size * outputs * len(weights) * len(candidates)
        if len(candidates) > 1 and len(alphas) > 1 and work > _FULL_GRID_WORK:
            typical = min(alphas, key=lambda alpha: abs(np.log(alpha / _TYPICAL_ALPHA)))
            first_round, _ = self._grid(weights, candidates, [typical], row_scorer)
            best_scores = scorer.score(first_round)[:, 0]
            finalists = [int(np.argmax(best_scores))]
            row_scores, models = self._grid(weights, [candidates[finalists[0]]], alphas, row_scorer)
        else:
            finalists = list(range(len(candidates)))
            row_scores, models = self._grid(weights, candidates, alphas, row_scorer)
            best_scores = scorer.score(row_scores).max(axis=1)
        at, strength = scorer.choose(row_scores)
        winner = CrossFit(self.folds, models[strength][at])
        return Choice(
            finalists[at],
            alphas[strength],
            row_scores[at, strength].copy(),
            best_scores,
            winner,
            winner.held_out(lambda model, fold: model.scores(self.Z[fold.held])),
            scorer,
            len(alphas) > 1,
        )

    def _grid(
        self,
        weights: np.ndarray,
        candidates: Candidates,
        alphas: Sequence[float],
        row_scorer: RowScorer | None,
    ) -> tuple[np.ndarray, list[list[list[ScaledModel]]]]:
        """Row scores (candidates, alphas, rows), and models by alpha, candidate and fold."""
        rows = ScaledRows(self.Z, self.sample.y, self.sample.task)
        score_rows = row_scorer or (lambda _, fold, scores: correctness(scores, rows.y[fold.held]))

        def of_each_candidate(models: Sequence[ScaledModel], fold: Fold) -> np.ndarray:
            held = self.Z[fold.held]
            return np.transpose([score_rows(model, fold, model.scores(held)) for model in models])

        row_scores = np.zeros((len(candidates), len(alphas), len(self.Z)), self.Z.dtype)
        kept = []
        for strength, models in enumerate(self.learner.path(rows, weights, candidates, alphas)):
            by_fold = CrossFit(self.folds, list(zip(*models, strict=True)))
            row_scores[:, strength] = by_fold.held_out(of_each_candidate).T
            kept.append(models)
        return row_scores, kept

    def refit(
        self, choice: Choice, weight: np.ndarray, restriction: Restriction | None = None
    ) -> tuple[Head, np.ndarray]:
        """The head fitted on all training rows, and held-out scores for the problem's rows."""
        problem, scorer = self.problem, choice.scorer
        rows = ScaledRows(self.scaled(problem.X), problem.y, problem.task)
        model = self.learner.fit(rows, weight, choice.alpha, restriction, choice.models.models)
        factor = 1.0
        if choice.alpha_was_chosen:
            n_units = scorer.units.max() + 1
            factor = calibrating_factor(choice.held_out, self.sample.y, scorer.shares, n_units)
        return model.head(self.scaler, factor), self.to_all_rows(factor * choice.held_out)

    def to_all_rows(self, sampled: np.ndarray) -> np.ndarray:
        """Held-out values of the sampled rows, placed among all rows with NaN for the rest."""
        values = np.full((len(self.problem), sampled.shape[1]), np.nan, np.float32)
        values[self.rows[self.held]] = sampled[self.held]
        return values
