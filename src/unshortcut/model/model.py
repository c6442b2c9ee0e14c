"""A fitted model that reads the same kinds of data as it was fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut.data import Dataset, Inputs, Schema, read_dataset
from unshortcut.encoders.base import Encoder
from unshortcut.heads.head import Head
from unshortcut.specs import Roles
from unshortcut.tasks import Classification, Task


@dataclass(frozen=True)
class Threshold:
    """Answer the positive class when its logit leads the other's by at least `log_odds`."""

    positive: int
    log_odds: float


@dataclass(frozen=True)
class Predictor:
    encoder: Encoder
    head: Head
    threshold: Threshold | None = None

    def scores(self, inputs: Inputs) -> np.ndarray:
        """Logits, or for regression the predictions."""
        return self.head.scores(self.encoder.encode(inputs))

    def decide(self, scores: np.ndarray, task: Task = Classification()) -> np.ndarray:  # noqa: B008
        """Scores as answers in the form of `y`: the task's own rule, or else the threshold's."""
        if self.threshold is None:
            return task.decide(scores)
        positive = self.threshold.positive
        return np.where(
            log_odds(scores, positive) >= self.threshold.log_odds, positive, 1 - positive
        )


def log_odds(scores: np.ndarray, positive: int) -> np.ndarray:
    return scores[:, positive] - scores[:, 1 - positive]


@dataclass(frozen=True)
class ModelContents:
    """Everything that a model file holds."""

    schema: Schema
    robust: Predictor
    plain: Predictor
    trained_rows: np.ndarray  # sorted content hashes
    trained_units: np.ndarray  # sorted hashes of their names
    card: dict[str, Any]  # JSON: the account of the fit
    # What `evaluate` needs to recognise the rows that `fit` set aside.
    row_record: Mapping[str, np.ndarray] = field(default_factory=dict)

    def both_scores(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The model's scores and the plain model's, from one encoding where they share it."""
        features = self.robust.encoder.encode(inputs)
        shared = self.plain.encoder is self.robust.encoder
        plain = self.plain.head.scores(features) if shared else self.plain.scores(inputs)
        return self.robust.head.scores(features), plain

    def read(self, data: Any, roles: Roles = Roles()) -> Dataset:
        return read_dataset(data, roles, like=self.schema, need_labels=False)


class Model:
    """An encoder and a head, with the plain model beside them. `fit` and `load` return one.

    Data is anything that `fit` reads, or a list of image paths, Pillow images or texts.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns. Empty for regression.
    card : dict
        The method, its settings and diagnostics, the rows that it saw, and its warnings.
    """

    def __init__(self, parts: ModelContents) -> None:
        self._parts = parts
        self.classes_ = np.array(parts.schema.classes)
        self.card = parts.card

    def predict(self, data: Any) -> np.ndarray:
        """A label for each row; for regression, a value, or one for each target."""
        task = self._parts.schema.task
        return task.values(self._parts.robust.decide(self._scores(data), task))

    def predict_proba(self, data: Any) -> np.ndarray:
        """A probability for each row and class. `card["balanced"]` says what they assume."""
        if not len(self.classes_):
            raise UnshortcutError("A regression model has no probabilities. Use predict.")
        return softmax(self._scores(data), axis=1)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An earlier file stays intact until this one is whole."""
        from unshortcut.model.storage import save

        save(self._parts, path)

    def _scores(self, data: Any) -> np.ndarray:
        return self._parts.robust.scores(self._parts.read(data).inputs)

    def __str__(self) -> str:
        settings = ", ".join(
            f"{name}={_short(value)}" for name, value in self.card["settings"].items()
        )
        return "\n".join([f"Method: {self.card['method']} ({settings})", *self.card["notes"]])

    def __repr__(self) -> str:
        return (
            f"<unshortcut model: {self.card['method']} on {self._parts.robust.encoder.describe()}>"
        )


def _short(value: Any) -> str:
    if isinstance(value, list):
        return "/".join(map(_short, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
