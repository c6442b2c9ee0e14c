"""Baselines that protect rare groups. A group is a label together with an environment."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import balanced_weights, equalise, group_indices, group_warnings
from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import Fold, cross_fit
from unshortcut.heads.logistic import logits
from unshortcut.heads.scoring import correctness
from unshortcut.heads.search import GridSearch
from unshortcut.methods.base import FitResult
from unshortcut.methods.baselines.trainer import (
    Batch,
    ForwardPass,
    Layers,
    Partition,
    Trainer,
    known_groups,
    normalised,
    reciprocal,
)
from unshortcut.methods.baselines.tuning import fit_reweighted
from unshortcut.methods.settings import AlphaSettings, Settings, number
from unshortcut.utils.hashing import mix

_DFR_CS = (0.01, 0.03, 0.07, 0.1, 0.3, 0.7, 1.0)
_DFR_SAMPLES = {True: 20, False: 10}  # as published: on validation rows, and on training rows
_FEWEST_PER_GROUP = 20  # a rarer group is weighted up, and does not shrink all the others


def equal_groups(problem: Problem, rows: np.ndarray) -> np.ndarray:
    return equalise(np.zeros(len(problem), int), known_groups(problem), problem.weight * rows)


def fit_upweighted(problem: Problem, settings: AlphaSettings) -> FitResult:
    """ERM with upweighting (Sagawa et al., 2020): a row counts inversely to its group's size."""
    search = GridSearch(problem, settings.scale)
    return fit_reweighted(
        "erm-upweighted",
        "Every group of label and attribute counts equally in training.",
        search,
        search.scorer(settings.rule("groups")),
        settings.alphas(),
        [({}, equal_groups)],
        balanced=True,
    )


class GroupDRO(Trainer):
    """GroupDRO (Sagawa et al., 2020): minimise the loss of the worst group.

    At each step a group's weight grows by exp(step × (its loss + adjustment / √its size)).
    """

    NAME = "groupdro"
    NOTE = "GroupDRO shifts weight towards whichever group of label and attribute does worst."
    GRID = tuple(
        {"step": step, "adjustment": adjustment} for step in (0.01, 0.3) for adjustment in (0, 2)
    )

    def prepare(self) -> None:
        self.group = known_groups(self.problem)
        sizes = Partition(self.problem.weight * self.masks, self.group, self.group.max() + 1).totals
        self.handicap = self.candidate["adjustment"] * reciprocal(np.sqrt(sizes))
        self.log_shares = np.zeros(sizes.shape, np.float32)

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        losses, residuals = out.losses(batch.targets)
        parts = Partition(batch.weight, self.group[batch.rows], self.log_shares.shape[1])
        self.log_shares += self.candidate["step"] * (parts.means(losses) + self.handicap)
        self.log_shares -= self.log_shares.max(axis=1, keepdims=True, initial=-np.inf)
        shares = normalised(np.exp(np.maximum(self.log_shares, -20)) * parts.equal_shares)
        return residuals * parts.mixture(shares)[:, None], 0.0


class LISA(Trainer):
    """LISA (Yao et al., 2022): mix rows that share only their label, or only their environment.

    Groups are drawn evenly. `same_label` is the share of mixtures that cross environments.
    """

    NAME = "lisa"
    NOTE = "LISA trains on mixtures of rows across environments and across labels."
    GRID = tuple({"same_label": share} for share in (1.0, 0.75, 0.5, 0.0))

    def row_weights(self) -> np.ndarray:
        return np.array([balanced_weights(self.problem, mask) for mask in self.masks])

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        return super().gradient(layers, self.mixed(batch))

    def mixed(self, batch: Batch) -> Batch:
        """Even rows mix across environments, and odd ones across labels, where they can."""
        y, environment = self.problem.y[batch.rows], self.environment[batch.rows]
        own, known = np.arange(len(y)), environment != UNKNOWN
        keeps_label = own % 2 == 0
        same_label, same_place = y[:, None] == y, environment[:, None] == environment
        allowed = (same_label != same_place) & (same_label == keeps_label[:, None])
        allowed &= known & known[:, None]
        lots = allowed * self.rng.random(allowed.shape, np.float32)
        partner = np.where(allowed.any(axis=1), lots.argmax(axis=1), own)
        share = self.rng.beta(2, 2, len(y)).astype(np.float32)
        kind = np.where(keeps_label, self.candidate["same_label"], 1 - self.candidate["same_label"])
        return Batch(
            batch.rows,
            batch.Z[partner] + share[:, None] * (batch.Z - batch.Z[partner]),
            batch.targets[:, partner] + share * (batch.targets - batch.targets[:, partner]),
            normalised(kind * batch.weight * (batch.weight[:, partner] > 0)),
            batch.progress,
        )


