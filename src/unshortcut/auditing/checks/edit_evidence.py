"""Telling a shortcut from damage. Any edit flips some answers; a shortcut steers them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from unshortcut.auditing.check import Context
from unshortcut.auditing.finding import Rate
from unshortcut.hints.attributes.files import FILE_PROPERTIES
from unshortcut.hints.attributes.registry import rule_values
from unshortcut.hints.pairs import PairBatch
from unshortcut.utils.formatting import percent

LEAST_SHARE = 0.05  # of the answers, that a lead must move
_LEAST_AUROC = 0.7  # with which a cue must pick out its class
_WIDEST = 1024  # features whose whole covariance is quick to invert
# An edit that borrows from another image carries these along. Brightness belongs to the scene.
_CARRIED = tuple(name for name in FILE_PROPERTIES if name != "brightness")


@dataclass(frozen=True)
class Effect:
    """A share of the answers that an edit steers, less the share that chance or damage explains."""

    size: float
    error: float
    sentence: str = ""

    def is_clear(self, sure: float, least: float = LEAST_SHARE) -> bool:
        """Whether it is `least`, and `sure` standard errors above nothing.

        A negative `sure` asks only whether it is within so many errors of `least`.
        """
        return self.size >= max(least + min(sure, 0) * self.error, sure * self.error)


@dataclass(frozen=True)
class Edited:
    """The model's answers on a batch of edits. A regression's classes are low and high."""

    context: Context
    batch: PairBatch
    editable: np.ndarray  # the context's rows that the batch was made from
    classes: np.ndarray  # of all the context's rows
    labels: list[str]  # of the classes, as in "class dog"
    before: np.ndarray
    after: np.ndarray

    @cached_property
    def rows(self) -> np.ndarray:
        return self.editable[self.batch.rows]

    @cached_property
    def donors(self) -> np.ndarray:
        return self.editable[self.batch.donors]

    @property
    def y(self) -> np.ndarray:
        return self.classes[self.rows]

    @property
    def units(self) -> np.ndarray:
        return self.context.units[self.rows]

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Of both sides, in the plain model's encoder and scale, whichever model is audited."""
        plain, batch = self.context.plain, self.batch
        if batch.materials.image_size != plain.encoder.image_size:
            batch = batch.source.make(replace(batch.materials, image_size=plain.encoder.image_size))
        first, second = batch.source.encode(batch, plain.encoder)
        spread = np.sqrt(first.var(axis=0).sum()) or 1.0
        return (first - first.mean(axis=0)) / spread, (second - first.mean(axis=0)) / spread

    def donor_rates(self) -> tuple[Rate, Rate] | None:
        """Answers that switch to a donor's other class, and that change on a donor of their own."""
        donor_y = self.classes[self.donors]
        other, own = (self.y != donor_y) & (self.before != donor_y), self.y == donor_y
        if not (other.any() and own.any()):
            return None
        return (
            Rate.of((self.after == donor_y)[other], self.units[other]),
            Rate.of((self.after != self.before)[own], self.units[own]),
        )


def follows_donor(edited: Edited, *alike: np.ndarray) -> Effect:
    """How much oftener a right answer goes to a donor's class than a donor of its own upsets it.

    Pairs are compared within a class, and within equal values of `alike` (Mantel and Haenszel).
    """
    y, donor_y, after = edited.y, edited.classes[edited.donors], edited.after
    moved = pd.Series(np.where(y != donor_y, after == donor_y, after != y))
    keys = pd.MultiIndex.from_arrays([y, *alike]).factorize()[0]
    was_right = edited.before == y
    other, own = (
        moved[side].groupby(keys[side]).agg(["mean", "size"])
        for side in (was_right & (y != donor_y), was_right & (y == donor_y))
    )
    other, own = other.align(own, join="inner")
    if other.empty:
        return Effect(0.0, 1.0)
    n = other["size"] + own["size"]
    weights = other["size"] * own["size"] / n
    pooled = (other["mean"] * other["size"] + own["mean"] * own["size"]) / n
    size = weights @ (other["mean"] - own["mean"]) / weights.sum()
    variance = weights @ (pooled * (1 - pooled)) / weights.sum() ** 2
    # Where hardly an answer moves, the next one could: the error is never less than half of that.
    variance = max(variance, 1 / (2 * weights.sum()) ** 2)
    return Effect(size, np.sqrt(variance * len(y) / len(np.unique(edited.units))))


