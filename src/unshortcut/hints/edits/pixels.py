"""Random edits of one RGB image. Each keeps its size, and depends only on its arguments.

Each should have many outcomes, since an image's equal edits count once. Features of edited images
are cached by the edit's name, so raise `_VERSION` in `base.py` when one changes.
"""

import io
from collections.abc import Callable

import numpy as np
import scipy  # which loads each of its parts on first use
from PIL import ImageEnhance, ImageFilter, ImageOps
from PIL.Image import Image, Resampling, Transform, fromarray, merge, new
from PIL.Image import open as open_file

from unshortcut.hints.marks import Box, bar_widths

Rng = np.random.Generator
GREY = (127, 127, 127)
_FILTERS = (Resampling.BICUBIC, Resampling.BILINEAR, Resampling.LANCZOS, Resampling.NEAREST)


def color(image: Image, rng: Rng) -> Image:
    """Turn the hue by any clear angle, and fade or deepen the saturation."""
    hue, saturation, value = image.convert("HSV").split()
    turn, depth = int(rng.integers(24, 233)), rng.uniform(0.2, 1.6)
    hue = hue.point([(level + turn) % 256 for level in range(256)])
    saturation = saturation.point([min(255, round(level * depth)) for level in range(256)])
    return merge("HSV", (hue, saturation, value)).convert("RGB")


def lighting(image: Image, rng: Rng) -> Image:
    """Change the exposure and gamma, and cast a soft shadow over one side."""
    exposure, gamma = 2 ** rng.uniform(-0.9, 0.7), 2 ** rng.uniform(-0.8, 0.8)
    angle, edge, depth = rng.uniform(0, 2 * np.pi), rng.uniform(-0.3, 0.3), rng.uniform(0, 0.6)
    x, y = np.linspace(-0.5, 0.5, image.width), np.linspace(-0.5, 0.5, image.height)[:, None]
    shade = np.clip((x * np.cos(angle) + y * np.sin(angle) - edge) / 0.15 + 0.5, 0, 1)
    lit = (as_floats(image) / 255) ** gamma * exposure * (1 - depth * shade[..., None])
    return as_image(255 * lit)


def blur(image: Image, rng: Rng) -> Image:
    return image.filter(ImageFilter.GaussianBlur(0.4 + rng.uniform(0.002, 0.012) * min(image.size)))


def noise(image: Image, rng: Rng) -> Image:
    pixels = as_floats(image)
    return as_image(pixels + rng.uniform(5, 30) * rng.standard_normal(pixels.shape, np.float32))


def jpeg(image: Image, rng: Rng) -> Image:
    compressed = io.BytesIO()
    image.save(compressed, "JPEG", quality=int(rng.integers(5, 41)))
    return open_file(compressed).convert("RGB")


def border(image: Image, rng: Rng) -> Image:
    """A plain frame, or bars on two sides. It takes the place of any that the image has."""
    image = image.resize(image.size, box=inside(bars_of(as_floats(image)), image.size))
    sides = ((1, 1), (1, 0), (0, 1))[rng.choice(3, p=[0.6, 0.2, 0.2])]
    widths = np.ceil(rng.uniform(0.02, 0.2) * np.multiply(image.size, sides))
    x, y = np.minimum(widths, np.floor_divide(image.size, 3)).astype(int).tolist()
    colours = ((0, 0, 0), (255, 255, 255), tuple(rng.integers(256, size=3).tolist()))
    framed = new("RGB", image.size, colours[rng.choice(3, p=[0.55, 0.25, 0.2])])
    inner = image.crop((x, y, image.width - x, image.height - y))
    framed.paste(inner if rng.random() < 0.5 else image.resize(inner.size), (x, y))
    return framed


def resolution(image: Image, rng: Rng) -> Image:
    """Shrink to between a seventh and two thirds of each side, and enlarge again."""
    share = np.exp(rng.uniform(np.log(1 / 7), np.log(2 / 3)))
    small = (max(1, round(share * image.width)), max(1, round(share * image.height)))
    down, up = (_FILTERS[choice] for choice in rng.integers(len(_FILTERS), size=2))
    return image.resize(small, down).resize(image.size, up)


