"""Running an image network in OpenVINO. It is converted once; after that torch is not needed."""

import json
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from unshortcut.encoders.batches import Runner, stacked_images
from unshortcut.encoders.hardware import cpu_threads
from unshortcut.encoders.image_onnx import trial_pixels
from unshortcut.utils.cache import Store
from unshortcut.utils.errors import require, warn
from unshortcut.utils.onnx import silenced

if TYPE_CHECKING:
    from unshortcut.encoders.image_network import ImageRunner

_GRAPH_VERSION = 1  # raise it when the same network and settings would give another graph
_TYPES = {"float32": "f32", "bfloat16": "bf16"}
_ROUNDING = {"float32": 1e-4, "bfloat16": 0.05}  # of a row's length, against torch in float32
_BYTES_PER_ENTRY, _MOST_BYTES_KEPT = 2**26, 2**32
_TELEMETRY, _IMPORTING = "openvino_telemetry", threading.Lock()


@dataclass(frozen=True, eq=False)
class OpenVinoRunner:
    """A batch of (size, size, 3) uint8 arrays, or of image files' bytes -> features.

    Each core takes its own share of the images through the whole network. So no core waits for
    another after every layer, which is what slows a network down on a busy machine.
    """

    graph: str  # in OpenVINO's XML
    weights: np.ndarray  # bytes
    size: int
    precision: str

    def __call__(self, batch: list[Any]) -> np.ndarray:
        images = stacked_images(batch, self.size)
        shares = np.array_split(images, min(len(images), cpu_threads()))
        requests = [self._compiled.create_infer_request() for _ in shares]
        for request, share in zip(requests, shares, strict=True):
            request.start_async(share)
        for request in requests:
            request.wait()
        return np.concatenate([request.get_output_tensor().data for request in requests])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker compiles the graph again, for its own processor."""
        return OpenVinoRunner, (self.graph, self.weights, self.size, self.precision)

    @cached_property
    def _compiled(self) -> Any:
        openvino = import_openvino()
        weights = openvino.Tensor(self.weights, shared_memory=self.weights.flags.writeable)
        core, threads = openvino.Core(), cpu_threads()
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPES[self.precision],
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        return core.compile_model(core.read_model(self.graph.encode(), weights), "CPU", settings)


def openvino_runner(
    name: str, size: int, precision: str, in_torch: Callable[[], "ImageRunner"], *identity: object
) -> Runner:
    """The network in OpenVINO, or else in torch. `identity` decides its weights and layers."""
    try:
        version = import_openvino().__version__
    except Exception as error:  # a native library can fail to load in many ways
        _warn_of_torch(name, error)
        return in_torch()
    identity = (_GRAPH_VERSION, version, size, precision, *identity)
    store = Store("networks", *identity, most_bytes=_MOST_BYTES_KEPT)
    contents = json.loads(dict(store.read([0])).get(0, "{}"))
    if contents.get("refused"):
        return in_torch()
    if contents and (weights := _read_weights(store, contents["n_bytes"])) is not None:
        return OpenVinoRunner(contents["graph"], weights, size, precision)
    reference = in_torch()
    try:
        runner = OpenVinoRunner(*converted(reference), size, precision)
        _check_agreement(runner, reference)
    except Exception as error:  # tracing and converting raise many types
        if not isinstance(error, OSError | MemoryError):  # those may pass
            store.write({0: json.dumps({"refused": True}).encode()})
        _warn_of_torch(name, error)
        return reference
    _keep(runner, store)
    return runner


def import_openvino() -> ModuleType:
    """OpenVINO without its telemetry, which would otherwise report the import itself.

    Where that package cannot be imported, OpenVINO puts a stub of its own in its place.
    """
    with _IMPORTING:
        callers_own = sys.modules.get(_TELEMETRY)
        sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
        try:
            return require("openvino", "openvino")
        finally:
            del sys.modules[_TELEMETRY]
            if callers_own:
                sys.modules[_TELEMETRY] = callers_own


def converted(reference: "ImageRunner") -> tuple[str, np.ndarray]:
    """The graph and its weights, by way of the parts of OpenVINO that have no telemetry."""
    import torch
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    openvino, size = import_openvino(), reference.size
    example = torch.from_numpy(trial_pixels(size)[:2])
    with silenced(), torch.no_grad():
        traced = torch.jit.trace(reference.from_bytes(), example, check_trace=False)
        decoder = TorchScriptPythonDecoder(traced, example_input=(example,))
        frontend = FrontEndManager().load_by_framework("pytorch")
        loaded = frontend.load(decoder)
        (images,) = loaded.get_inputs()
        loaded.set_partial_shape(images, openvino.PartialShape([-1, size, size, 3]))
        loaded.set_element_type(images, openvino.Type.u8)
        model = frontend.convert(loaded)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "network.xml")
        openvino.save_model(model, file, compress_to_fp16=False)
        return file.read_text("utf-8"), np.fromfile(file.with_suffix(".bin"), np.uint8)


def _check_agreement(runner: OpenVinoRunner, reference: "ImageRunner") -> None:
    """On other batch sizes than the traced one, which a trace may have taken for a constant."""
    images = list(trial_pixels(runner.size))
    expected = reference.exact()(images)
    for n_rows in (1, len(images)):
        found = runner(images[:n_rows])
        error = np.linalg.norm(found - expected[:n_rows]) / np.linalg.norm(expected[:n_rows])
        if not error <= _ROUNDING[runner.precision]:
            raise ValueError(f"its features differ from torch's by {error:.2%}")


def _keep(runner: OpenVinoRunner, store: Store) -> None:
    weights = runner.weights.data
    starts = range(0, len(weights), _BYTES_PER_ENTRY)
    entries: dict[int, Any] = {1 + at: weights[at : at + _BYTES_PER_ENTRY] for at in starts}
    entries[0] = json.dumps({"graph": runner.graph, "n_bytes": len(weights)}).encode()
    store.write(entries)


def _read_weights(store: Store, n_bytes: int) -> np.ndarray | None:
    weights = np.empty(n_bytes, np.uint8)
    for at in range(0, n_bytes, _BYTES_PER_ENTRY):
        if not (piece := dict(store.read([1 + at])).get(1 + at)):
            return None
        weights[at : at + _BYTES_PER_ENTRY] = np.frombuffer(piece, np.uint8)
    return weights


def _warn_of_torch(name: str, error: Exception) -> None:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    warn(f"OpenVINO cannot run {name} ({cause}), so torch does, a little more slowly.")
