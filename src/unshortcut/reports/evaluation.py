"""Models' answers on labelled rows: scored overall and per group, and compared in pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unshortcut.core import metrics
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.rates import answers_as_often
from unshortcut.core.tasks.scoring import Answers, Figures, Group, ScoredRows, trade_table
from unshortcut.leakage.test_rows import TestRows
from unshortcut.models.model import Model
from unshortcut.models.predictor import answers_of
from unshortcut.reports.reliance import deeper_reliance
from unshortcut.reports.result import Result
from unshortcut.reports.text import MOVED_THRESHOLD, more_rows_hint, render_evaluation
from unshortcut.utils.errors import listing, warn
from unshortcut.utils.formatting import to_json
from unshortcut.utils.messages import silently

OWN = "predictions"


class Evaluator:
    """Scores any number of models on the same labelled rows.

    `tested` masks those rows, if they are not all of the data. `folds` is how many models
    share the answering, if the answers are cross-validated.
    """

    def __init__(
        self,
        data: Dataset,
        positive: int | None = None,
        tested: np.ndarray | None = None,
        *,
        folds: int | None = None,
    ) -> None:
        self.folds = folds
        self.dataset = rows = data if tested is None else data.take(tested)
        self.task, self.classes = rows.schema.task, rows.schema.classes
        self.positive = 1 if positive is None and len(self.classes) == 2 else positive
        groups = _groups(rows, self.classes)
        everywhere = groups if rows is data else _groups(data.take(data.labelled), self.classes)
        present = {group.name for group in groups}
        self.rows = ScoredRows(
            rows.y,
            folds_of(rows).clusters,
            self.positive,
            groups,
            _groups(rows, ()) if rows.attributes else [],
            [group.name for group in everywhere if group.is_known and group.name not in present],
        )
        if self.rows.too_small and not self.rows.all_small:
            small = listing((f"({name}: {n})" for name, n in self.rows.too_small.items()), 6)
            warn(
                "The worst group and the verdict leave out these groups of under "
                f"{metrics.SMALLEST_JUDGED_GROUP} rows: {small}. A shortcut hurts rare groups "
                f"most, so they may hide it. {more_rows_hint(folds)}"
            )

    def answers(self, model: Model, rows: Dataset | None = None) -> list[Answers]:
        """The model's answers and its plain model's, on these rows or else on the evaluator's."""
        inputs = (self.dataset if rows is None else rows).inputs
        return answers_of([model.robust, model.plain], inputs, self.positive)

    def score(self, answers: Answers) -> Figures:
        return self.task.figures(answers, self.rows)

    def compare(self, ours: Answers, theirs: Answers) -> Figures:
        """The paired verdict on the worst group's mean row score, and what was traded for it."""
        model_scores = [
            self.task.row_scores(answers.decided, self.rows.y) for answers in (ours, theirs)
        ]
        groups = [group.rows for group in self.rows.judged]
        worst = metrics.compare_worst_groups(
            model_scores[0], model_scores[1], groups, self.rows.units
        )
        trade = self.task.paired_differences(ours, theirs, self.rows)
        beats_chance = self.task.beats_chance(ours, self.rows)
        summary = [trade_table(trade)]
        verdict = worst.verdict
        if not beats_chance:
            summary.append("The model does not clearly beat chance, so it cannot count as better.")
            verdict = "not shown" if verdict == "better" else verdict
        if verdict != "not shown" and self._small_groups_disagree(
            *(model_scores if verdict == "better" else model_scores[::-1])
        ):
            summary.append(
                "The groups too small to judge point the other way: there is no verdict."
            )
            verdict = "not shown"
        is_threshold = verdict == "better" and not self._is_better_at_equal_rates(ours, theirs)
        if is_threshold:
            summary.append(MOVED_THRESHOLD)
            verdict = "not shown"
        result = vars(worst) | {
            "verdict": verdict,
            "threshold_explains": is_threshold,
            "beats_chance": beats_chance,
            "figures": {difference.key: difference.as_json() for difference in trade},
            "trade": "\n".join(summary),
            "leans_more_on": deeper_reliance(
                self.dataset, self.rows.units, ours.decided, theirs.decided
            ),
        }
        if ours.positive_scores is not None and theirs.positive_scores is not None:
            result["at_equal_sensitivity"] = self._at_equal_sensitivity(
                ours, theirs.positive_scores
            )
        return result

    def _is_better_at_equal_rates(self, ours: Answers, theirs: Answers) -> bool:
        """Whether the gain remains once both models give each answer equally often."""
        first, second = ours.decided, theirs.decided
        if theirs.scores is not None:
            second = answers_as_often(theirs.scores, first)
        elif ours.scores is not None:
            first = answers_as_often(ours.scores, second)
        model_scores = [self.task.row_scores(decided, self.rows.y) for decided in (first, second)]
        groups = [group.rows for group in self.rows.judged]
        worst = metrics.compare_worst_groups(
            model_scores[0], model_scores[1], groups, self.rows.units
        )
        return worst.verdict == "better"

    def _small_groups_disagree(self, winner: np.ndarray, loser: np.ndarray) -> bool:
        """Whether the winner does worse on the small groups, pooled, than the loser's worst."""
        judged = self.rows.judged
        left_out = [g.rows for g in self.rows.groups if g.is_known and g not in judged]
        if not left_out:
            return False
        pooled = np.unique(np.concatenate(left_out))
        losers_worst = min(loser[rows].mean() for rows in (pooled, *(g.rows for g in judged)))
        return bool(winner[pooled].mean() < losers_worst)

    def _at_equal_sensitivity(self, ours: Answers, their_scores: np.ndarray) -> Figures | None:
        """Both false-positive rates, with the other model thresholded at our sensitivity."""
        is_positive, flagged = self.rows.y == self.positive, ours.decided == self.positive
        if is_positive.all() or not flagged[is_positive].any():
            return None
        sensitivity = flagged[is_positive].mean()
        theirs = their_scores >= metrics.threshold_for(their_scores[is_positive], sensitivity)
        negatives = np.flatnonzero(~is_positive)
        return {
            "sensitivity": sensitivity,
            **self.rows.rate("false_positive_rate", flagged, negatives),
            **self.rows.rate("other_false_positive_rate", theirs, negatives),
        }

    def _few_units(self) -> list[str]:
        n = len(self.rows.units)
        worth = metrics.effective_units(np.unique(self.rows.units, return_inverse=True)[1])
        if worth >= min(metrics.SMALLEST_JUDGED_GROUP, n / 2):
            return []
        return [
            f"These {n:,} rows have so few subjects, or so many near copies, that they "
            f"are worth about {worth:.0f} independent ones. That is why the intervals are wide. "
            + more_rows_hint(self.folds)
        ]

    def report(
        self,
        card: Figures | None,
        answers: Sequence[Answers],
        notes: Sequence[str],
        own: Answers | None = None,
    ) -> Result:
        """The evaluation of a model beside its plain model, of the user's own answers, or both."""
        content: Figures = {"task": self.task.name, "n": len(self.dataset)}
        if card is None:
            assert own is not None
            content |= {"method": OWN, **self.score(own)}
        else:
            ours, plain = answers
            comparison = self.compare(ours, plain)
            content |= {"method": card["method"], **self.score(ours), "plain": self.score(plain)}
            content |= {key: comparison[key] for key in ("verdict", "trade")}
            content |= {"comparison": comparison, "threshold": card.get("threshold")}
            if own is not None:
                content[OWN] = self.score(own) | {"comparison": self.compare(ours, own)}
        if self.positive is not None:
            content["positive"] = self.classes[self.positive]
        if content.get("only_answer") is not None:
            warn(
                f"The model predicts one class, {content['only_answer']}, for every row: its "
                "accuracy is only that class's share."
            )
        if self.folds:
            content["folds"] = self.folds
        caveats = [*self.dataset.caveats, *self._few_units()]
        content |= {"caveats": caveats, "notes": [*notes, *caveats]}
        small = [{"name": name, "n": n} for name, n in self.rows.too_small.items()]
        content |= {"all_groups_small": self.rows.all_small, "small_groups": small}
        return Result(content, render_evaluation)


