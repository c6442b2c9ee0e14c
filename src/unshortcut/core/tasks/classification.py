"""One class for each row. `y` holds class indices, and is negative where there is no label."""

from typing import Any

import numpy as np
from scipy.special import softmax

from unshortcut.core import metrics
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.scoring import (
    Answers,
    Decision,
    Difference,
    Figures,
    ScoredRows,
    log_odds,
    marked_name,
    worst_few,
)
from unshortcut.utils.formatting import number, percent, table
from unshortcut.utils.onnx import Graph


class Classification(Task):
    name, measure, higher_is_better = "classification", "accuracy", True
    summary_keys = ("worst_group_accuracy", "mean_group_accuracy", "accuracy")

    def labelled(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def decide(self, scores: np.ndarray, decision: Decision = Decision()) -> np.ndarray:
        """Below a threshold, the answer is the best of the other classes."""
        moved, threshold = decision.moved(scores), decision.threshold
        if threshold is None:
            return moved.argmax(axis=1)
        rest = np.delete(np.arange(scores.shape[1]), threshold.positive)
        is_found = log_odds(scores, threshold.positive) >= threshold.log_odds
        return np.where(is_found, threshold.positive, rest[moved[:, rest].argmax(axis=1)])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=1)

    def ranking(self, scores: np.ndarray, positive: int | None) -> np.ndarray | None:
        return None if positive is None else log_odds(scores, positive)

    def row_scores(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return answers == y

    def figure(self, mean_score: float) -> float:
        return mean_score

    def values(self, answers: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[answers]

    def columns(self, scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        by_class = zip(self.classes, self.probabilities(scores).T, strict=True)
        return {"prediction": self.values(answers)} | {f"p_{name}": p for name, p in by_class}

    def to_onnx(self, graph: Graph, scores: str, n_outputs: int, decision: Decision) -> None:
        offsets, cut = decision.offsets, decision.threshold
        moved = scores if offsets is None else graph.op("Add", scores, offsets)
        if cut is None:
            index = graph.op("ArgMax", moved, axis=1, keepdims=0)
        else:
            positive, rest = np.int64(cut.positive), np.delete(np.arange(n_outputs), cut.positive)
            ours, others = (graph.op("Gather", scores, side, axis=1) for side in (positive, rest))
            together = graph.op("ReduceLogSumExp", others, np.array([1]), keepdims=0)
            lead = graph.op("Sub", ours, together)
            is_found = graph.op("GreaterOrEqual", lead, np.asarray(cut.log_odds, float))
            best = graph.op("ArgMax", graph.op("Gather", moved, rest, axis=1), axis=1, keepdims=0)
            next_best = graph.op("Gather", rest, best)
            index = graph.op("Where", is_found, positive, next_best)
        classes = np.array(self.classes)
        classes = classes.astype(object) if classes.dtype.kind == "U" else classes
        shape: list[int | str] = ["rows", n_outputs]
        graph.output("label", graph.op("Gather", classes, index), classes.dtype, ["rows"])
        graph.output("probabilities", graph.op("Softmax", scores, axis=1), "f8", shape)
        graph.output("scores", scores, "f8", shape)

    def metadata(self, decision: Decision, balanced: bool) -> dict[str, Any]:
        metadata: dict[str, Any] = {"classes": list(self.classes), "balanced": balanced}
        if (threshold := decision.threshold) is not None:
            positive = self.classes[threshold.positive]
            metadata["threshold"] = {"positive": positive, "log_odds": threshold.log_odds}
        return metadata | decision.metadata()

    def figures(self, answers: Answers, rows: ScoredRows) -> Figures:
        right, everything = answers.decided == rows.y, np.arange(len(rows.y))
        groups = [rows.describe(g) | rows.rate("accuracy", right, g.rows) for g in rows.groups]
        judged = [group for group in groups if group["judged"]]
        worst = min(judged, key=lambda group: group["accuracy"])
        given = np.unique(answers.decided)
        is_constant = len(given) == 1 and len(np.unique(rows.y)) > 1
        result = {
            **rows.rate("accuracy", right, everything),
            "mean_group_accuracy": np.mean([group["accuracy"] for group in judged]),
            "worst_group_accuracy": worst["accuracy"],
            "worst_group": worst["name"],
            "groups": groups,
            "only_answer": self.classes[given[0]] if is_constant else None,
        }
        if rows.positive is not None:
            result |= _detection(answers, rows, everything)
            result["by_attribute"] = [
                {"name": group.name, "n": len(group.rows), **_detection(answers, rows, group.rows)}
                for group in rows.attribute_groups
            ]
        return result

    def paired_differences(
        self, ours: Answers, theirs: Answers, rows: ScoredRows
    ) -> list[Difference]:
        right = [answers.decided == rows.y for answers in (ours, theirs)]
        gain, groups = right[0] * 1.0 - right[1], [group.rows for group in rows.judged]
        by_group = np.array([[hits[group].mean() for group in groups] for hits in right])
        worst = metrics.compare_worst_groups(right[0], right[1], groups, rows.units).interval
        mean = metrics.group_mean_interval(gain, groups, rows.units)
        overall = metrics.mean_interval(gain, rows.units)
        trade = [
            Difference.of("worst_group_accuracy", "worst group", by_group.min(axis=1), worst),
            Difference.of("mean_group_accuracy", "mean over groups", by_group.mean(axis=1), mean),
            Difference.of("accuracy", "accuracy", np.mean(right, axis=1), overall),
        ]
        is_positive = rows.y == rows.positive
        scores = [a.positive_scores for a in (ours, theirs) if a.positive_scores is not None]
        areas = [area[0] for each in scores if (area := metrics.auroc(each, is_positive))]
        if len(areas) == 2:
            paired = metrics.auroc_difference_interval(
                scores[0], scores[1], is_positive, rows.units
            )
            trade.append(Difference.of("auroc", "AUROC", areas, paired, form=".3f"))
        return trade

    def beats_chance(self, answers: Answers, rows: ScoredRows) -> bool:
        """Whether balanced accuracy, mean group accuracy and AUROC all clearly beat chance.

        No blind guess can raise the first, and the shortcut alone cannot raise the second.
        """
        right = answers.decided == rows.y
        by_class = [np.flatnonzero(rows.y == label) for label in np.unique(rows.y)]
        chance, groups = 1 / max(len(by_class), 2) + 1e-9, [group.rows for group in rows.judged]
        over_groups = metrics.group_mean_interval(right, groups, rows.units)
        if over_groups and over_groups[0] <= chance:
            return False
        interval = metrics.group_mean_interval(right, by_class, rows.units)
        if interval is None:  # a class with one unit has no variance of its own
            interval = metrics.proportion_interval(right, rows.units)
            return bool(interval[0] > np.bincount(rows.y).max() / len(rows.y))
        area = None
        if answers.positive_scores is not None:
            area = metrics.auroc(answers.positive_scores, rows.y == rows.positive, rows.units)
        return interval[0] > chance and (area is None or area[1][0] > 0.5)

    def tables(self, models: dict[str, Figures]) -> list[str]:
        scored = list(models.values())
        first = scored[0]
        groups, cut = worst_few([each["groups"] for each in scored], lambda g: -g["accuracy"])
        lines = [
            [marked_name(same[0]), f"{same[0]['n']:,}", *map(_accuracy_cell, same)]
            for same in groups
        ]
        lines += [
            ["over all rows", f"{first['n']:,}", *map(_accuracy_cell, scored)],
            ["mean over groups", "", *(percent(f["mean_group_accuracy"]) for f in scored)],
            ["worst group", "", *(percent(f["worst_group_accuracy"]) for f in scored)],
        ]
        parts = [f"Accuracy, with 95% intervals{cut}\n" + table(["group", "rows", *models], lines)]
        if "positive" in first:
            title = f"Detecting class {first['positive']} (--positive names the class)"
            parts.append(title + _detection_table(models))
        return parts + [
            f"Note: {name} predicts one class, {figures['only_answer']}, for every row."
            for name, figures in models.items()
            if figures["only_answer"] is not None
        ]


def _detection(answers: Answers, rows: ScoredRows, some: np.ndarray) -> Figures:
    is_positive, flagged = rows.y == rows.positive, answers.decided == rows.positive
    area = None
    if answers.positive_scores is not None:
        area = metrics.auroc(answers.positive_scores[some], is_positive[some], rows.units[some])
    return {
        "positives": is_positive[some].sum(),
        "auroc": area and area[0],
        "auroc_interval": area and area[1],
        **rows.rate("sensitivity", flagged, some[is_positive[some]]),
        **rows.rate("false_positive_rate", flagged, some[~is_positive[some]]),
    }


def _accuracy_cell(figures: Figures) -> str:
    return percent(figures["accuracy"], figures["interval"])


def _detection_table(models: dict[str, Figures]) -> str:
    groups, cut = worst_few(
        [each["by_attribute"] for each in models.values()], _errors_of_both_kinds
    )
    groups.append(tuple(figures | {"name": "all"} for figures in models.values()))
    lines = [
        [
            group["name"] if not index else "",
            name,
            number(group["auroc"], group["auroc_interval"], ".3f"),
            percent(group["sensitivity"], group["sensitivity_interval"]),
            percent(group["false_positive_rate"], group["false_positive_rate_interval"]),
        ]
        for same in groups
        for index, (name, group) in enumerate(zip(models, same, strict=True))
    ]
    header = ["rows", "model", "AUROC", "sensitivity", "false-positive rate"]
    return f"{cut}\n{table(header, lines, left=2)}"


def _errors_of_both_kinds(group: Figures) -> float:
    missed = 0 if group["sensitivity"] is None else 1 - group["sensitivity"]
    return float(missed + (group["false_positive_rate"] or 0))
