"""Baselines that need no attribute: a first model's mistakes stand in for the rare groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from unshortcut.core.groups import balanced_weights, equalise
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import sample_rows
from unshortcut.heads.logistic import fit_logistic, logits
from unshortcut.heads.scaling import Scaler
from unshortcut.heads.search import SELECTION_ROWS, GridSearch
from unshortcut.methods.base import FitResult
from unshortcut.methods.baselines.group_robust import GroupDRO
from unshortcut.methods.baselines.trainer import (
    LINEAR_ALPHAS,
    Batch,
    Layers,
    Partition,
    Trainer,
    forward,
)
from unshortcut.methods.baselines.tuning import (
    TrainerSettings,
    fit_reweighted,
    fit_trainer,
    scorer_without_attribute,
)
from unshortcut.methods.settings import as_list, number
from unshortcut.utils.hashing import mix

_FEWEST_MISTAKES = 10
# The paper goes up to 100, which inferred groups then prefer, at a cost to the true ones.
_UPWEIGHTS = (2, 6, 20, 50)
_JTT_FIRST_ALPHA = 0.01  # stands in for stopping the first model early
_AFR_FIRST_ALPHA = 1e-4
_TWIN_RATES = (0.5, 1.5, 4.0)
_TWIN_STEPS, _TWIN_MOMENTUM = 100, 0.9


@dataclass(frozen=True, kw_only=True)
class JTTSettings(TrainerSettings):
    upweight: float | Sequence[float] | None = number()  # of a mistake, where other rows have 1


def mistakes_as_attribute(problem: Problem, mistakes: np.ndarray) -> np.ndarray:
    """Whether a first model got each row wrong, in the classes where it often did."""
    counts = np.bincount(problem.y, problem.weight * (mistakes & problem.trains))
    return (mistakes & (counts >= _FEWEST_MISTAKES)[problem.y]).astype(int)[:, None]


def first_stage(problem: Problem, Z: np.ndarray, weight: np.ndarray, alpha: float) -> np.ndarray:
    """The coefficients of a first stage, with one row a class."""
    used = weight > 0
    coef = fit_logistic(Z[used], problem.y[used], problem.n_classes, weight[used], alpha)
    return coef * [[-0.5], [0.5]] if len(coef) == 1 else coef


def early_mistakes(search: GridSearch, problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Where a first model, trained on the masked rows with the classes balanced, is wrong."""
    Z = search.scaled(problem.X, "selection")
    coef = first_stage(problem, Z, balanced_weights(problem, rows), _JTT_FIRST_ALPHA)
    return logits(Z, coef).argmax(axis=1) != problem.y


def fit_jtt(given: Problem, settings: JTTSettings) -> FitResult:
    """Just Train Twice (Liu et al., 2021): retrain with a first model's mistakes upweighted."""
    problem = given.without_attributes()
    search = GridSearch(problem, settings.scale)
    found: dict[bytes, np.ndarray] = {}

    def mistakes(part: Problem, rows: np.ndarray) -> np.ndarray:
        if (key := rows.tobytes()) not in found:
            found[key] = early_mistakes(search, part, rows)
        return found[key]

    def weighting(upweight: float, part: Problem, rows: np.ndarray) -> np.ndarray:
        weight = part.weight * rows * np.where(mistakes(part, rows), upweight, 1)
        return equalise(part.y, None, weight) if settings.balance else weight

    inferred = mistakes_as_attribute(problem, mistakes(problem, problem.trains))
    upweights = as_list(settings.upweight or _UPWEIGHTS)
    return fit_reweighted(
        "jtt",
        "JTT weights up the rows that a strongly regularised first model gets wrong.",
        search,
        scorer_without_attribute(search, given, settings, "groups", inferred),
        settings.alphas(LINEAR_ALPHAS),
        [({"upweight": upweight}, partial(weighting, upweight)) for upweight in upweights],
        balanced=settings.balance,
    )


