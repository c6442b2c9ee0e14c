"""The user's own model under audit: one that `fit` made, or any other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unshortcut.core.dataset import TRAIN, VAL, Dataset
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
        assert isinstance(whole.head, LinearHead)
        return replace(whole, head=whole.head.of_outputs(slice(len(task.classes))), task=task)

    def rows_to_judge(self, dataset: Dataset) -> tuple[Dataset, str, bool]:
        """The rows, a sentence on which they are, and whether it surely trained on them."""
        unseen = dataset.labelled & ~self._trained_on(dataset)
        for mask, name, fewest in (
            (unseen & dataset.within(VAL), "validation rows", _ENOUGH_VALIDATION_ROWS),
            (unseen, "rows", 2),
        ):
            if mask.sum() >= fewest:
                note = f"Measured on {mask.sum():,} {name} outside its training set."
                return dataset.take(mask), note, False
        note = (
            "It trained on every row here, so its accuracy is not shown. Audit it on new data, or "
            "fit with --holdout."
            if self.saved
            else "Measured on all rows."
        )
        return dataset.take(dataset.labelled), note, self.saved is not None

    def _trained_on(self, dataset: Dataset) -> np.ndarray:
        """For a model from elsewhere, a guess: the rows marked train, and any that repaired it."""
        if self.saved is None:
            repaired_on = [record.find(dataset).trained for record in read_records(self.source)]
            return np.any([dataset.within(TRAIN), *repaired_on], axis=0)
        try:
            return ~choose_rows(dataset, [self.saved.record], "all", card=self.saved.card).clean
        except UnshortcutError:  # no row is left
            return dataset.labelled
