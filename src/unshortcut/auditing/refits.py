"""The fit that some flags ask for, with a linear head, cross-fitted on the audit's own rows."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut.attributes import rule_values
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.checks.words import WordCheck
from unshortcut.auditing.finding import Flags, flag_values
from unshortcut.auditing.other_columns import possible_attributes
from unshortcut.auditing.user_model import UserModel
from unshortcut.data.dataset import TRAIN
from unshortcut.data.table_inputs import without_inputs
from unshortcut.fitting.prepare import prepare
from unshortcut.heads import Head
from unshortcut.methods.registry import configure_for
from unshortcut.pairs import add_pairs, plan_pairs
from unshortcut.prepared import Prepared
from unshortcut.problem import PairSet, Problem, attribute_codes
from unshortcut.selection.folds import sample_rows
from unshortcut.specs import EncoderSpec
from unshortcut.units import UNKNOWN, find_keys

_FOLDS = 3
_ROWS = 1500, 6000  # the least and the most that a large set is cut to
_MOST_WORK = 1e7  # rows times features times outputs
_AMPLE = 2000  # rows in the smallest class, at which one held-out third is enough
_NEW_PAIRS = 100  # of an edit that no check has encoded yet


@dataclass(frozen=True)
class Refit:
    heads: list[Head]  # one for each fold that is used
    answers: np.ndarray  # on the held-out rows
    problem: Problem
    pair_folds: np.ndarray
    balanced: bool

    @property
    def pairs(self) -> PairSet | None:
        return self.problem.pairs if (self.pair_folds < len(self.heads)).any() else None

    def answers_on_pairs(self, other: "Refit") -> list[np.ndarray]:
        """On each side of the held-out pairs of a refit that has the same features."""
        assert other.pairs is not None
        return [
            _answers(self.problem, self.heads, side, other.pair_folds)
            for side in (other.pairs.a, other.pairs.b)
        ]


class Refitter:
    """Every refit holds out the same rows, so that they compare."""

    def __init__(self, context: Context) -> None:
        self.context, theirs = context, _on_own_features(context)
        self.prepared, self.is_theirs = theirs or context.plain.prepared, theirs is not None
        problem = self.prepared.problem
        row_cost = problem.X.shape[1] * max(problem.n_classes - 1, 1)
        most = int(np.clip(_MOST_WORK / row_cost, *_ROWS))
        self.used = np.zeros(len(problem), bool)
        self.used[sample_rows(problem, most)[0]] = True
        strata = problem.task.strata(problem.y)
        self.folds = problem.folds.deal(_FOLDS, strata, problem.seed + 1)
        is_costly = _FOLDS * self.used.sum() * row_cost > _MOST_WORK
        is_ample = np.unique(strata, return_counts=True)[1].min() >= _AMPLE
        self.n_folds = 1 if is_costly or is_ample else _FOLDS
        self.held = np.concatenate([np.flatnonzero(self.folds == k) for k in range(self.n_folds)])
        self.y, self.units = problem.y[self.held], problem.folds.take(self.held).draws
        self.weights = problem.weight[self.held]
        self._refits: dict[Flags, Refit] = {}
        self._baselines: dict[str, Refit] = {}

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows of the context are among the held-out ones, or UNKNOWN."""
        if not self.is_theirs:
            origins = self.context.origins[rows]
            rows = np.where(origins == UNKNOWN, UNKNOWN, self.context.plain.index[origins])
        return find_keys(rows, self.held)

    def baseline(self, remedy: Refit) -> Refit:
        """What a remedy has to beat: a fit that is told nothing, and counts classes as it does."""
        method = "balanced" if remedy.balanced else "plain"
        if method not in self._baselines:
            self._baselines[method] = self._cross_fit(method, self.prepared.problem.without_hint())
        return self._baselines[method]

    def refit(self, flags: Flags) -> Refit:
        """With these flags added to the attributes and pairs that the user gave."""
        if flags not in self._refits:
            problem = self._problem(flags)
            # With an attribute alone, `auto` goes on from balancing only if that does better.
            usual = "balanced" if problem.has_attribute and not problem.pairs else "auto"
            method = (*flag_values(flags, "--method"), usual)[0]
            self._refits[flags] = self._cross_fit(method, problem)
        return self._refits[flags]

    def _problem(self, flags: Flags) -> Problem:
        request, prepared = self.context.request, self.prepared
        rows, added = prepared.rows, flag_values(flags, "--attribute")
        attributes = {**rows.attributes}
        if added := [name for name in added if name not in attributes]:
            columns = possible_attributes(rows)
            attributes |= {n: columns[n] if n in columns else self._values(n) for n in added}
        if unused := {*flag_values(flags, "--drop"), *attributes} & {*rows.schema.input_columns}:
            rows = without_inputs(rows, sorted(unused))
            prepared = prepare(rows, request.features, request.hardware, seed=request.seed)
        edits = [name for some in flag_values(flags, "--ignore") for name in some.split(",")]
        tested = self.context.finding(EditCheck)
        encoded = {test.edit: test.flips.n for test in tested.tests} if tested else {}
        pairing = request.pairing
        n_pairs = min((max(encoded.get(e, 0), _NEW_PAIRS) for e in edits), default=pairing.n_pairs)
        pairing = replace(
            pairing,
            ignore=[*edits, *request.functions] or None,
            swap=(*flag_values(flags, "--swap"), pairing.swap)[0],
            n_pairs=min(pairing.n_pairs, n_pairs),
        )
        plan = request.with_fewer_pairs(plan_pairs(request.dataset, pairing, request.roles))
        problem = replace(prepared.problem, **attribute_codes(attributes))
        return add_pairs(problem, prepared, plan, request.hardware)[0]

    def _values(self, rule: str) -> np.ndarray:
        """Phrases meet only the images that the check of words has already encoded."""
        words = self.context.finding(WordCheck)
        n_described = words.n_images if words else None
        resources = replace(self.context.request.resources, n_described=n_described)
        return rule_values(rule, replace(self.prepared.rows, split=None), resources)

    def _cross_fit(self, name: str, problem: Problem) -> Refit:
        method = configure_for(name, problem, {}, scale=self.prepared.scale, head="linear")
        pairs, pair_folds, heads = problem.pairs, np.empty(0, int), []
        if pairs is not None:
            pair_folds = pairs.deal(self.folds, _FOLDS, problem.seed)
        for fold in range(self.n_folds):
            kept = pairs.take(pair_folds != fold) if pairs else None
            training = np.flatnonzero(self.used & (self.folds != fold))
            part = replace(problem, pairs=kept or None, cv=_FOLDS).take(training)
            fit = method.fit(part)
            heads.append(fit.head)
        answers = _answers(problem, heads, problem.X, self.folds)
        return Refit(heads, answers, problem, pair_folds, fit.balanced)


def _on_own_features(context: Context) -> Prepared | None:
    """The judged rows as the last layer of the user's model sees them, if that can be refitted."""
    subject, request = context.subject, context.request
    encoder = subject.last_features if isinstance(subject, UserModel) else None
    if encoder is None or context.kind not in ("image", "text"):
        return None
    rows = replace(context.rows, split=np.full(len(context.rows), TRAIN))
    return prepare(rows, EncoderSpec(), request.hardware, seed=request.seed, encoder=encoder)


def _answers(problem: Problem, heads: list[Head], X: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each fold's rows in turn, answered by the head that did not train on them."""
    scores = [head.scores(X[folds == k]) for k, head in enumerate(heads) if (folds == k).any()]
    return problem.task.decide(np.concatenate(scores))
