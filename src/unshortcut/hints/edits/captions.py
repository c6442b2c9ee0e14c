"""Watermarks and captions. Pillow's built-in font is thickened, slanted and stretched into many."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unshortcut.hints.edits.pixels import Rng

_FONT_SIZE = 32  # at which letters are drawn, before they are scaled to the image
_FORMS = ("{}", "{} {}", "© {}", "{}.com", "www.{}.com", "{} {number}", "{number}", "{} {} {}")


def text(image: Image.Image, rng: Rng) -> Image.Image:
    """Write made-up words on the image: once, tiled all over, or as a caption on a band."""
    image, letters = image.copy(), _lettering(_words(rng), rng)
    layout = rng.choice(["once", "tiled", "caption"], p=[0.6, 0.15, 0.25])
    width = image.width * rng.uniform(0.25, 0.5 if layout == "tiled" else 0.95)
    height = np.clip(width * letters.height / letters.width, image.height / 16, image.height / 4)
    letters = letters.resize((max(1, round(width)), max(1, round(height))))
    shade = int(rng.choice([255, 0], p=[0.7, 0.3]))
    if layout == "caption":
        top = int(rng.choice([0, image.height - letters.height], p=[0.3, 0.7]))
        image.paste((255 - shade,) * 3, (0, top, image.width, top + letters.height))
        image.paste(
            (shade,) * 3, (int(rng.integers(image.width - letters.width + 1)), top), letters
        )
        return image
    if rng.random() < 0.3:
        letters = letters.rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR, expand=True)
    ink = (shade,) * 3 if rng.random() < 0.75 else tuple(rng.integers(256, size=3).tolist())
    opacity = rng.uniform(0.4, 1.2)
    letters = letters.point([min(level, round(level * opacity)) for level in range(256)])
    for place in _places(image.size, letters.size, rng, tiled=layout == "tiled"):
        image.paste(ink, place, letters)
    return image


def _words(rng: Rng) -> str:
    words = ["".join(rng.choice(list(string.ascii_lowercase), rng.integers(3, 9))) for _ in "abc"]
    line = _FORMS[rng.integers(len(_FORMS))].format(*words, number=rng.integers(10, 10**6))
    return (line, line.upper(), line.title())[rng.integers(3)]


def _lettering(line: str, rng: Rng) -> Image.Image:
    """White letters on black, in a random weight and slant."""
    font, margin = ImageFont.load_default(_FONT_SIZE), _FONT_SIZE // 4
    canvas = Image.new("L", (round(font.getlength(line)) + 4 * margin, _FONT_SIZE + margin))
    draw, weight = ImageDraw.Draw(canvas), int(rng.integers(3))
    draw.text((2 * margin, 0), line, 255, font, stroke_width=weight)
    if weight == 2 and rng.random() < 0.3:
        draw.text((2 * margin, 0), line, 0, font)  # outlines only
    slant = rng.choice([0, 0, 0.3])
    matrix = (1, slant, -slant * canvas.height / 2, 0, 1, 0)
    return canvas.transform(canvas.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def _places(
    room: tuple[int, int], size: tuple[int, int], rng: Rng, *, tiled: bool
) -> list[tuple[int, int]]:
    """The top left corner of each copy."""
    x, y = (
        int(rng.integers(max(whole - part, 0) + 1)) for whole, part in zip(room, size, strict=True)
    )
    if not tiled:
        return [(x, y)]
    across, down = size[0] + room[0] // 10, size[1] + room[1] // 8
    return [
        (left, top)
        for left in range(x % across - across, room[0], across)
        for top in range(y % down - down, room[1], down)
    ]
