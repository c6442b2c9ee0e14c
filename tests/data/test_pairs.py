import numpy as np
import pandas as pd
import pytest

from tests.data.samples import ROLES, patients, save_images, sentences, write
from unshortcut import UnshortcutError
from unshortcut.data import Schema, pair_rows, read_dataset, read_pairs, read_swaps
from unshortcut.specs import Roles

IMAGES = Schema("image", Roles(label=("label",)), ("cat", "dog"))
TEXTS = Schema("text", Roles(label=("label",), input="text"), ("neg", "pos"))
ARRAYS = Schema("array", Roles(label=("y",)), (0, 1), width=3)
TABLES = read_dataset(patients(), ROLES).schema


def names(pairs, root):
    relative = [[path[len(str(root)) + 1 :] for path in side.values] for side in (pairs.a, pairs.b)]
    return list(zip(*relative, strict=True))


def test_every_form_of_image_pairs(tmp_path):
    expected = [("a/1.png", "b/1.jpg"), ("a/x/2.png", "b/x/2.png")]
    save_images(tmp_path, *np.ravel(expected).tolist())
    rows = "".join(f"{a},{b}\n" for a, b in expected)
    sources = [
        tmp_path,
        [tmp_path / "a", str(tmp_path / "b")],
        write(tmp_path, rows, "bare.csv"),
        [write(tmp_path, "Pairs,\nsharp,blurred\n" + rows, "headed.csv")],
        tuple([tmp_path / name for name in side] for side in zip(*expected, strict=True)),
    ]
    for source in sources:
        assert names(read_pairs(source, IMAGES), tmp_path) == expected


def test_unmatched_names_are_listed_and_never_paired_by_order(tmp_path):
    save_images(tmp_path, "a/1.png", "a/2.png", "b/1.png", "b/3.png")
    with pytest.raises(UnshortcutError, match=r"side A.*: 2\.png.*side B.*: 3\.png"):
        read_pairs(tmp_path, IMAGES)


def test_a_bad_image_takes_its_partner_with_it(tmp_path):
    save_images(tmp_path, *(f"{side}/{i}.png" for side in "ab" for i in range(3)))
    for name in ("a/0.png", "b/1.png"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(UnshortcutError, match=r"a/0\.png.*b/1\.png"):
        read_pairs(tmp_path, IMAGES)
    assert names(read_pairs(tmp_path, IMAGES, skip_bad=True), tmp_path) == [("a/2.png", "b/2.png")]


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("header", [False, ["a", "b"], ["male version", "female version"]])
def test_text_pairs_with_or_without_a_header(tmp_path, header, count):
    frame = pd.DataFrame({"a": sentences(count), "b": sentences(count, 1)})
    for source in (write(tmp_path, frame.to_csv(index=False, header=header)), frame):
        pairs = read_pairs(source, TEXTS)
        assert (list(pairs.a.values), list(pairs.b.values)) == (list(frame.a), list(frame.b))


def test_a_short_first_pair_is_no_header(tmp_path):
    assert len(read_pairs(write(tmp_path, "he left,she left\nhis dog,her dog"), TEXTS).a) == 2


def test_two_tables_join_on_an_id_or_by_row():
    a = patients().assign(sample=np.arange(30))
    b = a.assign(dose=a.dose + 1, sample=a["sample"].astype(float))
    shuffled = b.sample(frac=1, random_state=0)
    long = pd.concat([a, shuffled])
    for source, pair_id in (((a, b), None), ((a, shuffled), "sample"), (long, "sample")):
        pairs = read_pairs(source, TABLES, pair_id=pair_id)
        change = pairs.a.values.dose.to_numpy() - pairs.b.values.dose.to_numpy()
        np.testing.assert_allclose(np.abs(change), np.ones(30))
    for other, pair_id, cause in (
        (shuffled, None, "--pair-id sample"),
        (b[1:], None, "30 and 29 rows"),
        (b[1:], "sample", "only in side A: 0"),
        (pd.concat([b, b[:1]]), "sample", "repeated in side B: 0"),
        (b.assign(label="well"), "sample", r"15 of 30 .* row 0 \[sick\] with row 0 \[well\]"),
        (b.drop(columns="dose"), None, "side B.*'dose'"),
    ):
        with pytest.raises(UnshortcutError, match=cause):
            read_pairs((a, other), TABLES, pair_id=pair_id)


def test_array_pairs(tmp_path):
    A, B = np.random.default_rng(0).random((2, 2, 3))
    np.savez(tmp_path / "p.npz", A=A, B=B)
    for source in (tmp_path / "p.npz", (A, B), {"A": A, "B": B}):
        pairs = read_pairs(source, ARRAYS)
        assert np.array_equal(pairs.a.values, A) and np.array_equal(pairs.b.values, B)
    for source, cause in (
        ((A, B[:, :2]), "side B.*has 2 features.*has 3"),
        ((A, B * [[1], [np.nan]]), "side B.*row 1 "),
        ({"X": A}, "not A and B"),
        ((A, B, B), "3 were given"),
    ):
        with pytest.raises(UnshortcutError, match=cause):
            read_pairs(source, ARRAYS)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label_a": ["pos", "neg"], "label_b": ["Pos", "pos"]}, r"1 of 2 pairs.*row 1"),
        ({"b": [sentences(1)[0], None]}, "empty at row 1"),
        ({"c": sentences(2, 2)}, "has 3 among"),
    ],
)
def test_bad_tables_of_pairs(columns, cause):
    with pytest.raises(UnshortcutError, match=cause):
        read_pairs(pd.DataFrame({"a": sentences(2), "b": sentences(2, 1)} | columns), TEXTS)


