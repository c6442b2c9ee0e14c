"""Trying a lead's remedies on held-out rows, so that advice which does harm is never printed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.command import AdvisedFit, typed_flags
from unshortcut.auditing.finding import Lead
from unshortcut.auditing.trials import Trial, Trials
from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import equalise
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP, group_mean
from unshortcut.core.recipe import Recipe
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.formatting import number, percent
from unshortcut.utils.messages import quietly, silently

_FEWEST_ROWS = 3  # in a group, for it to count
_NEGLIGIBLE = 0.01
_CLEAR_SKILL = 0.1  # accuracy above chance
_UNEVEN = 3  # times as many rows in one class as in another


@dataclass(frozen=True)
class Outcome:
    """One remedy against the plain model. A higher row score is better."""

    remedy: Recipe
    gain: float  # in row score over the plain model, were the lead unrelated to the label
    error: float  # the gain's standard error
    harms: bool
    sentence: str


class Adviser:
    def __init__(self, context: Context, advised: AdvisedFit) -> None:
        self.context, self.advised, self.task = context, advised, context.rows.schema.task

    @cached_property
    def trials(self) -> Trials:
        with silently():
            return Trials(self.context, self.advised)

    def advise(self, lead: Lead) -> tuple[Recipe | None, str]:
        """The best of a lead's remedies, or None if all did harm, and what to expect."""
        remedies, trials, reason = lead.remedies or [Recipe()], [], ""
        for remedy in remedies:
            try:
                trials.append(self.attempt(lead, remedy))
            except UnshortcutError as error:
                reason = str(error)
        if not trials:
            return remedies[0], f"This could not be tried here. {reason}"
        if not (helpful := [trial for trial in trials if not trial.harms]):
            tried = max(trials, key=lambda trial: trial.gain)
            typed = " ".join(typed_flags(tried.remedy)) or "the repair"
            return None, (
                f"No repair is advised, because {typed} came out worse. {tried.sentence} More "
                "rows in which it disagrees with the label would help."
            )
        best = max(helpful, key=lambda trial: trial.gain)
        first = next(trial for trial in helpful if trial.gain >= best.gain - best.error)
        where = "in smaller fits" if self.context.is_plain else "with a plain model, not yours"
        where = "with a new last layer" if self.advised.repairs else where
        return first.remedy, f"Tried {where}, on held-out rows. {first.sentence}"

    def harms(self, lead: Lead, remedy: Recipe) -> bool:
        try:
            return self.attempt(lead, remedy).harms
        except UnshortcutError:
            return True

    def attempt(self, lead: Lead, remedy: Recipe) -> Outcome:
        with quietly():
            repaired = self.trials.attempt(remedy)
            plain = self.trials.baseline(repaired)
        price = self._price([plain, repaired])
        if lead.kind == "leak":
            honest = "What a leak adds will not be there when the model is used."
            return Outcome(remedy, 0, 0, False, f"{price} {honest}")
        groups = self._groups(lead)
        if groups and not lead.inseparable:
            return self._by_groups(remedy, [plain, repaired], groups, price)
        if repaired.shares_pairs(plain):
            return self._by_pairs(lead, remedy, repaired, price)
        unknown = "The gain cannot be measured on these rows."
        return Outcome(remedy, 0, 0, self._is_guessing(repaired), f"{price} {unknown}")

    def _is_guessing(self, trial: Trial) -> bool:
        by_class = (
            pd.Series(self._row_scores(trial)).groupby(self.task.strata(self.trials.y)).mean()
        )
        return bool(self.context.classes) and by_class.mean() < 1 / len(by_class) + _CLEAR_SKILL

    def _row_scores(self, trial: Trial) -> np.ndarray:
        return 1.0 * self.task.row_scores(trial.answers, self.trials.y)

    def _mean(self, row_scores: np.ndarray) -> float:
        return float(np.average(row_scores, weights=self.trials.weights))

    def _price(self, trials: Sequence[Trial]) -> str:
        model_scores, strata = (
            [self._row_scores(trial) for trial in trials],
            self.task.strata(self.trials.y),
        )
        price = self._change(
            "Over all rows", [self._mean(row_scores) for row_scores in model_scores]
        )
        sizes = pd.Series(self.trials.weights).groupby(strata).sum()
        if sizes.max() < _UNEVEN * sizes.min():
            return price
        balanced = equalise(strata, None, self.trials.weights)
        by_class = [balanced @ row_scores for row_scores in model_scores]
        return f"{price} {self._change('With classes counted equally', by_class)}"

    def _groups(self, lead: Lead) -> list[np.ndarray]:
        """Groups of held-out rows: by class, and by whether the lead agrees with the label."""
        sides = lead.values if lead.against is None else lead.against
        if lead.rows is None or sides is None:
            return []
        places = self.trials.places(lead.rows)
        known = places != UNKNOWN
        keys = [self.task.strata(self.trials.y)[places[known]], sides[known]]
        members = pd.Series(places[known]).groupby(keys)
        return [rows.to_numpy() for _, rows in members if len(rows) >= _FEWEST_ROWS]

    def _by_groups(
        self, remedy: Recipe, trials: Sequence[Trial], groups: list[np.ndarray], price: str
    ) -> Outcome:
        before, after = map(self._row_scores, trials)
        means = np.array(
            [[row_scores[rows].mean() for rows in groups] for row_scores in (before, after)]
        )
        mean = group_mean(after - before, groups, self.trials.units)
        error = mean.error if mean else 0.0
        # A remedy for this lead may push the model onto the attribute that the user named.
        named = pd.DataFrame(np.c_[before, after]).groupby(self.trials.groups)
        worst = np.c_[means, named.mean()[named.size() >= SMALLEST_JUDGED_GROUP].T].min(axis=1)
        (gain,), (worst_gain,) = np.diff(means.mean(axis=1)), np.diff(worst)
        # The worst group is one of several, so it is that much noisier than their mean.
        noise = error * (1 + len(groups) ** 0.5) / 2
        gain = (gain + worst_gain) / 2
        negligible = _NEGLIGIBLE * abs(means[0].mean())
        is_all_cost = worst_gain <= 0 and self._mean(before - after) > negligible
        harms = is_all_cost or gain < -max(noise, negligible)
        sentence = self._change("In the worst group", worst)
        is_clear = mean and replace(mean, value=gain, error=noise).is_clearly_above()
        doubt = "" if harms or is_clear else " That is no clear gain, so check it with evaluate."
        return Outcome(remedy, gain, error, harms, f"{sentence} {price}{doubt}")

    def _by_pairs(self, lead: Lead, remedy: Recipe, repaired: Trial, price: str) -> Outcome:
        plain = self.trials.baseline(repaired)
        sides = [trial.answers_on_pairs(repaired) for trial in (plain, repaired)]
        same = [float(np.mean(self.task.row_scores(first, second))) for first, second in sides]
        if self.advised.repairs and (edits := self.context.finding(EditCheck)):
            same[0] = next((1 - t.flips.rate for t in edits.tests if t.edit == lead.kind), same[0])
        cost = self._mean(self._row_scores(plain) - self._row_scores(repaired))
        # Were the cue random, half of the answers that follow it would be wrong.
        gain = (same[1] - same[0]) / 2 - cost / 2
        if self.context.classes:
            moves = f"Answers that flip in a pair go from {percent(1 - same[0])} to "
            moves += f"{percent(1 - same[1])}."
        else:
            before, after = (number(self.task.figure(row_scores)) for row_scores in same)
            moves = f"The typical move within a pair goes from {before} to {after}."
        harms = not lead.inseparable and gain < -_NEGLIGIBLE * abs(self._row_scores(plain).mean())
        return Outcome(remedy, gain, 0, harms, f"{moves} {price}")

    def _change(self, where: str, model_scores: Sequence[float] | np.ndarray) -> str:
        measure, show = ("accuracy", percent) if self.context.classes else ("RMSE", number)
        before, after = (show(self.task.figure(row_scores)) for row_scores in model_scores)
        return f"{where}, {measure} goes from {before} to {after}."
