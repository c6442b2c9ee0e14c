"""What to run next: each remedy is tried on held-out rows, and kept only if it clearly helps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from unshortcut.auditing.command import AdvisedFit, typed_flags
from unshortcut.auditing.findings import Lead
from unshortcut.auditing.trials import Trial, Trials
from unshortcut.core.estimate import Estimate
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.recipe import MethodSpec, Recipe
from unshortcut.hints.edits.registry import is_matched
from unshortcut.leakage.split_tester import NEGLIGIBLE
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import silently

_GAP_LEFT = 0.05  # between the rows that follow a pattern and those that break it
_MOST_TRIED = 3  # leads, and remedies for each


@dataclass(frozen=True)
class Advice:
    leads: list[Lead]  # with their commands
    advised: AdvisedFit  # with the remedies that help
    command: str
    command_note: str
    helps: bool  # or else the command is the plain fit, with what the user named
    to_settle: str  # then, what data would


@dataclass(frozen=True)
class _Outcome:
    remedy: Recipe | None  # to offer
    sentence: str
    helps: bool = False  # so that it joins the command
    trial: Trial | None = None
    gap_left: float = 0.0  # of a shortcut, if another remedy might close it


def advise(
    leads: Sequence[Lead],
    fit: AdvisedFit,
    plain_fit: AdvisedFit,
    make_trials: Callable[[], Trials] | None = None,
) -> Advice:
    """Shortcuts' remedies add up, each tried on top of those before. A question's stands alone."""
    trials, so_far, last = make_trials and cache(make_trials), Recipe(), None
    advised, taken, unsettled, n_tried = [], list[Lead](), [], 0
    for lead in leads:
        is_its_turn = n_tried < _MOST_TRIED and (lead.level == "shortcut" or not taken)
        outcome = _without_trial(lead)
        if outcome is None and trials and is_its_turn:
            outcome, n_tried = _best_remedy(trials, lead, so_far, last), n_tried + 1
        outcome = outcome or _Outcome(
            lead.remedies[0], "Other findings come first, so its remedy was not tried."
        )
        if outcome.remedy is not None:
            command, flags = fit.line(so_far | outcome.remedy), typed_flags(outcome.remedy)
            lead = replace(lead, flags=flags, command=command)
        elif lead.remedies:
            unsettled.append(f"No remedy clearly helped against {lead.what}. {lead.to_settle}")
        elif lead.level == "shortcut":
            unsettled.append(lead.to_settle)
        advised.append(replace(lead, advice=outcome.sentence.strip()))
        if outcome.helps and outcome.remedy is not None:
            so_far, last = so_far | outcome.remedy, outcome.trial or last
            taken.append(advised[-1])
    is_told = bool(fit.recipe.roles.attribute) or fit.recipe.pairing.has_pairs
    fit = fit if taken or is_told else plain_fit
    to_settle = "" if taken else next(filter(None, unsettled), "").strip()
    note = " ".join(filter(None, [to_settle, _purpose(taken, is_told), fit.note]))
    return Advice(
        advised,
        replace(fit, recipe=fit.recipe | so_far),
        fit.line(so_far),
        note,
        bool(taken),
        to_settle,
    )


def _without_trial(lead: Lead) -> _Outcome | None:
    remedy = next(iter(lead.remedies), None)
    if lead.looks_real:
        return _Outcome(
            remedy, "It may well be a real signal, so its remedy is left to you, untried."
        )
    if remedy is None:
        return _Outcome(None, lead.to_settle)
    if lead.kind == "leak":
        return _Outcome(remedy, "This drops the leak. The score with it was not real.", helps=True)
    is_unused = lead.unproven and not lead.inseparable and not any(map(is_matched, lead.remedies))
    if lead.level == "suspect" and is_unused:
        return _Outcome(remedy, "The model does about as well where the pattern breaks.")
    return None


def _purpose(taken: Sequence[Lead], is_told: bool) -> str:
    if not taken:
        return (
            "This fit uses only what you named."
            if is_told
            else "This fits the plain model, with no remedy."
        )
    if taken[0].level == "suspect":
        return f"Run this only if {taken[0].what} should not matter. {taken[0].advice}"
    return taken[-1].advice


def _best_remedy(
    trials: Callable[[], Trials], lead: Lead, so_far: Recipe, last: Trial | None
) -> _Outcome:
    """The first that helps, unless it leaves a gap that a later one narrows."""
    why_not, best = "Balancing cannot help without rows that break the pattern.", None
    for remedy in lead.remedies[:_MOST_TRIED]:
        if lead.inseparable and (remedy.roles.attribute or remedy.learning != MethodSpec()):
            continue
        typed = " ".join(typed_flags(remedy)) or "What you named"
        try:
            with silently():
                trial = trials().attempt(so_far | remedy)
                outcome = _judge(trials(), lead, remedy, last or trials().baseline(trial), trial)
        except UnshortcutError as error:
            why_not = f"{typed} could not be tried. {error}"
            continue
        if outcome.helps and (best is None or outcome.gap_left < best.gap_left - _GAP_LEFT):
            best = outcome
        if best and best.gap_left <= _GAP_LEFT:
            break
        why_not = f"{typed} did not clearly help. {outcome.sentence}"
    return best or _Outcome(None, f"{why_not} {lead.to_settle}")


def _judge(trials: Trials, lead: Lead, remedy: Recipe, before: Trial, after: Trial) -> _Outcome:
    """Ordinary rows reward the shortcut, so the gain must show in rows that break it."""
    metric, gains = trials.metric, after.row_scores - before.row_scores
    edited, soft_edited = np.stack(
        [trials.on_edited_rows(each, after) for each in (before, after)], axis=1
    )

    def mean(values: np.ndarray, rows: np.ndarray | bool = True) -> Estimate:
        return metric.mean(np.where(rows, values, np.nan))

    def change(first: np.ndarray, second: np.ndarray, rows: np.ndarray | bool = True) -> str:
        start, end = (metric.show(mean(scores, rows).value) for scores in (first, second))
        return f"from {start} to {end}"

    ordinary = before.row_scores, after.row_scores
    where, also, gap_left, gains_clearly = "", "", 0.0, mean(gains).is_clearly_above()
    # Rows that seem to break the pattern, but that the model gets right, may just be mismeasured.
    by_edits = lead.inseparable or (lead.unproven and is_matched(remedy))
    if (against := lead.against) is not None and not by_edits:
        where = f"{change(*ordinary, against)} on rows that break the pattern, and "
        gap_left = (mean(after.row_scores, ~against) - mean(after.row_scores, against)).value
        net = mean(gains, against) + mean(gains, ~against)
        gains_clearly = (
            mean(after.soft_scores - before.soft_scores, against).is_clearly_above()
            and mean(gains, against).value > NEGLIGIBLE
            and net.value > -net.error  # it must not just move the errors to the other rows
        )
    elif not np.isnan(edited[0]).all():
        where = f"{change(edited[0], edited[1])} on edited rows, and "
        gain, soft_gain = mean(edited[1] - edited[0]), mean(soft_edited[1] - soft_edited[0])
        gains_clearly = soft_gain.is_clearly_above() and gain.value > NEGLIGIBLE
        if is_matched(remedy) and not gains_clearly:
            # Two fits differ by luck, but what the very cue costs each of them is measured closely.
            costs = np.array([before.soft_scores, after.soft_scores]) - soft_edited
            saved = mean(costs[0] - costs[1])
            gains_clearly = (
                saved.is_clearly_above()
                and min(saved.value, mean(costs[0]).value) > NEGLIGIBLE > -soft_gain.value
            )
            also = " The answers then depend clearly less on it." * gains_clearly
    # Like a leak, fixed text goes whatever that costs. So does a gap that no row breaks.
    is_due = lead.kind == "fixed text" or (lead.kind == "missing" and lead.inseparable)
    is_sound = mean(after.row_scores).is_clearly_above(metric.chance)
    helps = is_due or (gains_clearly and is_sound and not _harms_named_groups(trials, *ordinary))
    sentence = f"Tried on held-out rows, the score goes {where}{change(*ordinary)} over all.{also}"
    gap_left *= lead.level == "shortcut"
    if helps and gap_left > _GAP_LEFT:
        sentence += f" That closes only part of the gap. {lead.to_settle}"
    return _Outcome(remedy, sentence, helps, after, 0.0 if is_due else gap_left)


def _harms_named_groups(trials: Trials, before: np.ndarray, after: np.ndarray) -> bool:
    """Without one shortcut, a model may make more of the attribute that the user named."""
    if not trials.rows.attributes:
        return False
    groups = pd.DataFrame(np.c_[before, after]).groupby(
        [trials.metric.strata, *trials.rows.attributes.values()]
    )
    worst = groups.mean()[groups.count()[0] >= SMALLEST_JUDGED_GROUP].min()
    return bool(worst[1] < worst[0] - NEGLIGIBLE)