def aspect(image: Image, rng: Rng) -> Image:
    """Crop to a wider or a taller shape, and stretch that back, as an encoder would."""
    kept = 2 ** -rng.uniform(0.2, 1.1)
    start = rng.uniform(0.25, 0.75) * (1 - kept)
    box = (0, start, 1, start + kept) if rng.random() < 0.5 else (start, 0, start + kept, 1)
    return image.resize(image.size, box=tuple(np.multiply(box, image.size * 2).tolist()))


def grey(image: Image, rng: Rng) -> Image:
    """Take all colour away, with a mix of the channels near the usual one."""
    mix = rng.dirichlet([12, 24, 5])
    return image.convert("L", (*mix.tolist(), 0)).convert("RGB")


def fourier(image: Image, donor: Image, rng: Rng) -> Image:
    """Mix the donor's amplitude spectrum into each channel, and keep the phase."""
    own, other = (
        scipy.fft.rfft2(as_floats(side), axes=(0, 1)) for side in (image, donor.resize(image.size))
    )
    share = rng.uniform()
    amplitude = (1 - share) * np.abs(own) + share * np.abs(other)
    mixed = amplitude * np.exp(1j * np.angle(own))
    return as_image(scipy.fft.irfft2(mixed, (image.height, image.width), axes=(0, 1)))


def style(image: Image, donor: Image, rng: Rng) -> Image:
    """Take the donor's channel means and deviations: a style swap as far as pixels can show it."""
    own, other = as_floats(image), as_floats(donor)
    standard = (own - own.mean((0, 1))) / (own.std((0, 1)) + 1e-3)
    return as_image(standard * other.std((0, 1)) + other.mean((0, 1)))


def strong(image: Image, rng: Rng) -> Image:
    """RandAugment (two operations of random strength), then Cutout."""
    for choice in rng.integers(len(_OPERATIONS), size=2):
        image = _OPERATIONS[choice](image, rng.uniform(-1, 1))
    half = max(1, round(rng.uniform(0.05, 0.25) * min(image.size)))
    x, y = int(rng.integers(image.width)), int(rng.integers(image.height))
    image = image.copy()
    image.paste(GREY, (x - half, y - half, x + half, y + half))
    return image


def as_floats(image: Image) -> np.ndarray:
    return np.asarray(image, np.float32)


def as_image(levels: np.ndarray) -> Image:
    return fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))


def bars_of(pixels: np.ndarray) -> Box:
    """Their widths. A plain picture is not all bar, so each takes at most a quarter."""
    left, top, right, bottom = np.minimum(bar_widths(pixels), 0.25).tolist()
    return left, top, right, bottom


def inside(bars: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.multiply(bars, 2 * size).round().astype(int).tolist()
    return left, top, max(size[0] - right, left + 1), max(size[1] - bottom, top + 1)


def _affine(image: Image, shear: tuple[float, float], shift: tuple[float, float]) -> Image:
    x = shift[0] * image.width - shear[0] * image.height / 2
    y = shift[1] * image.height - shear[1] * image.width / 2
    matrix = (1, shear[0], x, shear[1], 1, y)
    return image.transform(
        image.size, Transform.AFFINE, matrix, Resampling.BILINEAR, fillcolor=GREY
    )


# Each takes a strength from -1 to 1.
_OPERATIONS: tuple[Callable[[Image, float], Image], ...] = (
    lambda image, _: image,
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, level: ImageEnhance.Brightness(image).enhance(1 + 0.8 * level),
    lambda image, level: ImageEnhance.Color(image).enhance(1 + 0.9 * level),
    lambda image, level: ImageEnhance.Contrast(image).enhance(1 + 0.8 * level),
    lambda image, level: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * level),
    lambda image, level: ImageOps.posterize(image, 8 - round(4 * abs(level))),
    lambda image, level: ImageOps.solarize(image, round(256 * (1 - abs(level)))),
    lambda image, level: image.rotate(30 * level, Resampling.BILINEAR, fillcolor=GREY),
    lambda image, level: _affine(image, (0.3 * level, 0), (0, 0)),
    lambda image, level: _affine(image, (0, 0.3 * level), (0, 0)),
    lambda image, level: _affine(image, (0, 0), (0.3 * level, 0)),
    lambda image, level: _affine(image, (0, 0), (0, 0.3 * level)),
)
