"""Pillow's resize as ONNX steps."""

import numpy as np
from PIL import Image

from unshortcut.utils.onnx import Graph, Value

_CUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


def resized(graph: Graph, pixels: str, size: int) -> str:
    """(rows, 3, height, width) -> size × size, bicubic, one axis at a time.

    Each pass is rounded and clipped to eight bits, so their order matters.
    """
    side = np.array([size], np.int64)
    if _shrinks_tall_images_down_first():
        height, width = (graph.op("Shape", pixels, start=axis, end=axis + 1) for axis in (2, 3))
        lost_down, lost_across = graph.op("Sub", height, side), graph.op("Sub", width, side)
        bar = graph.op("Max", graph.op("Mul", lost_across, np.int64(2)), np.int64(0))
        first_height = graph.op("Where", graph.op("Greater", lost_down, bar), side, height)
        pixels = _along(graph, pixels, 2, first_height)
    return _along(graph, _along(graph, pixels, 3, side), 2, side)


def trial_images(size: int) -> list[np.ndarray]:
    """Batches of sharp-edged uint8 images: a tall one and a wide one, neither of this size."""
    cells = np.random.default_rng(0).integers(0, 256, (2, 6, 6, 3), np.uint8)
    tall = np.kron(cells, np.ones((1, size // 3 + 1, size // 8, 1), np.uint8))
    return [tall, tall.transpose(0, 2, 1, 3).copy()]


def trial_pixels(size: int) -> np.ndarray:
    """Three uint8 images of this size, with smooth patches of colour."""
    cells = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    return np.array([Image.fromarray(each).resize((size, size)) for each in cells])


def _along(graph: Graph, pixels: str, axis: int, length: Value) -> str:
    before, after = graph.op("Shape", pixels, end=axis), graph.op("Shape", pixels, start=axis + 1)
    shape = graph.op("Concat", before, length, after, axis=0)
    exact = graph.op("Resize", pixels, "", "", shape, **_CUBIC)
    rounded = graph.op("Floor", graph.op("Add", exact, np.float32(0.5)))
    return graph.op("Clip", rounded, np.float32(0), np.float32(255))


def _shrinks_tall_images_down_first() -> bool:
    """Newer versions of Pillow do, where the height loses over twice what the width does."""
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 6), np.uint8))
    return image.resize((8, 8)) == image.resize((6, 8)).resize((8, 8))
