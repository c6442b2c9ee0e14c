"""Running a method by name on features, under `compare`'s protocol, with each result kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from benchmarks.measure import kept, parser
from benchmarks.sets import TEST, TRAIN, VAL, FeatureSet
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.problem import make_problem
from unshortcut.fitting.trials import EncodedSplit, fit_within_budget, permitted_problem
from unshortcut.methods.registry import METHODS


def arguments(description, seeds=3):
    flags = parser(description)
    flags.add_argument("--seeds", type=int, default=seeds)
    flags.add_argument("--redo", default="", help="labels of rows to compute again, with commas")
    return flags


def figures(rows, answers):
    """Percent right: over the test rows, and in their worst group of label and attribute."""
    test = rows.split == TEST
    right = answers == rows.y[test]
    groups = rows.y[test] * (rows.attribute.max() + 1) + rows.attribute[test]
    sizes = np.bincount(groups)
    judged = sizes >= min(SMALLEST_JUDGED_GROUP, sizes.max())
    by_group = np.bincount(groups, right)[judged] / sizes[judged]
    return {"accuracy": 100 * right.mean(), "worst": 100 * by_group.min()}


def with_validation(rows, seed):
    """A fifth of the training rows become validation rows, unless there are some."""
    if (rows.split == VAL).any():
        return rows
    drawn = np.random.default_rng(seed).random(len(rows.y)) < 0.2
    return replace(rows, split=np.where(drawn & (rows.split == TRAIN), VAL, rows.split))


@dataclass
class Case:
    """One data set with one seed. `load` is called only if some result is not on disk."""

    name: str
    seed: int
    load: Callable[[], FeatureSet]
    redo: str = ""

    @cached_property
    def rows(self) -> FeatureSet:
        return self.load()

    def kept(self, label, compute, variant=""):
        settings, redo = (variant, self.seed), label in self.redo.split(",")
        return kept(f"{self.name}: {label}", settings, compute, redo=redo)

    def split(self, *, pairs=True, attribute=True):
        rows, seen = self.rows, self.rows.split != TEST
        problem = make_problem(
            rows.X[seen],
            rows.y[seen],
            weight=None if rows.weight is None else rows.weight[seen],
            trains=rows.split[seen] == TRAIN,
            attributes=rows.attribute[seen] if attribute else None,
            pairs=rows.pairs if pairs else None,
            seed=self.seed,
        )
        return EncodedSplit(problem, rows.X[~seen])

    def run(self, name, split, *, budget=True, **settings):
        method = METHODS[name] if budget else replace(METHODS[name], budget=lambda problem: {})
        problem, told = permitted_problem(method, split, settings.get("selection"))
        fit = fit_within_budget(method, problem, **settings)
        answers = fit.head.scores(split.test_features).argmax(axis=1)
        return {**figures(self.rows, answers), "told": told, "settings": repr(fit.settings)}


def under_rule(rows, seed, oracle):
    """The papers' protocol: one validation set, or under the oracle rule the test rows."""
    rows = with_validation(rows, seed)
    used = rows.split != (VAL if oracle else TEST)
    trains = rows.split[used] == TRAIN
    problem = make_problem(
        rows.X[used],
        rows.y[used],
        weight=None if rows.weight is None else rows.weight[used],
        trains=trains,
        attributes=rows.attribute[used],
        pairs=rows.pairs,
        seed=seed,
        cv="validation",
    )
    return EncodedSplit(problem, rows.X[rows.split == TEST], ~trains if oracle else None)


def by_environment(rows):
    """The training environments in place of the attribute, where a set has both."""
    if rows.domain is None:
        return rows
    domain = np.full(len(rows.y), rows.domain.max() + 1)
    domain[: len(rows.domain)] = rows.domain
    return replace(rows, attribute=domain)


def mean(results, figure):
    return float(np.mean([result[figure] for result in results]))
