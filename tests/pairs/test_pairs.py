import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError
from unshortcut.data.dataset import Inputs
from unshortcut.data.images import image_inputs, open_image, text_inputs
from unshortcut.encoders import image_encoder, make_encoder
from unshortcut.pairs.edits import IMAGE_EDITS, contact_sheet, edit_images, make_pairs, object_only
from unshortcut.specs import Hardware

IMAGES = image_inputs(tiny.pictures(12))
TEXTS = text_inputs(["He acts well.", "No one here.", "She and he sing.", "He acts well."])
ARRAY = Inputs("array", np.ones((1, 1)), np.ones(1, np.uint64))
QUICK = [kind for kind in IMAGE_EDITS if kind != "background"]


def flat(images):
    return np.stack([np.asarray(image, float).ravel() for image in images])


def letters(texts):
    return [[text.lower().count(letter) for letter in "ehs"] for text in texts]


PIXELS = make_encoder(IMAGES, None, encoder=flat, image_size=16)
LETTERS = make_encoder(TEXTS, None, encoder=letters)


def test_features_examples_and_training_pixels_are_the_same_pairs():
    edits = [*(kind for kind in QUICK if kind != "tangent-fourier"), ImageOps.mirror]
    pairs = make_pairs(IMAGES, PIXELS, edits, n_pairs=5)
    assert list(pairs.kind[::5]) == [*edits[:-1], "mirror"]
    before, after = zip(*pairs.examples(range(len(pairs))), strict=True)
    assert (pairs.a == PIXELS.encode(IMAGES)[pairs.source]).all()
    assert (pairs.a == flat(before)).all() and (pairs.b == flat(after)).all()
    assert (pairs.a != pairs.b).any(axis=1).all()
    before, after, source = edit_images(IMAGES, edits, size=16, n_pairs=5)
    assert (pairs.a == flat(before)).all() and (pairs.b == flat(after)).all()
    assert (source == pairs.source).all()


def test_pairs_follow_content_and_seed_and_not_position_or_repeats():
    edits, rows = [*QUICK, ImageOps.flip], np.r_[np.random.default_rng(0).permutation(12), 3, 3]
    pairs = make_pairs(IMAGES, PIXELS, edits, n_pairs=4)
    shuffled = make_pairs(IMAGES.take(rows), PIXELS, edits, n_pairs=4)
    assert (pairs.b == shuffled.b).all() and (pairs.source == rows[shuffled.source]).all()
    assert set(make_pairs(IMAGES, PIXELS, edits, n_pairs=4, seed=1).source) != set(pairs.source)


def test_a_small_set_is_edited_several_times_and_never_borrows_from_itself():
    pairs = make_pairs(IMAGES.take(np.arange(3)), PIXELS, ["Colour", "style", ImageOps.flip])
    assert [(pairs.kind == kind).sum() for kind in ("color", "style", "flip")] == [30, 6, 3]
    assert len(np.unique(np.r_[pairs.a, pairs.b], axis=0)) == 3 + len(pairs)


def test_like_lends_its_style():
    pairs = make_pairs(
        IMAGES, PIXELS, ["style"], like=image_inputs([Image.new("RGB", (9, 9), "red")])
    )
    assert len(pairs) == 12 and (pairs.b.reshape(-1, 3) == [255, 0, 0]).all()


def test_tangent_pairs_move_at_right_angles_to_the_features():
    pairs = make_pairs(IMAGES, PIXELS, ["fourier", "tangent-fourier"], n_pairs=6)
    radial = abs(((pairs.b - pairs.a) * pairs.a).sum(1)) / (pairs.a**2).sum(1)
    assert radial[6:].max() < 1e-5 < radial[:6].min()


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_network_s_pairs_are_cached_each_under_its_own_key(tmp_path, monkeypatch, name):
    encoder = image_encoder(tiny.timm_folder(tmp_path / "net", name)[0], 32, Hardware("cpu"))
    edits = [*QUICK, ImageOps.flip]
    pairs = make_pairs(IMAGES, encoder, edits, n_pairs=3)
    shown = encoder.encode(image_inputs(after for _, after in pairs.examples(range(len(pairs)))))
    in_pixels = ~np.isin(pairs.kind, ["style", "tangent-fourier"])
    assert (np.isclose(pairs.b, shown, atol=1e-5).all(axis=1) == in_pixels).all()
    assert (pairs.a != pairs.b).any(axis=1).all()
    counts = tiny.count_encoded(monkeypatch)
    assert (make_pairs(IMAGES, encoder, edits, n_pairs=3).b == pairs.b).all() and not counts
    make_pairs(IMAGES, encoder, ["style"], n_pairs=3, like=image_inputs(tiny.pictures(3, seed=5)))
    assert sum(counts) == 3


