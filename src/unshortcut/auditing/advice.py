"""What to run next: each remedy is tried on held-out rows, and kept only if it clearly helps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from unshortcut.auditing.command import AdvisedFit, typed_flags
from unshortcut.auditing.findings import Lead
from unshortcut.auditing.trials import Trial, Trials
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.recipe import MethodSpec, Recipe
from unshortcut.leakage.split_tester import NEGLIGIBLE
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import silently

_MOST_TRIED = 3  # leads, and remedies for each
_REAL = "It may well be a real signal"


@dataclass(frozen=True)
class Advice:
    leads: list[Lead]  # with their commands
    command: str
    note: str
    helps: bool  # or else the command is the plain fit, with what the user named
    to_settle: str  # then, what data would


@dataclass(frozen=True)
class _Outcome:
    helps: bool
    sentence: str
    trial: Trial | None = None


def advise(
    leads: Sequence[Lead],
    fit: AdvisedFit,
    plain_fit: AdvisedFit,
    make_trials: Callable[[], Trials] | None,
) -> Advice:
    """Shortcuts' remedies add up, each tried on top of those before. A question's stands alone."""
    trials, remedy, last = make_trials and cache(make_trials), Recipe(), None
    advised, taken, unsettled, n_tried = [], list[Lead](), [], 0
    for lead in leads:
        own = next(iter(lead.remedies), None)
        if own is None:
            lead = replace(lead, advice=f"{_REAL}." if lead.looks_real else lead.to_settle)
            unsettled.append(lead.to_settle * (lead.level == "shortcut"))
        elif lead.kind == "leak":
            remedy |= own
            lead = _with_command(
                lead, own, fit.line(remedy), "The higher score that it gave was not real."
            )
            taken.append(lead)
        elif why := _why_not_tried(
            lead, is_open=bool(trials) and n_tried < _MOST_TRIED, is_first=not taken
        ):
            lead = _with_command(
                lead, own, fit.line(remedy | own), f"{why}, so this was not tried."
            )
        else:
            assert trials
            n_tried += 1
            own, outcome = _first_that_helps(trials, lead, remedy, last)
            if outcome.helps:
                remedy, last = remedy | own, outcome.trial
                lead = _with_command(lead, own, fit.line(remedy), outcome.sentence)
                taken.append(lead)
            else:
                lead = replace(lead, advice=f"{outcome.sentence} {lead.to_settle}".strip())
                unsettled.append(
                    f"No remedy clearly helped against {lead.what}. {lead.to_settle}".strip()
                )
        advised.append(lead)
    is_told = bool(fit.recipe.roles.attribute) or fit.has_pairs
    fit = fit if taken or is_told else plain_fit
    to_settle = next(filter(None, unsettled), "") * (not taken)
    note = " ".join(filter(None, [to_settle, _purpose(taken, is_told), fit.note]))
    return Advice(advised, fit.line(remedy), note, bool(taken), to_settle)


def _why_not_tried(lead: Lead, *, is_open: bool, is_first: bool) -> str:
    if lead.looks_real:
        return _REAL
    if lead.level == "suspect" and lead.unproven and not lead.inseparable:
        return "The model does about as well where the pattern breaks"
    return "" if is_open and (is_first or lead.level == "shortcut") else "Other findings come first"


def _with_command(lead: Lead, remedy: Recipe, command: str, advice: str) -> Lead:
    return replace(lead, flags=typed_flags(remedy), command=command, advice=advice)


def _purpose(taken: Sequence[Lead], is_told: bool) -> str:
    if not taken:
        return "This fit uses only what you named." if is_told else "This is the plain fit."
    only_if = f"Run this only if {taken[0].what} should not matter. " * (
        taken[0].level == "suspect"
    )
    return only_if + taken[-1].advice


def _first_that_helps(
    trials: Callable[[], Trials], lead: Lead, so_far: Recipe, last: Trial | None
) -> tuple[Recipe, _Outcome]:
    tried = []
    for remedy in lead.remedies[:_MOST_TRIED]:
        # Balancing needs rows that break the pattern. Edits make their own.
        if lead.inseparable and (remedy.roles.attribute or remedy.learning != MethodSpec()):
            continue
        try:
            with silently():
                trial = trials().attempt(so_far | remedy)
                outcome = _judge(trials(), lead, last or trials().baseline(trial), trial)
        except UnshortcutError as error:
            outcome = _Outcome(False, str(error))
        if outcome.helps:
            return remedy, outcome
        tried.append(
            f"{' '.join(typed_flags(remedy)) or 'What you named'} did not clearly help. {outcome.sentence}"
        )
    return Recipe(), _Outcome(
        False, " ".join(tried[-1:]) or "No balancing can help without rows that break the pattern."
    )


def _judge(trials: Trials, lead: Lead, before: Trial, after: Trial) -> _Outcome:
    """Ordinary rows reward the shortcut, so the gain must show in rows that break it."""
    metric, ordinary = trials.metric, [before.row_scores, after.row_scores]
    edited = [trials.on_edited_rows(trial, after) for trial in (before, after)]
    gains = after.row_scores - before.row_scores
    if lead.against is not None and not lead.inseparable:
        where, judged = (
            "rows that break the pattern",
            [np.where(lead.against, each, np.nan) for each in ordinary],
        )
        there, elsewhere = (
            metric.mean(np.where(side, gains, np.nan)) for side in (lead.against, ~lead.against)
        )
        soft = metric.mean(np.where(lead.against, after.soft_scores - before.soft_scores, np.nan))
        net = there + elsewhere  # it must not just move the errors to the other rows
        gains_clearly = (
            soft.is_clearly_above() and there.value > NEGLIGIBLE and net.value > -net.error
        )
    elif not np.isnan(edited[0]).all():
        where, judged = "edited rows", edited
        gains_clearly = metric.mean(edited[1] - edited[0]).is_clearly_above()
    else:
        where, judged, gains_clearly = "", [], metric.mean(gains).is_clearly_above()
    # Like a leak, fixed text goes whatever that costs. So does a gap that no row breaks.
    is_due = lead.kind == "fixed text" or (lead.kind == "missing" and lead.inseparable)
    is_sound = metric.mean(after.row_scores).is_clearly_above(metric.chance)
    helps = (gains_clearly or is_due) and is_sound and not _harms_named_groups(trials, *ordinary)

    def change(scores: Sequence[np.ndarray]) -> str:
        return " to ".join(metric.show(metric.mean(each).value) for each in scores)

    sentence = (
        f"from {change(judged)} on {where}, and " * bool(where)
        + f"from {change(ordinary)} over all"
    )
    return _Outcome(helps, f"Tried on held-out rows, the score goes {sentence}.", after)


def _harms_named_groups(trials: Trials, before: np.ndarray, after: np.ndarray) -> bool:
    """Without one shortcut, a model may make more of the attribute that the user named."""
    if not trials.rows.attributes:
        return False
    groups = pd.DataFrame(np.c_[before, after]).groupby(
        [trials.metric.strata, *trials.rows.attributes.values()]
    )
    worst = groups.mean()[groups.count()[0] >= SMALLEST_JUDGED_GROUP].min()
    return bool(worst[1] < worst[0] - NEGLIGIBLE)
