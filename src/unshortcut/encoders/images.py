"""Images -> features, through a pretrained or fine-tuned network."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError, require
from unshortcut._onnx import Graph
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.data.images import open_image
from unshortcut.encoders.base import Encoder, EncoderState, GraphFeatures
from unshortcut.encoders.batches import Job, Runner, run_cached
from unshortcut.encoders.checkpoint import Checkpoint, find_checkpoint
from unshortcut.encoders.files import read_config, read_json
from unshortcut.encoders.hardware import choose_device, choose_precision
from unshortcut.encoders.network import NetworkEncoder
from unshortcut.specs import Hardware

if TYPE_CHECKING:
    from unshortcut.encoders.image_network import ImageRunner

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_UNTRAINED = Checkpoint("resnet9", None, "untrained")
_SIZES = range(8, 2049)
_PIXELS_PER_BATCH = {"cpu": 8 * 224**2, "gpu": 64 * 224**2}  # a CPU's batch should fit its cache


@dataclass(frozen=True, eq=False)
class ImageEncoder(NetworkEncoder):
    """Resizes the whole image to `size` × `size`, and pools a network's output."""

    config: dict[str, Any]  # the checkpoint's config.json, enough to rebuild the architecture
    size: int
    mean: tuple[float, ...]  # per RGB channel, of pixels scaled to 0..1
    std: tuple[float, ...]
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # if fine-tuned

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
        device = choose_device(self.hardware.device)
        batch_size = _PIXELS_PER_BATCH["cpu" if device == "cpu" else "gpu"] // self.size**2
        make_runner = make_runner or (lambda: self.runner)
        job = Job(description, keys, load, make_runner, min(max(batch_size, 1), 256))
        cache = self._cache(variant, self._fingerprint, self.size, self.mean, self.std)
        return run_cached(job, cache, self.hardware)

    def describe(self) -> str:
        return f"{'fine-tuned ' if self.weights else ''}{self.checkpoint.name} at {self.size} px"

    def network(self) -> Any:
        """A new float32 torch module on the CPU, in eval mode, for the caller to keep or train.

        It maps `(pixels / 255 - mean) / std`, of shape (n, 3, size, size), to (n, features).
        """
        torch = require("torch", "vision")
        from unshortcut.encoders.image_network import build_network
        from unshortcut.encoders.loading import explained

        pretrained = not self.weights and self.checkpoint != _UNTRAINED
        folder = self.checkpoint.folder("vision") if pretrained else None
        with explained(self.describe()), torch.no_grad():
            network = build_network(self.config, self.size, folder, self.weights)
            network(torch.zeros(1, 3, self.size, self.size))
        return network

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
        }
        return EncoderState(config, self.weights)

    @classmethod
    def from_state(cls, state: EncoderState) -> "ImageEncoder":
        saved = state.config
        checkpoint = Checkpoint(saved["name"], saved["revision"], saved["fingerprint"])
        mean, std = tuple(saved["mean"]), tuple(saved["std"])
        return cls(checkpoint, Hardware(), saved["network"], saved["size"], mean, std, state.arrays)

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        images = graph.input("images", "u1", ["rows", "height", "width", 3])
        pixels = graph.op("Transpose", graph.cast(images, "f4"), perm=[0, 3, 1, 2])
        pixels = _resized_in_onnx(graph, pixels, self.size)
        mean, std = (255 * np.array(v, "f4").reshape(3, 1, 1) for v in (self.mean, self.std))
        normalised = graph.op("Div", graph.op("Sub", pixels, mean), std)
        shape = (3, self.size, self.size)
        features = graph.network(self.network(), shape, normalised, self.describe())
        coarse = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
        trial = np.array([open_image(Image.fromarray(cells), self.size) for cells in coarse])
        exact = replace(self.on(Hardware("cpu")).runner, precision="float32")
        return GraphFeatures(features, trial, exact(list(trial)), {"image_size": self.size})

    @cached_property
    def runner(self) -> "ImageRunner":
        if self.checkpoint == _UNTRAINED and not self.weights:
            raise UnshortcutError(
                "resnet9 has no pretrained weights. Add --finetune, or choose another --encoder."
            )
        network = self.network()
        from unshortcut.encoders.image_network import ImageRunner

        device = choose_device(self.hardware.device)
        precision = choose_precision(device)
        return ImageRunner(network, self.size, self.mean, self.std, device, precision)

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
        return ImageEncoder(_UNTRAINED, hardware, {"architecture": name}, size or 32, *_IMAGENET)
    checkpoint, folder = find_checkpoint(name, "vision")
    config = read_config(folder)
    vision = config.get("vision_config", config)
    if "architecture" in config:
        settings = config.get("pretrained_cfg", config)
        mean, std = settings.get("mean", _IMAGENET[0]), settings.get("std", _IMAGENET[1])
        own_size = settings.get("input_size", [224])[-1]
    else:
        processor = read_json(folder / "preprocessor_config.json")
        processor = processor or read_json(folder / "processor_config.json").get("image_processor")
        if not processor:
            raise UnshortcutError(
                f"The encoder {name} has no preprocessor_config.json, so it is not an image "
                "model or its normalisation is unknown. Choose an image model, or save its "
                "image processor into the same folder."
            )
        mean, std, own_size = _preprocessing(processor)
    size = size or own_size
    if isinstance(patch := vision.get("patch_size"), int):
        size = max(1, round(size / patch)) * patch  # a part of a patch would be cropped
    mean, std = (tuple(np.broadcast_to(values, 3).astype(float).tolist()) for values in (mean, std))
    return ImageEncoder(checkpoint, hardware, config, int(size), mean, std)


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


def _resized_in_onnx(graph: Graph, pixels: str, size: int) -> str:
    """Pillow's bicubic filter: across and then down, each time rounded to eight bits."""
    cubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    for axis in (3, 2):
        before = graph.op("Shape", pixels, end=axis)
        after = graph.op("Shape", pixels, start=axis + 1)
        shape = graph.op("Concat", before, np.array([size], np.int64), after, axis=0)
        resized = graph.op("Resize", pixels, "", "", shape, **cubic)
        rounded = graph.op("Floor", graph.op("Add", resized, np.float32(0.5)))
        pixels = graph.op("Clip", rounded, np.float32(0), np.float32(255))
    return pixels


def _preprocessing(processor: dict[str, Any]) -> tuple[Any, Any, int]:
    mean, std = processor.get("image_mean", _IMAGENET[0]), processor.get("image_std", _IMAGENET[1])
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    cropped = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = cropped or processor.get("size") or 224
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or 224
    return mean, std, size
