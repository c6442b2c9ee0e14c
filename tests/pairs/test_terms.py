import pytest

from unshortcut import UnshortcutError
from unshortcut.pairs.edits.terms import Swapper

SETS = [["he", "she"], ["new york", "cape town"], ["new", "old"], ["C++", "Rust"], ["USA", "Peru"]]


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("He said she left; SHE'S here.", "She said he left; HE'S here."),
        ("the shell, heat, hé, he_", "the shell, heat, hé, he_"),
        ("New\nYork is new", "Cape Town is old"),
        ("NEW YORK or new yorker", "CAPE TOWN or old yorker"),
        ("C++, c++ and Rust", "Rust, rust and C++"),
        ("USA, PERU, usa", "Peru, USA, peru"),
        ("他说北京很好", "他说上海很好"),
    ],
)
def test_whole_words_and_phrases_are_swapped_in_their_case(text, swapped):
    assert Swapper([*SETS, ["北京", "上海"]]).swap(text, 0) == swapped


def test_turns_reach_every_other_term_and_keep_different_terms_apart():
    results = {Swapper([["a", "b", "c"]]).swap("a b a", turn) for turn in range(6)}
    assert results == {"b c b", "c a c"}


@pytest.mark.parametrize("entry", [["he"], ["he", " HE ", ""], "he,she"])
def test_a_set_needs_two_terms(entry):
    with pytest.raises(UnshortcutError, match="two different terms"):
        Swapper([entry])
