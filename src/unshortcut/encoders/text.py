"""Texts -> features, through a pretrained network."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from unshortcut._errors import require
from unshortcut._onnx import Graph
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.encoders.base import EncoderState, GraphFeatures, not_exportable
from unshortcut.encoders.batches import Job, Runner, run_cached
from unshortcut.encoders.checkpoint import Checkpoint
from unshortcut.encoders.hardware import choose_device, choose_precision
from unshortcut.encoders.network import NetworkEncoder
from unshortcut.specs import Hardware

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_PER_BATCH = 64


@dataclass(frozen=True, eq=False)
class TextEncoder(NetworkEncoder):
    type_name, extra = "text", "text"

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
        return run_cached(job, self._cache("text", self.checkpoint.fingerprint), self.hardware)

    def describe(self) -> str:
        return self.checkpoint.name

    def state(self) -> EncoderState:
        return EncoderState({"type": self.type_name, **asdict(self.checkpoint)}, {})

    @classmethod
    def from_state(cls, state: EncoderState) -> "TextEncoder":
        saved = state.config
        return cls(Checkpoint(saved["name"], saved["revision"], saved["fingerprint"]), Hardware())

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        raise not_exportable("ONNX has no standard operator for its tokenizer")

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
