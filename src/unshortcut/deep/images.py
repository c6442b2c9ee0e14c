"""Fine-tuning an image encoder: its pixels in, a new encoder and a linear head out."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._files import cache_folder
from unshortcut._progress import progress
from unshortcut.data.images import open_image
from unshortcut.deep.examples import Examples
from unshortcut.deep.methods import Trained, train_network
from unshortcut.deep.network import PixelBody, linear_head
from unshortcut.deep.recipes import Recipe
from unshortcut.encoders import ImageEncoder
from unshortcut.encoders.loading import explained_memory
from unshortcut.heads import LinearHead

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


@explained_memory()
def train_encoder(
    encoder: ImageEncoder, examples: Examples, recipe: Recipe, weights: np.ndarray | None = None
) -> tuple[ImageEncoder, LinearHead, Trained]:
    def make_body() -> PixelBody:
        return PixelBody(encoder.network(), encoder.mean, encoder.std)

    trained = train_network(make_body, examples, recipe, weights)
    head = linear_head(trained.network, examples.inputs, examples.labelled)
    return encoder.with_weights(trained.network.body.module), head, trained


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    needed = int(np.prod(shape))
    if needed <= _BYTES_IN_MEMORY:
        return np.empty(shape, np.uint8)
    folder = cache_folder("training")
    folder.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(folder).free):
        raise UnshortcutError(
            f"The decoded images take {needed / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} "
            "GB free. Give a smaller --image-size, or set UNSHORTCUT_CACHE to a larger disk."
        )
    # The file has no name, so even a kill leaves nothing behind.
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
