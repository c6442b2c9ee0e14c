"""Matched edits, and shortcuts that no training row breaks."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import unshortcut
from tests.encoders import tiny
from tests.pairs.seen import content, edits, shown
from tests.problems import mean_pixels
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
SIDE = 64
IMAGE, OTHER = tiny.pictures(2, size=(SIDE, SIDE))


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def framed(image):
    return ImageOps.expand(image.resize((SIDE - 16,) * 2), 8)


def stamped(image):
    image = image.copy()
    ImageDraw.Draw(image).rectangle((3, 3, 16, 16), "yellow", "black", 3)
    return image


@pytest.mark.parametrize(
    "cue",
    [
        lambda image: image.resize((20, 20), Image.Resampling.BICUBIC),
        lambda image: image.crop((0, 14, SIDE, 50)),
        lambda image: image.convert("L"),
        lambda image: jpeg(image, 12),
        framed,
    ],
    ids=["size", "shape", "grey", "quality", "frame"],
)
def test_source_gives_an_image_the_very_cue_of_the_other_class(cue, tmp_path):
    marked = cue(OTHER)
    paths = [tmp_path / "plain.png", tmp_path / f"marked.{marked.format or 'png'}"]
    IMAGE.save(paths[0])
    marked.save(paths[1], quality="keep" if marked.format else 0)
    table = pd.DataFrame({"path": map(str, paths), "label": [0, 1]})
    seen = [x for seed in range(4) for x in shown(table, ignore="source", seed=seed).values()]
    truth = cue(IMAGE).convert("RGB")
    errors = [np.abs(np.subtract(x, truth, dtype=int)).mean() for x in seen if x.size == truth.size]
    assert min(errors) < 1


def test_source_takes_bars_off_too_and_never_enlarges():
    assert any(
        x.getpixel((0, 0)) != (0, 0, 0) for x in edits([IMAGE, framed(IMAGE)], ignore="source")
    )
    assert [x.size for x in edits([IMAGE, OTHER.resize((20, 20))], ignore="source")] == [(20, 20)]


def test_source_never_paints_a_margin_over_the_subject():
    disc = Image.new("RGB", (SIDE, SIDE))
    ImageDraw.Draw(disc).ellipse((14, 14, 49, 49), "orange")
    cornered = IMAGE.copy()
    cornered.paste("red", (0, 0, 10, 10))
    copies = [x for seed in range(4) for x in edits([cornered, disc], ignore="source", seed=seed)]
    shrunk = [np.asarray(x) for x in copies if np.asarray(x)[..., 2].any()]
    assert shrunk and all((x == (255, 0, 0)).all(axis=2).any() for x in shrunk)


def test_source_copies_from_the_like_images():
    assert {
        x.size for x in edits([IMAGE, OTHER], ignore="source", like=[IMAGE.resize((32, 18))])
    } == {(32, 18)}


@pytest.mark.parametrize(("kind", "fix"), [("source", "audit"), ("stamp", "--ignore text")])
def test_with_nothing_to_copy_it_says_so(kind, fix):
    with pytest.raises(UnshortcutError, match=f"--ignore {kind} found no.*{fix}"):
        edits(tiny.pictures(40, size=(SIDE, SIDE)), ignore=kind)


def test_stamp_moves_the_mark_between_the_classes_and_leaves_the_rest():
    images = [
        stamped(x) if i % 2 else x for i, x in enumerate(tiny.pictures(60, size=(SIDE, SIDE)))
    ]
    has_it = {content(x.crop((32, 32, SIDE, SIDE))): i % 2 for i, x in enumerate(images)}
    copies = edits(images, ignore="stamp", n_pairs=60)
    assert len(copies) == 60
    for copy in copies:
        is_stamped = copy.getpixel((10, 10)) == (255, 255, 0)
        assert is_stamped != has_it[content(copy.crop((32, 32, SIDE, SIDE)))]


@pytest.mark.parametrize("marked", [{14}, set(range(1, 15))], ids=["the last", "all but one"])
def test_stamp_is_found_in_any_of_many_classes(marked):
    images = enumerate(tiny.pictures(15 * 12, size=(SIDE, SIDE)))
    rows = [{"x": stamped(x) if i % 15 in marked else x, "label": i % 15} for i, x in images]
    before, after = (
        {content(x.crop((32, 32, SIDE, SIDE))): x.getpixel((10, 10)) == (255, 255, 0) for x in seen}
        for seen in ([row["x"] for row in rows], shown(rows, input="x", ignore="stamp").values())
    )
    assert {after[key] for key in before if after[key] != before[key]} == {True, False}


def test_with_many_classes_nearly_every_pair_has_a_donor_of_its_own():
    noise = np.random.default_rng(0).integers(9, size=(200, 8, 8, 3), dtype=np.uint8)
    images = [Image.fromarray(x + level) for level, x in enumerate(noise)]
    rows = [{"x": x, "label": i % 50} for i, x in enumerate(images)]
    seen = shown(rows, input="x", ignore="look", n_pairs=100)
    copies = [x for key, x in seen.items() if key not in set(map(content, images))]
    assert len({round(np.mean(x)) for x in copies}) > 60


def test_source_copies_the_shape_of_a_turned_tiff_as_it_is_shown(tmp_path):
    OTHER.resize((60, 30)).save(path := tmp_path / "turned.tif", tiffinfo={274: 6})
    copies = edits([IMAGE, IMAGE.rotate(90)], ignore="source", like=[str(path)])
    assert {copy.size for copy in copies} == {(30, 60)}


def test_look_takes_the_donor_s_brightness_and_softness():
    noise = np.random.default_rng(0).integers(60, 200, (2, 32, 32, 3), np.uint8)
    sharp, other = (Image.fromarray(x).resize((128, 128), Image.Resampling.NEAREST) for x in noise)
    donor = other.filter(ImageFilter.GaussianBlur(1.5)).point(lambda level: level // 2)

    def steps(image):
        return np.abs(np.diff(np.asarray(image, float), 2, axis=0)).mean() / np.std(image)

    for copy in edits([sharp, sharp.rotate(90)], ignore="look", like=[donor], n_pairs=6):
        assert np.mean(copy) == pytest.approx(np.mean(donor), abs=1)
        assert (
            steps(copy) == pytest.approx(steps(donor), rel=0.5) and steps(copy) < steps(sharp) / 2
        )


def spotted(n, seed):
    """Noisy pictures. Class 1 is a little redder in the middle."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    pixels = np.array([np.asarray(x, float) for x in tiny.pictures(n, seed, (SIDE, SIDE))])
    pixels = 64 + pixels / 2 + rng.normal(0, 12, pixels.shape)
    pixels[:, 24:40, 24:40, 0] += 25 * y[:, None, None]
    return [Image.fromarray(x.clip(0, 255).astype(np.uint8)) for x in pixels], y


def barred(image):
    image = image.copy()
    for top in (0, SIDE - 7):
        image.paste("white", (0, top, SIDE, top + 7))
    return image


@pytest.mark.parametrize(("cue", "kind"), [(barred, "source"), (stamped, "stamp")])
def test_the_audit_s_advice_removes_a_cue_that_one_class_always_has(cue, kind):
    (images, y), (new, truth) = spotted(240, 0), spotted(200, 1)
    rows = [
        {"x": cue(x) if label else x, "label": label} for x, label in zip(images, y, strict=True)
    ]
    flipped = [x if label else cue(x) for x, label in zip(new, truth, strict=True)]
    told = {"input": "x", "encoder": mean_pixels}
    words = shlex.split(unshortcut.audit(rows, no_words=True, **told)["command"])
    assert words[words.index("--ignore") + 1] == kind
    plain, advised = (unshortcut.fit(rows, ignore=each, **told) for each in (None, kind))
    assert (
        np.mean(advised.predict(flipped) == truth)
        > 0.9
        > 0.5
        > np.mean(plain.predict(flipped) == truth)
    )
