"""A model from elsewhere as an encoder, so that it is run in batches and its results are cached."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image
from scipy.special import logit

from unshortcut.core.inputs import ArrayInputs, Inputs, TableInputs, TextInputs
from unshortcut.core.recipe import Hardware
from unshortcut.data.images import ImageInputs
from unshortcut.data.labels import match_labels
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import Job, feature_cache, run_cached
from unshortcut.models.external.base import Batch, ExternalModel, Layer, NoLastLayer, failing_as
from unshortcut.utils.errors import UnshortcutError

_TINY = 1e-12
_TRIAL_ROWS = 4
ROUNDING = 0.02  # of the largest output: room for weights in half precision
_FIXES = {
    ImageInputs: "Check --input-size, and that it is a model for images.",
    TextInputs: "Check that it is a model for texts.",
    TableInputs: "Say which columns it reads, in its order, with --columns.",
    ArrayInputs: "Check that it takes these features.",
}


@dataclass(frozen=True)
class ExternalEncoder(Encoder):
    """Its features are what goes into the model's last layer, or else a logit for each output.

    Images reach the model at their own size, edited or not, and take its own way from there.
    """

    model: ExternalModel
    reads: type[Inputs]
    reshape: Callable[[Any], Batch] | None = None  # into the user's own table
    # What is read: "features", or the model's outputs, which are one of the others.
    part: Literal["features", "logits", "probabilities", "labels", "targets"] = "logits"
    labels: Sequence[Any] = ()  # those that it may return

    type_name = "external"

    def encode(self, inputs: Inputs) -> np.ndarray:
        if inputs.is_tabular:
            return self._read(self.run(inputs))
        description = f"Running {self.model.name}"
        return self._cached(description, inputs.cache_keys, inputs.item, inputs.lengths)

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self._cached(description, keys, make)

    def run(self, inputs: Inputs) -> np.ndarray:
        """The features or the outputs, just as the model gives them."""
        step = inputs.batch_size
        parts = np.split(np.arange(len(inputs)), range(step, len(inputs), step))
        return np.concatenate([self.call(self._method, inputs.take(p).batch()) for p in parts])

    def call(self, method: Callable[[Batch], Any], batch: Batch) -> np.ndarray:
        """One of the model's methods on a batch, with any failure put into words."""
        with self._explained():
            result = np.asarray(method(self._reshaped(batch)))
        if result.ndim not in (1, 2) or len(result) != len(batch):
            raise UnshortcutError(
                f"For {len(batch)} inputs the model returned the shape {result.shape}. It must "
                "return a label for each, or a score for each input and class."
            )
        return result

    def last_layer(self, inputs: Inputs) -> Layer | NoLastLayer:
        """Its last linear layer, once that is seen to give its outputs, or else why it has none."""
        model, batch = self.model, inputs.take(np.arange(min(len(inputs), _TRIAL_ROWS))).batch()
        try:
            with self._explained():
                layer = model.last_layer(self._reshaped(batch))
        except NoLastLayer as reason:
            return reason
        features, outputs = self.call(model.features, batch), self.call(model.outputs, batch)
        if features.shape[1] != len(layer.weights) or layer.gap(features, outputs) > ROUNDING:
            return NoLastLayer("more than a softmax or a sigmoid follows its last linear layer")
        return layer

    def describe(self) -> str:
        return f"those of {self.model.name}, before its last layer"

    @property
    def _method(self) -> Callable[[Batch], np.ndarray]:
        return self.model.features if self.part == "features" else self.model.outputs

    def _reshaped(self, batch: Batch) -> Batch:
        return self.reshape(batch) if self.reshape else batch

    def _explained(self) -> AbstractContextManager[None]:
        return failing_as(f"Your model ({self.model.name}) failed on the data", _FIXES[self.reads])

    def _cached(
        self, description: str, keys: np.ndarray, load: Callable, lengths: np.ndarray | None = None
    ) -> np.ndarray:
        model, cache = self.model, None
        steps = model.preprocessing.key if model.preprocessing else ""
        if model.fingerprint is not None and steps is not None:
            cache = feature_cache(self.type_name, model.fingerprint, steps, self.part)

        def runner(batch: Batch) -> np.ndarray:
            return self._read(self.call(self._method, batch))

        advice = "Check your model's weights, and --normalize."
        job = Job(description, keys, load, lambda: runner, self.reads.batch_size, lengths, advice)
        return run_cached(job, cache, Hardware())

    def _read(self, outputs: np.ndarray) -> np.ndarray:
        if self.part == "features":
            return outputs
        if self.part == "labels":
            found = match_labels(outputs.ravel(), self.labels)
            outputs = np.where(found[:, None] < 0, np.nan, np.eye(len(self.labels))[found])
        outputs = outputs.reshape(len(outputs), -1).astype(float)
        if np.isnan(outputs).any():
            raise UnshortcutError(
                "The model returned a missing value. It must answer for every input."
            )
        if self.part == "targets":
            return outputs
        is_one = outputs.shape[1] == 1 and self.part != "labels"
        if self.part == "probabilities":
            outputs = (logit if is_one else np.log)(outputs.clip(_TINY, 1 - _TINY))
        outputs = outputs.clip(-1 / _TINY, 1 / _TINY)
        return np.c_[np.full(len(outputs), -_TINY), outputs] if is_one else outputs
