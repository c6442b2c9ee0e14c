"""What a repair adds to a fit: it starts from the user's last layer, and must fit back into it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from unshortcut.core.dataset import TRAIN, VAL, Dataset, Pairs
from unshortcut.core.inputs import Inputs, TableInputs
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.problem import Problem
from unshortcut.core.rates import shift_to_rates
from unshortcut.core.recipe import MethodSpec, Recipe
from unshortcut.core.tasks.scoring import Threshold
from unshortcut.encoders.rows import EncodedRows
from unshortcut.fitting.sampling import is_drawn
from unshortcut.heads.base import Head, LinearHead
from unshortcut.heads.scoring import calibrating_factor
from unshortcut.hints.given import GivenPairs
from unshortcut.hints.plan import PairPlan
from unshortcut.methods.base import FitResult
from unshortcut.methods.notes import ordinary_rows
from unshortcut.methods.registry import ConfiguredMethod
from unshortcut.models.external.base import Layer
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.doubts import seems_known
from unshortcut.models.external.writing import write_checked
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike
from unshortcut.utils.hashing import mix

_SHARES = np.linspace(0, 1, 11)  # candidate weights of the user's layer in the mix
_RIDGE = 1e-6


@dataclass(frozen=True)
class Original(ABC):
    """The user's model, as the starting point of its repair."""

    binding: Binding
    predictor: Predictor  # a repaired one has the same encoder, and another head

    @property
    def has_true_labels(self) -> bool:
        """Or else the targets are its own answers."""
        return bool(self.binding.dataset.labelled.any())

    def features_of(self, inputs: Inputs) -> np.ndarray:
        """In which near copies are looked for."""
        return self.predictor.encoder.encode(inputs)

    @abstractmethod
    def suited(self, recipe: Recipe, dataset: Dataset) -> Recipe:
        """The recipe as this kind of repair can follow it, or a refusal."""

    def with_pairs(self, plan: PairPlan, dataset: Dataset, recipe: Recipe) -> PairPlan:
        return plan

    @abstractmethod
    def fits(
        self,
        encoded: EncodedRows,
        method: ConfiguredMethod,
        recipe: Recipe,
        learnt: np.ndarray,
        with_plain: bool,
    ) -> tuple[FitResult, FitResult]:
        """The repair, and the same without the hint (itself, if that is not asked for)."""

    def with_head(
        self, head: Head, learnt: np.ndarray, X: np.ndarray, threshold: Threshold | None
    ) -> Predictor:
        return replace(self.predictor, head=head)

    @abstractmethod
    def deliver(self, repaired: Predictor, record: str, output: PathLike | None) -> tuple[Any, str]:
        """The model as an object of its own library, written to any `output`; and its check."""


def unwanted_columns(dataset: Dataset) -> list[str]:
    """Those that must not matter, but that the model reads."""
    named = dict.fromkeys((*dataset.attributes, *dataset.schema.roles.drop))
    return [name for name in named if name in dataset.schema.table_columns]


