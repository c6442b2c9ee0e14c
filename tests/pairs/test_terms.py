import pytest

from unshortcut import UnshortcutError
from unshortcut.data import read_swaps
from unshortcut.pairs.edits.terms import NOTHING, Swapper, swap_file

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


def test_nothing_deletes_a_term_in_every_second_edit_and_is_itself_no_term():
    assert Swapper([["[ad]", "(Nothing)"]]).swap("[AD]Buy (nothing)", 3) == "Buy (nothing)"
    results = [Swapper([["a", "b", "c", NOTHING]]).swap("a!", turn) for turn in range(4)]
    assert results == ["!", "b!", "!", "c!"]


def test_a_drafted_file_reads_back_as_it_was_written(tmp_path):
    sets = [("he", "she"), ('# "Yours, Al"', "a|b;", "<br />", NOTHING)]
    (tmp_path / "terms.txt").write_text(swap_file(sets))
    assert read_swaps(tmp_path / "terms.txt") == sets
