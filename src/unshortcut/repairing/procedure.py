"""From rows and pairs to a new last layer: once for the model, and again without each fold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from unshortcut._errors import UnshortcutError
from unshortcut._progress import progress
from unshortcut._result import silently
from unshortcut.evaluation.thresholds import Goal, set_threshold
from unshortcut.external.base import Layer
from unshortcut.heads import LinearHead
from unshortcut.methods.notes import ordinary_rows
from unshortcut.methods.registry import ConfiguredMethod
from unshortcut.problem import FitResult, PairSet, Problem
from unshortcut.repairing.layer import LayerPart, as_head
from unshortcut.repairing.shrink import shrink
from unshortcut.tasks.rates import shift_to_rates
from unshortcut.units import UNKNOWN


@dataclass(frozen=True)
class HeldOut:
    """What repairs made of rows and pairs that they had not seen."""

    rows: np.ndarray  # a mask, of the problem's
    logits: np.ndarray  # for those rows, of every output
    flips: np.ndarray  # (pairs, 2): whether the answer changes within it, before and after
    pair_keys: np.ndarray


@dataclass(frozen=True)
class LayerRefit:
    part: LayerPart
    method: ConfiguredMethod
    goal: Goal | None
    positive: int | None
    shrinks: bool  # towards their layer. A method that is named runs as it was published
    keeps_rates: bool  # a table's model is served with a threshold of its own

    def without_hint(self, fit: FitResult) -> "LayerRefit":
        return replace(self, method=self.method.without_hint(fit))

    def fit(self, problem: Problem) -> tuple[Layer, FitResult]:
        fit = self.method.fit(problem)
        if not isinstance(fit.head, LinearHead):
            raise UnshortcutError(
                f"The method {fit.method} does not give a linear layer, so it cannot go into your "
                "model. Choose another, or make a new model with `unshortcut fit`."
            )
        if self.shrinks:
            fit = shrink(problem, fit, self.part.head())
        if self.keeps_rates:
            fit = _at_rates_of(self.part.head(), problem, fit)
        head = fit.head
        assert isinstance(head, LinearHead)
        if self.goal:
            positive = 1 if self.positive is None else self.positive
            threshold = set_threshold(self.goal, fit, problem.y, positive)
            head = replace(head, bias=head.bias - threshold.log_odds * (np.arange(2) == positive))
        return self.part.replaced(head, problem.X), fit

    def hold_out(self, problem: Problem, judged: np.ndarray, n_folds: int, used: int) -> HeldOut:
        """Repeat the repair without each of the first `used` folds of the judged rows."""
        folds = np.full(len(problem), UNKNOWN)
        folds[judged] = problem.folds.take(judged).deal(
            n_folds, problem.y[judged], problem.seed + 1
        )
        before, pairs = as_head(self.part.layer), problem.pairs
        logits, flips, keys = np.zeros((len(problem), before.n_outputs)), [], []
        pair_folds = pairs.deal(folds, n_folds, problem.seed) if pairs else np.empty(0, int)
        with progress("Cross-validating", used) as advance:
            for fold in range(used):
                is_held = pair_folds == fold
                is_held &= not is_held.all()  # the method needs some
                rest = replace(problem, pairs=pairs and pairs.take(~is_held))
                after = as_head(self._fit_without(rest.take(np.flatnonzero(folds != fold)), fold))
                logits[folds == fold] = after.scores(problem.X[folds == fold])
                if pairs is not None:
                    held = pairs.take(is_held)
                    flips.append(np.transpose([_flips(head, held) for head in (before, after)]))
                    keys.append(held.keys)
                advance(1)
        rows = (folds >= 0) & (folds < used)
        flips, keys = [np.empty((0, 2), bool), *flips], [np.empty(0, np.uint64), *keys]
        return HeldOut(rows, logits[rows], np.concatenate(flips), np.concatenate(keys))

    def _fit_without(self, problem: Problem, fold: int) -> Layer:
        with silently():
            try:
                return self.fit(problem)[0]
            except UnshortcutError as error:
                raise UnshortcutError(f"Without fold {fold + 1}: {error}") from error


def _at_rates_of(theirs: LinearHead, problem: Problem, fit: FitResult) -> FitResult:
    """The fit, with the mean probabilities that their layer gives the same held-out rows."""
    scores = fit.head.scores(problem.X) if fit.held_out is None else fit.held_out
    rows, weight = ordinary_rows(problem, ~np.isnan(scores[:, 0]))
    shares = weight / weight.sum()
    rates = shares @ softmax(theirs.scores(problem.X[rows]), axis=1)
    return fit.shifted(shift_to_rates(scores[rows], shares, rates))


def _flips(head: LinearHead, pairs: PairSet) -> np.ndarray:
    return head.scores(pairs.a).argmax(axis=1) != head.scores(pairs.b).argmax(axis=1)