@dataclass(frozen=True, kw_only=True)
class DFRSettings(Settings):
    C: float | None = number()  # the inverse of the L1 penalty, as in scikit-learn


def balanced_sample(problem: Problem, rows: np.ndarray, draw: int) -> np.ndarray:
    """A mask with as many rows of each group as the smallest has."""
    groups, members = group_indices(problem), np.flatnonzero(rows)
    members = members[np.argsort(mix(problem.units[members], problem.seed + draw), kind="stable")]
    by_group = [members[groups[members] == group] for group in np.unique(groups[members])]
    size = max(min(map(len, by_group)), _FEWEST_PER_GROUP)
    return np.isin(np.arange(len(problem)), np.concatenate([part[:size] for part in by_group]))


def sparse_head(problem: Problem, Z: np.ndarray, rows: np.ndarray, C: float) -> np.ndarray:
    """L1 logistic regression on standardised features, each class against the rest."""
    from sklearn.linear_model import LogisticRegression

    weight = equal_groups(problem, rows) * rows.sum()
    used = np.flatnonzero(rows)
    used = used[np.argsort(problem.units[used], kind="stable")]
    to_unit_variance = np.sqrt(Z.shape[1])
    labels = [1] if problem.n_classes == 2 else range(problem.n_classes)
    coef = np.zeros((len(labels), Z.shape[1] + 1))
    # scikit-learn 1.8 moved the choice of penalty to another argument.
    l1 = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}
    model = LogisticRegression(C=C, solver="liblinear", tol=1e-2, random_state=0, **l1)
    for row, label in zip(coef, labels, strict=True):
        member = problem.y[used] == label
        if member.all() or not member.any():
            row[-1] = 10 if member.all() else -10
        else:
            model.fit(Z[used] * to_unit_variance, member, weight[used])
            row[:] = np.r_[model.coef_[0] * to_unit_variance, model.intercept_]
    return coef


def fit_dfr(given: Problem, settings: DFRSettings) -> FitResult:
    """Deep feature reweighting (Kirichenko et al., 2023): sparse heads on group-balanced samples.

    It trains on the validation rows if they have every class with an attribute, else on the others.
    """
    labelled = ~given.trains & (given.attributes != UNKNOWN).any(axis=1)
    # Under the oracle rule the validation rows are test rows, which nothing may train on.
    on_validation = settings.selection != "oracle" and np.isin(given.y, given.y[labelled]).all()
    rows = np.flatnonzero(labelled) if on_validation else np.arange(len(given))
    problem = given
    if on_validation:
        problem = replace(given.take(rows), trains=np.ones(len(rows), bool), cv=None)
    search = GridSearch(problem, "columns", keep_columns=True)
    sample, Cs = search.sample, _DFR_CS if settings.C is None else (settings.C,)

    def fit_each_C(fold: Fold) -> list[np.ndarray]:
        drawn = balanced_sample(sample, fold.train, 0)
        return [sparse_head(sample, search.Z, drawn, C) for C in Cs]

    def answer(coefs: list[np.ndarray], fold: Fold) -> np.ndarray:
        return np.stack([logits(search.Z[fold.held], coef) for coef in coefs], axis=1)

    scores = cross_fit(search.folds, fit_each_C).held_out(answer).swapaxes(0, 1)
    scorer = search.scorer(settings.rule("worst-group"))
    # As published, the best C is taken: a sparser head is not a more robust one.
    best = int(
        np.argmax(scorer.score(np.array([correctness(found, sample.y) for found in scores])))
    )

    Z, samples = search.scaled(problem.X), _DFR_SAMPLES[bool(on_validation)]
    samples_drawn = (balanced_sample(problem, problem.trains, draw) for draw in range(samples))
    coef = np.mean([sparse_head(problem, Z, drawn, Cs[best]) for drawn in samples_drawn], axis=0)
    held_out = np.full((len(given), given.n_classes), np.nan, np.float32)
    held_out[rows] = search.to_all_rows(scores[best])
    head = search.scaler.head(coef, problem.n_classes)
    if on_validation:
        held_out[given.trains] = head.scores(given.X)[given.trains]
    where = "the validation rows, and not the training rows" if on_validation else "training rows"
    return FitResult(
        head,
        "dfr",
        balanced=True,
        settings={
            "C": Cs[best],
            "selection": scorer.rule,
            "trains_on_validation": bool(on_validation),
        },
        notes=(f"DFR trains on {where}: it averages {samples} heads on group-balanced samples.",),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
    )
