"""How a network wants its images, as its own library says."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unshortcut.utils.cache import Store
from unshortcut.utils.errors import require

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_ANSWERS_VERSION = 1
_TRIAL_COLOURS = ((0, 0, 0), (255, 255, 255), (40, 120, 250))


def remembered(question: Callable[[], Any], *identity: object) -> Any:
    """The JSON answer to a question that `identity` decides. It is kept, to spare loading torch."""
    store = Store("encoders", _ANSWERS_VERSION, *identity)
    for _, content in store.read([0]):
        return json.loads(content)
    answer = question()
    store.write({0: json.dumps(answer).encode()})
    return answer


def timm_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Fields of an `ImageEncoder`. timm's own transform reads just these from config.json."""
    recorded = config.get("pretrained_cfg", config)
    mean, std = recorded.get("mean", IMAGENET[0]), recorded.get("std", IMAGENET[1])
    return {"size": recorded.get("input_size", [224])[-1], "mean": _rgb(mean), "std": _rgb(std)}


def transformers_settings(name: str, config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Fields of an `ImageEncoder`, from what the model's own processor and layers do."""
    require("torch", "vision")
    from unshortcut.encoders.loading import explained, has_class_token, quiet

    with explained(name), quiet():
        processors = require("transformers", "vision").AutoImageProcessor
        processor = processors.from_pretrained(folder, trust_remote_code=False)
        size = _own_size(processor)
        pools_itself = "text_config" in config or has_class_token(config)
        return {"size": size, "mean_pooled": not pools_itself, **_colour_map(processor)}


def _own_size(processor: Any) -> int:
    if patches := getattr(processor, "max_num_patches", None):
        return int(patches**0.5) * processor.patch_size
    sizes = [getattr(processor, "size", None)]
    sizes += [processor.crop_size] if getattr(processor, "do_center_crop", None) else []
    sides = (size.get("height") or size.get("shortest_edge") for size in sizes if size)
    return min(filter(None, sides), default=224)


def _colour_map(processor: Any) -> dict[str, Any]:
    """What the processor does to each pixel, measured on plain colours.

    As numbers, the same step runs in training, in ONNX, and under any later transformers.
    """
    processor.do_resize = processor.do_center_crop = processor.do_pad = False
    colours = np.array([_processed(processor, colour) for colour in _TRIAL_COLOURS], float)
    for bgr in (False, True):
        black, white, third = colours[:, ::-1] if bgr else colours
        std = 1 / (white - black)
        mean = -black * std
        if np.allclose(third, (np.array(_TRIAL_COLOURS[2]) / 255 - mean) / std, atol=1e-4):
            declared = (getattr(processor, name, None) for name in ("image_mean", "image_std"))
            mean, std = map(_without_rounding_error, (mean, std), declared)
            return {"mean": _rgb(mean), "std": _rgb(std), "bgr": bgr}
    raise ValueError("its image processor does more to a pixel than to scale and shift it")


def _processed(processor: Any, colour: tuple[int, int, int]) -> np.ndarray:
    image = Image.new("RGB", (4 * getattr(processor, "patch_size", 8),) * 2, colour)
    pixels = processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()
    return pixels[0, :3] if pixels.ndim == 2 else pixels[:, 0, 0]  # patches, or channels


def _without_rounding_error(measured: np.ndarray, declared: Any) -> Any:
    return declared if declared is not None and np.allclose(measured, declared) else measured


def _rgb(values: Any) -> list[float]:
    return np.broadcast_to(values, 3).astype(float).tolist()
