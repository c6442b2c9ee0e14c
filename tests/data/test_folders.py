import pytest

from tests.data.samples import labels, said, save_images, write
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.data import find_duplicates, open_image, read_dataset
from unshortcut.specs import Roles


def layout(dataset):
    domains = dataset.attributes.get("domain", [None] * len(dataset))
    splits = [None] * len(dataset) if dataset.split is None else dataset.split
    return dict(zip(dataset.names, zip(labels(dataset), domains, splits, strict=True), strict=True))


@pytest.mark.parametrize(
    "expected",
    [
        {"cat/a.JPG": ("cat", None, None), "chien noir/é b.PNG": ("chien noir", None, None)},
        {"0/a.png": (0, None, None), "10/a.png": (10, None, None)},
        {"NA/a.png": ("NA", None, None), "null/a.png": ("null", None, None)},
        {"train/a.png": ("train", None, None), "bus/a.png": ("bus", None, None)},
        {"images/cat/a.png": ("cat", None, None), "images/dog/a.png": ("dog", None, None)},
        {"cat/images/a.png": ("cat", None, None), "dog/images/a.png": ("dog", None, None)},
        {
            "art/cat/a.png": ("cat", "art", None),
            "art/dog/a.png": ("dog", "art", None),
            "photo/dog/a.png": ("dog", "photo", None),
        },
        {
            "Training/train/a.png": ("train", None, 0),
            "valid/bus/a.png": ("bus", None, 1),
            "seg_test/bus/a.png": ("bus", None, 2),
        },
        {
            "train/art/cat/a.png": ("cat", "art", 0),
            "train/art/dog/a.png": ("dog", "art", 0),
            "test/photo/dog/a.png": ("dog", "photo", 2),
        },
        {
            "art/train/cat/a.png": ("cat", "art", 0),
            "art/test/dog/a.png": ("dog", "art", 2),
            "photo/train/dog/a.png": ("dog", "photo", 0),
        },
        {
            "train/cat/a.png": ("cat", None, 0),
            "train/dog/a.png": ("dog", None, 0),
            "test/a.png": (None, None, 2),
            "unlabeled/x/a.png": (None, None, 0),
        },
        {
            "cat/a.png": ("cat", None, None),
            "dog/a.png": ("dog", None, None),
            "Unlabelled/a.png": (None, None, None),
        },
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_layouts(tmp_path, expected):
    assert layout(read_dataset(save_images(tmp_path, *expected))) == expected


def test_clutter_is_never_a_class_and_is_counted(tmp_path):
    hidden = [".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/._a.png"]
    save_images(tmp_path, "cat/a.png", "dog/a.png", "preview.png", *hidden)
    (tmp_path / "bird").mkdir()
    (tmp_path / "cat/Thumbs.db").touch()
    (tmp_path / "README.md").touch()
    (tmp_path / "cat/loop").symlink_to(tmp_path)
    dataset = read_dataset(tmp_path)
    assert labels(dataset) == ["cat", "dog"] and not dataset.attributes
    for part in ("3 hidden", "2 non-image", "Thumbs.db", "bird/", "preview.png"):
        assert part in said(dataset)


def test_classes_are_matched_by_name(tmp_path):
    like = read_dataset(save_images(tmp_path / "fit", "ant/a.png", "bee/a.png", "cow/a.png")).schema
    assert list(read_dataset(save_images(tmp_path / "some", "Cow/a.png"), like=like).y) == [2]
    new = save_images(tmp_path / "new", "cow/a.png", "yak/a.png")
    with pytest.raises(UnshortcutError, match=r"'yak' \(yak/a.png\)"):
        read_dataset(new, like=like)
    assert labels(read_dataset(new, like=like, need_labels=False)) == ["cow", None]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.png", "b.png"], "no class folders"),
        (["images/a.png", "images/b.png"], "no class folders"),
        (["train/cat/a.png", "test/dog/a.png", "extra/cat/a.png"], r"other folders .*\(extra\)"),
        (["a/b/c/x.png", "d/e/f/x.png"], "Cannot tell"),
    ],
)
def test_unclear_layouts_are_refused_unless_labels_are_not_needed(tmp_path, names, cause):
    save_images(tmp_path, *names)
    with pytest.raises(UnshortcutError, match=cause):
        read_dataset(tmp_path)
    assert sorted(read_dataset(tmp_path, need_labels=False).names) == sorted(names)


