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

from unshortcut._errors import UnshortcutError, require, warn
from unshortcut._onnx import Graph
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.batches import Job, Runner, check_repeatable, run_cached
from unshortcut.encoders.checkpoint import Checkpoint, find_checkpoint
from unshortcut.encoders.files import read_config
from unshortcut.encoders.hardware import choose_precision
from unshortcut.encoders.image_onnx import resized, trial_images
from unshortcut.encoders.image_settings import (
    IMAGENET,
    remembered,
    timm_settings,
    transformers_settings,
)
from unshortcut.encoders.network import NetworkEncoder
from unshortcut.specs import Hardware

if TYPE_CHECKING:
    from unshortcut.encoders.image_network import ImageRunner

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"
_UNTRAINED = Checkpoint("resnet9", None, "untrained")
_SIZES = range(8, 2049)
_STRIDES = (8, 14, 16, 32)  # the patches and strides that networks have
_PIXELS_PER_BATCH = {"cpu": 8 * 224**2, "gpu": 64 * 224**2}  # a CPU's batch should fit its cache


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
    def learnt_from_rows(self) -> bool:
        return bool(self.weights)

    def encode(self, inputs: Inputs) -> np.ndarray:
        def load(row: int) -> Any:
            item = inputs.values[row]
            if self.hardware.ray and isinstance(item, str | os.PathLike):
                return Path(item).read_bytes()  # a worker may not see the file
            return np.asarray(open_image(item, self.size))

        if not len(inputs):
            return self.runner([np.zeros((self.size, self.size, 3), np.uint8)])[:0]
        return self.run(f"Encoding with {self.describe()}", inputs.hashes, load)

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        return self.run(description, keys, lambda row: np.asarray(make(row)))

    def encode_restyled(
        self,
        description: str,
        keys: np.ndarray,
        make: Callable[[int], tuple[Image.Image, Image.Image]],
    ) -> np.ndarray:
        def make_runner() -> Runner:
            plain = self.runner  # first, as it explains a missing torch
            from unshortcut.encoders.style import StyleRunner

            return StyleRunner(**vars(plain))

        def load(row: int) -> tuple[np.ndarray, ...]:
            return tuple(map(np.asarray, make(row)))

        return self.run(description, keys, load, variant="style", make_runner=make_runner)

    def run(
        self,
        description: str,
        keys: np.ndarray,
        load: Callable[[int], Any],
        *,
        variant: str = "features",
        make_runner: Callable[[], Runner] | None = None,
    ) -> np.ndarray:
        """Encode `load(row)` for each row whose key is new. Another runner needs its `variant`."""
        batch_size = _PIXELS_PER_BATCH["cpu" if self._device == "cpu" else "gpu"] // self.size**2
        make_runner = make_runner or (lambda: self.runner)
        job = Job(description, keys, load, make_runner, min(max(batch_size, 1), 256))
        marks = [name for name, applies in self._reading.items() if applies]
        marks += ["unmasked"] * ("mask_ratio" in self.config)
        cache = self._cache(variant, self._fingerprint, self.size, self.mean, self.std, *marks)
        return run_cached(job, cache, self.hardware)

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

        pretrained = not self.weights and self.checkpoint != _UNTRAINED
        folder = self.checkpoint.folder("vision") if pretrained else None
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
        features = graph.network(self.network(), shape, normalised, self.describe())
        batches: list[Any] = trial_images(self.size)
        trial = [open_image(Image.fromarray(x), self.size) for batch in batches for x in batch]
        exact = replace(self.on(Hardware("cpu")).runner, precision="float32")
        metadata = {"image_size": self.size, "pixel_range": schema.pixel_range}
        known = {key: value for key, value in metadata.items() if value}
        return GraphFeatures(features, batches, exact(trial), known)

    @cached_property
    def runner(self) -> "ImageRunner":
        if self.checkpoint == _UNTRAINED and not self.weights:
            raise UnshortcutError(
                "resnet9 has no pretrained weights. Add --finetune, or choose another --encoder."
            )
        network = self.network()
        from unshortcut.encoders.image_network import ImageRunner

        precision = choose_precision(self._device)
        return ImageRunner(network, self.size, self.mean, self.std, self._device, precision)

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
            encoder.network()  # a fault at its own size is no matter of size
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


def attention_maps(
    inputs: Inputs, size: int, encoder: Encoder | None, hardware: Hardware
) -> np.ndarray:
    """Where DINOv2-small looks in each image of this size, as (images, patches, patches)."""
    dino = _dinov2_small(encoder, size, hardware)

    def make_runner() -> Runner:
        plain = dino.runner  # first, as it explains a missing torch
        from unshortcut.encoders.image_network import AttentionRunner

        return AttentionRunner(**vars(plain))

    maps = dino.run(
        "Finding the objects",
        inputs.hashes,
        lambda row: np.asarray(open_image(inputs.values[row], dino.size)),
        variant="attention",
        make_runner=make_runner,
    )
    side = round(maps.shape[1] ** 0.5)
    return maps.reshape(len(inputs), side, side)


def _dinov2_small(encoder: Encoder | None, size: int, hardware: Hardware) -> ImageEncoder:
    """The user's own copy if that is their encoder, so that it works offline."""
    if isinstance(encoder, ImageEncoder) and not encoder.weights:
        network = encoder.config.get("model_type"), encoder.config.get("hidden_size")
        if network == ("dinov2", 384):
            return replace(encoder, size=size, hardware=hardware)
    return image_encoder(DEFAULT_IMAGE_ENCODER, size, hardware)


def check_size(size: int | None) -> None:
    if size is not None and size not in _SIZES:
        raise UnshortcutError(
            f"--image-size is {size!r}. Give a whole number from {_SIZES[0]} to {_SIZES[-1]}."
        )
