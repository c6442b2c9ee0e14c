"""FSR's weights as its paper gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._hashing import content_salts, hash_rows, mix
from unshortcut.methods.base import Method
from unshortcut.methods.fsr.method import weight_histogram
from unshortcut.methods.settings import LearnerSettings, number
from unshortcut.methods.weighted import choose_alpha
from unshortcut.problem import FitResult, Problem
from unshortcut.selection.search import GridSearch


@dataclass(frozen=True, kw_only=True)
class PaperSettings(LearnerSettings):
    n_models: int | None = number(whole=True)  # subset models, in place of the closed form
    ray: str | None = None


def fit_paper_fsr(given: Problem, settings: PaperSettings) -> FitResult:
    """The weighting as its paper prints it: decay the tenth of the rows that the search finds."""
    problem = given if settings.selection == "oracle" else given.without_attributes()
    train = np.flatnonzero(problem.trains)
    X = problem.X if problem.view is None else problem.view
    decay = np.ones(len(problem))
    decay[train] = paper_weights(
        X if len(train) == len(X) else X[train],
        problem.y[train],
        problem.n_classes,
        weight=problem.weight[train],
        n_models=settings.n_models,
        seed=problem.seed,
        ray=settings.ray,
    )
    search = GridSearch(problem, settings.scale, settings.head)
    choice = choose_alpha(
        search,
        lambda sample, rows: sample.weight * rows * decay[search.rows],
        settings,
        "in-domain",
    )
    weight = problem.weight * problem.trains * decay
    head, held_out = search.refit(choice, weight)
    note = (
        f"FSR as its paper prints it weights down {(decay < 1).sum():,} rows. They tend to be the "
        "rows that contradict a shortcut, so expect no gain; the default weighting reverses this."
    )
    return FitResult(
        head,
        "fsr-paper",
        settings={"alpha": choice.alpha, "n_models": settings.n_models},
        diagnostics={"weights": weight_histogram(weight[train])},
        notes=(note,),
        held_out=held_out,
        row_weights=weight,
    )


def paper_weights(
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    *,
    weight: np.ndarray | None = None,
    n_models: int | None = None,
    estimator: Any = None,
    share: float = 0.1,
    seed: int = 0,
    ray: str | None = None,
) -> np.ndarray:
    """A factor in (0, 1] for each row, falling linearly over the top `share` by search score.

    For the linear head, copies of a row count as one heavier row, so that integer weights equal
    repeats. Another estimator may take no weights, and gets the rows as they are.
    """
    from unshortcut.datamodels.estimator import Datamodels  # slow to import

    weight = np.ones(len(y)) if weight is None else weight
    keys = hash_rows(X, content_salts(X, weight))
    used = np.flatnonzero(weight)
    labelled = keys[used] * np.uint64(n_classes | 1) + y[used].astype(np.uint64)
    identity = labelled if estimator is None else used
    _, first, copy_of = np.unique(identity, return_index=True, return_inverse=True)
    rows, factors = used[first], np.ones(len(y))
    if len(np.unique(y[rows])) < 2:
        return factors
    datamodels = Datamodels(estimator=estimator, n_models=n_models, ray=ray, random_state=seed)
    scores = datamodels.fit(X[rows], y[rows], np.bincount(copy_of, weight[used])).search_scores()
    count = min(round(share * len(rows)), int((scores > 0).sum()))
    decay = np.ones(len(rows))
    # Equal scores are common, and are ranked by lot.
    decay[np.lexsort((mix(keys[rows], seed), -scores))[:count]] = np.arange(1, count + 1) / (
        count + 1
    )
    factors[used] = decay[copy_of]
    return factors


PAPER_FSR = Method(
    "fsr-paper",
    {"classification": fit_paper_fsr},
    settings=PaperSettings,
    may_use=("weak view",),
    compared_with=("weak view",),
)
