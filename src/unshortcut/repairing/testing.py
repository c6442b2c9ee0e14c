"""Judging a repair against the original, on test rows or else by cross-validation."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._json import to_json
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, VAL
from unshortcut.data.summary import describe
from unshortcut.evaluation.page import render_page
from unshortcut.evaluation.scoring import Evaluator
from unshortcut.external.base import Layer
from unshortcut.external.bound import BoundModel
from unshortcut.external.doubts import seen_rows_note
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.repairing.layer import as_head
from unshortcut.repairing.problem import Material
from unshortcut.repairing.procedure import LayerRefit
from unshortcut.repairing.report import Comparison, Repaired, flip_figures, render_repair
from unshortcut.specs import SplitSpec
from unshortcut.tasks.scoring import Figures

_FOLDS = 5


@dataclass(frozen=True)
class Tested:
    figures: Figures
    comparison: Comparison | None  # None without labels
    about: dict[str, list[str]]

    def result(self, check: str, inputs: Sequence[object], *, no_excerpts: bool) -> Repaired:
        figures = to_json(self.figures | {"check": check})
        summary = render_repair(figures)
        page = f'<meta charset="utf-8"><pre>{html.escape(summary)}</pre>'
        if compared := self.comparison:
            about = self.about | {"The written model": [check]}
            models = compared.models(figures)
            page = render_page(models, compared.evaluator, about, no_excerpts=no_excerpts)
        return Repaired(figures, summary, page, inputs)


@dataclass(frozen=True)
class Trial:
    dataset: Dataset  # with the split that the user gave
    n_folds: int
    has_labels: bool

    @classmethod
    def plan(
        cls, dataset: Dataset, testing: SplitSpec, *, has_labels: bool, wants_page: bool
    ) -> "Trial":
        n_folds = testing.cross_validate
        if n_folds is not None and dataset.within(TEST).any():
            raise UnshortcutError("The data already has test rows. Leave out --cross-validate.")
        if n_folds is not None and not 2 <= n_folds <= len(dataset):
            raise UnshortcutError(
                f"--cross-validate is from 2 to the number of rows, not {n_folds}."
            )
        if not has_labels and (wants_page or testing.holdout):
            raise UnshortcutError("--report and --holdout need labels. Name them with --label.")
        return cls(dataset, n_folds or _FOLDS, has_labels)

    def run(
        self, bound: BoundModel, refit: LayerRefit, material: Material, layer: Layer, card: Any
    ) -> Tested:
        dataset, problem = self.dataset, material.problem
        tested, judged = dataset.labelled & dataset.within(TEST), self._judged(material)
        if is_split := tested.any():
            # One repeat is enough to measure the pairs.
            held = problem.pairs and refit.hold_out(problem, judged, self.n_folds, 1)
            X = ExternalEncoder(bound.scorer.asker).encode(dataset.inputs.take(tested))
            after, note = as_head(layer).scores(X), f"Evaluating on {tested.sum():,} test rows."
        else:
            held = refit.hold_out(problem, judged, self.n_folds, self.n_folds)
            tested[material.rows] = held.rows
            X, after = problem.X[held.rows], held.logits
            note = (
                f"Each of {tested.sum():,} {'' if judged.all() else 'validation '}rows was tested "
                f"once, by the repair repeated without its fold ({self.n_folds} folds)."
            )
        before = as_head(refit.part.layer).scores(X)
        after, before = (scores[:, bound.order.outputs] for scores in (after, before))
        figures = {"flips": flip_figures(held or None), "card": card, "assumed": bound.describe()}
        if not self.has_labels:
            agreement = np.mean(after.argmax(axis=1) == before.argmax(axis=1))
            return Tested({"n": len(X), "agreement": agreement, **figures}, None, {})
        evaluator = Evaluator(
            dataset, refit.positive, tested, folds=None if is_split else self.n_folds
        )
        compared = Comparison.of(evaluator, after, before)
        seen = seen_rows_note(compared.before.decided == evaluator.dataset.y)
        about = {
            "Your model": bound.describe(),
            "Method": [card["method"], *card["notes"]],
            "Warnings of the repair": card["warnings"],
            "The data, as it was read": describe(bound.dataset),
        }
        return Tested(compared.figures(card["method"], [note, seen]) | figures, compared, about)

    def _judged(self, material: Material) -> np.ndarray:
        """The validation rows if there are any, since their model did not train on those."""
        are_validation = self.dataset.within(VAL)[material.rows]
        return are_validation if are_validation.any() else ~are_validation
