"""Trying a lead's remedies on held-out rows, so that advice which does harm is never printed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError
from unshortcut._result import quietly
from unshortcut._text import number, percent
from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.finding import Flags, Lead
from unshortcut.auditing.refits import Refit, Refitter
from unshortcut.metrics import group_mean
from unshortcut.selection.groups import equalise
from unshortcut.units import UNKNOWN

_FEWEST_ROWS = 3  # in a group, for it to count
_NEGLIGIBLE = 0.01
_CLEAR_SKILL = 0.1  # accuracy above chance
_UNEVEN = 3  # times as many rows in one class as in another


@dataclass(frozen=True)
class Trial:
    """One remedy against the plain model. Merits are a `Task`'s: higher is better."""

    flags: Flags
    gain: float  # in the mean merit over groups, once the lead no longer goes with the label
    error: float  # of the gain
    harms: bool
    sentence: str


class Adviser:
    def __init__(self, context: Context) -> None:
        self.context, self.task = context, context.rows.schema.task

    @cached_property
    def refitter(self) -> Refitter:
        return Refitter(self.context)

    def advise(self, lead: Lead) -> tuple[Flags | None, str]:
        """The best of a lead's remedies, or None if all did harm, and what to expect."""
        trials, reason = [], ""
        for flags in (lead.flags, *lead.alternatives):
            try:
                trials.append(self.attempt(lead, flags))
            except UnshortcutError as error:
                reason = str(error)
        if not trials:
            return lead.flags, f"This could not be tried here. {reason}"
        if not (helpful := [trial for trial in trials if not trial.harms]):
            tried = max(trials, key=lambda trial: trial.gain)
            remedy = " ".join(tried.flags) or "the repair"
            return None, (
                f"No repair is advised, because {remedy} came out worse. {tried.sentence} More "
                "rows in which it disagrees with the label would help."
            )
        best = max(helpful, key=lambda trial: trial.gain)
        first = next(trial for trial in helpful if trial.gain >= best.gain - best.error)
        where = "in smaller fits" if self.context.is_plain else "with a plain model, not yours"
        where = "with a new last layer" if self.refitter.is_theirs else where
        return first.flags, f"Tried {where}, on held-out rows. {first.sentence}"

    def harms(self, lead: Lead, flags: Flags) -> bool:
        try:
            return self.attempt(lead, flags).harms
        except UnshortcutError:
            return True

    def attempt(self, lead: Lead, flags: Flags) -> Trial:
        with quietly():
            repaired = self.refitter.refit(flags)
            plain = self.refitter.baseline(repaired)
        price = self._price([plain, repaired])
        if lead.kind == "leak":
            honest = "What a leak adds will not be there when the model is used."
            return Trial(flags, 0, 0, False, f"{price} {honest}")
        groups = self._groups(lead)
        if groups and not lead.inseparable:
            return self._by_groups(flags, [plain, repaired], groups, price)
        if repaired.pairs is not None:
            return self._by_pairs(lead, flags, repaired, price)
        unknown = "The gain cannot be measured on these rows."
        return Trial(flags, 0, 0, self._is_guessing(repaired), f"{price} {unknown}")

    def _is_guessing(self, refit: Refit) -> bool:
        by_class = pd.Series(self._merit(refit)).groupby(self.task.strata(self.refitter.y)).mean()
        return bool(self.context.classes) and by_class.mean() < 1 / len(by_class) + _CLEAR_SKILL

    def _merit(self, refit: Refit) -> np.ndarray:
        return 1.0 * self.task.merit(refit.answers, self.refitter.y)

    def _mean(self, merit: np.ndarray) -> float:
        return float(np.average(merit, weights=self.refitter.weights))

    def _price(self, refits: Sequence[Refit]) -> str:
        merits, strata = [self._merit(refit) for refit in refits], self.task.strata(self.refitter.y)
        price = self._change("Over all rows", [self._mean(merit) for merit in merits])
        sizes = pd.Series(self.refitter.weights).groupby(strata).sum()
        if sizes.max() < _UNEVEN * sizes.min():
            return price
        balanced = equalise(strata, None, self.refitter.weights)
        by_class = [balanced @ merit for merit in merits]
        return f"{price} {self._change('With classes counted equally', by_class)}"

    def _groups(self, lead: Lead) -> list[np.ndarray]:
        """Among the held-out rows: each class where the lead agrees with it, and where not."""
        sides = lead.values if lead.against is None else lead.against
        if lead.rows is None or sides is None:
            return []
        places = self.refitter.places(lead.rows)
        known = places != UNKNOWN
        keys = [self.task.strata(self.refitter.y)[places[known]], sides[known]]
        members = pd.Series(places[known]).groupby(keys)
        return [rows.to_numpy() for _, rows in members if len(rows) >= _FEWEST_ROWS]

    def _by_groups(
        self, flags: Flags, refits: Sequence[Refit], groups: list[np.ndarray], price: str
    ) -> Trial:
        before, after = map(self._merit, refits)
        means = np.array([[merit[rows].mean() for rows in groups] for merit in (before, after)])
        mean = group_mean(after - before, groups, self.refitter.units)
        error = mean.error if mean else 0.0
        (gain,), (worst_gain,) = np.diff(means.mean(axis=1)), np.diff(means.min(axis=1))
        # The worst group is one of several, so it is that much noisier than their mean.
        noise = error * (1 + len(groups) ** 0.5) / 2
        gain = (gain + worst_gain) / 2
        negligible = _NEGLIGIBLE * abs(means[0].mean())
        is_all_cost = worst_gain <= 0 and self._mean(before - after) > negligible
        harms = is_all_cost or gain < -max(noise, negligible)
        sentence = self._change("In the worst group", means.min(axis=1))
        is_clear = mean and replace(mean, value=gain, error=noise).is_clearly_above()
        doubt = "" if harms or is_clear else " That is no clear gain, so check it with evaluate."
        return Trial(flags, gain, error, harms, f"{sentence} {price}{doubt}")

    def _by_pairs(self, lead: Lead, flags: Flags, repaired: Refit, price: str) -> Trial:
        plain = self.refitter.baseline(repaired)
        sides = [refit.answers_on_pairs(repaired) for refit in (plain, repaired)]
        same = [float(np.mean(self.task.merit(first, second))) for first, second in sides]
        if self.refitter.is_theirs and (edits := self.context.finding(EditCheck)):
            same[0] = next((1 - t.flips.rate for t in edits.tests if t.edit == lead.kind), same[0])
        cost = self._mean(self._merit(plain) - self._merit(repaired))
        # Were the cue random, half of the answers that follow it would be wrong.
        gain = (same[1] - same[0]) / 2 - cost / 2
        if self.context.classes:
            moves = f"Answers that flip in a pair go from {percent(1 - same[0])} to "
            moves += f"{percent(1 - same[1])}."
        else:
            before, after = (number(self.task.figure(merit)) for merit in same)
            moves = f"The typical move within a pair goes from {before} to {after}."
        harms = not lead.inseparable and gain < -_NEGLIGIBLE * abs(self._merit(plain).mean())
        return Trial(flags, gain, 0, harms, f"{moves} {price}")

    def _change(self, where: str, merits: Sequence[float] | np.ndarray) -> str:
        measure, show = ("accuracy", percent) if self.context.classes else ("RMSE", number)
        before, after = (show(self.task.figure(merit)) for merit in merits)
        return f"{where}, {measure} goes from {before} to {after}."
