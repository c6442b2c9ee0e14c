"""The plain model, and the same head with classes and groups balanced."""

import numpy as np

from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights, group_warnings, plain_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Choice, Tuner, Weigh


def fit_plain(problem: Problem, options: Options) -> Fit:
    """The ordinary model: unweighted, and tuned by ordinary validation."""
    if options.selection != "oracle":
        problem = problem.without_attributes()
    tuner = Tuner(problem, options.scale)
    choice = choose_alpha(tuner, plain_weights, options, "in-domain")
    weight = plain_weights(problem, problem.trains)
    head, held_out = tuner.finish(choice, weight)
    return Fit(head, "plain", settings={"alpha": choice.alpha}, held_out=held_out)


def fit_balanced(problem: Problem, options: Options) -> Fit:
    """Classes count equally, and so do the attribute's values within each class."""
    tuner = Tuner(problem, options.scale)
    return finish_balanced(tuner, choose_alpha(tuner, balanced_weights, options, "groups"))


def choose_alpha(tuner: Tuner, weigh: Weigh, options: Options, rule: str) -> Choice:
    chosen = rule if options.selection in (None, "shift") else str(options.selection)
    return tuner.choose(weigh, options.alphas(), Judge(tuner.sample, chosen, tuner.held))


def finish_balanced(tuner: Tuner, choice: Choice, *notes: str) -> Fit:
    problem = tuner.problem
    weight = balanced_weights(problem, problem.trains)
    head, held_out = tuner.finish(choice, weight)
    return Fit(
        head,
        "balanced",
        balanced=True,
        settings={"alpha": choice.alpha},
        notes=(balancing_note(problem), *notes),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
        row_weights=weight,
    )


def balancing_note(problem: Problem) -> str:
    known = np.flatnonzero((problem.attributes[problem.trains] >= 0).any(axis=0))
    if not len(known):
        return "Every class counts equally in training."
    names = " and of ".join(problem.attribute_name(index) for index in known.tolist())
    return f"Every class counts equally in training, and within a class every value of {names}."
