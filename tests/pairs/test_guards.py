import warnings

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels, shortcut_arrays
from unshortcut import UnshortcutError

RED, GREEN, BLUE = range(3)


@pytest.fixture(scope="module")
def tinted_birds(shared, tmp_path_factory):
    """Class 1 is redder in one corner, and greener all over."""
    folder = tmp_path_factory.mktemp("birds")
    for index, path in enumerate(sorted((shared / "waterbirds" / "images").iterdir())[:24]):
        pixels, label = np.array(Image.open(path).convert("L").convert("RGB")) // 2, index % 2
        pixels[:28, :28, RED] += np.uint8(24 * label)
        pixels[..., GREEN] += np.uint8(24 * label)
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / str(label) / f"{index}.png")
    return folder


@pytest.mark.parametrize("seen", [RED, GREEN], ids=["in the corner", "all over"])
def test_ignoring_the_background_warns_only_if_the_mask_misses_the_signal(tinted_birds, seen):
    pytest.importorskip("transformers")

    def tint(images):
        channels = mean_pixels(images).reshape(len(images), -1, 3)
        return channels[..., seen] - channels[..., BLUE]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unshortcut.fit(tinted_birds, encoder=tint, ignore="background", n_pairs=24)
    objections = [str(each.message) for each in caught if "cut-out" in str(each.message)]
    assert ["%" in each for each in objections] == [True] * (seen == RED)  # it gives the figures


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_pairs_that_join_two_labels_are_refused_unless_rows_are_equal_by_chance():
    X, y, _ = shortcut_arrays(200)
    first, second = np.flatnonzero(y == 0)[:5], np.flatnonzero(y == 1)[:5]
    with pytest.raises(UnshortcutError, match=r"5 pairs.*different labels"):
        unshortcut.fit({"X": X, "y": y}, pairs=(X[first], X[second]))
    yes_no = 1.0 * (X[:, :5] > 1)
    model = unshortcut.fit({"X": yes_no, "y": y}, pairs=(yes_no[first], yes_no[second]))
    assert model.card["method"].startswith("grit")


@pytest.mark.parametrize(("name", "suits"), [("xray", False), ("waterbirds", True)])
def test_cut_outs_suit_birds_and_not_chest_films_even_with_one_pair(shared, name, suits):
    pytest.importorskip("transformers")
    paths = sorted((shared / name / "images").iterdir())[:6]
    table = pd.DataFrame({"path": map(str, paths), "label": [0, 1] * 3})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unshortcut.fit(table, encoder=mean_pixels, ignore="background", n_pairs=1)
    assert any("one prominent object" in str(each.message) for each in caught) != suits
