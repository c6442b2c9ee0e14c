"""The user's own model under audit: one that `fit` made, or any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.findings import RELATIVES, Split
from unshortcut.auditing.leaks import Leak
from unshortcut.auditing.splits import rung
from unshortcut.core.dataset import TRAIN, VAL, Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.heads.base import LinearHead
from unshortcut.leakage.test_rows import choose_rows
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.external.writing import read_records
from unshortcut.models.model import Model
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError

_ENOUGH_VALIDATION_ROWS = 30


@dataclass(frozen=True)
class Provenance:
    """Where the audited model came from, and what is known of its training."""

    source: Any  # a path, a name or a Python object
    saved: Model | None = None  # if `fit` made it
    binding: Binding | None = None  # if not
    spec: ExternalSpec = ExternalSpec()

    @property
    def card(self) -> Mapping[str, Any]:
        return self.saved.card if self.saved else {}

    @property
    def doubt(self) -> str:
        """Why it may be read wrongly, in which case it cannot be called worse."""
        return self.binding.doubt if self.binding else ""

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading it."""
        if self.binding is None:
            return []
        notes, dataset = self.binding.describe(), self.binding.dataset
        if n_others := len(self.binding.order.classes) - len(dataset.schema.classes):
            notes.append(
                f"The audit leaves out its {n_others:,} classes that the data lacks, so it may "
                "look more accurate than it is."
            )
        return notes

    @cached_property
    def predictor(self) -> Predictor:
        """It chooses among the data's classes, even if the model has others."""
        if self.saved:
            return self.saved.robust
        assert self.binding is not None
        whole, task = self.binding.predictor, self.binding.dataset.schema.task
        if not task.classes:
            return whole
        assert isinstance(whole.head, LinearHead)
        return replace(whole, head=whole.head.of_outputs(slice(len(task.classes))), task=task)

    def rows_to_judge(self, dataset: Dataset) -> tuple[Dataset, str, bool]:
        """The rows, a sentence on which they are, and whether it may have trained on them."""
        unseen = dataset.labelled & ~self._trained_on(dataset)
        for mask, name, fewest in (
            (unseen & dataset.within(VAL), "validation rows", _ENOUGH_VALIDATION_ROWS),
            (unseen, "rows", 2),
        ):
            if mask.sum() >= fewest:
                note = f"Measured on {mask.sum():,} {name} outside its training set."
                return dataset.take(mask), note, False
        note = (
            "It trained on every row here, so its own score flatters. Audit it on new data, or "
            "fit with --holdout."
            if self.saved
            else "Measured on all rows."
        )
        return dataset.take(dataset.labelled), note, True

    def ladder(
        self,
        audited: Audited,
        leak: Leak | None,
        of_plain: Sequence[Split],
        dataset: Dataset,
        was_seen: bool,
    ) -> list[Split]:
        """It cannot be fitted again. Where these rows are no fair test, a plain model's count."""
        metric = audited.metric
        first = "rows that it may have trained on" if was_seen else "these rows"
        rungs = [rung(first, audited.score, metric, sets_expected=True, cases=of_plain[0].cases)]
        if leak:
            without = metric.mean(audited.row_scores_without(leak.hide(audited.rows.inputs)))
            rungs.append(
                rung(
                    f"without {leak.what}",
                    without,
                    metric,
                    sets_expected=True,
                    cases=of_plain[0].cases,
                )
            )
        # `fit` kept relatives out of its own holdout. Another split may at least keep units apart.
        is_trained, units = self._trained_on(dataset), unit_of_rows(dataset)
        are_apart = (
            dataset.unit is not None
            and is_trained.any()
            and not np.isin(units[~is_trained], units[is_trained]).any()
        )
        for each in of_plain:
            kind = each.lead.kind if each.lead else None
            is_fair = kind not in RELATIVES or self.saved or (kind == "subject" and are_apart)
            if each.sets_expected and (was_seen or not is_fair) and each.score < rungs[-1].score:
                rungs.append(replace(each, what=f"{each.what}, by a plain model"))
        return rungs

    def _trained_on(self, dataset: Dataset) -> np.ndarray:
        """For a model from elsewhere, a guess: the rows marked train, and any that repaired it."""
        if self.saved is None:
            repaired_on = [record.find(dataset).trained for record in read_records(self.source)]
            return np.any([dataset.within(TRAIN), *repaired_on], axis=0)
        try:
            return ~choose_rows(dataset, [self.saved.record], "all", card=self.saved.card).clean
        except UnshortcutError:  # no row is left
            return dataset.labelled


def knows_by_heart(audited: Audited, leak: Leak | None, of_plain: Sequence[Split]) -> bool:
    """Whether, leaks aside, it clearly makes under a quarter of a plain model's errors."""
    metric, plain = audited.metric, next(each for each in of_plain if each.sets_expected)
    hidden = audited.row_scores_without(leak.hide(audited.rows.inputs)) if leak else None
    score = audited.score if hidden is None else metric.mean(hidden)
    is_far_ahead = 1 - score.value < (1 - plain.score) / 4
    return bool(is_far_ahead and score.is_clearly_above(plain.interval[1]))
