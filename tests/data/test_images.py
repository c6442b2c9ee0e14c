import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.data.samples import SEEN, fit, inputs, read, said, save_images
from unshortcut import UnshortcutError, UnshortcutWarning


def png_header(width, height):
    """A small PNG that claims to be of this size."""
    buffer = io.BytesIO()
    Image.new("1", (1, 1)).save(buffer, "PNG")
    content = buffer.getvalue()
    chunk = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "shown"),
    [
        ("RGB", (200, 30, 60), "webp", (200, 30, 60)),
        ("RGB", (200, 30, 60), "bmp", (200, 30, 60)),
        ("L", 90, "jpg", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("P", (10, 200, 30), "gif", (10, 200, 30)),
        ("CMYK", (255, 0, 0, 0), "jpg", (0, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "tiff", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "png", (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "png", (255, 127, 127)),
        ("LA", (0, 0), "png", (255, 255, 255)),
        ("I;16", 32896, "png", (128, 128, 128)),
        ("I;16", 16448, "tiff", (64, 64, 64)),
        ("F", 0.25, "tiff", (64, 64, 64)),
    ],
)
def test_every_mode_looks_as_in_a_viewer(tmp_path, mode, colour, suffix, shown):
    path, original = tmp_path / f"a.{suffix}", Image.new(mode, (20, 10), colour)
    original.save(path)
    model = fit(save_images(tmp_path / "fit", "0/a.png", "1/a.png"), **SEEN)
    for item in (str(path), path.read_bytes(), original):
        with warnings.catch_warnings(action="ignore"):  # one row is too few to judge
            (image,) = inputs([{"image": item, "label": 0}], model, input="image")
        assert (image.mode, image.size) == ("RGB", (20, 10))
        np.testing.assert_allclose(image.getpixel((5, 5)), shown, atol=3)


def test_a_transparent_palette_entry_is_white(tmp_path):
    Image.new("P", (4, 4), (0, 0, 0)).save(tmp_path / "a.png", transparency=0)
    assert inputs(tmp_path, **SEEN)[0].getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    image, exif = Image.new("RGB", (64, 32)), Image.Exif()
    image.paste("white", (0, 0, 32, 32))
    exif[0x0112] = 6  # turn clockwise, so that the white half is on top
    image.save(tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(tmp_path / f"a.{suffix}") as opened:
        for item in (tmp_path / f"a.{suffix}", opened):
            (shown,) = inputs(inputs([item], **SEEN), **SEEN)
            assert shown.size == (32, 64)
            assert shown.getpixel((16, 8))[0] > 240 and shown.getpixel((16, 56))[0] < 15


def test_a_big_jpeg_is_resized_whole(tmp_path):
    Image.radial_gradient("L").resize((1600, 800)).convert("RGB").save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as full:
        expected = np.asarray(full.resize((32, 32), Image.Resampling.BICUBIC), float)
    found = read(tmp_path, image_size=32, encoder=lambda batch: [np.ravel(x) for x in batch])
    assert np.abs(found["X"] - expected.ravel()).max() <= 3


def test_all_bad_images_are_named_at_once_or_skipped(tmp_path):
    cut = [f"cat/cut.{suffix}" for suffix in ("jpg", "png", "webp", "bmp", "tif")]
    save_images(tmp_path, "cat/good.jpg", "dog/good.png", *cut)
    for name in cut:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    (tmp_path / "dog/empty.jpg").touch()
    (tmp_path / "dog/page.jpg").write_text("<!DOCTYPE html><p>Not found")
    (tmp_path / "dog/huge.png").write_bytes(png_header(20_000, 10_001))
    bad = [*cut, "dog/empty.jpg", "dog/page.jpg", "web page", "200 megapixels"]
    with pytest.raises(UnshortcutError, match="--skip-bad") as error:
        fit(tmp_path, **SEEN)
    rows = read(tmp_path, skip_bad=True, **SEEN)
    assert rows["name"] == ["cat/good.jpg", "dog/good.png"]
    assert all(name in str(error.value) and name in said(rows) for name in bad)


def test_the_limit_on_size_is_ours_and_pillows_is_untouched(tmp_path):
    before = Image.MAX_IMAGE_PIXELS
    (tmp_path / "large.png").write_bytes(png_header(19_000, 10_000))
    (tmp_path / "empty.png").touch()
    with pytest.raises(UnshortcutError, match=r"empty\.png") as error:
        read(tmp_path, **SEEN)
    assert "large.png" not in str(error.value) and before == Image.MAX_IMAGE_PIXELS


def test_a_jpeg_with_a_trailer_is_good(tmp_path):
    path = save_images(tmp_path, "a.jpg") / "a.jpg"
    path.write_bytes(path.read_bytes() + b"a phone's motion clip")
    assert np.array_equal(inputs(path, **SEEN), [Image.open(path)])


def test_copies_follow_the_content_and_not_the_name(tmp_path):
    save_images(tmp_path, "a.png", "b.png")
    (tmp_path / "c.png").write_bytes((tmp_path / "a.png").read_bytes())
    paths = [f"{tmp_path}/{name}.png" for name in "abc"]
    for items in (paths, map(Image.open, paths), ["café  au lait", "tea", "cafe\u0301 au\nlait"]):
        rows = [{"x": item, "label": label} for item, label in zip(items, "pqr", strict=True)]
        with pytest.warns(UnshortcutWarning, match=r"row 0 \[p\].*row 2 \[r\]"):
            fit(rows, input="x", **SEEN)
