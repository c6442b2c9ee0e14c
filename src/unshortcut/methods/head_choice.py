"""Whether a table gets trees or a linear head: trees must clearly win on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.core.estimate import Estimate
from unshortcut.core.problem import Problem
from unshortcut.heads.boosting import TreeLearner, load_lightgbm, rounds_of, row_losses
from unshortcut.heads.cross_fit import CrossFit, sample_rows
from unshortcut.heads.learner import Learner, ScaledRows
from unshortcut.heads.search import GridSearch
from unshortcut.methods.base import FitResult
from unshortcut.methods.defaults import TreesOrLinear
from unshortcut.methods.grit.shift import PairFolds
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import progress


@dataclass(frozen=True)
class HeadChoice:
    head: str  # a name in LEARNERS
    reason: str
    is_news: bool = True  # whether the summary says so; the card always does
    alpha: Any = None  # if there was a contest: the winner's best, for each target

    def described(self, fit: FitResult) -> FitResult:
        """The fit, with which head it has and why."""
        settings = dict(fit.settings)
        if self.head == "trees":
            settings["rounds"] = rounds_of(settings.pop("alpha"))
        kind = "boosted trees" if self.head == "trees" else self.head
        notes = (f"The head is {kind}: {self.reason}.",) * self.is_news
        diagnostics = {**fit.diagnostics, "head": fit.head.name, "head_reason": self.reason}
        return replace(fit, settings=settings, diagnostics=diagnostics, notes=(*notes, *fit.notes))


def choose_head(problem: Problem, scale: str, most_rounds: float = np.inf) -> HeadChoice:
    n_columns = problem.X.shape[1] - sum(span.stop - span.start - 1 for span in problem.categories)
    most = TreesOrLinear.MOST_COLUMNS
    if not problem.is_table or n_columns > most:
        reason = f"trees are only tried on tables of up to {most} columns with their own scales"
        return HeadChoice("linear", reason, False)
    if problem.trains.sum() < TreesOrLinear.FEWEST_ROWS:
        reason = f"trees are only tried from {TreesOrLinear.FEWEST_ROWS:,} training rows"
        return HeadChoice("linear", reason, False)
    if problem.n_classes > TreesOrLinear.MOST_CLASSES:
        reason = f"with {problem.n_classes:,} classes trees are slow, and need --head trees"
        return HeadChoice("linear", reason)
    try:
        load_lightgbm()
    except UnshortcutError as error:  # a fit that did not ask for trees goes on without them
        return HeadChoice("linear", str(error).removesuffix("."))
    return _contest(problem, scale, most_rounds)


def _contest(problem: Problem, scale: str, most_rounds: float) -> HeadChoice:
    """Both heads as plain models on a sample, without the main directions of any pairs."""
    sample = sample_rows(problem.without_attributes(), TreesOrLinear.SAMPLED_ROWS)[1]
    search = GridSearch(replace(sample, cv=sample.cv or TreesOrLinear.FOLDS), scale)
    shares = search.sample.weight * search.held / search.sample.weight[search.held].sum()
    tree_alphas = [alpha for alpha in TreeLearner.alphas if 1 / alpha <= most_rounds]
    (linear, linear_alpha), (trees, trees_alpha) = (
        _held_out_losses(search, search.learner, search.learner.alphas, shares),
        _held_out_losses(search, TreeLearner(problem.categories), tree_alphas, shares),
    )
    # Each target counts by its own error, so that their units do not matter.
    gains = ((linear - trees) / np.maximum(shares @ linear, 1e-300)).mean(axis=1)
    gain = Estimate.of_mean(gains, search.sample.folds.clusters, shares)
    loss = "log loss" if problem.task.classes else "squared error"
    if gain.is_clearly_above():
        return HeadChoice(
            "trees",
            f"on held-out rows, their {loss} is {gain.value:.0%} below a linear head's "
            "(--head linear overrides this)",
            alpha=trees_alpha,
        )
    reason = f"on held-out rows, trees did not have a clearly lower {loss}"
    return HeadChoice("linear", reason, alpha=linear_alpha)


def _held_out_losses(
    search: GridSearch, learner: Learner, alphas: Sequence[float], shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, targets), each target at the learner's best alpha for it; and those alphas."""
    sample, restriction = search.sample, None
    if sample.pairs is not None:
        pairs = PairFolds(sample, search.folds, search.scaler)
        restriction = pairs.whole.hard(pairs.whole.widest_gap())
    restrictions = [restriction] * len(search.folds)
    weights = np.array([sample.weight * fold.train for fold in search.folds])
    rows = ScaledRows(search.Z, sample.y, sample.task)
    by_alpha = []
    with progress(
        "Trying a linear head" if learner.is_linear else "Trying trees", len(alphas)
    ) as advance:
        for (models,) in learner.path(rows, weights, [restrictions], alphas):
            by_alpha.append(
                CrossFit(search.folds, models).held_out(
                    lambda model, fold: row_losses(
                        model.scores(rows.Z[fold.held]), rows.y[fold.held]
                    )
                )
            )
            advance(1)
    losses = np.array(by_alpha)
    best = (shares @ losses).argmin(axis=0)
    return losses[best, :, np.arange(len(best))].T, np.array(alphas)[best]
