"""Texts, or pairs of texts, -> features, through a pretrained network."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs, TextInputs
from unshortcut.core.recipe import Hardware
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.batches import Job, check_repeatable, run_cached
from unshortcut.encoders.checkpoint import Checkpoint, find_checkpoint
from unshortcut.encoders.direct import FunctionEncoder
from unshortcut.encoders.hardware import choose_precision
from unshortcut.encoders.network import NetworkEncoder
from unshortcut.utils.errors import require
from unshortcut.utils.hashing import hash_bytes
from unshortcut.utils.onnx import Graph

if TYPE_CHECKING:
    from unshortcut.encoders.text_network import TextRunner
from unshortcut.core.inputs import PAIR_SEPARATOR

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_PER_BATCH = 64
_TRIAL = ["a trial", "a trial that is longer, so that the first is padded"]
_TINY = np.float32(1e-12)


@dataclass(frozen=True, eq=False)
class TextEncoder(NetworkEncoder):
    # The fingerprint of its prompts, dense layers and the like. None stands for the way in which
    # models of format 1 read a folder, which leaves all those out.
    modules: str | None = None
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # that were fine-tuned

    type_name, extra = "text", "text"

    @property
    def is_finetuned(self) -> bool:
        return bool(self.weights)

    def with_source(self, source: str | Callable) -> Encoder:
        """Its other weights and its tokenizer are in the folder, so that can move."""
        moved = NetworkEncoder.with_source(replace(self, weights={}), source)
        return replace(moved, weights=self.weights)  # type: ignore[type-var]

    def with_weights(self, network: Any, pretrained: Any) -> "TextEncoder":
        from unshortcut.encoders.text_network import changed_weights

        return replace(self, weights=changed_weights(network, pretrained))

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
        cache = self._cache(
            "text", self.checkpoint.fingerprint + (self.modules or ""), *self._tuning
        )
        return run_cached(job, cache, self.hardware)

    def describe(self) -> str:
        return f"{'fine-tuned ' if self.weights else ''}{self.checkpoint.name}"

    def state(self) -> EncoderState:
        config = {"type": self.type_name, **asdict(self.checkpoint), "modules": self.modules}
        return EncoderState(config, self.weights)

    @classmethod
    def from_state(cls, state: EncoderState) -> "TextEncoder":
        saved = state.config
        checkpoint = Checkpoint(saved["name"], saved["revision"], saved["fingerprint"])
        return cls(checkpoint, Hardware(), saved.get("modules"), state.arrays)

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        runner = self.new_runner("cpu", "float32")
        from unshortcut.encoders.text_onnx import text_features

        return text_features(graph, runner, self.describe())

    @cached_property
    def _runner(self) -> "TextRunner":
        return self.new_runner(self._device, choose_precision(self._device))

    @cached_property
    def _tuning(self) -> list[int]:
        return [hash_bytes(n.encode() + self.weights[n].tobytes()) for n in sorted(self.weights)]

    def new_runner(self, device: str, precision: str) -> "TextRunner":
        torch = require("torch", "text")
        from unshortcut.encoders.loading import explained
        from unshortcut.encoders.text_network import (
            PooledText,
            TextRunner,
            load_changed_weights,
            text_network,
        )

        folder = self.checkpoint.folder("text")
        with explained(self.describe()), torch.random.fork_rng(devices=[]):
            if self.modules:
                self.checkpoint.modules_fingerprint(folder, expected=self.modules)
                runner = TextRunner(text_network(folder), "cpu", "float32")
                check_repeatable(self.describe(), runner(_TRIAL[:1]), runner(_TRIAL)[:1])
            else:
                runner = TextRunner(PooledText(folder), "cpu", "float32")
                runner.network.fills_window = False
                runner.reads_all = runner.network.tokenizer.is_fast
                runner(_TRIAL)
            if self.weights:
                load_changed_weights(runner.network, self.weights)
        runner.device, runner.precision = device, precision
        return runner


def text_encoder(name: str, hardware: Hardware) -> TextEncoder:
    checkpoint, folder = find_checkpoint(name, "text")
    if checkpoint.name == DEFAULT_TEXT_ENCODER:  # it needs no more, and so starts sooner
        return TextEncoder(checkpoint, hardware)
    return TextEncoder(checkpoint, hardware, checkpoint.modules_fingerprint(folder))


@dataclass(frozen=True)
class TextPairEncoder(Encoder):
    """Encodes the texts apart, as u and v, and gives u, v, |u - v| and u × v (as InferSent does).

    The last two let a linear head see how the texts relate.
    """

    each: Encoder

    type_name = "text pair"

    @property
    def uses_hardware(self) -> bool:  # type: ignore[override]
        return self.each.uses_hardware

    @property
    def is_finetuned(self) -> bool:
        return self.each.is_finetuned

    def encode(self, inputs: Inputs) -> np.ndarray:
        texts = TextInputs.of(text for pair in inputs.values for text in split_pair(pair))
        return _combined(self.each.encode(texts))

    def describe(self) -> str:
        return f"{self.each.describe()}, on pairs of texts"

    def state(self) -> EncoderState:
        config, arrays = self.each.state()
        return EncoderState({"type": self.type_name, "each": config}, arrays)

    @classmethod
    def from_state(cls, state: EncoderState) -> "TextPairEncoder":
        each = EncoderState(state.config["each"], state.arrays)
        kind = {kind.type_name: kind for kind in (TextEncoder, FunctionEncoder)}[
            each.config["type"]
        ]
        return cls(kind.from_state(each))

    def on(self, hardware: Hardware) -> "TextPairEncoder":
        return replace(self, each=self.each.on(hardware))

    def with_source(self, source: str | Callable) -> "TextPairEncoder":
        return replace(self, each=self.each.with_source(source))

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        """The graph takes the first and the second text of each row in turn."""
        texts = self.each.to_onnx(graph, schema)
        width = texts.trial_features.shape[1]
        both = graph.op("Reshape", texts.name, np.array([-1, 2, width], np.int64))
        u, v = (graph.op("Gather", both, np.int64(side), axis=1) for side in (0, 1))
        mean_square = graph.op("ReduceMean", graph.op("Mul", both, both), np.array([1, 2], "i8"))
        size = graph.op("Max", graph.op("Sqrt", graph.op("Flatten", mean_square)), _TINY)
        product = graph.op("Div", graph.op("Mul", u, v), size)
        name = graph.op("Concat", u, v, graph.op("Abs", graph.op("Sub", u, v)), product, axis=1)
        return replace(
            texts,
            name=name,
            trial_features=_combined(texts.trial_features),
            metadata=texts.metadata | {"text_columns": list(schema.input_columns)},
        )


def split_pair(pair: str) -> tuple[str, str]:
    first, _, second = pair.partition(PAIR_SEPARATOR.strip())
    return first.strip(), second.strip()


def _combined(features: np.ndarray) -> np.ndarray:
    u, v = features[::2], features[1::2]
    # Dividing by a typical entry gives the product the others' scale, as one penalty needs.
    size = np.sqrt((u**2 + v**2).sum(axis=1, keepdims=True) / max(1, 2 * u.shape[1]))
    return np.hstack([u, v, np.abs(u - v), u * v / size.clip(min=_TINY)])
