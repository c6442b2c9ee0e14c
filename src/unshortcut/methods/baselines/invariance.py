"""Baselines that ask a model to behave alike across environments, or across pairs.

An environment is a combination of attribute values, such as one site.
"""

import numpy as np

from unshortcut.core.problem import Problem
from unshortcut.heads.cross_fit import Fold, held_pairs
from unshortcut.heads.search import GridSearch
from unshortcut.methods.base import FitResult
from unshortcut.methods.baselines.trainer import (
    Batch,
    ForwardPass,
    Layers,
    Trainer,
    forward,
    normalised,
)
from unshortcut.methods.baselines.tuning import TrainerSettings, fit_trainer
from unshortcut.methods.grit.shift import accuracy_under_shift
from unshortcut.utils.hashing import mix

WARM_UP = 0.2  # the share of training that comes before a penalty starts
_PAIRS_PER_STEP = 64


class IRM(Trainer):
    """IRMv1 (Arjovsky et al., 2019): no environment should gain from rescaling the scores.

    The mean over environments of risk + penalty × (d risk / d scale)².
    """

    NAME = "irm"
    NOTE = "IRM seeks scores whose best scale is the same in every environment."
    GRID = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        residuals = out.losses(batch.targets)[1]
        parts = self.by_environment(batch)
        slopes = residuals * parts.mixture(parts.equal_shares)[:, None]
        if batch.progress < WARM_UP:
            return slopes, 0.0
        halves, count = self.by_half(batch), self.n_environments
        derivatives = halves.means((residuals * out.scores).sum(axis=1))
        pull = (
            self.candidate["penalty"]
            * np.tile(parts.equal_shares, 2)
            * np.roll(derivatives, count, 1)
        )
        probabilities = residuals + batch.targets
        centred = out.scores - (probabilities * out.scores).sum(axis=1, keepdims=True)
        return slopes + (residuals + probabilities * centred) * halves.row_weights(pull)[
            :, None
        ], 0.0


class IBIRM(IRM):
    """IB-IRM (Ahuja et al., 2021): IRM, with a bottleneck on the representation's variance.

    IRM's objective + bottleneck × the hidden units' mean variance.
    """

    NAME = "ib-irm"
    NOTE = "IB-IRM adds to IRM a penalty on the variance of a small network's hidden units."
    GRID = tuple(
        {"penalty": penalty, "bottleneck": bottleneck}
        for penalty in (1.0, 100.0)
        for bottleneck in (0.1, 10.0)
    )
    HIDDEN = True

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        centred = out.hidden - out.hidden @ batch.weight[..., None]
        centred *= (2 / out.hidden.shape[1] * self.candidate["bottleneck"] * batch.weight)[:, None]
        return super().slopes(out, batch)[0], centred


class REx(Trainer):
    """V-REx (Krueger et al., 2021): the environments' risks should be equal.

    The mean of the environments' risks + penalty × their variance.
    """

    NAME = "rex"
    NOTE = "REx penalises the variance of the loss between environments."
    GRID = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))
    BATCH_MULTIPLE = 4  # risks differ by less than a small batch's noise

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        losses, residuals = out.losses(batch.targets)
        parts = self.by_environment(batch)
        weight = parts.mixture(parts.equal_shares)
        if batch.progress >= WARM_UP:
            halves = self.by_half(batch)
            risks = halves.means(losses).reshape(len(losses), 2, -1)
            shares = normalised(
                halves.totals.reshape(risks.shape).all(axis=1) * parts.equal_shares
            )[:, None]
            excess = risks - (shares * risks).sum(axis=2, keepdims=True)
            pull = self.candidate["penalty"] * (shares * excess[:, ::-1]).reshape(len(losses), -1)
            weight += halves.row_weights(pull)
        return residuals * weight[:, None], 0.0


