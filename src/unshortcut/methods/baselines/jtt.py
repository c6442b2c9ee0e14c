"""Just Train Twice (Liu et al., 2021): train again, with a first model's mistakes weighted up."""

from functools import partial

import numpy as np

from unshortcut.heads.linear.logistic import logits
from unshortcut.methods.baselines.shared.judging import mistakes_as_attribute, untold_judge
from unshortcut.methods.baselines.shared.learner import LINEAR_ALPHAS
from unshortcut.methods.baselines.shared.reweighting import first_model, fit_reweighted
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import balanced_weights, equalise
from unshortcut.selection.tuning import Tuner

UPWEIGHTS = (2, 6, 20, 50)
_FIRST_ALPHA = 0.01  # stands in for stopping the first model early


def early_mistakes(tuner: Tuner, problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Where a first model, trained on the masked rows with the classes balanced, is wrong."""
    Z = tuner.scaled(problem.X, "selection")
    coef = first_model(problem, Z, balanced_weights(problem, rows), _FIRST_ALPHA)
    return logits(Z, coef).argmax(axis=1) != problem.y


def fit_jtt(given: Problem, options: Options) -> Fit:
    problem = given.without_attributes()
    tuner = Tuner(problem, options.scale)
    found: dict[bytes, np.ndarray] = {}

    def mistakes(part: Problem, rows: np.ndarray) -> np.ndarray:
        if (key := rows.tobytes()) not in found:
            found[key] = early_mistakes(tuner, part, rows)
        return found[key]

    def weigh(upweight: float, part: Problem, rows: np.ndarray) -> np.ndarray:
        weight = part.weight * rows * np.where(mistakes(part, rows), upweight, 1)
        return equalise(part.y, None, weight) if options.balance else weight

    inferred = mistakes_as_attribute(problem, mistakes(problem, problem.trains))
    return fit_reweighted(
        "jtt",
        "JTT weights up the rows that a strongly regularised first model gets wrong.",
        tuner,
        untold_judge(tuner, given, options, "groups", inferred),
        options.alphas(LINEAR_ALPHAS),
        [({"upweight": upweight}, partial(weigh, upweight)) for upweight in UPWEIGHTS],
        balanced=options.balance,
    )
