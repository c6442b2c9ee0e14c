"""Judging a repair against the original, on test rows or else by cross-validation."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._json import to_json
from unshortcut._result import silently
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, VAL
from unshortcut.data.summary import describe
from unshortcut.evaluation.page import render_page
from unshortcut.evaluation.rows import FairRows, clean_test_rows
from unshortcut.evaluation.scoring import Evaluator, as_given
from unshortcut.external.base import Layer
from unshortcut.external.bound import BoundModel, as_answers
from unshortcut.external.doubts import seen_rows_note
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.problem import FitResult
from unshortcut.repairing.layer import as_head
from unshortcut.repairing.problem import Material
from unshortcut.repairing.procedure import LayerRefit
from unshortcut.repairing.report import Comparison, Repaired, flip_figures, render_repair
from unshortcut.seen_rows import Encode
from unshortcut.specs import SplitSpec
from unshortcut.tasks.scoring import Figures

_FOLDS = 5
Made = tuple[Layer, FitResult]


@dataclass(frozen=True)
class Tested:
    figures: Figures
    comparison: Comparison | None  # None without labels
    about: dict[str, list[str]]
    read: Dataset

    def result(self, check: str, inputs: Sequence[object], *, no_excerpts: bool) -> Repaired:
        figures = to_json(self.figures | {"check": check})
        summary = render_repair(figures)
        page = f'<meta charset="utf-8"><pre>{html.escape(summary)}</pre>'
        if compared := self.comparison:
            read = describe(self.read, no_excerpts=no_excerpts)
            about = self.about | {"The data, as it was read": read, "The written model": [check]}
            models = compared.models(figures)
            page = render_page(models, compared.evaluator, about, no_excerpts=no_excerpts)
        return Repaired(figures, summary, page, inputs)


@dataclass(frozen=True)
class Trial:
    dataset: Dataset  # with the split that the user gave
    n_folds: int
    has_labels: bool
    test_rows: FairRows | None

    @classmethod
    def plan(cls, dataset: Dataset, testing: SplitSpec, encode: Encode) -> "Trial":
        tested, rows = dataset.labelled & dataset.within(TEST), None
        if testing.holdout is not None:
            rows = FairRows.all(tested)
        elif tested.any():
            rows = clean_test_rows(dataset, encode)
        return cls(dataset, testing.cross_validate or _FOLDS, bool(dataset.labelled.any()), rows)

    @staticmethod
    def check(dataset: Dataset, testing: SplitSpec, *, wants_page: bool) -> None:
        n_folds = testing.cross_validate
        if n_folds is not None and dataset.within(TEST).any():
            raise UnshortcutError("The data already has test rows. Leave out --cross-validate.")
        if n_folds is not None and not 2 <= n_folds <= len(dataset):
            raise UnshortcutError(
                f"--cross-validate is from 2 to the number of rows, not {n_folds}."
            )
        if not dataset.labelled.any() and (wants_page or testing.holdout):
            raise UnshortcutError("--report and --holdout need labels. Name them with --label.")

    def run(
        self, bound: BoundModel, refit: LayerRefit, material: Material, made: Made, card: Any
    ) -> Tested:
        dataset, problem, (layer, fit) = self.dataset, material.problem, made
        encode, judged = ExternalEncoder(bound.scorer.asker).encode, self._judged(material)
        # The same repair without the hint shows what refitting alone would gain.
        has_hint = self.has_labels and (problem.has_attribute or problem.pairs is not None)
        control, untold = refit.without_hint(fit), problem.without_hint()
        if self.test_rows is not None:
            # One repeat is enough to measure the pairs.
            held = problem.pairs and refit.hold_out(problem, judged, self.n_folds, 1)
            rows, X = self.test_rows, encode(dataset.inputs.take(self.test_rows.given))
            notes = [f"Evaluating on {rows.clean.sum():,} test rows.", *rows.notes]
            with silently():
                layers = [layer, *([control.fit(untold)[0]] if has_hint else [])]
            logits = [as_head(each).scores(X) for each in layers]
        else:
            held = refit.hold_out(problem, judged, self.n_folds, self.n_folds)
            tested = np.zeros(len(dataset), bool)
            tested[material.rows] = held.rows
            rows, X, logits = FairRows.all(tested), problem.X[held.rows], [held.logits]
            if has_hint:
                logits.append(control.hold_out(untold, judged, self.n_folds, self.n_folds).logits)
            notes = [
                f"Each of {tested.sum():,} {'' if judged.all() else 'validation '}rows was tested "
                f"once, by the repair repeated without its fold ({self.n_folds} folds)."
            ]
        before, after, *plain = (
            scores[:, bound.order.outputs]
            for scores in (as_head(refit.part.layer).scores(X), *logits)
        )
        flips = flip_figures(held or None)
        figures = {"flips": flips, "card": card, "assumed": bound.describe()}
        if not self.has_labels:
            agreement = np.mean(after.argmax(axis=1) == before.argmax(axis=1))
            return Tested({"n": len(X), "agreement": agreement, **figures}, None, {}, bound.dataset)
        evaluator = Evaluator(
            dataset, refit.positive, rows.clean, folds=None if self.test_rows else self.n_folds
        )
        answers = [as_answers(scores, evaluator.positive) for scores in (after, before, *plain)]
        compared = Comparison(evaluator, *map(rows.of_clean, answers))
        notes.append(seen_rows_note(compared.before.decided == evaluator.dataset.y))
        about = {
            "Your model": bound.describe(),
            "Method": [card["method"], *card["notes"]],
            "Warnings of the repair": card["warnings"],
        }
        figures |= as_given(dataset, rows, refit.positive, answers[0])
        return Tested(
            compared.figures(card["method"], notes, flips) | figures, compared, about, bound.dataset
        )

    def _judged(self, material: Material) -> np.ndarray:
        """The validation rows if there are any, since their model did not train on those."""
        are_validation = self.dataset.within(VAL)[material.rows]
        return are_validation if are_validation.any() else ~are_validation