class CORAL(Trainer):
    """Deep CORAL (Sun and Saenko, 2016): the environments' representations should look alike.

    The mean risk + penalty × how far each environment's moments lie from the mean ones.
    As is usual between training environments, means are aligned as well as covariances. Both
    distances are mean squares over their entries.
    """

    NAME = "coral"
    NOTE = "CORAL aligns the means and covariances of a small network's units across environments."
    GRID = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 300.0))
    HIDDEN = True

    def slopes(self, out: ForwardPass, batch: Batch) -> tuple[np.ndarray, np.ndarray | float]:
        parts, units = self.by_environment(batch), out.hidden.shape[1]
        moments = []
        for part in np.flatnonzero(parts.members.any(axis=0)):
            rows = np.flatnonzero(parts.members[:, part])
            weight, hidden = parts.within[:, None, rows], out.hidden.take(rows, axis=2)
            mean = hidden @ weight.mT
            hidden -= mean
            share = parts.equal_shares[:, part, None, None]
            moments.append((rows, share, weight, hidden, mean, (hidden * weight) @ hidden.mT))
        usual_mean = sum(share * mean for _, share, _, _, mean, _ in moments)
        usual_covariance = sum(share * covariance for _, share, *_, covariance in moments)
        by_hidden = np.zeros_like(out.hidden)
        for rows, share, weight, centred, mean, covariance in moments:
            away = 2 / units * (covariance - usual_covariance) @ centred + (mean - usual_mean)
            by_hidden[..., rows] = away * (2 / units * share * weight)
        by_hidden *= self.candidate["penalty"][..., None]
        return out.losses(batch.targets)[1] * parts.mixture(parts.equal_shares)[:, None], by_hidden


class Fish(Trainer):
    """Fish (Shi et al., 2022): favour weights at which the environments' gradients agree.

    A copy takes one step in each environment in turn; the model moves towards where it ends.
    """

    NAME = "fish"
    NOTE = "Fish steps through the environments in turn, which aligns their gradients."
    GRID = tuple({"inner_rate": rate} for rate in (0.3, 1.0, 4.0, 16.0))

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        parts, environment = self.by_environment(batch), self.environment[batch.rows]
        weight = parts.mixture(parts.equal_shares)
        rate = self.candidate["inner_rate"][..., None] * max(self.n_environments, 1)
        moved = np.zeros_like(layers[0])
        # Ordered by position, because the environments' numbers follow their names.
        values, first = np.unique(environment, return_index=True)
        for value in self.rng.permutation(values[np.argsort(first)]):
            rows = environment == value
            out = forward([layers[0] - rate * moved], batch.Z[rows])
            moved += out.backward(out.losses(batch.targets[:, rows])[1] * weight[:, None, rows])[0]
        return [moved]


class MatchDG(Trainer):
    """MatchDG (Mahajan et al., 2021): the two sides of a pair should have one representation.

    The loss + penalty × the mean squared distance between a pair's hidden units. This is the
    paper's second phase, with the given pairs as the matches. The linear case is `grit-soft`.
    """

    NAME = "matchdg"
    NOTE = "MatchDG pulls together a small network's representations of the two sides of a pair."
    GRID = tuple({"penalty": penalty} for penalty in (1.0, 10.0, 100.0, 1000.0))
    HIDDEN = True

    def prepare(self) -> None:
        assert self.problem.pairs is not None
        self.order = np.argsort(mix(self.problem.pairs.keys, self.problem.seed), kind="stable")
        self.held = np.zeros((len(self.masks), len(self.order)), bool)
        if self.folds[0].held.any():  # the final model holds nothing out
            self.held = np.resize(held_pairs(self.problem, self.folds), self.held.shape)
        self.kept = ~self.held | self.held.all(axis=1, keepdims=True)

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        pairs = self.rng.permutation(self.order)[:_PAIRS_PER_STEP]
        sides = forward(layers, np.concatenate([side[pairs] for side in self.rows.pairs]))
        weight = 2 * self.candidate["penalty"] * normalised(self.kept[:, pairs].astype(np.float32))
        apart = np.subtract(*np.split(sides.hidden, 2, axis=2)) * weight[:, None]
        pull = sides.backward(np.zeros_like(sides.scores), np.concatenate([apart, -apart], axis=2))
        first, second = super().gradient(layers, batch)
        first += pull[0]
        return [first, second]

    def shift_scores(
        self, layers: Layers, fold: Fold, scores: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        held = self.held[fold.index, self.order]
        pairs = self.order[held] if held.any() else self.order
        a, b = (forward(layers, side[pairs]).scores[0].T for side in self.rows.pairs)
        return accuracy_under_shift(scores, y, a - b)


def fit_matchdg(problem: Problem, settings: TrainerSettings) -> FitResult:
    search = GridSearch(problem, settings.scale)
    scorer = search.scorer(settings.selection or "shift")
    return fit_trainer(MatchDG, search, settings, scorer)
