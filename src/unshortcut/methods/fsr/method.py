"""FSR with a linear head: weaken the strongest feature by weighting rows, then fit."""

from dataclasses import replace

import numpy as np

from unshortcut._errors import listing
from unshortcut.methods.fsr.weights import (
    FEWEST_CONTRADICTING,
    contradiction_weights,
    strongest_feature_margins,
)
from unshortcut.methods.grit.method import GritSearch, choice_note
from unshortcut.methods.options import Options
from unshortcut.methods.weighted import choose_alpha, finish_balanced
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner
from unshortcut.units import UNKNOWN

_MOST_LOST_BY_AGREEING = 0.04
ASSUMPTION = (
    "FSR assumes that the strongest feature is a shortcut. If it is the real signal, weakening it "
    "only costs accuracy."
)


def fit_fsr(given: Problem, options: Options) -> Fit:
    """Attributes are never trained on; on validation rows, they choose settings."""
    problem, notes, settings = given.without_attributes(), [], {}
    search = GritSearch(problem, options) if problem.pairs is not None else None
    restriction, candidates = None, None
    if search:
        # What is strongest once the pairs' directions are gone; a weak view would still hold them.
        problem, restriction = replace(problem, view=None), search.restriction
        candidates, settings = [search.by_fold(search.setting)], search.setting.as_json()
        notes.append(choice_note(search.setting, search.pairs.n_pairs, search.rule, True))
    tuner = search.tuner if search else Tuner(problem, options.scale)
    margins = strongest_feature_margins(problem, options.scale, restriction)
    sampled = margins[tuner.rows]

    def weigh(sample: Problem, rows: np.ndarray) -> np.ndarray:
        return contradiction_weights(sample.y, sampled, sample.n_classes, sample.weight * rows)

    judge, has_groups = _judge(tuner, given, sampled, options)
    choice = tuner.choose(weigh, options.alphas(), judge, candidates)
    if has_groups and not search:
        rival = tuner.choose(balanced_weights, options.alphas(), judge)
        ours, theirs = judge.score(choice.credits), judge.score(rival.credits)
        figures = f"({ours:.1%} against {theirs:.1%} for balanced classes alone)"
        if ours < theirs:
            note = f"FSR's weights are not used: they lost on the validation groups {figures}."
            return finish_balanced(tuner, rival, note)
        notes.append(f"The validation rows' groups favour FSR's weights {figures}.")

    if given.attributes.size and not has_groups:
        notes.append("FSR does not train on the attribute; without --method, fit would use it.")

    weight = contradiction_weights(
        problem.y, margins, problem.n_classes, problem.weight * problem.trains
    )
    head, held_out = tuner.finish(choice, weight, restriction)
    counts, note, warnings = describe_contradictions(problem, margins)
    return Fit(
        head,
        "fsr",
        balanced=True,
        settings={**settings, "alpha": choice.alpha, "weak_view": problem.view is not None},
        diagnostics={"contradicting": counts, "weights": weight_histogram(weight[problem.trains])},
        notes=(note, *notes, ASSUMPTION),
        warnings=warnings,
        held_out=held_out,
        row_weights=weight,
        margins=margins,
    )


def fit_paper_fsr(given: Problem, options: Options) -> Fit:
    """The weighting as its paper prints it: decay the tenth of the rows that the search finds."""
    from unshortcut.methods.fsr.paper import paper_weights

    problem = given if options.selection == "oracle" else given.without_attributes()
    train = np.flatnonzero(problem.trains)
    X = problem.X if problem.view is None else problem.view
    decay = np.ones(len(problem))
    decay[train] = paper_weights(
        X if len(train) == len(X) else X[train],
        problem.y[train],
        problem.n_classes,
        weight=problem.weight[train],
        n_models=options.n_models,
        seed=problem.seed,
        ray=options.ray,
    )
    tuner = Tuner(problem, options.scale)
    choice = choose_alpha(
        tuner, lambda sample, rows: sample.weight * rows * decay[tuner.rows], options, "in-domain"
    )
    weight = problem.weight * problem.trains * decay
    head, held_out = tuner.finish(choice, weight)
    note = (
        f"FSR as its paper prints it weights down {(decay < 1).sum():,} rows. They tend to be the "
        "rows that contradict a shortcut, so expect no gain; the default weighting reverses this."
    )
    return Fit(
        head,
        "fsr-paper",
        settings={"alpha": choice.alpha, "n_models": options.n_models},
        diagnostics={"weights": weight_histogram(weight[train])},
        notes=(note,),
        held_out=held_out,
        row_weights=weight,
    )


