"""The user's own model as the subject of an audit: a model file, or any callable."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.auditing.subject import HeadSubject, Predictions, Subject
from unshortcut.data import Dataset, Inputs, Schema, match_labels, open_image
from unshortcut.data.dataset import TRAIN
from unshortcut.encoders.base import Encoder
from unshortcut.evaluation.rows import choose_rows
from unshortcut.model.model import Model, ModelContents
from unshortcut.model.storage import open_contents
from unshortcut.pairs.source import PairBatch
from unshortcut.specs import Hardware

_BATCH = 64


class UserModel(Subject):
    card: Mapping[str, Any] = {}  # the account of its fit, if we made it
    knows_its_rows = False  # whether `trained_on` is a record, or a guess

    def trained_on(self, dataset: Dataset) -> np.ndarray:
        """Of the labelled rows, a mask of those that it trained on."""
        return dataset.within(TRAIN)


class SavedModel(HeadSubject, UserModel):
    """A model that `fit` made."""

    knows_its_rows = True

    def __init__(self, contents: ModelContents) -> None:
        if not contents.schema.classes:
            raise UnshortcutError(
                "The audit is for classifiers. For a regression model, run evaluate."
            )
        self.contents, self.schema = contents, contents.schema
        self.encoder, self.card = contents.robust.encoder, contents.card

    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions:
        scores = self.contents.robust.head.scores(X)
        return Predictions(scores, self.contents.robust.decide(scores, self.schema.task))

    def trained_on(self, dataset: Dataset) -> np.ndarray:
        try:
            return ~choose_rows(dataset, self.contents, "all", keep_seen=False)[0]
        except UnshortcutError:  # no row is left
            return dataset.labelled

    def encoder_to_share(self) -> Encoder | None:
        """Its encoder, unless that learnt from rows which the plain model must hold out."""
        reads_features = self.schema.kind == "array"
        return None if reads_features or self.encoder.learnt_from_rows else self.encoder


class FunctionModel(UserModel):
    """A callable. It gets every image, edited or not, at the size of the user's own file."""

    def __init__(self, function: Callable, schema: Schema) -> None:
        self.function, self.schema = function, schema

    def predict(self, inputs: Inputs, origins: np.ndarray | None = None) -> Predictions:
        return self._in_batches(inputs.take, len(inputs))

    def predict_pairs(
        self, batch: PairBatch, origins: np.ndarray
    ) -> tuple[Predictions, Predictions]:
        second = self._in_batches(lambda some: batch.source.second_sides(batch, some), len(batch))
        return self.predict(batch.first), second

    def _in_batches(self, load: Callable[[np.ndarray], Inputs], n_inputs: int) -> Predictions:
        step = _BATCH if self.schema.kind in ("image", "text") else n_inputs
        parts = [
            _read_output(self.function(self._argument(load(some))), len(some), self.schema.classes)
            for some in np.split(np.arange(n_inputs), range(step, n_inputs, step))
        ]
        scores, answers = [part.scores for part in parts], [part.answers for part in parts]
        return Predictions(np.concatenate(scores), np.concatenate(answers))

    def _argument(self, inputs: Inputs) -> Any:
        if inputs.kind == "image":
            return [open_image(item) for item in inputs.values]
        if inputs.kind == "table":
            return inputs.values[[name for name in self.schema.columns if name in inputs.values]]
        return list(inputs.values) if inputs.kind == "text" else inputs.values


def open_saved_model(model: Any, encoder: Any, hardware: Hardware) -> SavedModel | None:
    """None if `model` is no model of ours."""
    if not isinstance(model, Model | str | os.PathLike):
        return None
    return SavedModel(open_contents(model, encoder=encoder, hardware=hardware))


def as_user_model(model: Any, schema: Schema) -> UserModel:
    """A saved model as it is. Any other object is asked about data of this schema."""
    if isinstance(model, UserModel):
        return model
    function = getattr(model, "predict", model)
    if not callable(function):
        raise UnshortcutError(
            "model must be a model file, a fitted model or a function, not a "
            f"{type(model).__name__}."
        )
    return FunctionModel(function, schema)


def _read_output(output: Any, n_rows: int, classes: tuple[Any, ...]) -> Predictions:
    """A callable may give a score for each class, one score for two classes, or labels."""
    output = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
    if output.shape == (n_rows, len(classes)):
        return Predictions(output, output.argmax(axis=1))
    if output.shape not in ((n_rows,), (n_rows, 1)):
        raise UnshortcutError(
            f"For {n_rows} inputs the model returned the shape {output.shape}. It must return a "
            f"label for each, or a score for each of the {len(classes)} classes, in sorted order."
        )
    output = output.ravel()
    if len(classes) == 2 and output.dtype.kind == "f" and not set(output) <= set(classes):
        is_probability = ((output >= 0) & (output <= 1)).all()
        threshold = np.full(n_rows, 0.5 if is_probability else 0.0)
        return Predictions(np.c_[threshold, output], (output >= threshold) * 1)
    answers = match_labels(output, classes)
    if (answers < 0).any():
        raise UnshortcutError("The model returned a missing value. It must answer for every input.")
    return Predictions(1.0 * (answers[:, None] == np.arange(len(classes))), answers)
