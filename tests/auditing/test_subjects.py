"""The same checks on the plain model and on the user's, and the advised command."""

import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import unshortcut
from tests.problems import EDITS, mean_pixels, run, shortcut_table
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table(300)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Noise, 40 pixels wide and 32 high. Class 1 has a green corner."""
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for index in range(40):
        pixels = rng.integers(60, 160, size=(32, 40, 3), dtype=np.uint8)
        if index % 2:
            pixels[:8, :10] = 0, 255, 0
        (folder / str(index % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / str(index % 2) / f"{index}.png")
    return folder


def test_a_callable_gets_edits_at_the_size_of_the_originals(images):
    pytest.importorskip("transformers")
    sizes = set()

    def by_size(batch):
        sizes.update(image.size for image in batch)
        return [int(image.width > 20) for image in batch]

    edits = [*EDITS, ImageOps.mirror]
    told = {"encoder": mean_pixels, "image_size": 16, "n_pairs": 2}
    tests = unshortcut.audit(images, model=by_size, ignore=edits, **told).model["edit_tests"]
    assert [test["flips"]["rate"] for test in tests] == [0] * len(edits)
    assert sizes == {(40, 32)}


def test_a_callable_that_leans_on_what_is_edited_flips(images):
    def green_corner(batch):
        return [int(image.getpixel((1, 1))[1] > 200) for image in batch]

    told = {"encoder": mean_pixels, "image_size": 16, "ignore": ImageOps.mirror}
    (test,) = unshortcut.audit(images, model=green_corner, **told).model["edit_tests"]
    assert (test["flips"]["rate"], test["accuracy_before"], test["accuracy_after"]) == (0.5, 1, 0.5)


@pytest.mark.parametrize("leans", [True, False])
def test_the_mark_is_pasted_for_the_users_model_too(images, leans):
    def model(batch):
        assert {image.size for image in batch} == {(40, 32)}
        return [int(leans and image.getpixel((1, 1))[1] > 200) for image in batch]

    told = {"encoder": mean_pixels, "image_size": 16, "ignore": []}
    mark = unshortcut.audit(images, model=model, **told).model["mark"]
    assert mark["pulled_when_pasted"]["rate"] == leans


@pytest.mark.parametrize("leans", [True, False])
def test_a_term_is_deleted_for_the_users_model_too(leans):
    texts = pd.DataFrame({"text": [f"{'sponsored ' * (i % 2)}text number {i}" for i in range(60)]})
    by_class = unshortcut.audit(
        texts.assign(label=np.arange(60) % 2),
        model=lambda batch: [int(leans and "sponsored" in text) for text in batch],
        encoder=lambda batch: [[len(text)] for text in batch],
    ).model["terms"]
    assert by_class[1]["terms"][0]["flips_when_deleted"]["rate"] == leans


def test_groups_are_scored_for_the_users_model_too():
    def always_yes(rows):
        return ["yes"] * len(rows)

    (site,) = unshortcut.audit(TABLE, model=always_yes, attribute="site").model["attributes"]
    assert [group["accuracy"] for group in site["groups"]] == [0, 0, 1, 1]


@pytest.mark.parametrize(("signal", "is_advised"), [(0.3, False), (1.5, True)])
def test_advice_that_leaves_a_model_guessing_is_not_given(signal, is_advised):
    y = np.arange(600) % 2
    reading = signal * y + np.random.default_rng(0).normal(size=600)
    table = pd.DataFrame({"reading": reading, "ward": y ^ (np.arange(600) < 8), "label": y})
    found = unshortcut.audit(table)
    (lead,) = found["leads"]
    assert ("--drop ward" in found["command"]) == bool(lead["command"]) == is_advised
    assert ("worse" in lead["advice"]) != is_advised


def test_the_command_carries_how_to_read_the_file_and_keeps_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = "-место $(x); 'y'"
    table = TABLE.rename(columns={"site": site}).replace({"yes": "да", "no": "нет"})
    table.to_csv("my data.txt", sep="\t", encoding="cp1251", index=False)
    findings = unshortcut.audit("my data.txt", attribute=site, encoding="cp1251", separator="\t")
    run(*shlex.split(findings["command"])[1:])
    assert f"--attribute {shlex.quote(site)} --encoding cp1251 --separator tab" in str(findings)
    assert list(unshortcut.load("robust.model").classes_) == ["да", "нет"]


@pytest.mark.parametrize("victim", ["data.csv", "a.csv", "b.csv", "new.csv"])
def test_no_input_is_overwritten(tmp_path, monkeypatch, victim):
    monkeypatch.chdir(tmp_path)
    for name in ("data.csv", "a.csv", "b.csv", "new.csv"):
        TABLE.to_csv(name, index=False)
    with pytest.raises(UnshortcutError, match=victim):
        unshortcut.audit("data.csv", pairs=("a.csv", "b.csv"), new="new.csv", scores=victim)
    assert pd.read_csv(victim).shape == TABLE.shape
