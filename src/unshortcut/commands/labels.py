"""Several labels for each row: a command runs for each as two classes, and the results are joined.

Below the commands, only the reader and the `Multilabel` task know of several labels.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from markupsafe import Markup

from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import critical_value
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.problem import Problem
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.multilabel import Multilabel, label_tables
from unshortcut.core.tasks.scoring import (
    Answers,
    Decision,
    Figures,
    Threshold,
    log_odds,
    trade_table,
)
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.rows import label_rows
from unshortcut.fitting.pipeline import Fit, Prepared, prepare, train
from unshortcut.fitting.sampling import evenly_drawn
from unshortcut.heads.base import LinearHead
from unshortcut.heads.registry import LabelsHead
from unshortcut.methods.base import FitResult
from unshortcut.models.predictor import Predictor
from unshortcut.models.thresholds import positive_and_goal
from unshortcut.reports.evaluation import OWN, Evaluator
from unshortcut.reports.html import MOST_SECTIONS, render
from unshortcut.reports.page import (
    PLAIN_MODEL,
    YOUR_MODEL,
    Scored,
    render_evaluation_body,
    scored_models,
)
from unshortcut.reports.reliance import describe_reliance
from unshortcut.reports.result import Result
from unshortcut.reports.text import (
    NO_VERDICT,
    as_given_lines,
    caveat_on_groups,
    gate_lines,
    more_rows_hint,
)
from unshortcut.utils.errors import UnshortcutError, listing, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import progress, silently

Done = TypeVar("Done")
_UNLEARNT = "constant"  # the method of a label that could not be learnt
_FEWEST_TO_FIT = 2  # rows with and without the label: one to train on while another is held out
_RARE = 20  # below this, a method's refusal is put down to the label and not to the flags


def each_label(dataset: Dataset, run: Callable[[int], Done | None], doing: str) -> dict[str, Done]:
    """By name, what `run` gives for each label's index, unless that is None."""
    labels, done = dataset.schema.label_names, {}
    with progress(f"{doing} labels", len(labels)) as advance:
        for index, label in enumerate(labels):
            if (result := run(index)) is not None:
                done[label] = result
            advance(1)
    return done


def fit_labels(
    recipe: Recipe, dataset: Dataset, start: Encoder | None = None, *, sheet: PathLike | None = None
) -> Fit:
    """As `fit_recipe`. Rows and pairs are encoded once."""
    prepared = prepare(recipe, dataset, start, sheet=sheet)
    fits = each_label(dataset, partial(_fit_label, prepared), "Fitting")
    if all(result.method == _UNLEARNT for result, _ in fits.values()):
        raise UnshortcutError(
            "No label can be learnt: each needs training rows with it and without it. Check the "
            "label columns and the split."
        )
    problem, encoder = prepared.encoded.problem, prepared.encoded.encoder
    result, plain = (
        _joined_result({label: both[side] for label, both in fits.items()}, problem)
        for side in (0, 1)
    )
    robust, baseline = (
        Predictor(
            encoder, fit.head, problem.task, Decision(fit.offsets, _thresholds(prepared, fit))
        )
        for fit in (result, plain)
    )
    return Fit(prepared, problem, robust, baseline, result, plain)


def _fit_label(prepared: Prepared, index: int) -> tuple[FitResult, FitResult]:
    encoded = label_rows(prepared.encoded, index)
    problem, cause = encoded.problem, ""
    counts = np.bincount(problem.y[problem.trains], minlength=2)
    if counts.min() >= _FEWEST_TO_FIT:
        recipe, both = replace(prepared.recipe, threshold=None), np.ones(2, bool)
        try:
            fit = train(
                replace(prepared, recipe=recipe, dataset=encoded.rows, learnt=both, encoded=encoded)
            )
            return fit.result, fit.plain_result
        except UnshortcutError as error:
            if counts.min() >= _RARE:
                raise
            cause = f" {error}"
    head = LinearHead(np.zeros((problem.X.shape[1], 2)), np.log(counts + np.array([1, 0.5])))
    warning = (
        f"Not learnt, with {counts[1]:,} training rows that have it and {counts[0]:,} that do not, "
        f"so every row gets the same probability.{cause}"
    )
    constant = FitResult(head, _UNLEARNT, warnings=(warning,))
    return constant, constant


