import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.encoders import tiny
from unshortcut.pairs.edits import IMAGE_EDITS, pixels
from unshortcut.pairs.edits.background import CUTTER
from unshortcut.pairs.edits.base import PixelEdit
from unshortcut.pairs.edits.tangent import tangent

IMAGE, DONOR = tiny.pictures(2, size=(41, 28))
EDITS = {edit.name: edit.function for edit in IMAGE_EDITS if type(edit) is PixelEdit}


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize("size", [(41, 28), (1, 1)])
def test_an_edit_follows_its_seed_and_leaves_the_original_alone(name, size):
    image, edit = IMAGE.resize(size), EDITS[name]
    arguments, original = [image, DONOR][: 1 + (name == "fourier")], image.tobytes()
    results = [edit(*arguments, rng(seed)) for seed in range(30)]
    assert {(result.mode, result.size) for result in results} == {("RGB", size)}
    assert edit(*arguments, rng(0)).tobytes() == results[0].tobytes()
    assert image.tobytes() == original
    if size != (1, 1):
        distinct = {result.tobytes() for result in results}
        assert len(distinct) > 5 and original not in distinct


def test_color_changes_the_hue_and_keeps_the_brightest_channel():
    red = Image.new("RGB", (2, 2), (200, 20, 20))
    results = np.array([pixels.color(red, rng(seed)).getpixel((0, 0)) for seed in range(20)])
    assert set(results.argmax(1)) == {0, 1, 2} and (results.max(1) == 200).all()


def test_jpeg_reaches_a_quality_of_twelve():
    file = io.BytesIO()
    IMAGE.save(file, "JPEG", quality=12)
    assert Image.open(file).tobytes() in {pixels.jpeg(IMAGE, rng(n)).tobytes() for n in range(150)}


def test_grey_leaves_no_colour_and_keeps_a_grey_image():
    grey = pixels.grey(IMAGE, rng())
    assert np.ptp(np.asarray(grey), axis=2).max() == 0 and pixels.grey(grey, rng(1)) == grey


def test_aspect_makes_a_square_wider_or_taller():
    image = Image.new("RGB", (100, 100))
    image.paste("white", (40, 40, 60, 60))
    shapes = [np.asarray(pixels.aspect(image, rng(seed)))[..., 0] > 127 for seed in range(30)]
    ratios = np.array([shape.any(0).sum() / shape.any(1).sum() for shape in shapes])
    assert ratios.min() < 9 / 16 and ratios.max() > 16 / 9 and (abs(np.log(ratios)) > 0.08).all()


def test_a_new_border_takes_the_place_of_the_old():
    framed = ImageOps.expand(Image.new("RGB", (40, 40), "red"), 10, "blue")
    results = [np.asarray(pixels.border(framed, rng(seed))) for seed in range(20)]
    assert not any((result == (0, 0, 255)).all(axis=2).any() for result in results)
    assert all(tuple(result[0, 0]) != tuple(result[30, 30]) == (255, 0, 0) for result in results)


def test_text_lands_all_over_the_image_and_covers_little_of_it():
    image = Image.new("RGB", (64, 64), pixels.GREY)
    written = np.array([np.asarray(EDITS["text"](image, rng(seed))) != 127 for seed in range(60)])
    assert (
        written.any(axis=0).mean() > 0.95 and 0.01 < np.median(written.mean(axis=(1, 2, 3))) < 0.2
    )


def test_fourier_mixes_amplitudes_and_keeps_the_phase():
    image, donor = (side.point(lambda level: 96 + level // 4) for side in (IMAGE, DONOR))
    own, other, mixed = (
        np.fft.fft2(side, axes=(0, 1))
        for side in (image, donor, pixels.fourier(image, donor, rng()))
    )
    share = rng().uniform()
    expected = ((1 - share) * abs(own) + share * abs(other)) * own / abs(own)
    assert np.linalg.norm(mixed - expected) < 0.05 * np.linalg.norm(mixed - own)


def test_style_takes_the_donor_s_channel_statistics():
    donor = DONOR.point(lambda level: 60 + level // 3)
    styled = np.asarray(pixels.style(IMAGE, donor, rng()))
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(styled, (0, 1)), statistic(donor, (0, 1)), atol=0.5)


def test_tangent_removes_only_the_radial_part():
    z = np.array([[2.0, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(tangent(z, z + 1), [[2, 1, 1], [1, 1, 1]])


def test_a_composite_holds_this_object_and_none_of_the_donor_s():
    def scene(ground, thing, row, column):
        image, attention = Image.new("RGB", (64, 64), ground), np.full((16, 16), 1e-4)
        image.paste(thing, (4 * column, 4 * row, 4 * column + 20, 4 * row + 20))
        attention[row : row + 5, column : column + 5] = 1
        return image, attention

    ground = CUTTER.paint_out(*scene("blue", "yellow", 10, 11))
    assert ground.getcolors() == [(64 * 64, (0, 0, 255))]
    composite = CUTTER.paste(*scene("green", "red", 2, 3), ground)
    assert composite.getpixel((22, 18)) == (255, 0, 0)
    assert composite.getpixel((50, 50)) == composite.getpixel((2, 40)) == (0, 0, 255)
