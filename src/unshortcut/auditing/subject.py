"""The model under audit, whether it is the plain model or the user's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unshortcut.data import Inputs
from unshortcut.encoders.base import Encoder
from unshortcut.pairs.source import PairBatch


@dataclass(frozen=True)
class Predictions:
    scores: np.ndarray  # (inputs, classes) on the model's own scale; higher means likelier
    answers: np.ndarray  # class indices


class Subject(ABC):
    """A model that can be asked about inputs.

    `origins` says, for each input, which of the plain model's rows it is or was edited from, or
    UNKNOWN. The plain model needs that to answer with the fold that did not train on the row.
    """

    encoder: Encoder | None = None  # if it is one of ours

    @property
    def image_size(self) -> int | None:
        """The side at which images must be edited, so that they reach it as originals do."""
        return self.encoder.image_size if self.encoder else None

    @abstractmethod
    def predict(self, inputs: Inputs, origins: np.ndarray | None = None) -> Predictions: ...

    @abstractmethod
    def predict_pairs(
        self, batch: PairBatch, origins: np.ndarray
    ) -> tuple[Predictions, Predictions]:
        """On the first sides and on the second."""


class HeadSubject(Subject):
    """A head on one of our encoders, so that edited images come from the encoder's cache."""

    encoder: Encoder

    @abstractmethod
    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions: ...

    def predict(self, inputs: Inputs, origins: np.ndarray | None = None) -> Predictions:
        return self.predict_features(self.encoder.encode(inputs), origins)

    def predict_pairs(
        self, batch: PairBatch, origins: np.ndarray
    ) -> tuple[Predictions, Predictions]:
        first, second = batch.source.encode(batch, self.encoder)
        return self.predict_features(first, origins), self.predict_features(second, origins)
