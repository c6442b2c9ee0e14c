"""FSR (Feature Strength Regularization): weight up rows that contradict the strongest feature."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import balanced_weights
from unshortcut.core.problem import Problem
from unshortcut.heads.scoring import Scorer, margins, near_chance
from unshortcut.heads.search import GridSearch
from unshortcut.methods.balancing import balanced_model, choose_alpha, finish_balanced, fit_balanced
from unshortcut.methods.base import FINETUNED_FSR, FitResult, Method
from unshortcut.methods.contradiction import (
    contradicting_rows,
    contradiction_weights,
    strongest_feature_margins,
    strongest_feature_scores,
)
from unshortcut.methods.defaults import Fsr
from unshortcut.methods.grit.diagnostics import choice_note
from unshortcut.methods.grit.matched import fit_attribute
from unshortcut.methods.grit.method import GritSearch, finish_grit
from unshortcut.methods.grit.subspace import AutoSettings, GritSettings
from unshortcut.methods.settings import LearnerSettings, equal_groups, number
from unshortcut.utils.errors import listing
from unshortcut.utils.hashing import content_salts, hash_rows, mix

ASSUMPTION = (
    "FSR assumes that the strongest feature is a shortcut. If it is the real signal, weakening it "
    "only costs accuracy."
)
_UNUSED_ATTRIBUTE = "FSR does not train on the attribute; without --method, fit would use it."
_FALLBACK = "FSR's weights are not used, and this is the balanced model"
_ADVICE = "If you know of a shortcut, name it with --attribute, --ignore or --pairs."


def fit_fsr(given: Problem, settings: GritSettings) -> FitResult:
    """Attributes are never trained on; on validation rows, they choose settings."""
    if given.surroundings is not None and given.pairs is None:
        return _balance_surroundings(given, settings)
    problem, notes, chosen = given.without_attributes(), [], {}
    grit = GritSearch(problem, settings) if problem.pairs is not None else None
    restriction, candidates = None, None
    if grit:
        # What is strongest once the pairs' directions are gone; a weak view would still hold them.
        problem, restriction = replace(problem, view=None, surroundings=None), grit.restriction
        candidates, chosen = [grit.pairs.restrictions(grit.removal)], grit.removal.as_json()
        notes.append(choice_note(grit.removal, grit.pairs.n_pairs, grit.rule, True))
    search = grit.search if grit else GridSearch(problem, settings.scale, settings.head)
    margins = strongest_feature_margins(problem, settings.scale, restriction)
    sampled = margins[search.rows]

    def weighting(sample: Problem, rows: np.ndarray) -> np.ndarray:
        return contradiction_weights(sample.y, sampled, sample.n_classes, sample.weight * rows)

    scorer, has_groups = _scorer(search, given, sampled, settings)
    alphas = settings.alphas(search.learner.alphas)
    choice = search.choose(weighting, alphas, scorer, candidates)
    if has_groups and not grit:
        rival = search.choose(balanced_weights, alphas, scorer)
        ours, theirs = scorer.score(choice.row_scores), scorer.score(rival.row_scores)
        notes.append(_validation_note(ours, theirs))
        if ours < theirs:
            return finish_balanced(search, rival, equal_groups(problem), notes[-1])

    if given.attributes.size and not has_groups:
        notes.append(_UNUSED_ATTRIBUTE)

    weight = contradiction_weights(
        problem.y, margins, problem.n_classes, problem.weight * problem.trains
    )
    head, held_out = search.refit(choice, weight, restriction)
    counts, note, warnings = describe_contradictions(problem, margins)
    fit = FitResult(
        head,
        "fsr",
        balanced=True,
        settings={**chosen, "alpha": choice.alpha, "weak_view": problem.view is not None},
        diagnostics={"contradicting": counts, "weights": weight_histogram(weight[problem.trains])},
        notes=(note, *notes, ASSUMPTION),
        warnings=warnings,
        held_out=held_out,
        row_weights=weight,
        margins=margins,
    )
    if has_groups and not grit:  # real groups have already favoured the weights
        return fit
    return _unless_harmful(
        problem, fit, finish_grit(grit) if grit else balanced_model(search, settings)
    )


def _balance_surroundings(given: Problem, settings: GritSettings) -> FitResult:
    """What the surroundings take each image for is an attribute, and is balanced like any other.

    They cannot hold the subject, so this needs no guard against weakening the real signal.
    """
    scores = strongest_feature_scores(given, settings.scale)
    problem = replace(
        given,
        attributes=scores.argmax(axis=1)[:, None],
        attribute_names=["the class that the surroundings suggest"],
        value_names=[[given.class_name(label) for label in range(given.n_classes)]],
    )
    margin = margins(scores, given.y)
    counts, note, too_few = describe_contradictions(given, margin)
    if max(counts.values()) < Fsr.FEWEST_CONTRADICTING:
        return replace(fit_balanced(given.without_hint(), settings), warnings=too_few)
    fit = fit_attribute(problem, AutoSettings(**vars(settings)))
    weights = weight_histogram(np.asarray(fit.row_weights)[given.trains])
    notes = [note, *[_UNUSED_ATTRIBUTE] * given.has_attribute]
    if (judges := _grouped_validation_rows(given, ~np.isnan(np.asarray(fit.held_out)[:, 0]))).any():
        rival = fit_balanced(given.without_hint(), settings)
        scorer = Scorer(given, "groups", judges & ~np.isnan(np.asarray(rival.held_out)[:, 0]))
        ours, theirs = (
            scorer.score(np.asarray(f.held_out).argmax(axis=1) == given.y) for f in (fit, rival)
        )
        notes[1:] = [_validation_note(ours, theirs)]
        if ours < theirs:
            return replace(rival, notes=(*rival.notes, notes[1]))
    return replace(
        fit,
        method="fsr",
        settings={**fit.settings, "weak_view": True},
        diagnostics={"contradicting": counts, "weights": weights},
        notes=(*notes, "FSR assumes that what surrounds the middle of an image must not matter."),
        margins=margin,
    )


def _grouped_validation_rows(problem: Problem, scored: np.ndarray) -> np.ndarray:
    """A mask of the scored ones that have an attribute, if every class has some."""
    rows = scored & ~problem.trains & (problem.attributes != UNKNOWN).any(axis=1)
    return rows & np.isin(problem.y, problem.y[rows]).all()


def _validation_note(ours: np.ndarray, theirs: np.ndarray) -> str:
    figures = f"({ours:.1%} against {theirs:.1%} for balanced classes alone)"
    if ours < theirs:
        return f"FSR's weights are not used: they lost on the validation groups {figures}."
    return f"The validation rows' groups favour FSR's weights {figures}."


def _unless_harmful(problem: Problem, fit: FitResult, rival: FitResult) -> FitResult:
    """The FSR fit or, if it does harm, `rival` (the fit without FSR) with a note on why."""
    assert fit.margins is not None and fit.held_out is not None and rival.held_out is not None
    reason = harm(problem, fit.margins, fit.held_out, rival.held_out)
    if reason is None:
        return fit
    weights = weight_histogram(np.asarray(rival.row_weights)[problem.trains])
    return replace(
        rival,
        settings={**fit.settings, **rival.settings},
        diagnostics={**rival.diagnostics, **fit.diagnostics, "weights": weights},
        notes=(reason, *rival.notes),
        warnings=(reason, *rival.warnings),
        margins=fit.margins,
    )


class _InferredGroupsScorer(Scorer):
    """The groups rule for groups that were inferred, and so also hold rows that are merely hard.

    Those rows favour a weak penalty, so a stronger one is taken unless it is clearly worse. But a
    strong penalty is also where weakening a real signal does most harm, and that shows in the
    agreeing rows: they may not lose more than a few points to it.
    """

    def __init__(self, problem: Problem, held: np.ndarray, contradicts: np.ndarray) -> None:
        super().__init__(problem, "groups", held)
        agreeing = self.shares * ~contradicts
        self.agreeing = agreeing / (agreeing.sum() or 1)

    def choose(self, row_scores: np.ndarray) -> tuple[int, int]:
        (row_scores,) = row_scores
        scores, agreeing = self.score(row_scores), row_scores @ self.agreeing
        best = int(np.argmax(scores.round(9)))
        near = scores >= self.estimate(row_scores[best]).interval()[0] - 1e-4
        safe = near & (agreeing >= agreeing.max() - Fsr.MOST_LOST_BY_AGREEING)
        return 0, int(np.argmax(safe)) if safe.any() else best


def _scorer(
    search: GridSearch, given: Problem, margins: np.ndarray, settings: GritSettings
) -> tuple[Scorer, bool]:
    """By the validation rows' real groups if they have any, and else by the inferred ones."""
    sample, rule = search.sample, settings.rule("groups")
    grouped = replace(sample, attributes=given.attributes[search.rows])
    if (judges := _grouped_validation_rows(grouped, search.held)).any():
        return Scorer(grouped, rule, judges), True
    if rule != "groups":
        return Scorer(sample.without_attributes(), rule, search.held), False
    contradicts = contradicting_rows(sample, margins)
    weight = contradiction_weights(sample.y, margins, sample.n_classes, sample.weight)
    inferred = replace(sample, attributes=contradicts[:, None] * 1, weight=weight)
    return _InferredGroupsScorer(inferred, search.held, contradicts), False


