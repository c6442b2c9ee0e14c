"""Images as Kaggle, Hugging Face and segmentation data sets lay them out."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.data.samples import (
    SEEN,
    assert_same_answers,
    fingerprint,
    fit,
    inputs,
    labels,
    read,
    said,
    save_images,
    stored,
    write,
)
from unshortcut import UnshortcutError, UnshortcutWarning


def assert_same_fit(data, flags, clean, clean_flags):
    found, expected = (
        stored(fit(source, pair_penalty=1.0, **told, **SEEN))
        for source, told in ((data, flags), (clean, clean_flags))
    )
    assert found["trained_rows"] == expected["trained_rows"]
    np.testing.assert_allclose(found["head.weights"], expected["head.weights"], atol=1e-6)


def features(root, names):
    return fingerprint(Image.open(root / name) for name in names).astype("f4").tolist()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}/images/{1}.png", "{0}/masks/{1}.png"),
        ("{0}/Images/{1}.jpg", "{0}/lung_masks/{1}_mask.png"),
        ("images/{0}/{1}.jpg", "segmentations/{0}/{1}.png"),
        ("{0}/{1}.png", "{0}/{1}_mask.png"),
    ],
)
def test_masks_are_no_class_and_go_to_their_images(tmp_path, image, mask):
    cases = [("covid", "a"), ("covid", "b"), ("normal", "a")]
    root = save_images(tmp_path / "set", *(f.format(*row) for row in cases for f in (image, mask)))
    save_images(root, image.format("normal", "z"))
    rows = read(root, **SEEN)
    assert labels(rows) == ["covid", "covid", "normal", "normal"]
    assert "attribute" not in rows and "--mask mask" in said(rows)
    masks = [*(f"{root}/{mask.format(*row)}" for row in cases), None]
    paths = [f"{root}/{name}" for name in rows["name"]]
    table = pd.DataFrame({"path": paths, "y": rows["y"], "m": masks})
    for name in ("mask", "masks"):
        assert_same_fit(root, {"mask": name}, table, {"mask": "m"})


def test_classes_may_be_called_mask_or_images(tmp_path):
    faces = read(save_images(tmp_path / "a", "mask/1.png", "no_mask/1.png"), **SEEN)
    pages = read(save_images(tmp_path / "b", "images/1.png", "text/1.png"), **SEEN)
    assert labels(faces) + labels(pages) == ["mask", "no_mask", "images", "text"]


def test_flat_validation_images_beside_wrapped_classes_are_unlabelled(tmp_path):
    names = ["test/images/1.png", "train/n1/images/1.png", "train/n2/images/1.png"]
    rows = read(save_images(tmp_path, *names, "val/images/1.png"), **SEEN)
    assert labels(rows) == [None, "n1", "n2", None] and rows["split"] == [2, 0, 0, 1]


@pytest.mark.parametrize(
    "cells",
    [
        ["a01", "7"],
        ["A01.png", "0007.jpg"],
        ["part1/a01", "part2\\0007.png"],
        ["/kaggle/input/x/train/part1/a01.jpg", "x/train/part2/0007.png"],
    ],
)
def test_ids_and_names_are_found_under_the_root(tmp_path, cells):
    names = ["train/part1/a01.jpg", "train/part2/0007.png"]
    save_images(tmp_path, *names, "test/a01.jpg")
    table = write(tmp_path, f"id,age,label\n{cells[0]},7,cat\n{cells[1]},7,dog\n")
    flags = {"root": tmp_path / "train", **SEEN}
    assert read(table, **flags)["X"] == features(tmp_path, names)
    model = fit(table, input="id", **flags)
    assert_same_answers(model, ["a01"], [tmp_path / "test/a01.jpg"], root=tmp_path / "test")


def test_an_id_of_two_files_is_never_guessed(tmp_path):
    save_images(tmp_path, "a/1.png", "b/1.png", "a/2.png", "b/3.png")
    table = write(tmp_path, "id,label\n1,cat\n2,dog\n3,cat\n4,dog\n")
    with pytest.raises(UnshortcutError, match=r"a/1.png, b/1.png.*line 5"):
        fit(table, root=tmp_path, **SEEN)


@pytest.mark.parametrize(("end", "roles"), [("", {"input": "id"}), (".png", {})])
def test_without_the_root_it_is_named(tmp_path, end, roles):
    save_images(tmp_path, *(f"pictures/x{i}.png" for i in range(12)))
    table = write(tmp_path, "id,label\n" + "".join(f"x{i}{end},{i % 2}\n" for i in range(12)))
    with pytest.raises(UnshortcutError, match=r"--root .*pictures"):
        fit(table, **roles)


def test_an_id_on_several_rows_is_the_unit_and_names_the_image(tmp_path):
    save_images(tmp_path, *(f"scans/p{i}.png" for i in range(30)))
    rows = "".join(f"p{i % 30},{i}.5,{i % 2}\n" for i in range(40))
    table = write(tmp_path, "patient,width,label\n" + rows)
    with pytest.warns(UnshortcutWarning, match=r"like an id.*--root .*scans"):
        read(table)
    found = read(table, root=tmp_path / "scans", unit="patient", **SEEN)
    assert found["X"] == features(tmp_path, [f"scans/{unit}.png" for unit in found["unit"]])


def test_ids_that_are_read_as_text_bring_a_warning():
    frame = pd.DataFrame({"id": [f"x{i}" for i in range(12)], "label": [0, 1] * 6})
    with pytest.warns(UnshortcutWarning, match=r"holds ids.*--root"):
        fit(frame, input="id", **SEEN)


def test_pairs_and_masks_are_found_under_the_root(tmp_path):
    a, b, c, m = (f"{save_images(tmp_path / 'all', f'{x}.png')}/{x}.png" for x in "abcm")
    table = write(tmp_path, "path,outline,label\na.png,m.png,0\nb.png,,1\nc.png,m.png,0\n")
    whole = pd.DataFrame({"path": [a, b, c], "outline": [m, None, m], "label": [0, 1, 0]})
    flags, listed = {"mask": "outline"}, write(tmp_path, "a.png,m.png\n", "pairs.csv")
    told = {"root": tmp_path / "all", "pairs": listed}
    assert_same_fit(table, flags | told, whole, flags | {"pairs": ([a], [m])})


@pytest.mark.parametrize("form", ["record", "unnamed record", "bytes"])
def test_parquet_holds_images_as_their_files_do(tmp_path, form):
    root, names = tmp_path / "files", ["a.png", "b.jpg"]
    paths = [f"{save_images(root, name)}/{name}" for name in names]
    cells = [(root / name).read_bytes() for name in names]
    if form != "bytes":
        names = names if form == "record" else [None, None]
        cells = [{"bytes": cell, "path": name} for cell, name in zip(cells, names, strict=True)]
    pd.DataFrame({"image": cells, "seg": cells, "label": [0, 1]}).to_parquet(tmp_path / "a.parquet")
    on_disk = pd.DataFrame({"image": paths, "seg": paths, "label": [0, 1]})
    assert read(tmp_path / "a.parquet", drop="seg", **SEEN)["X"] == features(root, paths)
    assert_same_fit(tmp_path / "a.parquet", {"mask": "seg"}, on_disk, {"mask": "seg"})


def test_a_frame_may_hold_pillow_images():
    images = np.fromiter([Image.new("RGB", (4, 4), "red"), Image.new("L", (4, 4)), None], object)
    frame = pd.DataFrame({"image": images, "label": [0, 1, 1]})
    assert inputs(frame, skip_bad=True, **SEEN) == [image.convert("RGB") for image in images[:2]]
    assert "row 2" in said(read(frame, skip_bad=True, **SEEN))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["jpeg", "png", "webp"])
@pytest.mark.parametrize(
    ("exif", "size"),
    [
        (b"not a TIFF header", (16, 8)),
        (b"II*\0\xff\xff\0\0", (16, 8)),
        # A sound orientation, and then a resolution that is text, which Pillow cannot write back.
        (b"II*\0\x08\0\0\0\2\0\x12\1\3\0\1\0\0\0\6\0\0\0\x1a\1\2\0\3\0\0\0ab\0\0\0\0\0\0", (8, 16)),
    ],
)
def test_broken_exif_does_not_stop_sound_pixels(tmp_path, suffix, exif, size):
    file = tmp_path / f"a.{suffix}"
    Image.new("RGB", (16, 8), "white").save(file, suffix, exif=b"Exif\0\0" + exif, dpi=(72, 72))
    assert inputs(inputs(file, **SEEN), **SEEN)[0].size == size