def _joined_result(fits: Mapping[str, FitResult], problem: Problem) -> FitResult:
    held_out = np.full(problem.y.shape, np.nan)
    for index, fit in enumerate(fits.values()):
        if fit.held_out is not None:
            held_out[problem.y[:, index] >= 0, index] = log_odds(fit.held_out, 1)
    learnt = {label: fit for label, fit in fits.items() if fit.method != _UNLEARNT}
    first = next(iter(learnt.values()))
    kept = ("method", "balanced", "settings", "diagnostics")
    by_label = {label: {key: getattr(fit, key) for key in kept} for label, fit in fits.items()}
    settings = {
        key: value
        for key, value in first.settings.items()
        if all(np.array_equal(fit.settings.get(key), value) for fit in learnt.values())  # type: ignore[arg-type]
    }
    if any(fit.settings.get("trains_on_validation") for fit in learnt.values()):
        settings["trains_on_validation"] = True
    offsets = [0.0 if fit.offsets is None else np.diff(fit.offsets)[0] for fit in fits.values()]
    return FitResult(
        LabelsHead(tuple(fit.head for fit in fits.values())),
        next((fit.method for fit in learnt.values() if fit.method != "plain"), "plain"),
        balanced=any(fit.balanced for fit in learnt.values()),
        settings={"labels": len(fits)} | settings,
        diagnostics={"labels": by_label},
        notes=tuple(_named_once({label: fit.notes for label, fit in learnt.items()})),
        warnings=tuple(_named_once({label: fit.warnings for label, fit in fits.items()})),
        held_out=held_out,
        offsets=np.array(offsets) if any(offsets) else None,
    )


def _named_once(remarks: Mapping[str, Sequence[str]]) -> list[str]:
    """Each different remark once, after the labels that it is about, unless that is all of them."""
    about = defaultdict(list)
    for label, lines in remarks.items():
        for line in dict.fromkeys(lines):
            about[line].append(label)
    return [
        line if len(labels) == len(remarks) else f"{listing(labels)}: {line}"
        for line, labels in about.items()
    ]


def _thresholds(prepared: Prepared, fit: FitResult) -> Threshold | None:
    """A threshold for each label. One with too few rows to set it keeps a probability of 0.5."""
    rows, cuts = prepared.encoded.rows, []
    if (goal := positive_and_goal(prepared.recipe, rows.schema)[1]) is None:
        return None
    assert fit.held_out is not None
    held_out = np.where(evenly_drawn(rows), fit.held_out, np.nan)
    for label, odds, y in zip(rows.schema.label_names, held_out.T, rows.y.T, strict=True):
        try:
            cuts.append(goal.log_odds(odds, y == 1, f"The threshold of {label}"))
        except UnshortcutError as error:
            warn(f"{label} keeps the threshold 0.5. {error}")
            cuts.append(0.0)
    return Threshold(1, cuts)


def evaluator_for(
    data: Dataset, positive: int | None, tested: np.ndarray, *, folds: int | None = None
) -> Evaluator:
    kind = _LabelsEvaluator if data.schema.label_names else Evaluator
    return kind(data, positive, tested, folds=folds)


class _LabelsEvaluator(Evaluator):
    """`by_label` has an evaluator for each label that is known in some of the rows.

    Those warn of nothing: `_doubts` does that once for all of them.
    """

    def __init__(
        self, data: Dataset, positive: int | None, tested: np.ndarray, *, folds: int | None
    ) -> None:
        def of_label(index: int) -> Evaluator | None:
            part = data.one_label(index)
            known = part.labelled & tested
            return Evaluator(part, 1, known, folds=folds) if known.any() else None

        with silently():
            super().__init__(data, positive, tested, folds=folds)
            self.by_label = each_label(data, of_label, "Evaluating")

    def of_label(self, label: str, answers: Answers) -> Answers:
        """The part of the answers that `by_label[label]` scores."""
        assert answers.positive_scores is not None
        index = self.task.labels.index(label)
        known = self.rows.y[:, index] >= 0
        odds = answers.positive_scores[known, index]
        return Answers(answers.decided[known, index], odds, np.c_[0 * odds, odds])

    def report(
        self,
        card: Figures | None,
        answers: Sequence[Answers],
        notes: Sequence[str],
        own: Answers | None = None,
    ) -> Result:
        def report(label: str, part: Evaluator) -> Figures:
            ours = [self.of_label(label, each) for each in answers]
            return part.report(card, ours, (), own and self.of_label(label, own))

        with silently():
            by_label = {label: report(label, part) for label, part in self.by_label.items()}
        content = {
            "task": self.task.name,
            "n": len(self.dataset),
            "method": card["method"] if card else OWN,
            "threshold": card and card.get("threshold"),
            "small_groups": [group for one in by_label.values() for group in one["small_groups"]],
            "doubts": [*_doubts(by_label, self.task.labels, self.folds), *self.dataset.caveats],
            "notes": [*notes, *self.dataset.caveats],
        }
        if card:
            by_label = {label: _with_fair_verdict(one) for label, one in by_label.items()}
            content |= self._beside_plain(answers[0], answers[1], by_label)
        content |= self.score(own or answers[0]) | _over_labels(by_label)
        return Result(content | ({"folds": self.folds} if self.folds else {}), _evaluation_text)

    def _beside_plain(
        self, ours: Answers, plain: Answers, by_label: Mapping[str, Figures]
    ) -> Figures:
        trade = self.task.paired_differences(ours, plain, self.rows)
        summary, verdict = trade_table(trade), _overall_verdict(by_label)
        plain_labels = {label: one["plain"] for label, one in by_label.items()}
        return {
            "plain": self.score(plain) | _over_labels(plain_labels),
            "verdict": verdict,
            "trade": summary,
            "comparison": {
                "verdict": verdict,
                "beats_chance": self.task.beats_chance(ours, self.rows),
                "figures": {difference.key: difference.as_json() for difference in trade},
                "trade": summary,
            },
        }


