"""The user's own model as the subject of an audit: one that `fit` made, or any other."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut.auditing.subject import HeadSubject, Predictions, Subject
from unshortcut.data import Dataset, Inputs, Roles
from unshortcut.data.dataset import TRAIN, VAL
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import foresee
from unshortcut.evaluation.rows import choose_rows
from unshortcut.external.base import Layer
from unshortcut.external.bound import BoundModel
from unshortcut.external.doubts import seen_rows_note
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.external.opening import bind_and_check
from unshortcut.external.registry import is_external, open_external, refuse_flags
from unshortcut.external.repair_rows import read_records
from unshortcut.external.spec import ExternalSpec, as_flags
from unshortcut.model.model import ModelContents
from unshortcut.model.storage import open_contents
from unshortcut.pairs.source import PairBatch
from unshortcut.specs import Hardware

_BATCH = 64
_TIMED = 16
_ENOUGH_VALIDATION_ROWS = 30


@dataclass(frozen=True)
class RepairLine:
    """What `unshortcut repair` needs, beyond the data and the remedies."""

    source: Any  # a path, a name or a Python object
    keywords: Mapping[str, Any]  # a list repeats its flag
    output: str


class UserModel(Subject):
    card: Mapping[str, Any] = {}  # the account of its fit, if we made it
    knows_its_rows = False  # whether `trained_on` is a record, or a guess
    notes: Sequence[str] = ()  # what was assumed in reading it
    doubt = ""  # why it may be read wrongly, in which case it cannot be called worse

    def trained_on(self, dataset: Dataset) -> np.ndarray:
        """Of the labelled rows, a mask of those that it trained on."""
        return dataset.within(TRAIN)

    def rows_to_judge(self, dataset: Dataset) -> tuple[Dataset, str, bool]:
        """The rows, a sentence on which they are, and whether it surely trained on them."""
        unseen = dataset.labelled & ~self.trained_on(dataset)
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
            if self.knows_its_rows
            else "Measured on all rows."
        )
        return dataset.take(dataset.labelled), note, self.knows_its_rows

    def foresee(self, inputs: Inputs) -> tuple[int, float]:
        """How many of the inputs it has yet to be run on, and the seconds that each takes."""
        return foresee(partial(self.predict, inputs))

    @property
    def last_features(self) -> Encoder | None:
        """What goes into its last linear layer, if `repair` can replace that."""
        return None

    @property
    def repair(self) -> RepairLine | None:
        return None

    @property
    def why_no_repair(self) -> str:
        return ""

    def seen_rows_note(self, right: np.ndarray, plain_right: np.ndarray) -> str:
        """For rows that it may have trained on, given the plain model's held-out hits there."""
        return "" if self.knows_its_rows else seen_rows_note(right, plain_right)


class SavedModel(HeadSubject, UserModel):
    """A model that `fit` made."""

    knows_its_rows = True

    def __init__(self, contents: ModelContents) -> None:
        if not contents.schema.classes:
            raise UnshortcutError(
                "The audit takes a model with one class for each row. For regression or several "
                "labels, run evaluate."
            )
        self.contents, self.schema = contents, contents.schema
        self.encoder, self.card = contents.robust.encoder, contents.card

    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions:
        model = self.contents.robust
        scores = model.head.scores(X)
        return Predictions(model.decision.moved(scores), model.decide(scores, self.schema.task))

    def trained_on(self, dataset: Dataset) -> np.ndarray:
        try:
            return ~choose_rows(dataset, [self.contents.record], "all", card=dict(self.card)).clean
        except UnshortcutError:  # no row is left
            return dataset.labelled

    def encoder_to_share(self) -> Encoder | None:
        """Its encoder, unless that learnt from rows which the plain model must hold out."""
        reads_features = self.schema.kind == "array"
        return None if reads_features or self.encoder.learnt_from_rows else self.encoder


class ExternalSubject(UserModel):
    """A model from elsewhere. It gets every image, edited or not, at the size of the user's file.

    It chooses among the data's classes, even if it has others.
    """

    def __init__(self, bound: BoundModel, source: Any, spec: ExternalSpec) -> None:
        self.bound, self.source, self.spec = bound, source, spec
        self.n_classes = len(bound.dataset.schema.classes)
        self.notes, self.doubt = bound.describe(), bound.doubt
        if n_others := len(bound.order.classes) - self.n_classes:
            self.notes.append(
                f"The audit leaves out its {n_others:,} classes that the data lacks, so it may "
                "look more accurate than it is."
            )

    def predict(self, inputs: Inputs, origins: np.ndarray | None = None) -> Predictions:
        return self._predictions(self.bound.scores(inputs))

    def predict_pairs(
        self, batch: PairBatch, origins: np.ndarray
    ) -> tuple[Predictions, Predictions]:
        bound, scorer = self.bound, self.bound.scorer
        if scorer.encoder is not None:
            sides = batch.source.encode(batch, scorer.encoder)
            first, second = (bound.from_outputs(scorer.from_encoded(side)) for side in sides)
        else:
            parts = np.split(np.arange(len(batch)), range(_BATCH, len(batch), _BATCH))
            first = bound.scores(batch.first)
            second = np.vstack([bound.scores(batch.source.second_sides(batch, p)) for p in parts])
        return self._predictions(first), self._predictions(second)

    def foresee(self, inputs: Inputs) -> tuple[int, float]:
        scorer = self.bound.scorer
        if scorer.encoder is not None and not scorer.asker.reshape:
            return super().foresee(inputs)
        some, start = inputs.take(np.arange(min(len(inputs), _TIMED))), time.perf_counter()
        self.predict(some)  # nothing of it is cached
        return len(inputs), (time.perf_counter() - start) / len(some)

    def _predictions(self, scores: np.ndarray) -> Predictions:
        scores = scores[:, : self.n_classes]
        return Predictions(scores, scores.argmax(axis=1))

    def trained_on(self, dataset: Dataset) -> np.ndarray:
        repaired_on = [record.find(dataset).trained for record in read_records(self.source)]
        return np.any([super().trained_on(dataset), *repaired_on], axis=0)

    @cached_property
    def last_features(self) -> Encoder | None:
        scorer = self.bound.scorer
        return ExternalEncoder(scorer.asker) if isinstance(scorer.layer, Layer) else None

    @property
    def repair(self) -> RepairLine | None:
        if self.last_features is None:
            return None
        suffix = self.bound.model.saves_as
        suffix = "" if suffix in (None, "folder") else suffix
        is_path = isinstance(self.source, str | os.PathLike)
        taken = is_path and Path(self.source).resolve() == Path(f"repaired{suffix}").resolve()
        return RepairLine(self.source, as_flags(self.spec), f"repaired{'-2' * taken}{suffix}")

    @property
    def why_no_repair(self) -> str:
        if self.last_features is not None:
            return ""
        return f"Yours cannot be repaired, because {self.bound.scorer.layer}, so this is a new one."


def open_saved_model(model: Any, encoder: Any, hardware: Hardware) -> SavedModel | None:
    """None if `model` is no model of ours."""
    if model is None or is_external(model):
        return None
    return SavedModel(open_contents(model, encoder=encoder, hardware=hardware))


def bring_model(
    model: Any, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec, hardware: Hardware
) -> tuple[UserModel, Dataset]:
    """The subject, and the data with the columns that it reads as the inputs."""
    if isinstance(model, UserModel):
        refuse_flags(spec)
        return model, dataset
    bound = bind_and_check(open_external(model, spec, hardware), data, dataset, roles, spec)
    if bound.doubt:
        warn(bound.doubt)
    return ExternalSubject(bound, model, spec), bound.dataset
