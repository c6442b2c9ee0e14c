import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.fitting.prepare import read_training_data
from unshortcut.pairs import plan_pairs
from unshortcut.specs import PairSpec, Roles

SIZE = (40, 20)
INSIDE = np.zeros(SIZE[::-1], bool)
INSIDE[4:16, 8:36] = True


def batch_of(folder, cells, **roles):
    """Mask pairs of plain images: image i has the red level 10 * i, and is green inside."""
    for index in range(len(cells)):
        pixels = np.zeros((*INSIDE.shape, 3), np.uint8)
        pixels[..., 0], pixels[INSIDE, 1] = 10 * index, 255
        Image.fromarray(pixels).save(folder / f"{index}.png")
    rows = np.arange(len(cells))
    table = pd.DataFrame({"image": [f"{i}.png" for i in rows], "label": rows % 2, "Area": cells})
    table.to_csv(folder / "data.csv", index=False)
    spec = PairSpec(mask="area", n_pairs=4)
    plan = plan_pairs(read_training_data(folder / "data.csv", Roles(**roles), spec), spec)
    (source,) = plan.sources
    return source.make(plan.materials)


def marked(batch):
    return batch.source.masks.draw(batch.first.hashes[0], SIZE)


@pytest.mark.filterwarnings("ignore:Read each box")
@pytest.mark.parametrize(
    "cell",
    [
        "8 4 36 16",
        "[8.0, 4.0, 36.0, 16.0]",
        "(0.2, 0.2, 0.9, 0.8)",
        "[[8, 4, 20, 16], [20, 4, 36, 16]]",
        "8,4,20,16; 20,4,36,16",
        '{"y": 4, "x": 8, "width": 28, "height": 12}',
        "{'xmin': 8, 'xmax': 36, 'ymin': 4, 'ymax': 16}",
        "x0=8 y0=4 x1=36 y1=16",
        "x1: 8, y1: 4, x2: 36, y2: 16",
        "cx=.55 cy=.5 w=.7 h=.6",
    ],
)
def test_a_box_is_read_however_it_is_written(tmp_path, cell):
    assert (marked(batch_of(tmp_path, [cell] * 4)) == INSIDE).all()


@pytest.mark.parametrize(
    "cells",
    [["8 4 28 12", "30 10 8 8"], ["0.55 0.5 0.7 0.6", "0.9 0.9 0.2 0.2"]],
    ids=["COCO", "YOLO"],
)
def test_the_other_rows_show_what_the_numbers_mean(tmp_path, cells):
    batch = batch_of(tmp_path, cells * 2)
    assert (batch.source.masks.draw(batch.materials.inputs.hashes[0], SIZE) == INSIDE).all()


def test_boxes_that_fit_two_ways_get_a_warning(tmp_path):
    with pytest.warns(UnshortcutWarning, match="also fit as left, top, width, height"):
        batch_of(tmp_path, ["2 2 10 10"] * 4)


MASKS = {
    "one bit.png": INSIDE,
    "ones.png": INSIDE.astype(np.uint8),
    "sixteen bits.png": INSIDE.astype(np.uint16),
    "floats.tif": INSIDE.astype(np.float32),
    "labels.png": np.uint8(INSIDE * np.where(np.arange(40) < 20, 1, 200)),
    "large.png": np.kron(INSIDE, np.ones((3, 5), bool)),
    "lossy.jpg": np.uint8(255 * INSIDE),
    "alpha.png": np.uint8(255 * INSIDE[..., None] * [0, 0, 0, 1]),
    "opaque red.png": np.uint8(255 * INSIDE[..., None] * [1, 0, 0, 0] + [0, 0, 0, 255]),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_read_at_any_size_and_depth(tmp_path, name):
    Image.fromarray(MASKS[name]).save(tmp_path / name)
    assert (marked(batch_of(tmp_path, [name] * 4)) == INSIDE).all()


def test_pairs_keep_the_inside_take_the_outside_and_skip_rows_without_a_mask(tmp_path):
    Image.new("L", SIZE).save(tmp_path / "blank.png")
    batch = batch_of(tmp_path, [None, "8 4 36 16", "blank.png", "8 4 36 16", "[]", "8 4 36 16"])
    assert "3 of 6 rows have one" in batch.source.notes[0]
    assert set(batch.rows) == set(batch.donors) == {1, 3, 5}
    for index, (row, donor) in enumerate(zip(batch.rows, batch.donors, strict=True)):
        edited = np.asarray(batch.second(index))
        assert (edited[INSIDE] == (10 * row, 255, 0)).all()
        assert (edited[:, :5] == (10 * donor, 0, 0)).all()


def test_another_mask_gives_other_cache_keys(tmp_path):
    keys = [set(batch_of(tmp_path, [box] * 4).keys) for box in ("8 4 36 16", "9 4 36 16")]
    assert not keys[0] & keys[1]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("gone.png", "gone.png: no such file"),
        ("1 2 3", "3 numbers, where each box has four"),
        ("left lung", "neither the path of an image nor a box"),
        ("8 4 90 16", "outside the image"),
    ],
)
def test_a_bad_mask_is_named_with_its_cause_or_skipped(tmp_path, cell, cause):
    cells = ["8 4 36 16"] * 3 + [cell]
    with pytest.raises(UnshortcutError, match=f"3.png .*{cause}"):
        batch_of(tmp_path, cells)
    assert set(batch_of(tmp_path, cells, skip_bad=True).rows) == {0, 1, 2}


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_masks_remove_a_shortcut_outside_them_and_are_not_needed_afterwards(tmp_path):
    rng = np.random.default_rng(0)

    def table(name, agreement):
        y = np.arange(120) % 2
        for index, label in enumerate(y):
            pixels = rng.integers(60, size=(16, 16, 3), dtype=np.uint8)
            pixels[..., 2] += np.uint8(150 * (label if rng.random() < agreement else 1 - label))
            pixels[4:12, 4:12] = rng.integers(60, size=(8, 8, 3))
            pixels[4:12, 4:12, 0] += np.uint8(100 + 20 * label)
            Image.fromarray(pixels).save(tmp_path / f"{name}{index}.png")
        return pd.DataFrame({"image": [f"{tmp_path}/{name}{i}.png" for i in range(120)], "y": y})

    train, test = table("a", 1), table("b", 0)
    plain = unshortcut.fit(train, encoder=mean_pixels)
    masked = train.assign(box=[[4, 4, 12, 12]] * 120)
    robust = unshortcut.fit(masked, encoder=mean_pixels, mask="box", n_pairs=120)
    assert np.mean(plain.predict(test) == test.y) < 0.2
    assert np.mean(robust.predict(test) == test.y) > 0.9