class LastLayer(Original):
    """A repair that refits the last linear layer, which is the predictor's head."""

    def deliver(self, repaired: Predictor, record: str, output: PathLike | None) -> tuple[Any, str]:
        assert isinstance(repaired.head, LinearHead)
        layer = self._layer.holding(repaired.head, self.binding.order.outputs)
        check = write_checked(self.binding, layer, record, output)
        return self.binding.model.with_layer(layer), check

    @property
    def keeps_rates(self) -> bool:
        """A table's classifier is served with a threshold of its own."""
        is_table = self.binding.dataset.inputs.is_tabular and bool(self.predictor.task.classes)
        return is_table and not self.binding.model.serves_top_class

    @property
    def _layer(self) -> Layer:
        layer = self.binding.find_layer()
        assert isinstance(layer, Layer)
        return layer

    def head(self, classes: np.ndarray | slice = slice(None)) -> LinearHead:
        whole = self.predictor.head
        assert isinstance(whole, LinearHead)
        return whole.of_outputs(classes)

    def suited(self, recipe: Recipe, dataset: Dataset) -> Recipe:
        """The recipe or, if it would only balance rows that their model knows by heart, DFR.

        Every layer then gets those rows right when they are held out, and their own does best, so
        validation can choose nothing. DFR depends on it least, and prefers any validation rows.
        """
        only_balances = (
            recipe.learning == MethodSpec()
            and dataset.attributes
            and dataset.schema.classes
            and not (recipe.no_attribute or recipe.pairing.has_pairs or unwanted_columns(dataset))
        )
        if not only_balances:
            return recipe
        rows = dataset.take(dataset.labelled & dataset.within(TRAIN, VAL) & is_drawn(dataset))
        right, own = self.predictor.scores(rows.inputs).argmax(axis=1) == rows.y, rows.within(TRAIN)
        groups = [rows.y, *rows.attributes.values()]
        # A model that only follows a very common shortcut is wrong in the rare groups.
        by_group = pd.Series(right).where(own).groupby(groups, dropna=False).mean()
        is_just_good = not own.all() and right[~own].mean() >= right[own].mean()
        is_known = seems_known(right[own]) and by_group.min() > 0.5 and not is_just_good
        validating = pd.Series(~own).groupby(groups).sum()  # DFR would train on these alone
        are_too_few = validating.any() and validating.min() < SMALLEST_JUDGED_GROUP
        return recipe | Recipe.of(method="dfr") if is_known and not are_too_few else recipe

    def with_pairs(self, plan: PairPlan, dataset: Dataset, recipe: Recipe) -> PairPlan:
        """Add pairs that differ in the columns which must not matter."""
        schema, inputs, names = dataset.schema, plan.materials.inputs, unwanted_columns(dataset)
        if not names or recipe.learning.method not in ("auto", "grit", "grit-soft"):
            return plan
        order = np.argsort(mix(inputs.hashes, recipe.seed))
        first = inputs.take(order[: plan.materials.n_pairs])
        moved = {n: np.roll(first.values[n].to_numpy(), at) for at, n in enumerate(names, 1)}
        frame = first.values.assign(**moved).astype(first.values.dtypes)
        note = f"They differ in {', '.join(names)}, which your model reads and will still take."
        source = GivenPairs(Pairs(first, TableInputs.of(frame, schema.numeric, schema.categorical)))
        source.notes = (f"Made {len(first):,} pairs of rows. {note}",)
        return replace(plan, sources=(*plan.sources, source))

    def fits(
        self,
        encoded: EncodedRows,
        method: ConfiguredMethod,
        recipe: Recipe,
        learnt: np.ndarray,
        with_plain: bool,
    ) -> tuple[FitResult, FitResult]:
        problem = encoded.problem
        result, plain = method.fits(problem, with_plain=with_plain)
        theirs = self.head(learnt if len(learnt) else slice(None))
        shrinks = recipe.learning.method == "auto"  # a named method runs as it was published
        adapt = partial(self._adapt, theirs=theirs, shrinks=shrinks)
        result = adapt(problem, result)
        return result, adapt(problem.without_hint(), plain) if with_plain else result

    def _adapt(
        self, problem: Problem, fit: FitResult, theirs: LinearHead, shrinks: bool
    ) -> FitResult:
        """The fit, shrunk towards the user's layer and shifted to its class rates, if need be."""
        if not isinstance(fit.head, LinearHead):
            raise UnshortcutError(
                f"The method {fit.method} does not give a linear layer, so it cannot go into your "
                "model. Choose another, or make a new model with `unshortcut fit`."
            )
        fit = _shrink(problem, fit, theirs) if shrinks else fit
        return _at_rates_of(theirs, problem, fit) if self.keeps_rates else fit

    def with_head(
        self, head: Head, learnt: np.ndarray, X: np.ndarray, threshold: Threshold | None
    ) -> Predictor:
        """Their model with this head's differences between the classes that trained on `X`.

        What those classes share stays as it was, and sets them against the others. The layer has
        no place for a threshold but its bias.
        """
        assert isinstance(head, LinearHead)
        if threshold:
            is_positive = np.arange(2) == threshold.positive
            head = replace(head, bias=head.bias - threshold.log_odds * is_positive)
        matrix = np.vstack([head.weights, head.bias])
        if len(learnt):
            new = matrix - matrix.mean(axis=1, keepdims=True)
            matrix = np.vstack([self.head().weights, self.head().bias])
            if not learnt.all():  # keep the top score's margin, against the classes not refitted
                new *= _lead(self.head(learnt).scores(X)) / (_lead(head.scores(X)) or 1)
            matrix[:, learnt] = new + matrix[:, learnt].mean(axis=1, keepdims=True)
        weights, bias = matrix[:-1], matrix[-1]
        if self._layer.bias is None:
            weights, bias = weights + np.outer(_constant_direction(X), bias), 0 * bias
        return replace(self.predictor, head=LinearHead(weights, bias))


