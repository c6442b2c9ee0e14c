import re

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import unshortcut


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


NEAR = {"quality": (75, 79), "aspect": (0.25, 0.27), "size": (200, 208), "border": (46, 50)}


@pytest.mark.parametrize(("name", "ends"), [*NEAR.items(), ("quality", (30, 34))])
def test_the_bins_part_at_what_the_files_were_given(tmp_path, name, ends):
    on_its_side = Image.Exif()
    on_its_side[274] = 6
    for value in ends:
        path = tmp_path / f"{value}.jpg"
        if name == "quality":
            photo(0).save(path, quality=value)
        elif name == "border":
            bar = round(value * 1.12)
            ImageOps.expand(photo(0, (224, 224 - 2 * bar)), (0, bar)).save(path, "PNG")
        else:
            size = (400, round(400 * value)) if name == "aspect" else (2 * value, value // 2)
            photo(0, size).save(path, exif=on_its_side)
    found = unshortcut.embed(tmp_path, attribute=f"file:{name}", encoder=colours)["attribute"]
    assert ends[0] < float(re.search(r"under ([\d.]+)", found[0])[1]) < ends[1]


def test_a_measured_image_is_not_measured_again(tmp_path, monkeypatch):
    for seed, change in enumerate((PLANTED["brightness"], PLANTED["grey"]), 98):
        change(photo(seed)).save(tmp_path / f"{seed}.png")
    flags = {"attribute": "file:brightness", "encoder": colours}
    first = unshortcut.embed(tmp_path, **flags)["attribute"]
    monkeypatch.delattr(Image.Image, "resize")  # with which measuring starts
    assert list(unshortcut.embed(tmp_path, **flags)["attribute"]) == list(first)
