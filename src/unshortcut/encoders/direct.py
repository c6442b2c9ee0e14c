"""Encoders with no network of ours: arrays as they are, and a user's function."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.batches import Cache, Job, check_repeatable, feature_cache, run_cached
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.onnx import Graph

_BATCH_SIZE = 32
_ROWS_ASKED_TWICE = 8


@dataclass(frozen=True)
class ArrayEncoder(Encoder):
    width: int

    type_name = "array"

    def encode(self, inputs: Inputs) -> np.ndarray:
        if inputs.values.shape[1] != self.width:
            raise UnshortcutError(
                f"These rows have {inputs.values.shape[1]:,} columns, but the training rows have "
                f"{self.width:,}. Give features from the same source."
            )
        return inputs.values

    def describe(self) -> str:
        return f"{self.width:,} features, as given"

    def state(self) -> EncoderState:
        return EncoderState({"type": self.type_name, "width": self.width}, {})

    @classmethod
    def from_state(cls, state: EncoderState) -> "ArrayEncoder":
        return cls(state.config["width"])

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        trial = np.random.default_rng(0).standard_normal((3, self.width), np.float32)
        return GraphFeatures(graph.input("X", "f4", ["rows", self.width]), trial, trial)


class _Memory(dict[int, bytes]):
    def read(self, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        return ((key, self[key]) for key in keys if key in self)

    def write(self, entries: Mapping[int, bytes]) -> None:
        self.update(entries)


_MEMORIES: ContextVar[dict[object, _Memory] | None] = ContextVar("memories", default=None)


@contextmanager
def remembering_features() -> Iterator[None]:
    """Within one command a function cannot change, so it is asked about each input once."""
    token = _MEMORIES.set(defaultdict(_Memory))
    try:
        yield
    finally:
        _MEMORIES.reset(token)


@dataclass
class FunctionEncoder(Encoder):
    """A user's function from a list of Pillow images or of texts to an array. It is not saved.

    Nothing here can tell when a function's weights have changed, so its features are cached
    only if the user vouches for it with an attribute `cache_key`.
    """

    function: Callable[[list[Any]], Any] | None  # None after loading, until the user supplies it
    name: str
    size: int | None  # images are passed at their own size unless this is set
    width: int | None = None  # learnt from the first batch
    _is_repeatable: bool = field(default=False, init=False, compare=False)

    type_name, is_function = "function", True

    @property
    def image_size(self) -> int | None:
        return self.size

    def encode(self, inputs: Inputs) -> np.ndarray:
        load = partial(inputs.item, image_size=self.size)
        return self._run(f"Encoding with {self.describe()}", inputs.cache_keys, load)

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self._run(description, keys, make)

    def describe(self) -> str:
        return f"the function {self.name}"

    def state(self) -> EncoderState:
        config = {"name": self.name, "size": self.size, "width": self.width}
        return EncoderState({"type": self.type_name, **config}, {})

    @classmethod
    def from_state(cls, state: EncoderState) -> "FunctionEncoder":
        return cls(None, state.config["name"], state.config["size"], state.config["width"])

    def with_source(self, source: str | Callable) -> "FunctionEncoder":
        if not callable(source):
            raise UnshortcutError(
                f"This model's encoder is the function {self.name}. Pass that, not {source!r}."
            )
        return replace(self, function=source)

    def _run(self, description: str, keys: np.ndarray, load: Callable[[int], Any]) -> np.ndarray:
        if not len(keys):
            return np.empty((0, self.width or 0), np.float32)
        cache: Cache | None = None
        if (cache_key := getattr(self.function, "cache_key", None)) is not None:
            cache = feature_cache(self.type_name, self.name, str(cache_key), self.size)
        elif (memories := _MEMORIES.get()) is not None:
            cache = memories[id(self.function), self.size]
        else:
            keys = np.arange(len(keys), dtype=np.uint64)
        advice = f"Make {self.name} return finite numbers."
        job = Job(description, keys, load, lambda: self._checked_call, _BATCH_SIZE, advice=advice)
        features = run_cached(job, cache, Hardware())
        self._check_shape(features, len(keys), type(features))  # cached rows skip `_call`
        return features

    def _checked_call(self, batch: list[Any]) -> np.ndarray:
        """Call the function. The first time, check that some rows get the same features again."""
        if self._is_repeatable:
            return self._call(batch)
        again = [copy(item) for item in batch[:_ROWS_ASKED_TWICE][::-1]]  # it may edit its images
        features = self._call(batch).copy()
        if np.isfinite(features).all():
            check_repeatable(self.name, features[: len(again)][::-1], self._call(again))
            self._is_repeatable = True
        return features

    def _call(self, batch: list[Any]) -> np.ndarray:
        if self.function is None:
            raise UnshortcutError(
                f"This model's encoder is the function {self.name}, and a model file holds no "
                f"code. In Python, pass it again: unshortcut.load(path, encoder={self.name})."
            )
        output = self.function(batch)
        if hasattr(output, "detach"):  # a torch tensor, on any device
            output = output.detach().float().cpu().numpy()
        try:
            features = np.asarray(output.toarray() if hasattr(output, "toarray") else output, "f4")
        except (TypeError, ValueError):
            features = np.empty(0)
        self._check_shape(features, len(batch), type(output))
        return features

    def _check_shape(self, features: np.ndarray, n_rows: int, returned: type) -> None:
        if features.ndim == 2 and self.width is None:
            self.width = features.shape[1]
        if features.shape != (n_rows, self.width) or not self.width:
            raise UnshortcutError(
                f"The encoder {self.name} must return numbers of shape ({n_rows}, "
                f"{self.width or 'features'}) for {n_rows} inputs, but it returned "
                f"{returned.__name__} of shape {features.shape}."
            )
