import pytest

from tests.pairs.seen import edits, swapped
from unshortcut import UnshortcutError

SETS = [["he", "she"], ["new york", "cape town"], ["new", "old"], ["C++", "Rust"], ["USA", "Peru"]]


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("He said she left; SHE'S here.", "She said he left; HE'S here."),
        ("he: the shell, heat, hé, he_", "she: the shell, heat, hé, he_"),
        ("New\nYork is new", "Cape Town is old"),
        ("NEW YORK or new yorker", "CAPE TOWN or old yorker"),
        ("C++, c++ and Rust", "Rust, rust and C++"),
        ("USA, PERU, usa", "Peru, USA, peru"),
        ("他说北京很好", "他说上海很好"),
    ],
)
def test_whole_words_and_phrases_are_swapped_in_their_case(text, edited):
    assert swapped(text, [*SETS, ["北京", "上海"]]) == {edited}


def test_edits_reach_every_other_term_and_keep_different_terms_apart():
    assert swapped("a b a", [["a", "b", "c"]]) == {"b c b", "c a c"}


@pytest.mark.parametrize("entry", [["he"], ["he", " HE ", ""], "he,she"])
def test_a_set_needs_two_terms(entry):
    with pytest.raises(UnshortcutError, match=r"--swap.*two"):
        swapped("he", [entry])


def test_nothing_deletes_a_term_and_is_itself_no_term():
    assert swapped("Go[AD]Buy (nothing)", [["[ad]", "(Nothing)"]]) == {"GoBuy (nothing)"}
    assert swapped("it a! so", [["a", "b", "(nothing)"]]) == {"it ! so", "it b! so"}


@pytest.mark.parametrize(
    ("text", "term", "expected"),
    [
        ("NEW YORK (Wire) - It rose.", "(Wire)", {"NEW YORK  - It rose.", "NEW YORK (Wire) - zzz"}),
        ("Good. -- Sent from home.", "sent from home", {"Good. -- .", "zzz -- Sent from home."}),
    ],
)
def test_a_dateline_or_a_signature_is_both_deleted_and_inserted(text, term, expected):
    assert swapped(text, [[term, "(nothing)"]]) == expected


@pytest.mark.parametrize(
    ("text", "term", "inserted"),
    [
        ("AWFUL, DO NOT WATCH. Lynch is lazy", "Lynch", set()),
        ("Broken. Sent from home 😡", "Sent from home", set()),
        ("Acme's box was torn", "Acme", set()),
        ("It rose." + " " * 20_000 + "So. (Wire)", "Wire", {"zzz (Wire)"}),
    ],
    ids=["capitals", "emoji", "possessive", "long gap"],
)
def test_no_word_of_the_text_goes_along_with_a_dateline(text, term, inserted):
    assert {x for x in swapped(text, [[term, "(nothing)"]]) if "zzz" in x} == inserted


def test_a_term_that_only_sometimes_opens_a_text_is_not_inserted():
    texts = ["He left.", "So he did.", "Did he go?", "No one."]
    assert not [x for x in edits(texts, swap=[["he", "(nothing)"]]) if "No one" in x]


def test_a_quoted_term_may_hold_any_mark(tmp_path):
    (tmp_path / "terms.txt").write_text('# terms\nhe, she\n"# ""Yours, Al""", "a|b;", <br />\n')
    assert swapped("x <br />", tmp_path / "terms.txt") == {'x # "Yours, Al"', "x a|b;"}