def test_background_keeps_a_planted_object_and_swaps_the_ground(monkeypatch):
    pytest.importorskip("transformers")
    from sklearn.datasets import load_sample_image

    flower = Image.fromarray(load_sample_image("flower.jpg")).crop((170, 80, 460, 370))
    scenes = [Image.new("RGB", (224, 224), ground) for ground in ("blue", "white")]
    scenes[0].paste(flower.resize((80, 80)), (20, 30))
    scenes[1].paste(flower.resize((80, 80)), (124, 120))
    inputs = image_inputs(scenes)
    encoder = make_encoder(inputs, None, encoder=flat)
    pairs = make_pairs(inputs, encoder, ["background"])
    after = pairs.examples([list(pairs.source).index(0)])[0][1]
    assert after.getpixel((60, 70)) == scenes[0].getpixel((60, 70))
    assert after.getpixel((164, 160)) == after.getpixel((180, 40)) == (255, 255, 255)
    counts = tiny.count_encoded(monkeypatch)
    alone = object_only(inputs, encoder)[0].reshape(224, 224, 3)
    assert tuple(alone[70, 60]) == scenes[0].getpixel((60, 70)) and (alone[160, 164] == 127).all()
    assert not counts


def test_only_texts_that_change_become_pairs():
    pairs = make_pairs(TEXTS, LETTERS, [str.upper], swaps=[["he", "she"]])
    examples = pairs.examples(np.flatnonzero(pairs.kind == "swap"))
    assert dict(examples) == {
        "He acts well.": "She acts well.",
        "She and he sing.": "He and she sing.",
    }
    assert len(pairs) == 5
    assert pairs.b.tolist() == letters(after for _, after in pairs.examples(range(5)))


def test_the_contact_sheet_shows_each_original_above_its_edit(tmp_path):
    inputs = image_inputs([Image.new("RGB", (9, 9), "red")])
    contact_sheet(make_pairs(inputs, PIXELS, [ImageOps.invert]), tmp_path / "sheet.png")
    sheet = open_image(tmp_path / "sheet.png")
    assert [sheet.getpixel((70, y)) for y in (100, 250)] == [(255, 0, 0), (0, 255, 255)]
    with pytest.raises(UnshortcutError, match="texts"):
        contact_sheet(make_pairs(TEXTS, LETTERS, [str.upper]), tmp_path / "sheet.png")


@pytest.mark.parametrize(
    ("inputs", "edits", "options", "message"),
    [
        (IMAGES, ["backgrund"], {}, "Did you mean 'background'"),
        (TEXTS, ["blur"], {}, "edits images, but the input is text"),
        (ARRAY, ["blur"], {}, "--pairs or --attribute"),
        (IMAGES, [], {"swaps": [["a", "b"]]}, "--swap edits text"),
        (TEXTS, [], {"swaps": [["act", "sin"]]}, "No text holds any"),
        (IMAGES, [], {}, "nothing to make pairs with"),
        (IMAGES, ["blur"], {"like": IMAGES}, "--like lends"),
        (IMAGES, ["style"], {"like": TEXTS}, "holds no images"),
        (IMAGES, ["blur"], {"n_pairs": 0}, "at least 1"),
        (IMAGES.take([0, 0]), ["fourier"], {}, "there is none"),
        (IMAGES, [np.asarray], {}, "must return a Pillow image"),
        (IMAGES, [lambda image: image], {}, "changed none"),
    ],
)
def test_mistakes_are_explained(inputs, edits, options, message):
    with pytest.raises(UnshortcutError, match=message):
        make_pairs(inputs, LETTERS if inputs is TEXTS else PIXELS, edits, **options)
