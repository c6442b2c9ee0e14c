import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import unshortcut
from unshortcut.attributes import file_properties
from unshortcut.data import image_inputs


def photo(seed, size=(240, 240)):
    cells = np.random.default_rng(seed).integers(40, 216, (80, 80, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def colours(images):
    return np.array([np.asarray(image).mean(axis=(0, 1)) for image in images])


PLANTED = {
    "size": lambda image: image.resize((64, 64)),
    "aspect": lambda image: image.resize((320, 180)),
    "sharpness": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "border": lambda image: ImageOps.expand(image, 12),
    "grey": lambda image: image.convert("L"),
    "brightness": lambda image: image.point(lambda level: level // 2),
}


@pytest.mark.parametrize("name", [*PLANTED, "quality", "format"])
def test_a_planted_property_becomes_two_groups(name, tmp_path):
    paths = []
    for index in range(8):
        image, suffix, quality = photo(index), "jpg", 90
        if index % 2:
            image = PLANTED.get(name, lambda same: same)(image)
            suffix, quality = "png" if name == "format" else "jpg", 12 if name == "quality" else 90
        paths.append(tmp_path / f"{index}.{suffix}")
        image.save(paths[-1], quality=quality)
    found = unshortcut.embed(paths, attribute=f"file:{name}", encoder=colours)["attribute"]
    assert len(set(found[::2])) == len(set(found[1::2])) == 1
    assert found[0] != found[1]


def test_raw_values_are_what_the_file_was_given(tmp_path):
    qualities = [30, 50, 75, 95]
    for quality in qualities:
        photo(0).save(tmp_path / f"{quality}.jpg", quality=quality)
    exif = Image.Exif()
    exif[274] = 6  # on its side
    photo(0, (400, 100)).save(tmp_path / "turned.jpg", exif=exif)
    ImageOps.expand(photo(0, (224, 112)), (0, 56)).save(tmp_path / "boxed.png")
    names = [*(f"{quality}.jpg" for quality in qualities), "turned.jpg", "boxed.png"]
    found = file_properties(image_inputs(tmp_path / name for name in names))
    np.testing.assert_allclose(found["quality"], [*qualities, 75, np.nan], atol=1)
    assert (found["aspect"][4], found["size"][4]) == (0.25, 200)
    assert list(found["border"]) == [0] * 5 + [50]


def test_a_measured_image_is_not_opened_again(tmp_path):
    photo(99).save(tmp_path / "a.png")
    images = image_inputs([tmp_path / "a.png"])
    first = file_properties(images)["brightness"]
    (tmp_path / "a.png").unlink()
    assert file_properties(images)["brightness"] == first