def _shrink(problem: Problem, fit: FitResult, theirs: LinearHead) -> FitResult:
    """Mix the refitted layer with theirs, from which the same directions are removed first.

    The mix has the least held-out loss, with rows weighted as the method weighted them, and moved
    as the pairs move them. Few rows make a poor refit, and so leave most of their layer.
    """
    if fit.held_out is None:
        return fit
    assert isinstance(fit.head, LinearHead)
    theirs = _without(theirs, fit.removed, problem.X.mean(axis=0, dtype=float))
    weight = problem.weight if fit.row_weights is None else fit.row_weights
    rows = np.flatnonzero(~np.isnan(fit.held_out[:, 0]) & (weight > 0))
    if not len(rows):
        return fit
    own = theirs.scores(problem.X)
    y, shares = problem.y[rows], weight[rows] / weight[rows].sum()
    n_units = len(np.unique(problem.units[rows]))
    moved = [
        _moved(problem, head, s, rows) for head, s in ((fit.head, fit.held_out), (theirs, own))
    ]
    y_twice, halves = np.r_[y, y], np.tile(shares / 2, 2)
    has_classes = bool(problem.task.classes)

    def loss(share: float) -> float:
        scores = (1 - share) * moved[0] + share * scale * moved[1]
        if not has_classes:
            return -halves @ problem.task.row_scores(scores, y_twice)
        factor = calibrating_factor(scores, y_twice, halves, n_units)
        return -halves @ log_softmax(factor * scores, axis=1)[np.arange(len(scores)), y_twice]

    scale = _spread(moved[0]) / (_spread(moved[1]) or 1) if has_classes else 1
    share = float(min(_SHARES, key=loss))
    held_out = (1 - share) * fit.held_out + share * scale * own
    factor = calibrating_factor(held_out[rows], y, shares, n_units) if has_classes else 1
    ours, kept = factor * (1 - share), factor * share * scale
    head = LinearHead(
        ours * fit.head.weights + kept * theirs.weights, ours * fit.head.bias + kept * theirs.bias
    )
    less = "" if fit.removed is None else ", less what the pairs removed"
    note = f"The new layer is {1 - share:.0%} refitted, and {share:.0%} your own{less}."
    return replace(
        fit,
        head=head,
        held_out=factor * held_out,
        settings={**fit.settings, "own_share": round(share, 1)},
        notes=(*fit.notes, note),
    )


def _without(head: LinearHead, removed: np.ndarray | None, centre: np.ndarray) -> LinearHead:
    """The head with the `removed` directions projected out, and the same scores at `centre`."""
    if removed is None:
        return head
    lost = removed.T @ (removed @ head.weights)
    return LinearHead(head.weights - lost, head.bias + centre @ lost)


def _moved(problem: Problem, head: LinearHead, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows' scores plus one pair's score difference each, and then minus it."""
    shifts = np.zeros((len(rows), scores.shape[1]))
    if (pairs := problem.pairs) is not None:
        turn = np.argsort(np.argsort(problem.units[rows], kind="stable")) % len(pairs)
        shifts = (pairs.differences() @ head.weights)[np.argsort(pairs.keys, kind="stable")][turn]
    return np.r_[scores[rows] + shifts, scores[rows] - shifts]


def _spread(scores: np.ndarray) -> float:
    return float(scores.std(axis=1).mean())


def _at_rates_of(theirs: LinearHead, problem: Problem, fit: FitResult) -> FitResult:
    """The fit, with the mean probabilities that their layer gives the same held-out rows."""
    scores = fit.head.scores(problem.X) if fit.held_out is None else fit.held_out
    rows, weight = ordinary_rows(problem, ~np.isnan(scores[:, 0]))
    shares = weight / weight.sum()
    rates = shares @ softmax(theirs.scores(problem.X[rows]), axis=1)
    return fit.shifted(shift_to_rates(scores[rows], shares, rates))


def _lead(scores: np.ndarray) -> float:
    return float(np.mean(scores.max(axis=1) - scores.mean(axis=1)))


def _constant_direction(X: np.ndarray) -> np.ndarray:
    """Weights under which every row gives about 1, to stand in for a bias."""
    moments = X.T.astype(float) @ X / len(X)
    ridge = _RIDGE * np.trace(moments) * np.eye(len(moments))
    return np.linalg.solve(moments + ridge, X.mean(axis=0))
