"""Images of more than eight bits keep their contrast, in one range that the model stores."""

import numpy as np
import pytest
from PIL import Image

import unshortcut
from tests.data.samples import SEEN, fit, inputs, read, stored
from unshortcut import UnshortcutWarning

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def save(root, top, dtype="u2", suffix="png", bottom=0):
    """Bright and dim ramps, as shares of the way from `bottom` to `top`."""
    for name, share in {"bright/a": 1, "bright/b": 0.9, "dim/a": 0.5, "dim/b": 0.4}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = (bottom + RAMP * share * (top - bottom)).astype(dtype)
        Image.fromarray(pixels).save(root / f"{name}.{suffix}")
    return root


class Brightest:
    def __init__(self, cache_key=None):
        self.cache_key, self.seen = cache_key, []

    def __call__(self, images):
        self.seen += map(np.max, images)
        return [[np.max(image)] for image in images]


def shown(folder):
    return np.array([np.asarray(x)[..., 0] for x in inputs(folder, **SEEN)], float)


@pytest.mark.parametrize(
    ("bottom", "top", "dtype", "suffix"),
    [
        (0, 255, "u2", "png"),
        (0, 1023, "u2", "png"),
        (0, 4095, "u2", "tif"),
        (0, 65535, "u2", "png"),
        (32768, 36863, "u2", "png"),
        (-2048, 2047, "i4", "tif"),
        (0, 2**20 - 1, "i4", "tif"),
        (0, 1, "f4", "tif"),
        (0, 2**-8, "f4", "tif"),
    ],
)
def test_they_look_like_their_eight_bit_copies(tmp_path, bottom, top, dtype, suffix):
    deep = save(tmp_path / "deep", top, dtype, suffix, bottom)
    plain = save(tmp_path / "plain", 255, "u1")
    assert np.abs(shown(deep) - shown(plain)).max() <= 1
    assert stored(fit(deep, **SEEN))["schema"]["pixel_range"] == [bottom, top]


def test_neither_a_hot_pixel_nor_a_test_image_sets_the_range(tmp_path):
    save(tmp_path / "train", 4095)
    hot = np.kron(RAMP * 4000, np.ones((4, 4))).astype("u2")
    hot[0, 0] = 65535
    Image.fromarray(hot).save(tmp_path / "train/dim/hot.png")
    save(tmp_path / "test", 6000)
    assert stored(fit(tmp_path, **SEEN))["schema"]["pixel_range"] == [0, 4095]


def test_an_image_gets_one_answer_alone_or_among_others(tmp_path):
    def brightness(images):
        return np.array([[np.mean(image), np.std(image)] for image in images])

    folder = save(tmp_path / "data", 4095)
    with pytest.warns(UnshortcutWarning, match="too few"):
        model = unshortcut.fit(folder, encoder=brightness, method="plain", alpha=0.01)
    model.save(tmp_path / "m")
    loaded = unshortcut.load(tmp_path / "m", encoder=brightness)
    with Image.open(folder / "dim/a.png") as image:
        for alone in ([folder / "dim/a.png"], [image]):
            np.testing.assert_allclose(
                loaded.predict_proba(alone)[0], model.predict_proba(folder)[2]
            )
    assert list(loaded.predict(folder)) == ["bright", "bright", "dim", "dim"]


def test_two_ranges_never_share_cached_features(tmp_path):
    folder, encoder = save(tmp_path / "twelve", 4095), Brightest(str(tmp_path))
    wider = fit(save(tmp_path / "more", 8191), encoder=encoder)
    assert np.max(read(folder, encoder=encoder)["X"]) == 255
    encoder.seen.clear()
    wider.predict(folder)
    assert max(encoder.seen) == 127


def test_a_model_without_a_range_keeps_sixteen_bits_and_says_so(tmp_path):
    older = fit(save(tmp_path / "plain", 255, "u1"), encoder=(encoder := Brightest()))
    encoder.seen.clear()
    with pytest.warns(UnshortcutWarning, match=r"4 images.*contrast.*65535"):
        older.predict(save(tmp_path / "deep", 4095))
    assert max(encoder.seen) == 16
