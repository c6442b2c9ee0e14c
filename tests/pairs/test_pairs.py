import io
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageOps

import unshortcut
from tests.data.samples import SEEN, fingerprint, stored
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from tests.pairs.seen import content, edits
from tests.problems import EDITS
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
IMAGES = tiny.pictures(12)
TEXTS = ["He acts well.", "No one here.", "She and he sing.", "He acts well."]
QUICK = [name for name in EDITS if name not in ("background", "source", "stamp")]
FIXED = {"pair_penalty": 1.0, "alpha": 0.1}


def fit(items, **flags):
    return unshortcut.fit(tiny.labelled(items), input="x", **FIXED | SEEN | flags)


@pytest.mark.parametrize("kind", ["blur", "fourier", "tangent-fourier", ImageOps.mirror])
def test_an_edit_fits_the_model_that_its_pairs_would(kind):
    images = {x.size: x for x in (x.resize((20 + i, 20)) for i, x in enumerate(IMAGES))}
    originals, flags = list(images.values()), {"ignore": kind, "n_pairs": 5}
    edited = edits(originals, **flags)
    X, A, B = map(fingerprint, (originals, [images[x.size] for x in edited], edited))
    if kind == "tangent-fourier":  # it moves at right angles to the features
        B -= A * ((B - A) * A).sum(1, keepdims=True) / (A**2).sum(1, keepdims=True)
    given = unshortcut.fit({"X": X, "y": np.arange(12) % 2}, pairs=(A, B), **FIXED)
    found, expected = (stored(model)["head.weights"] for model in (fit(originals, **flags), given))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_edits_reach_the_encoder_at_its_size():
    seen = edits(IMAGES, ignore=[*QUICK, ImageOps.flip], n_pairs=2, image_size=16)
    assert {image.size for image in seen} == {(16, 16)}


def test_an_edit_is_made_before_the_image_is_resized():
    tiles = [x.resize((8, 8)) for x in IMAGES[:2]]  # one JPEG block each
    truths = set()
    for tile, quality in product(tiles, range(5, 41)):
        tile.save(file := io.BytesIO(), "JPEG", quality=quality)
        truths.add(content(Image.open(file).resize((32, 32))))
    originals = {content(tile.resize((32, 32))) for tile in tiles}
    seen = set(map(content, edits(tiles, ignore="jpeg", image_size=32))) - originals
    assert seen and seen <= truths


def test_pairs_follow_content_and_seed_and_not_position_or_repeats():
    def made(images, seed=0):
        copies = edits(images, ignore=[*QUICK, ImageOps.flip], n_pairs=4, seed=seed)
        return set(map(content, copies))

    assert made(IMAGES) == made([*IMAGES[::-1], IMAGES[3], IMAGES[2]]) != made(IMAGES, seed=1)


@pytest.mark.parametrize(("kind", "count"), [("Colour", 30), ("style", 4), (ImageOps.flip, 3)])
def test_a_small_set_is_edited_several_times_and_borrows_from_the_other_class(kind, count):
    assert len(edits(IMAGES[:3], ignore=kind)) == count
    assert fit(IMAGES[:3], ignore=kind).card["diagnostics"]["n_pairs"] == count


def test_like_lends_its_style():
    (styled,) = edits(IMAGES, ignore="style", like=[Image.new("RGB", (9, 9), "red")])
    assert styled.getcolors() == [(40 * 28, (255, 0, 0))]


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_network_s_pairs_are_cached_each_under_its_own_key(tmp_path, monkeypatch, name):
    flags = {"encoder": tiny.timm_folder(tmp_path / "net", name)[0], "image_size": 32, "n_pairs": 3}
    lent = {"ignore": "style", "like": tiny.pictures(3, seed=5)}
    asked = [*({"ignore": kind} for kind in [*QUICK, ImageOps.flip]), lent]

    def answers(told):
        return tuple(fit(IMAGES, **flags, **told).predict_proba(IMAGES)[:, 0])

    first = list(map(answers, asked))
    assert len(set(first)) == len(asked)
    with tiny.torch_calls() as calls:
        assert list(map(answers, asked)) == first and not calls
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    np.testing.assert_allclose(answers(lent), first[-1], atol=1e-5)


def test_background_keeps_a_planted_object_and_swaps_the_ground():
    pytest.importorskip("transformers")
    from sklearn.datasets import load_sample_image

    flower = Image.fromarray(load_sample_image("flower.jpg")).crop((170, 80, 460, 370))
    scenes = [Image.new("RGB", (224, 224), ground) for ground in ("blue", "white")]
    scenes[0].paste(flower.resize((80, 80)), (20, 30))
    scenes[1].paste(flower.resize((80, 80)), (124, 120))
    kept = scenes[0].getpixel((60, 70))
    copies = [x for x in edits(scenes, ignore="background") if x.getpixel((60, 70)) == kept]
    (after,) = [x for x in copies if x.getpixel((180, 40)) == (255, 255, 255)]
    assert after.getpixel((164, 160)) == (255, 255, 255)  # where the donor's own flower was


def test_only_texts_that_change_become_pairs():
    flags = {"ignore": str.upper, "swap": [["he", "she"]]}
    expected = {*map(str.upper, TEXTS), "She acts well.", "He and she sing."}
    assert set(edits(TEXTS, **flags)) == expected
    assert fit(TEXTS, **flags).card["diagnostics"]["n_pairs"] == 5


def test_the_contact_sheet_shows_each_original_above_its_edit(tmp_path):
    images = [Image.new("RGB", (side, side), "red") for side in (8, 9)]
    fit(images, ignore=ImageOps.invert, contact_sheet=tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    red, cyan = (np.argwhere((sheet == x).all(axis=2)) for x in ([255, 0, 0], [0, 255, 255]))
    assert red[:, 0].max() < cyan[:, 0].min() and list(red[:, 1]) == list(cyan[:, 1])
    with pytest.raises(UnshortcutError, match="texts"):
        fit(TEXTS, ignore=str.upper, contact_sheet=tmp_path / "sheet.png")


@pytest.mark.parametrize(
    ("items", "flags", "message"),
    [
        (IMAGES, {"ignore": "backgrund"}, "'background'"),
        (TEXTS, {"ignore": "blur"}, "blur.*--swap"),
        (IMAGES, {"swap": [["a", "b"]]}, "--swap.*--ignore"),
        (TEXTS, {"swap": [["act", "sin"]]}, "--swap.*'act'"),
        (IMAGES, {"ignore": "blur", "like": IMAGES}, "--like.*fourier"),
        (IMAGES, {"ignore": "style", "like": TEXTS}, "images"),
        (IMAGES[:1] * 2, {"ignore": "fourier"}, "fourier.*--like"),
        (IMAGES, {"ignore": np.asarray}, "asarray.*Pillow image"),
        (IMAGES, {"ignore": lambda image: image}, "changed none"),
    ],
)
def test_mistakes_are_explained(items, flags, message):
    with pytest.raises(UnshortcutError, match=message):
        fit(items, **flags)


def test_arrays_cannot_be_edited():
    with pytest.raises(UnshortcutError, match="--pairs or --attribute"):
        unshortcut.fit({"X": np.eye(4), "y": [0, 1, 0, 1]}, ignore="blur")