class _InferredJudge(Judge):
    """The groups rule for groups that were inferred, and so also hold rows that are merely hard.

    Those rows favour a weak penalty, so a stronger one may fall two standard errors short. But a
    strong penalty is also where weakening a real signal does most harm, and that shows in the
    agreeing rows: they may not lose more than a few points to it.
    """

    def __init__(self, problem: Problem, held: np.ndarray, contradicts: np.ndarray) -> None:
        super().__init__(problem, "groups", held)
        agreeing = self.shares * ~contradicts
        self.agreeing = agreeing / (agreeing.sum() or 1)

    def choose(self, credits: np.ndarray) -> tuple[int, int]:
        (credits,) = credits
        scores, agreeing = self.score(credits), credits @ self.agreeing
        best = int(np.argmax(scores.round(9)))
        near = scores >= scores[best] - 2 * self.error(credits[best]) - 1e-4
        safe = near & (agreeing >= agreeing.max() - _MOST_LOST_BY_AGREEING)
        return 0, int(np.argmax(safe)) if safe.any() else best


def _judge(
    tuner: Tuner, given: Problem, margins: np.ndarray, options: Options
) -> tuple[Judge, bool]:
    """By the validation rows' real groups if they have any, and else by the inferred ones."""
    sample, attributes = tuner.sample, given.attributes[tuner.rows]
    rule = "groups" if options.selection in (None, "shift") else str(options.selection)
    labelled = tuner.held & ~sample.trains & (attributes != UNKNOWN).any(axis=1)
    if len(np.unique(sample.y[labelled])) == len(np.unique(sample.y)):
        return Judge(replace(sample, attributes=attributes), rule, labelled), True
    if rule != "groups":
        return Judge(sample.without_attributes(), rule, tuner.held), False
    counts = np.bincount(sample.y, sample.weight * (margins < 0), sample.n_classes)
    contradicts = (margins < 0) & (counts >= FEWEST_CONTRADICTING)[sample.y]
    weight = contradiction_weights(sample.y, margins, sample.n_classes, sample.weight)
    inferred = replace(sample, attributes=contradicts[:, None] * 1, weight=weight)
    return _InferredJudge(inferred, tuner.held, contradicts), False


def describe_contradictions(
    problem: Problem, margins: np.ndarray
) -> tuple[dict[str, int], str, tuple[str, ...]]:
    """The count for each class, a sentence on them, and a warning if some have too few."""
    against = problem.weight * (problem.trains & (margins < 0))
    counts = {
        problem.class_name(label): round(count)
        for label, count in enumerate(np.bincount(problem.y, against, problem.n_classes))
    }
    where = "" if problem.view is None else " of the weak view"
    note = (
        f"FSR weights up the rows that contradict the strongest feature{where}; by class, "
        f"{listing(f'{name}: {count:,}' for name, count in counts.items())}."
    )
    few = [name for name, count in counts.items() if count < FEWEST_CONTRADICTING]
    warning = (
        f"Under {FEWEST_CONTRADICTING} rows contradict the strongest feature in class "
        f"{listing(few)}, so FSR leaves those rows unweighted. If a shortcut is that consistent, "
        "only pairs can remove it."
    )
    return counts, note, (warning,) if few else ()


def weight_histogram(weight: np.ndarray) -> dict[str, list[float]]:
    """Rows counted by their weight relative to the mean, in steps of √2."""
    steps = np.round(2 * np.log2(np.maximum(weight / weight.mean(), 1 / 64)))
    values, counts = np.unique(steps, return_counts=True)
    return {"weight": (2 ** (values / 2)).tolist(), "rows": counts.tolist()}
