import numpy as np
import pytest

import unshortcut
from tests.attributes.tiny import mark_and_ground, scenes, taught_siglip
from tests.auditing.tables import scores
from unshortcut.encoders.words import KNOWN_PHRASES
from unshortcut.hints.attributes.shows import vocabulary

SETTINGS = {"encoder": mark_and_ground, "drop": "blue"}


@pytest.fixture(scope="module")
def sees(tmp_path_factory):
    """Makes the words model see one phrase in blue images, and another in green ones."""
    folders = {}

    def teach(monkeypatch, blue, green):
        monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
        if (blue, green) not in folders:
            folders[blue, green] = taught_siglip(tmp_path_factory.mktemp("siglip"), blue, green)
        monkeypatch.setenv("UNSHORTCUT_WORDS_MODEL", str(folders[blue, green]))

    return teach


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("biased"), 200, 0.88)


def word_leads(result):
    return [lead for lead in result["leads"] if lead["kind"] == "words"]


def test_places_are_named_shown_and_advised(sees, biased, monkeypatch):
    sees(monkeypatch, "a photo of the ocean", "a photo of a forest")
    result = unshortcut.audit(biased, **SETTINGS)
    (lead,) = word_leads(result)
    assert (lead["level"], lead["what"]) == ("suspect", "the place (a forest or the ocean)")
    assert "shows:a forest|the ocean" in lead["command"]
    assert scores(result["rests_on"], "alone")[lead["what"]] == pytest.approx(
        np.mean(biased.blue == biased.label), abs=0.02
    )


def test_no_place_is_named_in_pictures_that_have_none(sees, biased, monkeypatch):
    sees(monkeypatch, "an x-ray", "an mri scan")
    assert not word_leads(unshortcut.audit(biased, **SETTINGS))


def test_the_vocabulary_needs_no_reading_by_the_default_model():
    with np.load(KNOWN_PHRASES) as known:
        assert known["phrases"].tolist() == [each.lower() for each in vocabulary().captions]


def test_an_artefact_is_a_shortcut_in_a_model_of_the_users(sees, biased, monkeypatch):
    def by_ground(images):
        return [int(np.asarray(image)[..., 2].mean() > 90) for image in images]

    sees(monkeypatch, "a photo with a watermark", "a photo")
    result = unshortcut.audit(biased, model=by_ground, **SETTINGS)
    for report in (result, result["model"]):
        (lead,) = [each for each in word_leads(report) if each["level"] == "shortcut"]
        assert lead["what"] == "a watermark"


def test_the_users_own_words_are_looked_for(sees, biased, monkeypatch, tmp_path):
    sees(monkeypatch, "a photo with a quartz jig", "a photo")
    (tmp_path / "words.txt").write_text("a quartz jig\n")
    result = unshortcut.audit(biased, words=tmp_path / "words.txt", **SETTINGS)
    assert "a quartz jig" in [row["what"] for row in result["rests_on"]]


def test_a_place_that_is_independent_of_the_label_is_not_named(sees, monkeypatch, tmp_path):
    sees(monkeypatch, "a photo of the ocean", "a photo of a forest")
    result = unshortcut.audit(scenes(tmp_path, 120, 0.5), **SETTINGS)
    assert not word_leads(result)


def test_words_that_are_the_classes_names_are_left_out(sees, biased, monkeypatch):
    sees(monkeypatch, "a photo of the ocean", "a photo of a forest")
    named = biased.assign(label=np.where(biased.label, "the ocean", "a forest"))
    assert not word_leads(unshortcut.audit(named, **SETTINGS))


@pytest.mark.parametrize("model, no_words", [("none", False), ("./nowhere", False), ("", True)])
def test_the_audit_goes_on_without_words(model, no_words, monkeypatch, tmp_path):
    monkeypatch.setenv("UNSHORTCUT_WORDS_MODEL", model)
    result = unshortcut.audit(scenes(tmp_path, 20, 0.5), no_words=no_words, **SETTINGS)
    assert sum("in words" in each["what"] for each in result["not_tested"]) == 1