def describe_contradictions(
    problem: Problem, margins: np.ndarray
) -> tuple[dict[str, int], str, tuple[str, ...]]:
    """The count for each class, a sentence on them, and a warning if some have too few."""
    against = problem.weight * (problem.trains & (margins < 0))
    counts = {
        problem.class_name(label): round(count)
        for label, count in enumerate(np.bincount(problem.y, against, problem.n_classes))
    }
    where = " in a coarser view" * (problem.view is not None or problem.surroundings is not None)
    note = (
        f"FSR weights up the rows that contradict the strongest feature{where}; by class, "
        f"{listing(f'{name}: {count:,}' for name, count in counts.items())}."
    )
    few = [name for name, count in counts.items() if count < Fsr.FEWEST_CONTRADICTING]
    warning = (
        f"Under {Fsr.FEWEST_CONTRADICTING} rows contradict the strongest feature in class "
        f"{listing(few)}, so FSR leaves those rows unweighted. If a shortcut is that consistent, "
        "only pairs can remove it."
    )
    return counts, note, (warning,) if few else ()


def weight_histogram(weight: np.ndarray) -> dict[str, list[float]]:
    """Rows counted by their weight relative to the mean, in steps of √2."""
    steps = np.round(2 * np.log2(np.maximum(weight / weight.mean(), 1 / 64)))
    values, counts = np.unique(steps, return_counts=True)
    return {"weight": (2 ** (values / 2)).tolist(), "rows": counts.tolist()}


