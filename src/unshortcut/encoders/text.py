"""Texts -> features, through a pretrained network."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from unshortcut._errors import require
from unshortcut.data.dataset import Inputs
from unshortcut.encoders.base import EncoderState
from unshortcut.encoders.batches import Job, Runner, run_cached
from unshortcut.encoders.cache import FeatureCache
from unshortcut.encoders.checkpoint import Checkpoint
from unshortcut.encoders.hardware import choose_device, choose_precision
from unshortcut.specs import Hardware

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_PER_BATCH = 64


@dataclass(frozen=True, eq=False)
class TextEncoder:
    checkpoint: Checkpoint
    hardware: Hardware

    def encode(self, inputs: Inputs) -> np.ndarray:
        if not len(inputs):
            return self._runner([""])[:0]
        job = Job(
            f"Encoding with {self.describe()}",
            inputs.hashes,
            lambda row: " ".join(inputs.values[row].split()),  # as the key reads it
            lambda: self._runner,
            _TEXTS_PER_BATCH,
            lengths=np.array([len(text) for text in inputs.values]),
        )
        precision = choose_precision(choose_device(self.hardware.device))
        cache = FeatureCache("text", self.checkpoint.fingerprint, precision)
        return run_cached(job, cache, self.hardware)

    def describe(self) -> str:
        return self.checkpoint.name

    def state(self) -> EncoderState:
        return EncoderState({"type": "text", **asdict(self.checkpoint)}, {})

    @classmethod
    def from_state(cls, state: EncoderState, hardware: Hardware) -> "TextEncoder":
        saved = state.config
        return cls(Checkpoint(saved["name"], saved["revision"], saved["fingerprint"]), hardware)

    @cached_property
    def _runner(self) -> Runner:
        require("torch", "text")
        from unshortcut.encoders.loading import explained
        from unshortcut.encoders.text_network import TextRunner

        device = choose_device(self.hardware.device)
        with explained(self.describe()):
            runner = TextRunner(self.checkpoint.folder("text"), device, choose_precision(device))
            runner(["a trial"])
        return runner
