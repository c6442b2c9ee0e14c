"""Images as Kaggle, Hugging Face and segmentation data sets lay them out."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.data.samples import labels, said, save_images, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import Roles, open_image, read_dataset, read_pairs
from unshortcut.pairs.masks import read_masks


def files(dataset, root):
    return [str(path).removeprefix(f"{root}/") for path in dataset.inputs.values]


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
    rows = [("covid", "a"), ("covid", "b"), ("normal", "a")]
    save_images(tmp_path, *(form.format(*row) for row in rows for form in (image, mask)))
    save_images(tmp_path, image.format("normal", "z"))
    dataset = read_dataset(tmp_path)
    assert labels(dataset) == ["covid", "covid", "normal", "normal"]
    assert not dataset.attributes and "--mask mask" in said(dataset)
    assert list(dataset.other_columns["mask"][:3]) == [mask.format(*row) for row in rows]
    for name in ("mask", "masks"):
        assert len(read_masks(read_dataset(tmp_path, mask=name), name).regions) == 3


def test_classes_may_be_called_mask_or_images(tmp_path):
    faces = read_dataset(save_images(tmp_path / "a", "mask/1.png", "no_mask/1.png"))
    pages = read_dataset(save_images(tmp_path / "b", "images/1.png", "text/1.png"))
    assert labels(faces) + labels(pages) == ["mask", "no_mask", "images", "text"]


def test_flat_validation_images_beside_wrapped_classes_are_unlabelled(tmp_path):
    names = ["test/images/1.png", "train/n1/images/1.png", "train/n2/images/1.png"]
    dataset = read_dataset(save_images(tmp_path, *names, "val/images/1.png"))
    assert labels(dataset) == [None, "n1", "n2", None]
    assert list(dataset.split) == [2, 0, 0, 1]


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
    for roles in (Roles(root=tmp_path / "train"), Roles(root=tmp_path / "train", input="id")):
        dataset = read_dataset(table, roles)
        assert files(dataset, tmp_path) == names
    later = read_dataset(
        ["a01"], Roles(root=tmp_path / "test"), like=dataset.schema, need_labels=False
    )
    assert files(later, tmp_path) == ["test/a01.jpg"]


def test_an_id_of_two_files_is_never_guessed(tmp_path):
    save_images(tmp_path, "a/1.png", "b/1.png", "a/2.png", "b/3.png")
    table = write(tmp_path, "id,label\n1,cat\n2,dog\n3,cat\n4,dog\n")
    with pytest.raises(UnshortcutError, match=r"it may be a/1.png, b/1.png.*4 at line 5 \(no such"):
        read_dataset(table, Roles(root=tmp_path))


@pytest.mark.parametrize(("end", "roles"), [("", Roles(input="id")), (".png", Roles())])
def test_without_the_root_it_is_named(tmp_path, end, roles):
    save_images(tmp_path, *(f"pictures/x{i}.png" for i in range(12)))
    table = write(tmp_path, "id,label\n" + "".join(f"x{i}{end},{i % 2}\n" for i in range(12)))
    with pytest.raises(UnshortcutError, match=r"--root .*pictures"):
        read_dataset(table, roles)


def test_an_id_on_several_rows_is_the_unit_and_names_the_image(tmp_path):
    save_images(tmp_path, *(f"scans/p{i}.png" for i in range(30)))
    rows = "".join(f"p{i % 30},{i}.5,{i % 2}\n" for i in range(40))
    table = write(tmp_path, "patient,width,label\n" + rows)
    with pytest.warns(UnshortcutWarning, match=r"like an id.*--root .*scans"):
        read_dataset(table)
    dataset = read_dataset(table, Roles(root=tmp_path / "scans", unit="patient"))
    assert files(dataset, tmp_path) == [f"scans/{unit}.png" for unit in dataset.unit]


def test_ids_that_are_read_as_text_bring_a_warning():
    frame = pd.DataFrame({"id": [f"x{i}" for i in range(12)], "label": [0, 1] * 6})
    with pytest.warns(UnshortcutWarning, match="holds ids.*--root"):
        read_dataset(frame, Roles(input="id"))


def test_pairs_and_masks_are_found_under_the_root(tmp_path):
    save_images(tmp_path, "all/a.png", "all/b.png", "all/m.png")
    table = write(tmp_path, "path,outline,label\na.png,m.png,0\nb.png,,1\n")
    dataset = read_dataset(table, Roles(root=tmp_path / "all"), mask="outline")
    assert len(read_masks(dataset, "outline").regions) == 1
    listed = write(tmp_path, "a.png,b.png\n", "pairs.csv")
    pairs = read_pairs(listed, dataset.schema, root=tmp_path / "all")
    assert [*pairs.a.hashes, *pairs.b.hashes] == list(dataset.inputs.hashes)


@pytest.mark.parametrize("form", ["record", "unnamed record", "bytes"])
def test_parquet_holds_images_as_their_files_do(tmp_path, form):
    on_disk = read_dataset(save_images(tmp_path / "files", "0/a.png", "1/b.jpg"))
    cells = [(tmp_path / "files" / name).read_bytes() for name in on_disk.names]
    if form != "bytes":
        names = ["a.png", "b.jpg"] if form == "record" else [None, None]
        cells = [{"bytes": cell, "path": name} for cell, name in zip(cells, names, strict=True)]
    pd.DataFrame({"image": cells, "seg": cells, "label": [0, 1]}).to_parquet(tmp_path / "a.parquet")
    dataset = read_dataset(tmp_path / "a.parquet", mask="seg")
    assert list(dataset.inputs.hashes) == list(on_disk.inputs.hashes)
    assert open_image(dataset.inputs.values[1]) == open_image(on_disk.inputs.values[1])
    assert len(read_masks(dataset, "seg").regions) == 2


def test_a_frame_may_hold_pillow_images():
    images = np.fromiter([Image.new("RGB", (4, 4), "red"), Image.new("L", (4, 4)), None], object)
    frame = pd.DataFrame({"image": images, "label": [0, 1, 1]})
    dataset = read_dataset(frame, Roles(skip_bad=True))
    assert list(dataset.inputs.values) == list(images[:2]) and "row 2" in said(dataset)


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
def test_broken_exif_does_not_stop_sound_pixels(suffix, exif, size):
    file = io.BytesIO()
    Image.new("RGB", (16, 8), "white").save(file, suffix, exif=b"Exif\0\0" + exif, dpi=(72, 72))
    assert open_image(open_image(file.getvalue())).size == size