def test_rows_that_share_an_id_are_paired_whatever_their_order():
    frame = patients(7).assign(pair=["p", "q", "p", None, "p", "alone", None])
    frame.loc[0, "label"] = None
    found = []
    for rows in (frame, frame[::-1]):
        first, second = pair_rows(read_dataset(rows, Roles(pair_id="pair")))
        found.append(list(zip(rows.index[first], rows.index[second], strict=True)))
    assert found[0] == found[1] and len(found[0]) == 2 and set(np.ravel(found[0])) == {0, 2, 4}


def test_the_reviews_are_refused_as_pairs(shared):
    roles = Roles(label=("Sentiment",), pair_id="batch_id")
    dataset = read_dataset(shared / "reviews/dev_paired.tsv", roles, need_labels=False)
    with pytest.raises(UnshortcutError, match=r"245 of 245 pairs .* line 2 \[Negative\]"):
        pair_rows(dataset)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("he, she\n\n# places\nNew York,São Paulo , Oslo,\n", "utf-8-sig"),
        ("he\tshe\r\nNew York | São Paulo | Oslo", "utf-16"),
        ('he;she;\n"New York";São Paulo;Oslo', "utf-8"),
    ],
)
def test_swaps(tmp_path, text, encoding):
    path = write(tmp_path, text, "swaps.txt", encoding)
    assert read_swaps(path) == [("he", "she"), ("New York", "São Paulo", "Oslo")]


def test_spaces_separate_swaps_only_where_nothing_else_does(tmp_path):
    assert read_swaps(write(tmp_path, "he  she\nhis her")) == [("he", "she"), ("his", "her")]
    with pytest.raises(UnshortcutError, match="line 2"):
        read_swaps(write(tmp_path, "he, she\nNew York"))


def test_pairs_and_swaps_take_an_encoding_and_a_separator(tmp_path):
    path = write(tmp_path, "он ушёл:она ушла\nего дом:её дом", encoding="cp1251")
    pairs = read_pairs(path, TEXTS, encoding="cp1251", separator=":")
    assert list(pairs.b.values) == ["она ушла", "её дом"]
    assert read_swaps(path, encoding="cp1251", separator=":")[1] == ("его дом", "её дом")
