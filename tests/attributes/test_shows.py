import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.attributes.tiny import mark_and_ground, scenes, taught_siglip
from tests.encoders.tiny import transformers_folder
from unshortcut import UnshortcutError

RULE = "shows:a lake|a forest"


def splits_alike(values, truth):
    return len(set(zip(values, truth, strict=True))) == len(set(values)) == len(set(truth))


def test_each_image_gets_the_phrase_of_the_library(tiny_words, tmp_path, monkeypatch):
    taught = taught_siglip(tmp_path / "net", "a photo of a lake", "a photo of a forest")
    monkeypatch.setenv("UNSHORTCUT_WORDS_MODEL", str(taught))
    table = scenes(tmp_path / "scenes", 20, 0.5)
    found = unshortcut.embed(table, attribute=RULE, encoder=mark_and_ground)["attribute"]
    assert list(found) == list(np.where(table.blue, "a lake", "a forest"))


def test_phrases_repair_a_model_and_every_report_calls_them_guesses(tiny_words, tmp_path):
    train, new = scenes(tmp_path / "a", 200, 0.92), scenes(tmp_path / "b", 100, 0.5, seed=1)
    model = unshortcut.fit(train, attribute=RULE, encoder=mark_and_ground, output=tmp_path / "m")
    result = unshortcut.evaluate(tmp_path / "m", new, encoder=mark_and_ground)
    truth = unshortcut.evaluate(model, new, attribute="blue")
    assert {group["value"] for group in result["groups"]} == {"a lake", "a forest"}
    assert result["worst_group_accuracy"] == truth["worst_group_accuracy"]
    assert truth["worst_group_accuracy"] > truth["plain"]["worst_group_accuracy"] + 0.15
    assert "guesses" in str(model) and "guesses" in " ".join(result["notes"])
    assert "guesses" not in " ".join(truth["notes"])


def test_one_phrase_means_yes_or_no(tiny_words, tmp_path):
    table = scenes(tmp_path, 30, 0.5)
    found = unshortcut.embed(table, attribute="shows:a ruler", encoder=mark_and_ground)["attribute"]
    assert set(found) == {"yes", "no"} and splits_alike(found, table.blue)


def test_many_rows_take_their_values_from_a_sample(tiny_words, tmp_path, monkeypatch):
    encoder, _ = transformers_folder(tmp_path / "vit", "vit")
    table = scenes(tmp_path / "a", 2201, 0.9)
    model = unshortcut.fit(table, attribute=RULE, encoder=encoder, alpha=0.01)
    # The values now come from the main features, so the words model is not needed again.
    new, (folder, *_) = scenes(tmp_path / "b", 40, 0.5, seed=1), tiny_words
    folder.rename(tmp_path / "gone")
    try:
        # To a random network, some of these plain scenes are near copies of training ones.
        guessed = unshortcut.evaluate(model, new, keep_seen=True)["groups"]
    finally:
        (tmp_path / "gone").rename(folder)
    assert sorted(g["n"] for g in guessed) == sorted(new.groupby(["label", "blue"]).size())


@pytest.mark.parametrize(
    "rule, message",
    [
        ("shows:a lake|", "repeated phrase"),
        ("shows:a lake|A lake", "repeated phrase"),
        (RULE, "UNSHORTCUT_WORDS_MODEL"),
    ],
)
def test_what_cannot_be_sorted_is_refused(rule, message, tmp_path):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.fit(scenes(tmp_path, 8, 1), attribute=rule, encoder=mark_and_ground)


def test_the_real_model_tells_water_from_forest(shared, monkeypatch):
    pytest.importorskip("sentencepiece")
    monkeypatch.delenv("UNSHORTCUT_WORDS_MODEL")
    birds = pd.read_csv(shared / "waterbirds/metadata.csv").groupby(["y", "place"]).head(3)
    paths = [shared / "waterbirds" / name for name in birds.img_filename]
    rule = "shows:a lake or the ocean|a forest"
    found = unshortcut.embed(paths, attribute=rule, encoder=mark_and_ground)["attribute"]
    assert np.mean((found == "a forest") == (birds.place == 0)) >= 0.8


def test_max_rows_draws_its_sample_before_any_image_is_guessed(tiny_words, tmp_path):
    told = {"attribute": RULE, "encoder": mark_and_ground, "max_rows": 40, "holdout": 0.2}
    model = unshortcut.fit(scenes(tmp_path, 100, 0.7), **told)
    assert model.card["rows"]["trained_on"] == 40 and "shows:" not in model.card["notes"][-1]
    groups = model.card["holdout"]["groups"]
    assert {group["value"] for group in groups} == {"a lake", "a forest"}
    assert sum(group["n"] for group in groups) == 20
