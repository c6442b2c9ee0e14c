import numpy as np
import pandas as pd
import pytest

from tests.data.samples import SEEN, fit, patients, save_images, sentences, stored, write
from tests.encoders.tiny import pictures
from tests.pairs.seen import swapped
from unshortcut import UnshortcutError

IMAGES = {"data": [{"image": x, "y": i % 2} for i, x in enumerate(pictures(6))], **SEEN}
TEXTS = {"data": pd.DataFrame({"text": sentences(6, 9), "label": ["neg", "pos"] * 3}), **SEEN}
ARRAYS = {"data": {"X": np.random.default_rng(1).random((6, 3)), "y": [0, 1] * 3}}
TABLES = {"data": patients(seed=1), "drop": "site"}


def paired(kind, pairs, **flags):
    """The weights of a fit, which change with each pair's difference, to five places."""
    model = fit(**kind, pairs=pairs, pair_penalty=1.0, **flags)
    return np.round(stored(model)["head.weights"], 5).tolist()


def test_every_form_of_image_pairs(tmp_path):
    names = [("a/1.png", "b/1.jpg"), ("a/x/2.png", "b/x/2.png")]
    save_images(tmp_path, *np.ravel(names).tolist())
    rows = "".join(f"{a},{b}\n" for a, b in names)
    a, b = ([tmp_path / name for name in side] for side in zip(*names, strict=True))
    expected = paired(IMAGES, (a, b))
    assert paired(IMAGES, (a, b[::-1])) != expected
    for source in (
        tmp_path,
        [tmp_path / "a", str(tmp_path / "b")],
        write(tmp_path, rows, "bare.csv"),
        [write(tmp_path, "Pairs,\nsharp,blurred\n" + rows, "headed.csv")],
    ):
        assert paired(IMAGES, source) == expected


def test_unmatched_names_are_listed_and_never_paired_by_order(tmp_path):
    save_images(tmp_path, "a/1.png", "a/2.png", "b/1.png", "b/3.png")
    with pytest.raises(UnshortcutError, match=r"side A.*: 2\.png.*side B.*: 3\.png"):
        paired(IMAGES, tmp_path)


def test_a_bad_image_takes_its_partner_with_it(tmp_path):
    save_images(tmp_path, *(f"{side}/{i}.png" for side in "ab" for i in range(3)))
    for name in ("a/0.png", "b/1.png"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(UnshortcutError, match=r"a/0\.png.*b/1\.png"):
        paired(IMAGES, tmp_path)
    good = [tmp_path / "a/2.png"], [tmp_path / "b/2.png"]
    assert paired(IMAGES, tmp_path, skip_bad=True) == paired(IMAGES, good)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("header", [False, ["a", "b"], ["male version", "female version"]])
def test_text_pairs_with_or_without_a_header(tmp_path, header, count):
    frame = pd.DataFrame({"a": sentences(count), "b": sentences(count, 1)})
    expected = paired(TEXTS, (list(frame.a), list(frame.b)))
    for source in (write(tmp_path, frame.to_csv(index=False, header=header)), frame):
        assert paired(TEXTS, source) == expected


def test_a_short_first_pair_is_no_header(tmp_path):
    path = write(tmp_path, "he left,she left\nhis dog,her dog")
    assert fit(**TEXTS, pairs=path).card["diagnostics"]["n_pairs"] == 2


def test_two_tables_join_on_an_id_or_by_row():
    a = patients().assign(sample=np.arange(30))
    b = a.assign(dose=a.dose + 1, sample=a["sample"].astype(float))
    shuffled = b.sample(frac=1, random_state=0)
    long = pd.concat([a, shuffled])
    expected = paired(TABLES, (a.to_numpy()[:, :5], b.to_numpy()[:, :5]))
    for source, pair_id in (((a, b), None), ((a, shuffled), "sample"), (long, "sample")):
        assert paired(TABLES, source, pair_id=pair_id) == expected
    for other, pair_id, cause in (
        (shuffled, None, "--pair-id sample"),
        (b[1:], None, "30 and 29 rows"),
        (b[1:], "sample", "only in side A: 0"),
        (pd.concat([b, b[:1]]), "sample", "repeated in side B: 0"),
        (b.assign(label="well"), "sample", r"15 of 30 .* row 0.*sick.*row 0.*well"),
        (b.drop(columns="dose"), None, "side B.*'dose'"),
    ):
        with pytest.raises(UnshortcutError, match=cause):
            paired(TABLES, (a, other), pair_id=pair_id)


def test_array_pairs(tmp_path):
    A, B = np.random.default_rng(0).random((2, 2, 3))
    np.savez(tmp_path / "p.npz", A=A, B=B)
    for source in (tmp_path / "p.npz", (A, B), {"A": A, "B": B}):
        assert paired(ARRAYS, source) == paired(ARRAYS, (A - B, 0 * B))
    for source, cause in (
        ((A, B[:, :2]), "side B.*has 2 features.*has 3"),
        ((A, B * [[1], [np.nan]]), "side B.*row 1 "),
        ({"X": A}, "not A and B"),
        ((A, B, B), "3 were given"),
    ):
        with pytest.raises(UnshortcutError, match=cause):
            paired(ARRAYS, source)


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
        paired(TEXTS, pd.DataFrame({"a": sentences(2), "b": sentences(2, 1)} | columns))


def test_rows_that_share_an_id_are_paired_whatever_their_order():
    frame = patients(7).assign(pair=["p", "q", "p", None, "p", "alone", None])
    frame.loc[0, "label"] = None
    found = [paired({"data": rows}, None, pair_id="pair") for rows in (frame, frame[::-1])]
    stars = [(frame.iloc[[hub, hub]], frame.iloc[[0, 6 - hub]]) for hub in (2, 4)]
    assert found[0] == found[1]
    assert found[0] in [paired({"data": frame}, star, drop="pair") for star in stars]


def test_the_reviews_are_refused_as_pairs(shared):
    with pytest.raises(UnshortcutError, match=r"245 of 245 pairs .* line 2 "):
        fit(shared / "reviews/dev_paired.tsv", label="Sentiment", pair_id="batch_id", **SEEN)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("he, she\n\n# places\nNew York,São Paulo , Oslo,\n", "utf-8-sig"),
        ("he\tshe\r\nNew York | São Paulo | Oslo", "utf-16"),
        ('he;she;\n"New York";São Paulo;Oslo', "utf-8"),
    ],
)
def test_swaps(tmp_path, text, encoding):
    found = swapped("he saw New York", write(tmp_path, text, "swaps.txt", encoding))
    assert found == {"she saw São Paulo", "she saw Oslo"}


def test_spaces_separate_swaps_only_where_nothing_else_does(tmp_path):
    assert swapped("he, his", write(tmp_path, "he  she\nhis her")) == {"she, her"}
    with pytest.raises(UnshortcutError, match="line 2"):
        swapped("he", write(tmp_path, "he, she\nNew York"))


def test_pairs_and_swaps_take_an_encoding_and_a_separator(tmp_path):
    path = write(tmp_path, "он ушёл:она ушла\nего дом:её дом", encoding="cp1251")
    flags = {"encoding": "cp1251", "separator": ":"}
    sides = ["он ушёл", "его дом"], ["она ушла", "её дом"]
    assert paired(TEXTS, path, **flags) == paired(TEXTS, sides)
    assert swapped("вот его дом", path, **flags) == {"вот её дом"}