FSR = Method(
    "fsr",
    {"classification": fit_fsr},
    settings=GritSettings,
    may_use=("pairs", "weak view", "surroundings"),
    compared_with=("surroundings",),
    finetuning=FINETUNED_FSR,
)


def harm(
    problem: Problem, margins: np.ndarray, weakened: np.ndarray, balanced: np.ndarray
) -> str | None:
    """Why FSR should not be used, from its held-out scores and the balanced model's; or None."""
    scored = ~np.isnan(weakened[:, 0] + balanced[:, 0])
    against = contradicting_rows(problem, margins)
    if not (scored & against).any() or not (scored & ~against).any():
        return None
    few, many, every = (
        Scorer(problem.without_attributes(), "groups", scored & rows)
        for rows in (against, ~against, scored)
    )
    ours, theirs = ((problem.task.decide(s) == problem.y) * 1.0 for s in (weakened, balanced))
    gain, loss = few.score(ours - theirs), many.score(theirs - ours)
    chance, bar = 1 / problem.n_classes, near_chance(problem.n_classes)
    # Trading a perfect shortcut for a signal of accuracy r gains r and loses 1 − r.
    is_worth_it = loss <= Fsr.HARMLESS_LOSS or gain >= bar * (gain + loss)
    is_learnt = few.score(ours) - few.estimate(ours).error > chance
    if is_worth_it and is_learnt and every.score(ours) >= bar:
        return None
    return (
        f"{_FALLBACK}: little or nothing but the strongest feature predicts the label. With those "
        f"weights, held-out accuracy goes from {few.score(theirs):.0%} to {few.score(ours):.0%} on "
        f"the rows that contradict it, and from {many.score(theirs):.0%} to {many.score(ours):.0%} "
        f"on the rest. {_ADVICE}"
    )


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
