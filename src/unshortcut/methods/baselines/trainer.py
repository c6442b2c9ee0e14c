"""Minibatch training of many small networks at once. A baseline changes the gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import balanced_weights, equalise, group_indices
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import Fold
from unshortcut.heads.scoring import correctness
from unshortcut.methods.settings import BUDGET_ALPHAS
from unshortcut.utils.hashing import mix

Layers = list[np.ndarray]  # each (models, outputs, inputs + 1), with the bias last
Candidate = dict[str, float]
STEPS, BATCH_ROWS = 200, 256
HIDDEN_UNITS = 16
LINEAR_ALPHAS = BUDGET_ALPHAS["classification"]
# Decay on two layers acts on a squared scale, so a network's useful range is half as wide.
NETWORK_ALPHAS = tuple(np.logspace(-1.5, -4, 6).tolist())
_RATE, _MOMENTUM, _SCALE_MOMENTUM = 0.1, 0.8, 0.95


@dataclass(frozen=True)
class ForwardPass:
    """A forward pass through linear models, or through ones with a hidden ReLU layer."""

    layers: Layers
    Z: np.ndarray  # (rows, features + 1), with ones last
    hidden: np.ndarray  # (models, units, rows); a linear model has no units
    scores: np.ndarray  # (models, classes, rows)

    def losses(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cross-entropies (models, rows) and their slopes, for targets (classes, rows)."""
        # The floor keeps subnormal numbers, which are slow, out of the matrix products.
        shifted = np.maximum(self.scores - self.scores.max(axis=1, keepdims=True), -40)
        odds = np.exp(shifted)
        total = odds.sum(axis=1)
        losses = np.log(total) - np.einsum("mcr,cr->mr", shifted, targets)
        return losses, odds / total[:, None] - targets

    def backward(self, by_score: np.ndarray, by_hidden: np.ndarray | float = 0.0) -> Layers:
        """The gradient of each layer, given an objective's slopes in the scores and the units."""
        top = []
        slopes = by_score
        if len(self.layers) == 2:
            weights = by_score @ self.hidden.mT
            top = [np.concatenate([weights, by_score.sum(axis=2, keepdims=True)], axis=2)]
            slopes = self.layers[1][..., :-1].mT @ by_score
            slopes += by_hidden
            slopes *= self.hidden > 0
        first = slopes.reshape(-1, len(self.Z)) @ self.Z
        return [first.reshape(self.layers[0].shape), *top]


def forward(layers: Layers, Z: np.ndarray) -> ForwardPass:
    first = (layers[0].reshape(-1, Z.shape[1]) @ Z.T).reshape(*layers[0].shape[:2], len(Z))
    if len(layers) == 1:
        return ForwardPass(layers, Z, first[:, :0], first)
    hidden = np.maximum(first, 0, out=first)
    return ForwardPass(layers, Z, hidden, layers[1][..., :-1] @ hidden + layers[1][..., -1:])


def reciprocal(totals: np.ndarray) -> np.ndarray:
    """1 / totals, and 0 for an empty total."""
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-20)


def normalised(weight: np.ndarray) -> np.ndarray:
    return weight * reciprocal(weight.sum(axis=-1, keepdims=True))


class Partition:
    """A batch's rows divided into `count` groups or environments, with each model's row weights."""

    def __init__(self, weight: np.ndarray, index: np.ndarray, count: int) -> None:
        self.members = (index[:, None] == np.arange(count)).astype(weight.dtype)
        self.totals = weight @ self.members
        self.within = weight * (reciprocal(self.totals) @ self.members.T)
        self.equal_shares = normalised((self.totals > 0).astype(weight.dtype))  # if not empty
        self.outside = weight * (index == UNKNOWN)

    def means(self, values: np.ndarray) -> np.ndarray:
        """From (models, rows) to (models, parts)."""
        return (self.within * values) @ self.members

    def row_weights(self, by_cell: np.ndarray) -> np.ndarray:
        """The weight of each row in a sum of the parts' means with these factors."""
        return self.within * (by_cell @ self.members.T)

    def mixture(self, shares: np.ndarray) -> np.ndarray:
        """Row weights that give the parts these shares. A row in no part keeps its own."""
        return self.row_weights(shares * self.totals.sum(axis=1, keepdims=True)) + self.outside


