import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.encoders import tiny
from tests.pairs.seen import edits
from tests.problems import EDITS

IMAGE, DONOR = tiny.pictures(2, size=(41, 28))
OTHER = IMAGE.resize((7, 5))
KINDS = [name for name in EDITS if name not in ("background", "tangent-fourier", "source", "stamp")]


def edited(image, kind, seeds=(0,), **flags):
    """Up to ten edits of the image for each seed. Their size tells them from the other row's."""
    found = (x for seed in seeds for x in edits([image, OTHER], ignore=kind, seed=seed, **flags))
    return [np.asarray(each) for each in found if each.size == image.size]


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_follows_its_seed_and_leaves_the_original_alone(kind):
    images = [IMAGE.copy(), DONOR, IMAGE.resize((1, 1)), *tiny.pictures(4, 1, IMAGE.size)]
    first, again = (edits(images, ignore=kind) for _ in range(2))
    assert first == again and images[0] == IMAGE
    assert {(each.mode, each.size) for each in first} <= {("RGB", IMAGE.size), ("RGB", (1, 1))}
    assert len(first) > 3 * len(images)


def test_color_changes_the_hue_and_keeps_the_brightest_channel():
    results = np.array(edited(Image.new("RGB", (2, 2), (200, 20, 20)), "color", range(2)))[:, 0, 0]
    assert set(results.argmax(1)) == {0, 1, 2} and (results.max(1) == 200).all()


def test_jpeg_is_pillow_s_down_to_a_low_quality():
    qualities = {}
    for quality in range(5, 41):
        IMAGE.save(file := io.BytesIO(), "JPEG", quality=quality)
        qualities[Image.open(file).tobytes()] = quality
    assert min(qualities[each.tobytes()] for each in edited(IMAGE, "jpeg", range(3))) <= 12


def test_grey_leaves_no_colour_and_keeps_a_grey_image():
    results = edited(IMAGE, "grey")
    assert np.ptp(results, axis=3).max() == 0 and not edited(Image.fromarray(results[0]), "grey")


def test_aspect_makes_a_square_wider_or_taller():
    image = Image.new("RGB", (100, 100))
    image.paste("white", (40, 40, 60, 60))
    shapes = [result[..., 0] > 127 for result in edited(image, "aspect", range(4))]
    ratios = np.array([shape.any(0).sum() / shape.any(1).sum() for shape in shapes])
    assert ratios.min() < 9 / 16 and ratios.max() > 16 / 9 and (abs(np.log(ratios)) > 0.08).all()


def test_a_new_border_takes_the_place_of_the_old():
    framed = ImageOps.expand(Image.new("RGB", (40, 40), "red"), 10, "blue")
    results = edited(framed, "border", range(2))
    assert results and not any((result == (0, 0, 255)).all(axis=2).any() for result in results)
    assert all(tuple(result[0, 0]) != tuple(result[30, 30]) == (255, 0, 0) for result in results)


def test_text_lands_all_over_the_image_and_covers_little_of_it():
    image = Image.new("RGB", (64, 64), (127, 127, 127))
    written = np.array(edited(image, "text", range(6))) != 127
    assert (
        written.any(axis=0).mean() > 0.95 and 0.01 < np.median(written.mean(axis=(1, 2, 3))) < 0.2
    )


def test_fourier_mixes_amplitudes_and_keeps_the_phase():
    image, donor = (side.point(lambda level: 96 + level // 4) for side in (IMAGE, DONOR))
    results = edited(image, "fourier", range(3), like=[donor])
    result = max(results, key=lambda x: np.std(x - np.asarray(image, float)))  # least rounded
    own, other, mixed = (np.fft.fft2(side, axes=(0, 1)) for side in (image, donor, result))
    whole_way = (abs(other) - abs(own)) * own / abs(own)
    share = np.vdot(whole_way, mixed - own).real / np.linalg.norm(whole_way) ** 2
    assert 0 < share < 1
    assert np.linalg.norm(mixed - own - share * whole_way) < 0.1 * np.linalg.norm(mixed - own)


def test_style_takes_the_donor_s_channel_statistics():
    donor = DONOR.point(lambda level: 60 + level // 3)
    (styled,) = edited(IMAGE, "style", like=[donor])
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(styled, (0, 1)), statistic(donor, (0, 1)), atol=0.5)
