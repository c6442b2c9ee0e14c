"""Images -> features, through a pretrained or fine-tuned network."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware
from unshortcut.data.images import MIDDLE, covered, open_image
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.batches import Job, Runner, check_repeatable, run_cached
from unshortcut.encoders.checkpoint import Checkpoint, find_checkpoint, read_config
from unshortcut.encoders.hardware import choose_precision, choose_runtime, cpu_threads
from unshortcut.encoders.image_onnx import resized, trial_images
from unshortcut.encoders.image_settings import (
    IMAGENET,
    remembered,
    timm_settings,
    transformers_settings,
)
from unshortcut.encoders.network import NetworkEncoder
from unshortcut.encoders.openvino_runner import openvino_runner
from unshortcut.utils.cache import Store
from unshortcut.utils.errors import UnshortcutError, require, warn
from unshortcut.utils.hashing import hash_bytes, mix
from unshortcut.utils.onnx import Graph

if TYPE_CHECKING:
    from unshortcut.encoders.image_network import ImageRunner

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"
MASK_SIZE = 224  # of the images in which objects are found
_UNTRAINED = Checkpoint("resnet9", None, "untrained")
_SIZES = range(8, 2049)
_STRIDES = (8, 14, 16, 32)  # the patches and strides that networks have
_PIXELS_PER_CORE, _PIXELS_PER_GPU = 4 * 224**2, 64 * 224**2  # in a batch; a core's fit its cache


@dataclass(frozen=True, eq=False)
class ImageEncoder(NetworkEncoder):
    """Resizes the whole image to `size` × `size`, and pools a network's output."""

    config: dict[str, Any]  # the checkpoint's config.json, enough to rebuild the architecture
    size: int
    mean: tuple[float, ...]  # per RGB channel, of pixels scaled to 0..1
    std: tuple[float, ...]
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # if fine-tuned
    bgr: bool = False  # whether the network takes blue first
    mean_pooled: bool = False  # whether its tokens are averaged, for want of a class token

    type_name, extra, swaps_styles = "image", "vision", True

    @property
    def image_size(self) -> int:
        return self.size

    @property
    def is_pretrained(self) -> bool:
        return self.checkpoint != _UNTRAINED

    @property
    def is_finetuned(self) -> bool:
        return bool(self.weights)

    @property
    def gives_attention(self) -> bool:
        """Whether it is a DINOv2 that `dinov2.py` runs, with the attention after the features."""
        usual = {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True}
        is_usual = all(self.config.get(key) == value for key, value in usual.items())
        return self.config.get("model_type") == "dinov2" and is_usual and not self.bgr

    @property
    def finds_objects(self) -> bool:
        """Whether it is the network whose attention marks objects: DINOv2-small, as pretrained."""
        return self.gives_attention and self.config["hidden_size"] == 384 and not self.weights

    def encode(self, inputs: Inputs) -> np.ndarray:
        if not len(inputs):
            blank = np.zeros((self.size, self.size, 3), np.uint8)
            return self.runner([blank])[:0, self._columns("features")]
        also = "attention" if self.finds_objects and self.size == MASK_SIZE else None
        description = f"Encoding with {self.describe()}"
        return self._run(description, inputs.hashes, self._loader(inputs), also=also)

    def attention(self, inputs: Inputs) -> np.ndarray:
        """What the last layer's class token pays to each patch. `encode` has kept it already."""
        load = self._loader(inputs)
        return self._run("Finding the objects", inputs.hashes, load, "attention", also="features")

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self._run(description, keys, lambda row: np.asarray(make(row)))

    def encode_restyled(
        self,
        description: str,
        keys: np.ndarray,
        make: Callable[[int], tuple[Image.Image, Image.Image]],
    ) -> np.ndarray:
        def load(row: int) -> tuple[np.ndarray, ...]:
            return tuple(map(np.asarray, make(row)))

        return self._run(description, keys, load, "style")

    def _loader(self, inputs: Inputs) -> Callable[[int], Any]:
        def load(row: int) -> Any:
            item = inputs.values[row]
            if self.hardware.ray and isinstance(item, str | os.PathLike):
                return Path(item).read_bytes()  # a worker may not see the file
            return np.asarray(open_image(item, self.size))

        return load

    def _run(
        self,
        description: str,
        keys: np.ndarray,
        load: Callable[[int], Any],
        wanted: str = "features",
        also: str | None = None,
    ) -> np.ndarray:
        """The `wanted` output for `load(row)`, computed if its key is new. `also` is just kept."""
        pixels = _PIXELS_PER_CORE * cpu_threads() if self._device == "cpu" else _PIXELS_PER_GPU
        job = Job(
            description,
            keys,
            load,
            self._style_runner if wanted == "style" else lambda: self.runner,
            batch_size=min(max(pixels // self.size**2, 1), 256),
            columns=self._columns(wanted),
            by_product=(self._columns(also), self._store(also)) if also else None,
        )
        return run_cached(job, self._store(wanted), self.hardware)

    def _columns(self, output: str) -> slice:
        width = self.config["hidden_size"] if self.gives_attention else None
        return slice(width, None) if output == "attention" else slice(width)

    def _store(self, output: str) -> Store:
        return self._cache(output, *self._identity)

    def describe(self) -> str:
        return f"{'fine-tuned ' if self.weights else ''}{self.checkpoint.name} at {self.size} px"

    def network(self) -> Any:
        """A new float32 torch module on the CPU, in eval mode, for the caller to keep or train.

        It maps `(pixels / 255 - mean) / std`, of shape (n, 3, size, size), to (n, features).
        """
        network, features = self._tried_on(np.random.default_rng(0).normal(size=self.size))
        check_repeatable(self.describe(), *features)
        return network

    def sees_whole_image(self) -> bool:
        """Whether the last pixel counts: a size that its patches do not divide drops the edge."""
        _, features = self._tried_on(np.append(np.zeros(self.size - 1), np.nan), copies=1)
        return bool(np.isnan(features).any())

    def _tried_on(self, diagonal: np.ndarray, copies: int = 2) -> tuple[Any, np.ndarray]:
        """A new network, and its features of copies of the image that has this diagonal."""
        torch = require("torch", "vision")
        from unshortcut.encoders.image_network import build_network
        from unshortcut.encoders.loading import explained

        folder = self._folder
        pixels = torch.tensor(np.diag(diagonal)).float().repeat(copies, 3, 1, 1)
        with explained(self.describe()), torch.no_grad():
            network = build_network(self.config, self.size, folder, self.weights, **self._reading)
            return network, network(pixels).numpy()

    def with_weights(self, network: Any) -> "ImageEncoder":
        """This encoder with the weights of a trained `network()`, which its state then carries."""
        from unshortcut.encoders.image_network import stored_weights

        return replace(self, weights=stored_weights(network))

    def state(self) -> EncoderState:
        config = {
            "type": self.type_name,
            **asdict(self.checkpoint),
            "size": self.size,
            "mean": list(self.mean),
            "std": list(self.std),
            "network": self.config,
            **self._reading,
        }
        return EncoderState(config, self.weights)

    @classmethod
    def from_state(cls, state: EncoderState) -> "ImageEncoder":
        saved = state.config
        checkpoint = Checkpoint(saved["name"], saved["revision"], saved["fingerprint"])
        mean, std = tuple(saved["mean"]), tuple(saved["std"])
        reading = saved.get("bgr", False), saved.get("mean_pooled", False)
        config, size = saved["network"], saved["size"]
        return cls(checkpoint, Hardware(), config, size, mean, std, state.arrays, *reading)

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        images = graph.input("images", "u1", ["rows", "height", "width", 3])
        pixels = graph.op("Transpose", graph.cast(images, "f4"), perm=[0, 3, 1, 2])
        pixels = resized(graph, pixels, self.size)
        mean, std = (255 * np.array(v, "f4").reshape(3, 1, 1) for v in (self.mean, self.std))
        normalised = graph.op("Div", graph.op("Sub", pixels, mean), std)
        shape = (3, self.size, self.size)
        network = self.network()
        features = graph.network(network, shape, normalised, self.describe())
        batches: list[Any] = trial_images(self.size)
        trial = [open_image(Image.fromarray(x), self.size) for batch in batches for x in batch]
        exact = self.on(Hardware("cpu"))._in_torch(network).exact()
        metadata = {"image_size": self.size, "pixel_range": schema.pixel_range}
        known = {key: value for key, value in metadata.items() if value}
        return GraphFeatures(features, batches, exact(trial), known)

    @cached_property
    def runner(self) -> Runner:
        """The fastest way to run the network here."""
        if self.checkpoint == _UNTRAINED and not self.weights:
            raise UnshortcutError(
                "resnet9 has no pretrained weights. Add --finetune, or choose another --encoder."
            )
        folder = self._folder  # None if fine-tuned: such weights often serve for one pass only
        files = folder.glob("model*.safetensors") if folder else ()
        n_bytes = sum(file.stat().st_size for file in files)
        precision = choose_precision(self._device)
        if choose_runtime(self._device, precision, n_bytes) == "torch":
            return self.torch_runner()
        name, identity = self.describe(), self._identity
        return openvino_runner(name, self.size, precision, self.torch_runner, *identity)

    def torch_runner(self) -> "ImageRunner":
        """The network in torch, doing no more than the features need."""
        if not self.gives_attention:
            return self._library_runner
        require("torch", "vision")
        from unshortcut.encoders.dinov2 import load_dinov2
        from unshortcut.encoders.loading import explained

        with explained(self.describe()):
            return self._in_torch(load_dinov2(self.config, self.size, self._folder, self.weights))

    @cached_property
    def _library_runner(self) -> "ImageRunner":
        return self._in_torch(self.network())

    def _style_runner(self) -> Runner:
        plain = self._library_runner  # first, as it explains a missing torch
        from unshortcut.encoders.image_network import StyleRunner

        return StyleRunner(**vars(plain))

    def _in_torch(self, network: Any) -> "ImageRunner":
        from unshortcut.encoders.image_network import ImageRunner

        precision = choose_precision(self._device)
        return ImageRunner(network, self.size, self.mean, self.std, self._device, precision)

    @property
    def _folder(self) -> Path | None:
        pretrained = not self.weights and self.checkpoint != _UNTRAINED
        return self.checkpoint.folder("vision") if pretrained else None

    @property
    def _identity(self) -> tuple[object, ...]:
        """All that decides the features, but for the input and the precision."""
        marks = [name for name, applies in self._reading.items() if applies]
        marks += ["unmasked"] * ("mask_ratio" in self.config)
        return self._fingerprint, self.size, self.mean, self.std, *marks

    @property
    def _reading(self) -> dict[str, bool]:
        return {"bgr": self.bgr, "mean_pooled": self.mean_pooled}

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(self.checkpoint.fingerprint.encode())
        for name in sorted(self.weights):
            digest.update(name.encode() + self.weights[name].tobytes())
        return digest.hexdigest()


def image_encoder(name: str, size: int | None, hardware: Hardware) -> ImageEncoder:
    """A timm or Hugging Face model, or a folder. With no `size`, it takes the model's own."""
    check_size(size)
    if name == _UNTRAINED.name:
        return ImageEncoder(_UNTRAINED, hardware, {"architecture": name}, size or 32, *IMAGENET)
    checkpoint, folder = find_checkpoint(name, "vision")
    config = read_config(folder)
    if "architecture" in config:
        own = timm_settings(config)
    else:
        own = remembered(
            lambda: transformers_settings(name, config, folder), checkpoint.fingerprint
        )
    own |= {"mean": tuple(own["mean"]), "std": tuple(own["std"])}
    encoder = ImageEncoder(checkpoint, hardware, config, **own)
    size = int(size or encoder.size)
    if isinstance(patch := config.get("vision_config", config).get("patch_size"), int):
        size = max(1, round(size / patch)) * patch  # a part of a patch would be cropped
    if size == encoder.size:
        return encoder
    fitting = remembered(lambda: _nearest_whole_size(encoder, size), checkpoint.fingerprint, size)
    if fitting != size:
        warn(f"The encoder {name} cannot see a whole image at {size} px, so it uses {fitting} px.")
    return replace(encoder, size=fitting)


def _nearest_whole_size(encoder: ImageEncoder, wanted: int) -> int:
    near = {wanted, encoder.size, *(max(1, round(wanted / step)) * step for step in _STRIDES)}
    for size in sorted(near, key=lambda size: (abs(size - wanted), -size)):
        if size == encoder.size:
            encoder.network()  # raises if it fails even at its native size
            break
        with suppress(UnshortcutError):
            if replace(encoder, size=size).sees_whole_image():
                break
    return size


def weak_view(hardware: Hardware) -> ImageEncoder:
    """A small network on small images, which sees easy features such as colour and texture.

    Whatever predicts the label best in this "weak view" of the data is usually the shortcut.
    """
    return image_encoder("timm/resnet18.a1_in1k", 64, hardware)


def encode_surroundings(images: Inputs, hardware: Hardware) -> np.ndarray:
    """The weak view with its middle painted out, so that it cannot hold the subject."""
    encoder = weak_view(hardware)

    def painted(row: int) -> Image.Image:
        return covered(open_image(images.values[row], encoder.size), MIDDLE, (127, 127, 127))

    keys = mix(images.hashes, hash_bytes(repr(MIDDLE).encode()))
    return encoder.encode_images("Encoding the surroundings", keys, painted)


def attention_maps(inputs: Inputs, encoder: Encoder | None, hardware: Hardware) -> np.ndarray:
    """Where DINOv2-small looks in each image, as (images, patches, patches).

    If that is the user's encoder, their copy is used: it works offline, and it has kept the
    attention of every image that it encoded.
    """
    if not (isinstance(encoder, ImageEncoder) and encoder.finds_objects):
        encoder = image_encoder(DEFAULT_IMAGE_ENCODER, MASK_SIZE, hardware)
    elif encoder.size != MASK_SIZE:
        encoder = replace(encoder, size=MASK_SIZE)
    maps = encoder.on(hardware).attention(inputs)
    side = round(maps.shape[1] ** 0.5)
    return maps.reshape(len(inputs), side, side)


def check_size(size: int | None) -> None:
    if size is not None and size not in _SIZES:
        raise UnshortcutError(
            f"--image-size is {size!r}. Give a whole number from {_SIZES[0]} to {_SIZES[-1]}."
        )