def known_groups(problem: Problem) -> np.ndarray:
    """An index for each combination of label and attribute values; UNKNOWN if one is missing."""
    missing = problem.attributes == UNKNOWN
    return np.where(missing[:, ~missing.all(axis=0)].any(axis=1), UNKNOWN, group_indices(problem))


def environments(problem: Problem) -> np.ndarray:
    """An index for each combination of attribute values; UNKNOWN if one is missing."""
    return known_groups(replace(problem, y=np.zeros_like(problem.y)))


@dataclass(frozen=True)
class RotatedRows:
    """A problem's rows along their principal axes, where Adam's scaling suits them."""

    problem: Problem
    Z: np.ndarray  # float32, with ones last
    variances: np.ndarray  # along each axis
    axes: np.ndarray  # (features, axes)
    pairs: tuple[np.ndarray, ...]  # each side, mapped as the rows are


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray
    Z: np.ndarray
    targets: np.ndarray  # (classes, rows)
    weight: np.ndarray  # (models, rows); each model's sum to 1
    progress: float  # the share of training that is done


class Trainer:
    """Minimises the weighted loss plus alpha·‖W‖²/2, with one model for each candidate and fold.

    A subclass overrides `slopes` to change the objective, or `gradient` to change the step.
    """

    NAME: ClassVar[str]
    NOTE: ClassVar[str]
    GRID: ClassVar[Sequence[Candidate]] = ({},)  # the candidates besides alpha, mildest first
    HIDDEN: ClassVar[bool] = False
    BATCH_MULTIPLE: ClassVar[int] = 1

    def __init__(
        self,
        rows: RotatedRows,
        candidates: Sequence[Candidate],
        folds: list[Fold],
        *,
        balance: bool,
    ) -> None:
        self.rows, self.problem = rows, rows.problem
        self.rng = np.random.default_rng(self.problem.seed)
        self.folds, self.balance = folds, balance
        self.masks = np.tile([fold.train for fold in folds], (len(candidates), 1))
        # Each value is a column, with one row a model.
        self.candidate = {
            name: np.repeat([s[name] for s in candidates], len(folds)).astype(np.float32)[:, None]
            for name in candidates[0]
        }
        self.environment = environments(self.problem)
        self.n_environments = self.environment.max() + 1
        self.prepare()

    def prepare(self) -> None:
        """Set up whatever lasts through training."""

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        """The objective's derivatives in the scores and in the hidden units."""
        return out.losses(batch.targets)[1] * batch.weight[:, None], 0.0

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        out = forward(layers, batch.Z)
        return out.backward(*self.slopes(out, batch))

    def rate(self, progress: float) -> np.ndarray | float:
        return 1 - progress

    def train(self) -> Layers:
        *_, layers = self.steps()
        return layers

    def shift_scores(
        self, layers: Layers, fold: Fold, scores: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Each held-out row's score under the `shift` rule, which moves it by held-out pairs."""
        return correctness(scores, y)

    def by_environment(self, batch: Batch) -> Partition:
        return Partition(batch.weight, self.environment[batch.rows], self.n_environments)

    def by_half(self, batch: Batch) -> Partition:
        """Each environment's even rows, then each one's odd rows.

        A product of the two halves' means estimates a square without the bias that noise adds.
        """
        environment, count = self.environment[batch.rows], self.n_environments
        half = environment + count * (np.arange(len(environment)) % 2)
        return Partition(batch.weight, np.where(environment == UNKNOWN, UNKNOWN, half), 2 * count)

    def row_weights(self) -> np.ndarray:
        """What each row counts for in each model's loss."""
        weights = self.problem.weight * self.masks
        if self.balance:
            return np.array([equalise(self.problem.y, None, weight) for weight in weights])
        return weights

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        """Each row's chance of being drawn: groups evenly, so that a batch holds the rare ones."""
        return balanced_weights(self.problem, weights.sum(axis=0) > 0)

    def start(self) -> Layers:
        models, classes = len(self.masks), self.problem.n_classes
        if not self.HIDDEN:
            return [np.zeros((models, classes, self.rows.Z.shape[1]), np.float32)]
        units = max(HIDDEN_UNITS, 2 * classes)
        drawn = self.rng.standard_normal((units, len(self.rows.axes))) @ self.rows.axes
        # Units start active: else they meet a penalty on the representation by dying.
        first = np.c_[drawn * np.sqrt(self.rows.variances), np.ones(units)]
        layers = (first, np.zeros((classes, units + 1)))
        return [np.tile(layer.astype(np.float32), (models, 1, 1)) for layer in layers]

    def steps(self) -> Iterator[Layers]:
        """Adam. Yields the same layers after every step, changed in place."""
        layers, alpha = self.start(), self.candidate["alpha"][..., None]
        if self.problem.n_classes == 2 and not self.HIDDEN:
            alpha = 2 * alpha  # two outputs share what the product's head holds in one
        decays = [alpha * (np.arange(w.shape[2]) < w.shape[2] - 1) for w in layers]
        # The size of a ridge solution along each axis: steps in this unit suit every alpha.
        variances = self.rows.variances.astype(np.float32)
        reach = np.sqrt(variances) / (variances + (1 if self.HIDDEN else 8) * alpha)
        reach = np.concatenate([reach, np.ones_like(alpha)], axis=2)
        reaches = [reach / 10, 1] if self.HIDDEN else [reach]
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
        for step, batch in enumerate(self.batches(), 1):
            unbias = (1 - _SCALE_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
            unbias *= (1 - _MOMENTUM) / (1 - _SCALE_MOMENTUM) ** 0.5
            rate = _RATE * unbias * self.rate(batch.progress)
            for at, slope in enumerate(self.gradient(layers, batch)):
                mean, square = moments[at]
                slope += decays[at] * layers[at]
                mean *= _MOMENTUM
                mean += slope
                square *= _SCALE_MOMENTUM
                square += np.square(slope, out=slope)
                square += 1e-16
                np.divide(mean, np.sqrt(square, out=slope), out=slope)
                slope *= rate * reaches[at]
                layers[at] -= slope
            yield layers

    def batches(self) -> Iterator[Batch]:
        """Systematic samples of the rows sorted by content, so that row order changes nothing."""
        weights = self.row_weights()
        probabilities = self.probabilities(weights)
        order = self._content_order()
        order = order[probabilities[order] > 0]
        reached = np.cumsum(probabilities[order]) / probabilities.sum()
        classes = np.arange(self.problem.n_classes)[:, None]
        size = BATCH_ROWS * self.BATCH_MULTIPLE
        for step in range(STEPS):
            clusters = (np.arange(size) + self.rng.random(size)) / size
            rows = order[np.searchsorted(reached[:-1], clusters)]
            weight = normalised(weights[:, rows] / probabilities[rows]).astype(np.float32)
            targets = (self.problem.y[rows] == classes).astype(np.float32)
            yield Batch(rows, self.rows.Z[rows], targets, weight, step / STEPS)

    def _content_order(self) -> np.ndarray:
        keys, groups = mix(self.problem.units, self.problem.seed), group_indices(self.problem)
        group_keys = np.zeros(groups.max() + 1, np.uint64)
        np.maximum.at(group_keys, groups, keys)
        return np.lexsort((self.rows.Z[:, 0], keys, groups, group_keys[groups]))
