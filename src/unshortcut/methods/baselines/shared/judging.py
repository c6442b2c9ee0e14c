"""Which rule and which groups choose a baseline's settings."""

from dataclasses import replace

import numpy as np

from unshortcut.methods.options import Options
from unshortcut.problem import Problem
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner
from unshortcut.units import UNKNOWN

_FEWEST_MISTAKES = 10


def rule_for(options: Options, usual: str) -> str:
    """The rule that was asked for. Without pairs there is no shift, so that one falls back."""
    return usual if options.selection in (None, "shift") else str(options.selection)


def make_judge(tuner: Tuner, options: Options, usual: str) -> Judge:
    return Judge(tuner.sample, rule_for(options, usual), tuner.held)


def mistakes_as_attribute(problem: Problem, mistakes: np.ndarray) -> np.ndarray:
    """Whether a first model got each row wrong, in the classes where it often did."""
    counts = np.bincount(problem.y, problem.weight * (mistakes & problem.trains))
    return (mistakes & (counts >= _FEWEST_MISTAKES)[problem.y]).astype(int)[:, None]


def untold_judge(
    tuner: Tuner, given: Problem, options: Options, usual: str, inferred: np.ndarray | None = None
) -> Judge:
    """For a method that trains on no attribute: the validation rows' groups if they have any,
    and else the groups that it inferred."""
    sample, attributes, rule = tuner.sample, given.attributes[tuner.rows], rule_for(options, usual)
    labelled = tuner.held & ~sample.trains & (attributes != UNKNOWN).any(axis=1)
    if np.isin(sample.y[tuner.held], sample.y[labelled]).all():
        return Judge(replace(sample, attributes=attributes), rule, labelled)
    known = attributes[:, :0] if inferred is None or rule == "oracle" else inferred[tuner.rows]
    return Judge(replace(sample, attributes=known), rule, tuner.held)
