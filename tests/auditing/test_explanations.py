"""Heat maps and word weights, against a planted patch and a planted word."""

from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

import unshortcut
from tests.problems import mean_pixels

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
QUICK = {"no_words": True}


def patched(folder, top, left):
    """Noise, 48 wide and 36 high. Class 1 has a green patch, as have two images of class 0."""
    rng = np.random.default_rng(0)
    for index in range(50):
        pixels = rng.integers(60, 160, size=(36, 48, 3), dtype=np.uint8)
        if index % 2 or index < 4:
            pixels[top : top + 6, left : left + 8] = 0, 255, 0
        (folder / str(index % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / str(index % 2) / f"{index}.png")
    return folder


def assert_heat_lies_on(maps, top, left):
    marked = [row for row in maps if int(row["predicted"]) == 1]
    assert {int(row["label"]) for row in marked} == {0, 1}  # typical rows and failing ones
    down, across = np.indices((6, 6)) + 0.5
    distance = np.maximum(abs(down - (top + 3) / 6), abs(across - (left + 4) / 8))
    for heat in (np.array(row["heat"]) for row in marked):
        assert heat[distance < 1].max() > 0.9 and heat[distance >= 2].max() < 0.25


@pytest.mark.parametrize(("top", "left"), [(0, 40), (21, 12)])
def test_the_heat_lies_on_a_planted_patch(tmp_path, top, left):
    found = unshortcut.audit(patched(tmp_path, top, left), encoder=mean_pixels, **QUICK)
    assert_heat_lies_on(found.heat_maps, top, left)
    assert found.html.count('alt="heat map of') == 4


def test_a_model_that_only_gives_labels_gets_heat_maps_from_few_images(tmp_path):
    covered = []

    def green_spot(images):
        covered.extend(i for i in images if max(i.getcolors(48 * 36))[0] >= 16 * 12)
        return [int(image.getpixel((20, 15))[1] > 200) for image in images]

    found = unshortcut.audit(
        patched(tmp_path, 12, 16), model=green_spot, encoder=mean_pixels, **QUICK
    )
    assert_heat_lies_on(found.model["heat_maps"], 12, 16)
    assert all(row["flips"] == (int(row["predicted"]) == 1) for row in found.model["heat_maps"])
    assert 4 * 12 <= len(covered) <= 4 * 17 + 3 * 48


def planted(n_words, repeats=1):
    """Texts of random words. Class 1 says "Zorp!" somewhere, as do two texts of class 0."""
    rng, texts = np.random.default_rng(0), []
    for index in range(120):
        words = [f"w{number}" for number in rng.integers(12, size=n_words)]
        for place in rng.choice(n_words, repeats * (index % 2 or index < 4), replace=False):
            words[place] = "Zorp!"
        texts.append(" ".join(words))
    return pd.DataFrame({"text": texts, "label": np.arange(120) % 2})


def bag_of_words(texts):
    return HashingVectorizer(n_features=256, binary=True, norm=None).transform(texts)


@pytest.mark.parametrize(("n_words", "repeats"), [(8, 1), (8, 3), (150, 1)])
def test_a_planted_word_weighs_most(n_words, repeats):
    found = unshortcut.audit(planted(n_words, repeats), encoder=bag_of_words)
    marked = [row for row in found.word_weights if row["predicted"] == 1]
    assert {row["label"] for row in marked} == {0, 1}
    assert all(row["words"][0] == "zorp" and row["flips"] for row in marked)
    assert found.html.count('<mark style="--weight:1.00">Zorp!</mark>') == repeats * len(marked)


def test_the_words_of_the_users_model_are_its_own():
    found = unshortcut.audit(
        planted(8), model=lambda texts: [int("w7" in t) for t in texts], encoder=bag_of_words
    )
    words = {row["predicted"]: row["words"] for row in found.model["word_weights"]}
    assert words == {0: [], 1: ["w7"]}
    assert ">w7</mark>" in found.html and ">Zorp!</mark>" not in found.html
    header = found.html.partition("</header>")[0]
    assert "your model" in header and found.model["verdict"].partition(". ")[0] in unescape(header)


def test_hidden_excerpts_leave_no_text_on_the_page():
    rows = planted(8).assign(text=lambda rows: rows["text"] + " private")
    assert "private" in unshortcut.audit(rows, encoder=bag_of_words).html
    assert "private" not in unshortcut.audit(rows, encoder=bag_of_words, no_excerpts=True).html


def test_a_mistake_is_traced_to_the_mislabelled_rows_beside_it():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = np.c_[3.0 * y, np.zeros((300, 5))] + 0.5 * rng.normal(size=(300, 6))
    X[[0, 2, 4, 6, 1], :2] = 1.5, 9  # four of class 0 and one of class 1, far from the rest
    found = unshortcut.audit({"X": X, "y": y})
    names, mistake = found.scores["row"], found["mistakes"][0]
    assert mistake["name"] == names[1]
    assert len(mistake["drivers"]) == 3
    assert {driver["name"] for driver in mistake["drivers"]} < set(names[[0, 2, 4, 6]])
