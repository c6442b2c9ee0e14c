"""Near copies of an image or a text stay together, and are no test of a model that saw one."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

import unshortcut
from tests.problems import mean_pixels
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
QUICK = {"encoder": mean_pixels, "alpha": 0.001}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Sixty pictures with a coin for a label, each saved at three qualities."""
    folder, rng, rows = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), []
    for number in range(60):
        image = Image.fromarray(rng.integers(255, size=(8, 8, 3), dtype="u1")).resize((32, 32))
        for quality in (95, 70, 40):
            image.save(path := folder / f"{number}-{quality}.jpg", quality=quality)
            rows.append({"path": str(path), "label": number % 2})
    return pd.DataFrame(rows)


@pytest.mark.parametrize("told", [{"cross_validate": 3}, {"holdout": 0.4}])
def test_copies_stay_on_one_side(photos, told):
    rows = photos.sample(frac=1, random_state=0)
    easy, hard = (
        unshortcut.fit(rows, random_split=flag, **told, **QUICK) for flag in (True, False)
    )
    assert hard.card["split"]["near_copies"] == len(rows)
    assert hard.card["holdout"]["accuracy"] < 0.7 < 0.8 < easy.card["holdout"]["accuracy"]
    assert hard.card["diagnostics"]["held_out_accuracy"] < 0.7


def test_other_commands_keep_them_together_too(photos):
    rows = photos.sample(frac=1, random_state=0)
    compared = unshortcut.compare(rows, methods="plain", holdout=0.4, encoder=mean_pixels)
    audited = unshortcut.audit(rows, encoder=mean_pixels, ignore="noise", no_words=True)
    assert compared.methods[0]["accuracy"] < 0.7 and audited["plain_accuracy"]["rate"] < 0.7


def test_embedded_copies_stay_together(photos):
    arrays = unshortcut.embed(photos.sample(frac=1, random_state=0), encoder=mean_pixels)
    assert unshortcut.fit(arrays, cross_validate=3, alpha=0.001).card["holdout"]["accuracy"] < 0.7


def test_a_holdout_beside_a_sample_leaves_out_the_copies_of_what_was_drawn(photos):
    tested = unshortcut.fit(photos, holdout=0.4, max_rows=50, **QUICK).card["holdout"]
    assert tested["as_given"]["n"] == 72 > tested["n"] and tested["accuracy"] < 0.75


def test_a_saved_model_knows_near_copies_in_another_file(photos, tmp_path):
    is_first = photos.index % 3 == 0
    unshortcut.fit(photos[is_first][:40], output=tmp_path / "m", **QUICK)
    result = unshortcut.evaluate(tmp_path / "m", photos[~is_first], encoder=mean_pixels)
    assert (result["n"], result["as_given"]["n"]) == (40, 120)
    assert result["as_given"]["accuracy"] > result["accuracy"] + 0.15
    assert "As given" in str(result) and "As given" in result.html
    with pytest.raises(UnshortcutError, match=r"80 .*copies"):
        unshortcut.evaluate(tmp_path / "m", photos[~is_first][:80], encoder=mean_pixels)


def test_texts_that_differ_by_a_word_stay_together():
    rng, words = np.random.default_rng(0), [f"w{number}" for number in range(3000)]
    texts = [" ".join(rng.choice(words, 20)) for _ in range(80)]
    rows = pd.DataFrame(
        [(f"{text} {end}", at % 2) for at, text in enumerate(texts) for end in ("thanks", "bye")],
        columns=["text", "label"],
    ).sample(frac=1, random_state=0)
    encoder = HashingVectorizer(n_features=512).transform
    card = unshortcut.fit(rows, encoder=encoder, cross_validate=3, alpha=0.001).card
    assert card["split"]["near_copies"] == 160 and card["holdout"]["accuracy"] < 0.7


def groups(X, y):
    """A number for each set of near copies, among texts that have these features."""
    rows = pd.DataFrame({"text": [f"row {at}" for at in range(len(X))], "label": y})
    arrays = unshortcut.embed(
        rows, input="text", encoder=lambda texts: X[[int(text[4:]) for text in texts]]
    )
    return pd.factorize(arrays.get("unit", np.arange(len(X))))[0]


@pytest.mark.parametrize("width", [3, 16, 200])
@pytest.mark.parametrize("n_classes", [2, 50])
def test_look_alikes_are_no_copies(width, n_classes):
    rng, y = np.random.default_rng(0), np.arange(400) % n_classes
    X = 5 * rng.normal(size=(n_classes, width))[y] + rng.normal(size=(400, width))
    assert len(set(groups(X, y))) >= 392


def test_a_chain_of_links_is_cut():
    X = np.random.default_rng(0).normal(size=(1000, 100))
    X[:150] = X[0] + 0.01 * np.random.default_rng(1).normal(size=(150, 100))
    sizes = np.bincount(groups(X, np.arange(1000) % 2))
    assert 50 < sizes.max() <= 100


def test_copies_are_found_among_too_many_rows_to_compare_all_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 64)).repeat(2, axis=0) + 0.3 * rng.normal(size=(6000, 64))
    found = groups(X, np.arange(6000) // 2 % 2)
    assert np.mean(found[::2] == found[1::2]) > 0.97 and len(set(found)) > 2900


def test_augmented_scans_are_tested_as_new_scans(shared, tmp_path):
    pytest.importorskip("torch")
    for split in ("train", "test"):
        shutil.copytree(shared / "cases" / "copies" / split, tmp_path, dirs_exist_ok=True)
    card = unshortcut.fit(tmp_path, cross_validate=5, image_size=112).card
    assert card["split"]["near_copies"] > 180 and card["holdout"]["accuracy"] < 0.92
