"""Another model as an encoder, so that its features or outputs are batched and cached."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import hash_bytes
from unshortcut.data import Inputs, open_image
from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.batches import Job, feature_cache, run_cached
from unshortcut.external.base import NUMBERS, Batch, ExternalModel, failing_as
from unshortcut.specs import Hardware

_BATCH = {"image": 16, "text": 32, "table": 4096, "array": 4096}
_FIXES = {
    "image": "Check --input-size, and that it is a model for images.",
    "text": "Check that it is a model for texts.",
    "table": "Say which columns it reads, in its order, with --columns.",
    "array": "Check that it takes these features.",
}


@dataclass(frozen=True)
class Asker:
    """Hands inputs to a model in the form that it takes."""

    model: ExternalModel
    kind: str
    reshape: Callable[[Any], Batch] | None = None  # of a table, or of texts that are a column

    def batch(self, inputs: Inputs) -> Batch:
        if self.kind == "image":
            return [open_image(item) for item in inputs.values]
        values = list(inputs.values) if self.kind == "text" else inputs.values
        return self.reshape(values) if self.reshape else values

    def explained(self) -> AbstractContextManager[None]:
        return failing_as(f"Your model ({self.model.name}) failed on the data", _FIXES[self.kind])

    def ask(self, method: Callable[[Batch], Any], batch: Batch) -> np.ndarray:
        with self.explained():
            result = np.asarray(method(batch))
        if result.ndim not in (1, 2) or len(result) != len(batch):
            raise UnshortcutError(
                f"For {len(batch)} inputs the model returned the shape {result.shape}. It must "
                "return a label for each, or a score for each input and class."
            )
        return result

    def in_batches(self, method: Callable[[Batch], Any], inputs: Inputs) -> np.ndarray:
        step = _BATCH[self.kind]
        parts = np.split(np.arange(len(inputs)), range(step, len(inputs), step))
        return np.concatenate([self.ask(method, self.batch(inputs.take(some))) for some in parts])


@dataclass(frozen=True)
class ExternalEncoder(Encoder):
    """What goes into a model's last layer or, with `part="outputs"`, what comes out of the model.

    Images reach it at their own size, edited or not, and take the model's own way from there.
    """

    asker: Asker
    part: str = "features"

    type_name = "external"

    def encode(self, inputs: Inputs) -> np.ndarray:
        values, description = inputs.values, f"Running {self.asker.model.name}"
        if inputs.kind == "image":
            return self._run(description, inputs.hashes, lambda row: open_image(values[row]))
        if inputs.kind in NUMBERS or self.asker.reshape:
            return self.asker.in_batches(getattr(self.asker.model, self.part), inputs)
        # The inputs' own hashes ignore spacing, which a tokenizer may read.
        keys = np.array([hash_bytes(text.encode(errors="surrogatepass")) for text in values], "u8")
        return self._run(description, keys, values.__getitem__, np.array([*map(len, values)]))

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self._run(description, keys, make)

    def _run(
        self, description: str, keys: np.ndarray, load: Callable, lengths: np.ndarray | None = None
    ) -> np.ndarray:
        asker, model = self.asker, self.asker.model
        steps = model.preprocessing.key if model.preprocessing else ""
        is_known = model.fingerprint is not None and steps is not None
        cache = (
            feature_cache(self.type_name, model.fingerprint, steps, self.part) if is_known else None
        )

        def runner(batch: Batch) -> np.ndarray:
            return asker.ask(getattr(model, self.part), batch)

        advice = "Check your model's weights, and --normalize."
        job = Job(description, keys, load, lambda: runner, _BATCH[asker.kind], lengths, advice)
        return run_cached(job, cache, Hardware())

    def describe(self) -> str:
        return f"those of {self.asker.model.name}, before its last layer"

    def state(self) -> EncoderState:
        raise NotImplementedError("it is written in its own format, never in ours")

    @classmethod
    def from_state(cls, state: EncoderState) -> Encoder:
        raise NotImplementedError