def carried_property(edited: Edited, effect: Effect) -> str:
    """In words, any properties of the donors' files that explain most of the effect."""
    involved, places = np.unique(np.r_[edited.rows, edited.donors], return_inverse=True)
    rows = edited.context.rows.take(involved)

    def remaining(name: str) -> float:
        values = pd.factorize(rule_values(f"file:{name}", rows))[0]
        return follows_donor(edited, *np.split(values[places], 2)).size

    names = [name for name in _CARRIED if remaining(name) < effect.size / 2]
    return " or ".join(FILE_PROPERTIES[name].noun for name in names)


def net_move(edited: Edited) -> tuple[int, Effect]:
    """The class that gains the most answers from other classes' rows, and its gain."""
    gains = {}
    for label in np.unique(edited.y).tolist():
        if (others := edited.y != label).any():
            gain = (edited.after == label)[others] * 1.0 - (edited.before == label)[others]
            gains[label] = _mean(gain, edited.units[others])
    return max(gains.items(), key=lambda each: each[1].size, default=(0, Effect(0.0, 1.0)))


def moves_to_its_class(edited: Edited, sure: float) -> Effect | None:
    """For an edit that adds a cue: answers move to a class whose own images look so edited."""
    label, effect = net_move(edited)
    if not effect.is_clear(sure):
        return None
    first, second = edited.features
    if first.shape[1] > _WIDEST:
        reduction = PCA(min(_WIDEST // 4, len(first)), random_state=0)
        first, second = np.split(reduction.fit_transform(np.r_[first, second]), 2)
    is_edited = np.repeat([False, True], len(first))
    # A discriminant discounts what varies among images anyway, so a real signal that the edit
    # merely dims does not pass for the look of the edit.
    probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    probe.fit(np.r_[first, second], is_edited)
    once = np.unique(edited.rows, return_index=True)[1]
    members, ranks = edited.y[once] == label, rankdata(probe.decision_function(first[once]))
    auroc = 0.5 + (ranks[members].mean() - ranks[~members].mean()) / len(ranks)
    error = np.sqrt((1 / members.sum() + 1 / (~members).sum()) / 12)
    if not Effect(auroc - 0.5, error).is_clear(sure, _LEAST_AUROC - 0.5):
        return None
    name = edited.labels[label]
    sentence = (
        f"Adding it to other images moves {percent(effect.size)} of their answers to {name}. Set "
        f"beside another unedited image, one of {name} looks more like the edit in "
        f"{percent(auroc)} of cases."
    )
    return replace(effect, sentence=sentence)


def overlooks_what_is_left(edited: Edited, sure: float) -> Effect | None:
    """For an edit that redraws a cue: the images still show their class, and the model errs."""
    y, units = edited.y, edited.units
    if np.unique(y, return_counts=True)[1].min() < 2 or len(np.unique(units)) < 5:
        return None
    try:
        taught = cross_val_predict(_probe(), edited.features[1], y, groups=units, cv=GroupKFold())
    except ValueError:  # a fold has one class
        return None
    weights = len(y) / len(np.unique(y)) / np.bincount(y)[y]
    right, taught_right = weights * (edited.after == y), weights * (taught == y)
    effect = _mean(taught_right - right, units)
    sentence = (
        f"On the edited images the model gets {percent(right.mean())} right over classes, where "
        f"one trained on them gets {percent(taught_right.mean())}."
    )
    return replace(effect, sentence=sentence) if effect.is_clear(sure) else None


def _probe() -> LogisticRegression:
    return LogisticRegression(C=10, class_weight="balanced", max_iter=1000)


def _mean(values: np.ndarray, units: np.ndarray) -> Effect:
    by_unit = np.bincount(np.unique(units, return_inverse=True)[1], values - values.mean())
    return Effect(float(values.mean()), float(np.hypot(np.linalg.norm(by_unit), 1) / len(values)))
