import warnings

import numpy as np
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels


@pytest.mark.parametrize("label_is_in_the_corner", [True, False])
def test_ignoring_the_background_warns_only_if_the_mask_misses_the_signal(
    shared, tmp_path, label_is_in_the_corner
):
    pytest.importorskip("transformers")
    photos = sorted((shared / "waterbirds" / "images").iterdir())[:40]
    for index, path in enumerate(photos):
        pixels, label = np.array(Image.open(path).convert("L").convert("RGB")) // 2, index % 2
        area = np.s_[:28, :28] if label_is_in_the_corner else np.s_[:, :]
        pixels[area][..., 2 * label] += np.uint8(12)
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / str(label) / f"{index}.png")

    def tint(images):
        channels = mean_pixels(images).reshape(len(images), -1, 3)
        return channels[..., 0] - channels[..., 2]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unshortcut.fit(tmp_path, encoder=tint, ignore="background", n_pairs=40)
    assert (
        any("cut-out object" in str(warning.message) for warning in caught)
        == label_is_in_the_corner
    )