class AFR(Trainer):
    """Automatic feature reweighting (Qiu et al., 2023): retrain on rows that ERM finds unlikely.

    ERM trains on four fifths of the rows. On the rest, the loss is weighted by
    exp(-emphasis × ERM's probability of the label), with alpha·‖W - ERM's W‖²/2 added.
    """

    NAME = "afr"
    NOTE = "AFR retrains ERM's model on a fifth of the rows, weighted by how much it doubts them."
    GRID = tuple({"emphasis": emphasis} for emphasis in (1.0, 2.0, 4.0, 10.0))

    def prepare(self) -> None:
        problem, Z = self.problem, self.rows.Z
        fifth = problem.folds.assign(5, problem.y, problem.seed + 3) == 0
        masks, mask_of = np.unique(self.masks, axis=0, return_inverse=True)
        firsts, seconds = [], []
        for mask in masks:
            first, second = (self._with_every_class(mask & part, mask) for part in (~fifth, fifth))
            firsts.append(first_stage(problem, Z[:, :-1], problem.weight * first, _AFR_FIRST_ALPHA))
            seconds.append(problem.weight * second)
        self.first = np.array(firsts, np.float32)[mask_of.ravel()]
        probabilities = softmax(forward([self.first], Z).scores, axis=1)[
            :, problem.y, np.arange(len(Z))
        ]
        doubt = np.exp(-self.candidate["emphasis"] * probabilities)
        weights = np.array(seconds)[mask_of.ravel()] * doubt
        # Balanced last: a linear ERM doubts a rare class throughout, which would then dominate.
        self.weights = np.array([equalise(problem.y, None, weight) for weight in weights])

    def _with_every_class(self, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return part | (whole & ~np.isin(self.problem.y, self.problem.y[part]))

    def row_weights(self) -> np.ndarray:
        return self.weights

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        return weights.mean(axis=0)

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        # The layers hold the change from ERM's weights, so that decay pulls towards those.
        return super().gradient([self.first + layers[0]], batch)

    def train(self) -> Layers:
        return [self.first + super().train()[0]]


def fit_afr(given: Problem, settings: TrainerSettings) -> FitResult:
    problem = given.without_attributes()
    search = GridSearch(problem, settings.scale)
    inferred = mistakes_as_attribute(problem, early_mistakes(search, problem, problem.trains))
    scorer = scorer_without_attribute(search, given, settings, "groups", inferred)
    return replace(fit_trainer(AFR, search, settings, scorer), balanced=True)


class XRM(GroupDRO):
    """XRM (Pezeshki et al., 2024): twin models find the environments, for GroupDRO to train on."""

    NAME = "xrm"
    NOTE = "XRM runs GroupDRO on two environments: rows that its twins get right, and the rest."
    GRID = GroupDRO.GRID[:3]


def train_twins(problem: Problem, Z: np.ndarray, rate: float) -> tuple[np.ndarray, float]:
    """Two linear models, and the share of labels that they left flipped.

    Each learns from its own half of the rows. After every step a row's label becomes the other
    twin's answer, with a chance that grows with that twin's confidence.
    """
    classes, each = problem.n_classes, np.arange(len(Z))
    holder = problem.folds.assign(2, problem.y, problem.seed + 3)
    own = (problem.weight * (holder == np.arange(2)[:, None])).astype(np.float32)
    twins, labels = np.zeros((2, classes, Z.shape[1]), np.float32), problem.y
    velocity = np.zeros_like(twins)
    for step in range(_TWIN_STEPS):
        out = forward([twins], Z)
        targets = (labels == np.arange(classes)[:, None]).astype(np.float32)
        residuals = out.losses(targets)[1]
        by_class = Partition(own, labels, classes)
        (slope,) = out.backward(residuals * by_class.row_weights(by_class.equal_shares)[:, None])
        velocity = _TWIN_MOMENTUM * velocity + slope
        twins -= rate * velocity
        held_out = (residuals + targets)[1 - holder, :, each]
        confidence = (held_out.max(axis=1) * classes - 1) / (classes - 1)
        flips = mix(problem.units, problem.seed + 4 + step) / 2.0**64 < confidence
        labels = np.where(flips, held_out.argmax(axis=1), labels)
    return twins, float(np.average(labels != problem.y, weights=problem.weight))


def cross_mistakes(problem: Problem, scale: str) -> np.ndarray:
    """Where either twin is wrong.

    As published, the twins that flip the most labels win, among those that err in every class.
    """
    # Centred on the ordinary mean, the first answers would favour a rare class, and the flips
    # would lock those mistakes in.
    scaler = Scaler.fit(problem.X, balanced_weights(problem, problem.trains), scale)
    # A small constant keeps the bias from limiting the rate.
    Z = np.pad(scaler.transform(problem.X), ((0, 0), (0, 1)), constant_values=0.5)
    train = np.flatnonzero(problem.trains)
    sampled, rows = sample_rows(problem.take(train), SELECTION_ROWS)
    trials = []
    for rate in _TWIN_RATES:
        twins, flipped = train_twins(rows, Z[train[sampled]], rate)
        wrong = (forward([twins], Z).scores.argmax(axis=1) != problem.y).any(axis=0)
        trials.append((np.isin(rows.y, problem.y[wrong]).all(), flipped, wrong))
    return max(trials, key=lambda trial: trial[:2])[2]


def fit_xrm(given: Problem, settings: TrainerSettings) -> FitResult:
    problem = given.without_attributes()
    inferred = mistakes_as_attribute(problem, cross_mistakes(problem, settings.scale))
    search = GridSearch(replace(problem, attributes=inferred), settings.scale)
    scorer = scorer_without_attribute(search, given, settings, "worst-group", inferred)
    fit = fit_trainer(XRM, search, settings, scorer)
    return replace(fit, diagnostics={"cross_mistakes": int(inferred[problem.trains].sum())})
