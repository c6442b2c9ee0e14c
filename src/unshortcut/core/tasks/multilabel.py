"""Any number of labels for each row. `y` is (rows, labels) of 1 and 0, negative where unknown.

Each label is fitted, scored and audited as two classes of its own. A head's scores are log odds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from unshortcut.core import metrics
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.classification import Classification
from unshortcut.core.tasks.scoring import Answers, Decision, Difference, Figures, ScoredRows
from unshortcut.utils.formatting import number, percent, table
from unshortcut.utils.onnx import Graph

ONE_LABEL = Classification(("no", "yes"))


class Multilabel(Task):
    name, measure, higher_is_better = "multilabel", "accuracy", True
    summary_keys = ("worst_group_accuracy", "mean_auroc", "accuracy")

    @property
    def fitted_as(self) -> str:
        return ONE_LABEL.name

    def labelled(self, y: np.ndarray) -> np.ndarray:
        return np.asarray((y >= 0).any(axis=1))

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's rarest label, so that every fold gets its share of the rare ones."""
        has = y == 1
        rarest = np.where(has, has.sum(axis=0), len(y) + 1).argmin(axis=1)
        return np.unique(np.where(has.any(axis=1), rarest, -1), return_inverse=True)[1]

    def decide(self, scores: np.ndarray, decision: Decision = Decision()) -> np.ndarray:
        return (scores >= _cuts(decision)).astype(int)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores)

    def ranking(self, scores: np.ndarray, positive: int | None) -> np.ndarray:
        return scores

    def row_scores(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The share of a row's known labels that are right."""
        return (answers == y).sum(axis=1) / (y >= 0).sum(axis=1)

    def figure(self, mean_score: float) -> float:
        return mean_score

    def values(self, answers: np.ndarray) -> np.ndarray:
        return answers

    def columns(self, scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        names = np.array(self.labels, object)
        found = np.array(["|".join(names[row]) for row in answers == 1], object)
        by_label = zip(names, self.probabilities(scores).T, strict=True)
        return {"prediction": found} | {f"p_{name}": p for name, p in by_label}

    def to_onnx(self, graph: Graph, scores: str, n_outputs: int, decision: Decision) -> None:
        shape: list[int | str] = ["rows", n_outputs]
        found = graph.op("GreaterOrEqual", scores, _cuts(decision))
        graph.output("label", graph.cast(found, "i8"), "i8", shape)
        graph.output("probabilities", graph.op("Sigmoid", scores), "f8", shape)
        graph.output("scores", scores, "f8", shape)

    def metadata(self, decision: Decision, balanced: bool) -> dict[str, Any]:
        threshold = decision.threshold
        cuts = {"threshold": {"log_odds": threshold.log_odds}} if threshold else {}
        return {"labels": list(self.labels), "balanced": balanced} | cuts | decision.metadata()

    def figures(self, answers: Answers, rows: ScoredRows) -> Figures:
        """Accuracy, exact match and F1 over all labels. Unknown cells are left out."""
        row_scores, found = (
            self.row_scores(answers.decided, rows.y),
            (answers.decided == 1) & (rows.y >= 0),
        )
        hits, sizes = (found & (rows.y == 1)).sum(axis=0), (1 * found + (rows.y == 1)).sum(axis=0)
        return {
            "accuracy": row_scores.mean(),
            "interval": metrics.mean_interval(row_scores, rows.units),
            **rows.rate("exact_match", row_scores == 1, np.arange(len(row_scores))),
            "micro_f1": 2 * hits.sum() / sizes.sum() if sizes.any() else None,
            "macro_f1": np.mean(2 * hits[sizes > 0] / sizes[sizes > 0]) if sizes.any() else None,
        }

    def paired_differences(
        self, ours: Answers, theirs: Answers, rows: ScoredRows
    ) -> list[Difference]:
        model_scores = np.array(
            [self.row_scores(answers.decided, rows.y) for answers in (ours, theirs)]
        )
        return [
            Difference.of(
                key, name, both.mean(axis=1), metrics.mean_interval(both[0] - both[1], rows.units)
            )
            for key, name, both in (
                ("accuracy", "accuracy over all labels", model_scores),
                ("exact_match", "rows with every label right", 1.0 * (model_scores == 1)),
            )
        ]

    def beats_chance(self, answers: Answers, rows: ScoredRows) -> bool:
        """Whether AUROC is clearly above 0.5, for every label that these rows can test."""
        assert answers.positive_scores is not None
        areas = [
            metrics.auroc(scores[y >= 0], y[y >= 0] == 1, rows.units[y >= 0])
            for scores, y in zip(answers.positive_scores.T, rows.y.T, strict=True)
        ]
        return any(areas) and all(area[1][0] > 0.5 for area in areas if area)

    def tables(self, models: dict[str, Figures]) -> list[str]:
        return [
            f"{title}\n{table(header, lines, left=left)}"
            for title, (header, lines, left) in label_tables(models).items()
        ]


def label_tables(
    models: Mapping[str, Figures],
) -> dict[str, tuple[list[str], list[list[str]], int]]:
    """By title: a table's header, its lines, and how many of its columns are names."""
    first = next(iter(models.values()))["labels"]
    by_label = [
        [
            "" if index else label,
            name,
            "" if index else f"{one['positives']:,} of {one['n']:,}",
            number(one["auroc"], one["auroc_interval"], ".3f"),
            *(percent(one[key]) for key in ("sensitivity", "false_positive_rate")),
            percent(one["worst_group_accuracy"]) + " *" * bool(first[label]["small_groups"]),
        ]
        for label in first
        for index, (name, figures) in enumerate(models.items())
        for one in [figures["labels"][label]]
    ]
    overall = [
        [title, *(number(figures[key], None, form) for figures in models.values())]
        for title, key, form in (
            ("mean AUROC", "mean_auroc", ".3f"),
            ("lowest AUROC", "worst_auroc", ".3f"),
            ("worst group of any label", "worst_group_accuracy", ".1%"),
            ("mean F1 over labels", "macro_f1", ".3f"),
            ("rows with every label right", "exact_match", ".1%"),
        )
    ]
    has_small = any(one["small_groups"] for one in first.values())
    mark = " (* some groups are too small to judge)" * has_small
    header = [
        "label",
        "model",
        "rows",
        "AUROC",
        "sensitivity",
        "false-positive rate",
        "worst group",
    ]
    return {
        "Each label, with 95% intervals" + mark: (header, by_label, 2),
        "Over all labels": (["", *models], overall, 1),
    }


def _cuts(decision: Decision) -> np.ndarray:
    if decision.threshold is not None:
        return np.asarray(decision.threshold.log_odds, float)
    return np.asarray(-decision.moved(np.zeros(())), float)