def _over_labels(by_label: Mapping[str, Figures]) -> Figures:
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


def _with_fair_verdict(report: Figures) -> Figures:
    """One label's report, with no verdict where only the rows without it, or with it, are judged.

    On the rows without a rare label, a model that never finds it cannot be beaten.
    """
    if _judges_both_answers(report):
        return report
    none = {"verdict": "not shown"}
    return report | none | {"comparison": report["comparison"] | none}


def _judges_both_answers(report: Figures) -> bool:
    return len({group["label"] for group in report["groups"] if group["judged"]}) == 2


def _overall_verdict(by_label: Mapping[str, Figures]) -> str:
    """Better if some label is clearly so and none is worse; worse if any clearly is.

    Among many labels one will look changed by chance, so each interval is first widened to share
    the error rate among them (Bonferroni's rule).
    """
    widening = critical_value(comparisons=len(by_label)) / critical_value()
    verdicts, clear = set(), set()
    for one in by_label.values():
        middle, verdict = one["comparison"]["difference"], one["verdict"]
        low, high = middle + widening * (np.array(one["comparison"]["interval"]) - middle)
        verdicts.add(verdict)
        clear |= {verdict} if low > 0 or high < 0 else set()
    if "worse" in verdicts:
        return "worse" if "worse" in clear else "not shown"
    return "better" if "better" in clear else "not shown"


def _doubts(by_label: Mapping[str, Figures], labels: Sequence[str], folds: int | None) -> list[str]:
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


def _verdict_lines(result: Figures) -> list[str]:
    """The verdict on all labels, and which labels got which."""
    if "verdict" not in result:
        return ["Your model, label by label."]
    if result["method"] == "plain":
        return [NO_VERDICT]
    by_verdict = {
        verdict: [label for label, one in result["labels"].items() if one["verdict"] == verdict]
        for verdict in ("better", "worse", "not shown")
    }
    line = f"Verdict on the labels' worst groups, against the plain model: {result['verdict']}."
    if result["verdict"] == "not shown" and (by_verdict["better"] or by_verdict["worse"]):
        line += " One label among several can look changed by chance, so the bar is higher for all."
    which = [
        f"{key.capitalize()}: {listing(by_verdict[key], 20)}."
        for key in by_verdict
        if by_verdict[key]
    ]
    return [line, *which, result["trade"], *filter(None, [caveat_on_groups(result)])]


def _evaluation_text(result: Figures) -> str:
    has_plain = result["method"] != "plain" and "plain" in result
    models = {result["method"]: result} | ({"plain": result["plain"]} if has_plain else {})
    first, *parts = Multilabel().tables(models)
    parts = ["\n".join([first, *as_given_lines(result)]), *parts, "\n".join(_verdict_lines(result))]
    for label, one in result["labels"].items() if has_plain else ():
        leaning = describe_reliance(one["comparison"]["leans_more_on"], PLAIN_MODEL)
        parts.append(f"For {label}:\n{one['trade']}\n{leaning}".rstrip())
    return "\n\n".join([*parts, *result["doubts"], *gate_lines(result)])


def render_labels_body(
    models: Sequence[Scored],
    evaluator: Evaluator,
    about: dict[str, list[str]],
    *,
    no_excerpts: bool,
) -> Markup:
    assert isinstance(evaluator, _LabelsEvaluator)
    result, sections = models[0].figures, {}
    by_label = result["labels"]
    worst_first = sorted(by_label, key=lambda label: by_label[label]["worst_group_accuracy"])
    for at, label in enumerate(worst_first[:MOST_SECTIONS]):
        answers = [evaluator.of_label(label, model.answers) for model in models]
        own, part = [Scored(YOUR_MODEL, by_label[label], answers[0])], evaluator.by_label[label]
        if "plain" in result:
            own = scored_models(by_label[label], answers, None, {})
        sections[label] = render_evaluation_body(
            own, part, {}, no_excerpts=no_excerpts, prefix=f"label{at}-"
        )
    headline, *lines = _verdict_lines(result)
    gates = [gate["summary"] for gate in result.get("gates", ())]
    notes = dict.fromkeys([*result["doubts"], *result["notes"]])
    return render(
        "labels.html",
        title="Evaluation",
        mood=result.get("verdict", "not shown") if result.get("passed", True) else "worse",
        headline=headline,
        lines=[*gates, *lines, *as_given_lines(result), *notes],
        command=None,
        tables=label_tables({model.heading: model.figures for model in models}),
        sections=sections,
        n_labels=len(by_label),
        about=about,
        no_excerpts=no_excerpts,
    )
