"""Trying a remedy: the advised recipe itself, cross-fitted on a sample of the audit's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from unshortcut.auditing.cells import possible_attributes
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.checks.words import WordCheck
from unshortcut.auditing.command import AdvisedFit, typed_flags
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.groups import group_indices
from unshortcut.core.problem import attribute_codes
from unshortcut.core.recipe import Recipe
from unshortcut.encoders.base import Encoder
from unshortcut.fitting.pipeline import FoldFit, Prepared, cross_fit_recipe, prepare
from unshortcut.fitting.repair import Original
from unshortcut.fitting.rows import resources_of
from unshortcut.heads.cross_fit import sample_rows
from unshortcut.hints.attributes.registry import rule_values
from unshortcut.hints.plan import PairPlan, plan_pairs

_FOLDS = 3
_ROWS = 1500, 6000  # the least and the most that a large set is cut to
_MOST_WORK = 1e7  # rows times features times outputs
_AMPLE = 2000  # rows in the smallest class, at which one held-out third is enough
_NEW_PAIRS = 100  # of an edit that no check has encoded yet


@dataclass(frozen=True)
class Trial:
    folds: Sequence[FoldFit]
    answers: np.ndarray  # on each fold's held-out rows in turn

    @property
    def is_balanced(self) -> bool:
        return self.folds[-1].fit.result.balanced

    def shares_pairs(self, other: "Trial") -> bool:
        """Whether some pairs were held out, in features that the other trial has too."""
        first, second = (each.folds[0].fit.robust.encoder for each in (self, other))
        return first is second and any(fold.pairs for fold in self.folds)

    def answers_on_pairs(self, other: "Trial") -> list[np.ndarray]:
        """On each side of the other trial's held-out pairs."""
        held = [(a.fit.robust, b.pairs) for a, b in zip(self.folds, other.folds, strict=True)]
        return [
            np.concatenate([p.answers(side(pairs), None).decided for p, pairs in held if pairs])
            for side in (attrgetter("a"), attrgetter("b"))
        ]


class Trials:
    """Every trial holds out the same rows, so that they compare."""

    def __init__(self, context: Context, advised: AdvisedFit) -> None:
        self.context, self.recipe = context, advised.recipe
        self.start: Encoder | Original = context.plain.encoder
        if advised.repairs and (binding := advised.repairs.binding):
            self.start, self._places = Original.of(binding), np.arange(len(context.rows))
            rows = binding.with_every_class(
                replace(context.rows, split=np.full(len(context.rows), TRAIN))
            )
        else:
            rows, self._places = context.plain.encoded.rows, context.plain.index[context.origins]
            self._places[context.origins == UNKNOWN] = UNKNOWN
        no_pairs = replace(context.request.plan, sources=())
        untold = replace(rows, attributes={}).with_roles(attribute=(), drop=())
        self.rows, self._untold = rows, prepare(self.recipe, untold, self.start, plan=no_pairs)
        # A class with no training row is left out of every fit.
        learnt = self._untold.learnt[rows.y] if context.classes else np.ones(len(rows), bool)
        problem = replace(
            self._untold.encoded.problem, **attribute_codes(rows.take(learnt).attributes)
        )
        row_cost = problem.X.shape[1] * max(problem.n_classes - 1, 1)
        self.used = np.zeros(len(problem), bool)
        self.used[sample_rows(problem, int(np.clip(_MOST_WORK / row_cost, *_ROWS)))[0]] = True
        strata = problem.task.strata(problem.y)
        self.folds = problem.folds.assign(_FOLDS, strata, problem.seed + 1)
        is_costly = _FOLDS * self.used.sum() * row_cost > _MOST_WORK
        is_ample = np.unique(strata, return_counts=True)[1].min() >= _AMPLE
        self.n_folds = 1 if is_costly or is_ample else _FOLDS
        held = np.concatenate([np.flatnonzero(self.folds == k) for k in range(self.n_folds)])
        self._held, self.units = np.flatnonzero(learnt)[held], problem.folds.take(held).clusters
        self.y, self.weights = rows.y[self._held], problem.weight[held]
        self.groups = group_indices(problem)[held]  # by class, and by any attribute that was named
        self._trials: dict[object, Trial] = {}

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows of the context are among the held-out ones, or UNKNOWN."""
        return find_keys(self._places[rows], self._held)

    def baseline(self, remedy: Trial) -> Trial:
        """What a remedy has to beat: a fit that is told nothing, and counts classes as it does."""
        if (key := remedy.is_balanced) not in self._trials:
            method = self._untold.method.without_hint(remedy.is_balanced)
            self._trials[key] = self._cross_fit(replace(self._untold, method=method))
        return self._trials[key]

    def attempt(self, remedy: Recipe) -> Trial:
        if (key := tuple(typed_flags(remedy))) not in self._trials:
            recipe, rows = self.recipe | remedy, self._rows_under(remedy)
            start = self.start if rows.inputs is self.rows.inputs else None
            self._trials[key] = self._cross_fit(
                prepare(recipe, rows, start, plan=self._plan(recipe))
            )
        return self._trials[key]

    def _rows_under(self, remedy: Recipe) -> Dataset:
        """The rows as they would have been read with the remedy's roles."""
        rows, attributes = self.rows, {**self.rows.attributes}
        if added := [name for name in remedy.roles.attribute if name not in attributes]:
            columns = possible_attributes(rows)
            attributes |= {n: columns[n] if n in columns else self._values(n) for n in added}
        dropped = (*rows.schema.roles.drop, *remedy.roles.drop)
        rows = replace(rows, attributes=attributes).with_roles(
            attribute=[*attributes], drop=dropped
        )
        if isinstance(self.start, Original):  # their model goes on reading its columns
            return rows
        return rows.without_inputs(sorted({*dropped, *attributes}))

    def _values(self, rule: str) -> np.ndarray:
        """An attribute rule's values. `shows:` runs only on images that `WordCheck` encoded."""
        words = self.context.finding(WordCheck)
        resources = replace(
            resources_of(self.recipe), n_described=words.n_images if words else None
        )
        return rule_values(rule, replace(self.rows, split=None), resources)

    def _plan(self, recipe: Recipe) -> PairPlan:
        """The recipe's pairs, limited to about as many as the checks have already encoded."""
        request, pairing, tested = (
            self.context.request,
            recipe.pairing,
            self.context.finding(EditCheck),
        )
        encoded = {test.edit: test.flips.n for test in tested.tests} if tested else {}
        counts = [max(encoded.get(e, 0), _NEW_PAIRS) for e in pairing.edits if not callable(e)]
        pairing = replace(pairing, n_pairs=min([pairing.n_pairs, *counts]))
        return request.with_fewer_pairs(plan_pairs(request.dataset, pairing, recipe.roles))

    def _cross_fit(self, prepared: Prepared) -> Trial:
        folds = cross_fit_recipe(prepared, self.folds, _FOLDS, self.n_folds, trains=self.used)
        X = prepared.encoded.problem.X
        answers = [fold.fit.robust.answers(X[fold.rows], None).decided for fold in folds]
        return Trial(folds, np.concatenate(answers))
