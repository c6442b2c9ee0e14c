"""Fine-tuning an image encoder: its pixels in, and a new encoder out."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import nn

from unshortcut._errors import UnshortcutError
from unshortcut._files import cache_folder, make_cache_folder
from unshortcut._progress import progress
from unshortcut.data.images import open_image
from unshortcut.deep.network import PixelBody
from unshortcut.deep.top_blocks import Arguments
from unshortcut.deep.trainable import Trainable, part_of
from unshortcut.encoders import ImageEncoder

_BYTES_IN_MEMORY = 1 << 30
_IMAGES_PER_TASK = 256


def decode(items: Sequence[Any], size: int) -> np.ndarray:
    """Paths or Pillow images as one uint8 array, which is on disk if it is large."""
    pixels = _allocate((len(items), size, size, 3))
    with ThreadPoolExecutor() as pool, progress("Reading images", len(items)) as advance:
        for start in range(0, len(items), _IMAGES_PER_TASK):
            part = slice(start, start + _IMAGES_PER_TASK)
            pixels[part] = list(pool.map(lambda x: np.asarray(open_image(x, size)), items[part]))
            advance(len(pixels[part]))
    return pixels


class TrainableImages(Trainable):
    encoder: ImageEncoder

    def __init__(self, encoder: ImageEncoder) -> None:
        self.encoder, self.pretrained = encoder, encoder.is_pretrained

    def arrays(self, items: Sequence[Any]) -> np.ndarray:
        return decode(items, self.encoder.size)

    def network(self) -> nn.Module:
        return PixelBody(self.encoder.network(), self.encoder.mean, self.encoder.std)

    def trial(self, network: nn.Module) -> Arguments:
        side, rng = self.encoder.size, np.random.default_rng(0)
        images = rng.integers([[[[256]]], [[[64]]]], size=(2, side, side, 3), dtype=np.uint8)
        return (torch.tensor(images),)

    def trained(self, body: nn.Module) -> ImageEncoder:
        return self.encoder.with_weights(part_of(body, PixelBody).module)

    def kept(self) -> ImageEncoder:
        """With its weights inside, as a fine-tuned model must load with no download."""
        return self.trained(self.network())


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    needed = int(np.prod(shape))
    if needed <= _BYTES_IN_MEMORY:
        return np.empty(shape, np.uint8)
    folder = cache_folder("training")
    make_cache_folder(folder)
    if needed > (free := shutil.disk_usage(folder).free):
        raise UnshortcutError(
            f"The decoded images take {needed / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} "
            "GB free. Give a smaller --image-size, or set UNSHORTCUT_CACHE to a larger disk."
        )
    # The file has no name, so even a kill leaves nothing behind.
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