def test_a_stray_sub_folder_keeps_its_class(tmp_path):
    save_images(tmp_path, "cat/a.png", "cat/more/b.png", "dog/a.png")
    with pytest.warns(UnshortcutWarning, match="cat/more"):
        assert labels(read_dataset(tmp_path)) == ["cat", "cat", "dog"]


def test_sub_classes_are_not_silently_taken_for_classes(tmp_path):
    with pytest.warns(UnshortcutWarning, match="no class is in two domains"):
        read_dataset(save_images(tmp_path, "cat/tabby/a.png", "dog/pug/a.png"))


def test_copies_are_reported_with_their_rows(tmp_path):
    save_images(tmp_path, "train/cat/a.png", "train/dog/b.png", "test/cat/c.png")
    (tmp_path / "train/dog/copy.png").write_bytes((tmp_path / "train/cat/a.png").read_bytes())
    (tmp_path / "test/cat/seen.png").write_bytes((tmp_path / "train/cat/a.png").read_bytes())
    with pytest.warns(UnshortcutWarning) as caught:
        dataset = read_dataset(tmp_path)
    assert "train/dog/copy.png [dog]" in str(caught[0].message)
    assert "test/cat/seen.png [test] = train/cat/a.png [train]" in str(caught[1].message)
    found = find_duplicates(dataset)
    assert [list(rows) for rows in (*found.two_labels, *found.across_splits)] == [[1, 2, 4]] * 2


def test_a_table_of_paths(tmp_path, monkeypatch):
    save_images(tmp_path, "set/img/café 1.PNG", "elsewhere/b.png", "set/img/c.png")
    monkeypatch.chdir(tmp_path)
    rows = ["1,img\\cafe\u0301 1.PNG,0", "2,elsewhere/b.png,1", f"3,{tmp_path}/set/img/c.png,1"]
    dataset = read_dataset(write(tmp_path / "set", "\n".join(["n,file,y", *rows])))
    assert (dataset.schema.kind, dataset.schema.roles.input) == ("image", "file")
    assert all(open_image(path).size == (16, 12) for path in dataset.inputs.values)
    assert dataset.other_columns.to_dict("list") == {"n": [1, 2, 3], "y": [0, 1, 1]}


def test_faults_in_a_table_of_paths_name_the_line(tmp_path):
    save_images(tmp_path, "a.png", "b.png")
    with pytest.raises(UnshortcutError, match=r"gone.png at line 3 \(no such file\), line 4"):
        read_dataset(write(tmp_path, "path,y\na.png,0\ngone.png,1\n,1\nb.png,1"))
    with pytest.raises(UnshortcutError, match="starts at the table's folder"):
        read_dataset(write(tmp_path, "path,y\nx/a.png,0\nx/b.png,1"))
    with pytest.warns(UnshortcutWarning, match=r"a.png at line 2 \[0\] = a.png at line 4 \[1\]"):
        read_dataset(write(tmp_path, "path,y\na.png,0\nb.png,1\na.png,1"))
    two = write(tmp_path, "image,mask,y\na.png,b.png,0\nb.png,a.png,1")
    with pytest.raises(UnshortcutError, match="--input"):
        read_dataset(two)
    assert list(read_dataset(two, Roles(input="mask")).names) == ["b.png", "a.png"]


def test_folders_tables_and_lists_stand_in_for_each_other(tmp_path):
    names = ["cat/a.png", "dog/b.png"]
    folder = save_images(tmp_path / "set", *names)
    table = write(tmp_path, "file,kind,place\nset/cat/a.png,cat,x\nset/dog/b.png,dog,y")
    from_table = read_dataset(table, Roles(label=("kind",), attribute=("place",)))
    from_folder = read_dataset(folder, like=from_table.schema)
    back = read_dataset(table, Roles(label=("kind",)), like=read_dataset(folder).schema)
    assert labels(from_folder) == labels(back) == ["cat", "dog"]
    lines = write(folder, "\n".join(names), "list.txt")
    for source in ([folder / name for name in names], [f"{folder}/{n}" for n in names], lines):
        again = read_dataset(source, like=from_table.schema, need_labels=False)
        assert list(again.inputs.hashes) == list(from_table.inputs.hashes)
    for single in (folder / names[0], open_image(folder / names[0])):
        assert len(read_dataset(single, like=from_table.schema, need_labels=False)) == 1
