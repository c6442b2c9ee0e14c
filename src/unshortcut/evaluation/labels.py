"""An evaluation of several labels: each label's own report, and what they come to together."""

from collections.abc import Mapping, Sequence

import numpy as np

from unshortcut._errors import listing, warn
from unshortcut.estimate import critical_value
from unshortcut.evaluation.report import more_rows_hint
from unshortcut.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.tasks.scoring import Figures


def over_labels(by_label: Mapping[str, Figures]) -> Figures:
    """One model's headline figures, from those of each label. Every label counts the same."""
    each = list(by_label.values())
    areas = [one["auroc"] for one in each if one["auroc"] is not None]
    worst = min(each, key=lambda one: one["worst_group_accuracy"])
    return {
        "mean_auroc": np.mean(areas) if areas else None,
        "worst_auroc": min(areas, default=None),
        "mean_group_accuracy": np.mean([one["mean_group_accuracy"] for one in each]),
        "worst_group_accuracy": worst["worst_group_accuracy"],
        "worst_group": worst["worst_group"],
        "groups": [group for one in each for group in one["groups"]],
        "labels": dict(by_label),
    }


def with_fair_verdict(report: Figures) -> Figures:
    """One label's report, with no verdict where only the rows without it, or with it, are judged.

    On the rows without a rare label, a model that never finds it cannot be beaten.
    """
    if _judges_both_answers(report):
        return report
    none = {"verdict": "not shown"}
    return report | none | {"comparison": report["comparison"] | none}


def _judges_both_answers(report: Figures) -> bool:
    return len({group["label"] for group in report["groups"] if group["judged"]}) == 2


def overall_verdict(by_label: Mapping[str, Figures]) -> str:
    """Better if some label is clearly so and none is worse; worse if any clearly is.

    Among many labels one will look changed by chance, so each interval is first widened to share
    the error rate among them (Bonferroni's rule).
    """
    widening = critical_value(tries=len(by_label)) / critical_value()
    verdicts, clear = set(), set()
    for one in by_label.values():
        middle, verdict = one["comparison"]["difference"], one["verdict"]
        low, high = middle + widening * (np.array(one["comparison"]["interval"]) - middle)
        verdicts.add(verdict)
        clear |= {verdict} if low > 0 or high < 0 else set()
    if "worse" in verdicts:
        return "worse" if "worse" in clear else "not shown"
    return "better" if "better" in clear else "not shown"


def doubts(by_label: Mapping[str, Figures], labels: Sequence[str], folds: int | None) -> list[str]:
    """What these rows cannot show, as notes. Each is a warning too."""
    small = [
        f"({group['name']}: {group['n']})"
        for one in by_label.values()
        for group in one["small_groups"]
    ]
    kinds = {
        "These labels are unknown in every row, so they have no figures": [
            label for label in labels if label not in by_label
        ],
        "These labels have no AUROC, as none or all of the rows have them": [
            label for label, one in by_label.items() if one["auroc"] is None
        ],
        "Too few rows have these labels, or lack them, for a verdict or a true worst group": [
            label for label, one in by_label.items() if not _judges_both_answers(one)
        ],
        "The model gives every row the same answer for these labels": [
            label for label, one in by_label.items() if one["only_answer"] is not None
        ],
        f"These groups have under {SMALLEST_JUDGED_GROUP} rows, too few to judge, so the true "
        "worst group may be lower": small,
    }
    notes = [f"{doubt}: {listing(names, 8)}." for doubt, names in kinds.items() if names]
    if small:
        notes[-1] += f" {more_rows_hint(folds)}"
    for note in notes:
        warn(note)
    return notes
