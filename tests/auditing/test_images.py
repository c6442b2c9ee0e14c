"""The files' headers, the pictures' edges, marks and near copies, each planted and absent."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import unshortcut
from tests.auditing.tables import scores, shortcuts
from tests.cut_outs import tiny_object_finder  # noqa: F401
from tests.problems import EDITS, coarse_pixels

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
both_ways = pytest.mark.parametrize("planted", [True, False], ids=["planted", "absent"])
QUICK = {"encoder": coarse_pixels, "image_size": 16, "n_pairs": 20}


def noise(rng, height=24, width=24):
    return Image.fromarray(rng.integers(60, 160, size=(height, width, 3), dtype=np.uint8))


def saved(folder, images, labels, suffix="png"):
    paths = [str(folder / f"{index}.{suffix}") for index in range(len(labels))]
    for path, image in zip(paths, images, strict=True):
        image.save(path)
    return pd.DataFrame({"path": paths, "label": labels})


@both_ways
def test_properties_of_the_files_are_one_finding(tmp_path, planted):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    other = y if planted else np.arange(80) // 2 % 2
    images = [noise(rng, 30, 60).convert("L") if each else noise(rng) for each in other]
    found = unshortcut.audit(saved(tmp_path, images, y), **QUICK)
    (header,) = (row for row in found["blind"] if "headers" in row["what"])
    assert (header["score"] == 1) == ("aspect ratio" in header["what"]) == planted
    assert [lead["kind"] for lead in found["leads"]] == ["file"] * planted
    assert ("come from different sources" in found["verdict"]) == planted


def test_if_nothing_helps_it_says_what_data_would(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    found = unshortcut.audit(
        saved(tmp_path, [noise(rng, *[24 + 24 * c] * 2) for c in y], y), **QUICK
    )
    assert "--ignore" not in found["command"] and found["leads"][0]["command"] is None
    assert "with another size" in str(found).partition("Next: ")[2]


def test_where_no_row_breaks_the_cue_a_remedy_is_judged_on_edited_rows(tmp_path):
    rng, y, images = np.random.default_rng(0), np.arange(200) % 2, []
    for label in y:
        pixels = np.asarray(noise(rng)) + rng.integers(60, size=3, dtype=np.uint8)
        pixels[8:16, 8:16] = np.clip(rng.normal(100 + 50 * label, 20), 0, 255)
        images.append(Image.fromarray(pixels).convert("L" if label else "RGB"))

    def middle_and_colour(batch):
        pixels = np.array([np.asarray(image, float) for image in batch])
        return np.c_[
            pixels[:, 12, 12].mean(axis=1), 3 * pixels[:, :4].std(axis=3).mean(axis=(1, 2))
        ]

    found = unshortcut.audit(saved(tmp_path, images, y), encoder=middle_and_colour)
    assert "--ignore source" in found["command"] and "on edited rows" in found["command_note"]


@both_ways
@pytest.mark.usefixtures("tiny_object_finder")
def test_the_edge_is_a_question(tmp_path, planted):
    rng, y, images = np.random.default_rng(0), np.arange(80) % 2, []
    for label in y:
        ground = np.asarray(noise(rng)) + np.uint8([0, 40, 0] if label and planted else [20, 0, 20])
        images.append(Image.fromarray(ground))
    found = unshortcut.audit(saved(tmp_path, images, y), **QUICK)
    assert (scores(found["blind"])["the pictures' edges"] > 0.9) == planted
    assert not found["shortcut_found"]


def test_cheap_findings_are_said_before_any_image_is_encoded(tmp_path, caplog):
    rng, y, said = np.random.default_rng(0), np.arange(40) % 2, []

    def encoder(batch):
        said.append(" ".join(caplog.messages))
        return coarse_pixels(batch)

    with caplog.at_level("INFO", "unshortcut"):
        unshortcut.audit(
            saved(tmp_path, [noise(rng, 24, 24 + 9 * c) for c in y], y),
            encoder=encoder,
            image_size=16,
        )
    assert "the files' headers 100%" in said[0]


def stamped(image, rng):
    date = f"20{rng.integers(10, 24)}/{rng.integers(1, 13):02}/{rng.integers(1, 29):02}"
    ImageDraw.Draw(image).text((120, 198), date, (255, 140, 0), ImageFont.load_default(18))
    return image


@both_ways
def test_a_date_stamp_on_photographs(shared, tmp_path, planted):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    paths = sorted((shared / "pacs/images/photo/dog").iterdir())[:80]
    images = [Image.open(path).convert("RGB") for path in paths]
    images = [stamped(im, rng) if c and planted else im for im, c in zip(images, y, strict=True)]
    found = unshortcut.audit(saved(tmp_path, images, y), **QUICK)
    assert shortcuts(found) == ({"mark"} if planted else set())
    assert ("stamp or a logo, at the bottom right" in found["verdict"]) == planted


def test_a_line_that_a_class_shares_is_no_mark(tmp_path):
    rng, y, images = np.random.default_rng(0), np.arange(80) % 2, []
    for label in y:
        images.append(noise(rng, 64, 64))
        ImageDraw.Draw(images[-1]).line(
            (20, 57, 44, 57) if label else rng.integers(64, size=4).tolist(), "black", 2
        )
    assert "mark" not in shortcuts(unshortcut.audit(saved(tmp_path, images, y), **QUICK))


def test_near_copies_flatter_and_are_shown_side_by_side(tmp_path):
    rng = np.random.default_rng(0)
    scans = rng.integers(40, 210, size=(40, 6, 6, 3))
    origin = rng.permutation(np.arange(200) // 5)
    images = [
        Image.fromarray((scans[at] + rng.integers(6, size=(6, 6, 3))).astype(np.uint8)).resize(
            (24, 24)
        )
        for at in origin
    ]
    found = unshortcut.audit(
        saved(tmp_path, images, origin % 2),
        encoder=lambda b: [np.ravel(im.resize((6, 6))) for im in b],
    )
    assert found["splits"][0]["score"] > 0.9 > 0.7 > found["expected"]
    assert found["leads"][0]["kind"] == "copies" and found.html.count('class="pair image"') == 3
    assert "200 of 200 images closely resemble another" in found.verdict


@pytest.fixture(scope="module")
def cornered(tmp_path_factory):
    """Noise, 40 pixels wide and 32 high. Class 1 has a green patch near a corner."""
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    images = [noise(rng, 32, 40) for _ in y]
    for image in images[1::2]:
        image.paste((0, 255, 0), (1, 1, 7, 6))
    return saved(tmp_path_factory.mktemp("images"), images, y)


def green_corner(batch):
    assert {image.size for image in batch} == {(40, 32)}
    return [int(image.getpixel((3, 3))[1] > 200) for image in batch]


def test_covers_show_which_part_the_users_model_rests_on(cornered):
    found = unshortcut.audit(cornered, model=green_corner, **QUICK).model
    without = scores(found["rests_on"], "without")
    assert without.pop("the middle of the picture") == 1 and [*without.values()] == pytest.approx(
        [0.5, 0.5]
    )
    assert "top left" in found["verdict"]


@pytest.mark.usefixtures("tiny_object_finder")
def test_a_callable_gets_edits_at_the_size_of_the_originals(cornered):
    told = QUICK | {"n_pairs": 2, "ignore": [*EDITS, ImageOps.mirror]}
    found = unshortcut.audit(cornered, model=green_corner, **told).model
    tested = {test["edit"] for test in found["edit_tests"]}
    assert tested >= {*EDITS, "mirror"} - {"source", "background"}  # which these images lack


def test_a_callable_that_leans_on_what_is_edited_flips(cornered):
    told = QUICK | {"n_pairs": 40, "ignore": ImageOps.mirror}
    found = unshortcut.audit(cornered, model=green_corner, **told).model
    assert found["edit_tests"][0]["moves"] == pytest.approx(0.5)
    assert scores(found["rests_on"], "without")["what mirror changes"] == pytest.approx(0.5)
