import numpy as np
import pytest
from PIL import Image

from tests.encoders import tiny
from unshortcut.pairs.edits import pixels
from unshortcut.pairs.edits.background import CUTTER
from unshortcut.pairs.edits.tangent import tangent

IMAGE, DONOR = tiny.pictures(2, size=(41, 28))


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(
    "name", ["color", "lighting", "blur", "noise", "jpeg", "strong", "fourier"]
)
@pytest.mark.parametrize("size", [(41, 28), (1, 1)])
def test_an_edit_follows_its_seed_and_leaves_the_original_alone(name, size):
    image, edit = IMAGE.resize(size), getattr(pixels, name)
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