def as_given(dataset: Dataset, rows: TestRows, positive: int | None, answers: Answers) -> Figures:
    """The headline figures with any rows left in that copy a training row or share its unit."""
    if np.array_equal(rows.clean, rows.given):
        return {}
    with silently():
        figures = Evaluator(dataset, positive, rows.given).score(answers)
    kept = figures.keys() & {*dataset.schema.task.summary_keys, "interval", "auroc", "r2"}
    return {
        "as_given": to_json({"n": rows.given.sum()} | {key: figures[key] for key in sorted(kept)})
    }


def _groups(rows: Dataset, classes: Sequence[object]) -> list[Group]:
    """One for each class and each value of each attribute. With no classes, by the values alone."""
    labels = rows.schema.task.strata(rows.y) if classes else np.zeros(len(rows), int)
    label_name, groups = ", ".join(rows.schema.roles.label) or "label", []
    columns: list[tuple[str | None, np.ndarray]] = [*rows.attributes.items()]
    for attribute, values in columns or [(None, np.zeros(len(rows)))]:
        codes, names = pd.factorize(values, sort=True)
        cells = pd.Series(labels).groupby([labels, np.where(codes < 0, len(names), codes)]).indices
        for (index, code), members in sorted(cells.items()):
            label = classes[index] if classes else None
            value = names[code] if attribute and code < len(names) else None
            parts = [f"{label_name}={label}"] if classes else []
            parts += [f"{attribute}={'unknown' if value is None else value}"] if attribute else []
            groups.append(Group(", ".join(parts) or "all", members, label, attribute, value))
    return groups
