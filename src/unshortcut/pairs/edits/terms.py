"""Swapping whole words and phrases for interchangeable ones."""

import re
from collections.abc import Sequence

import numpy as np

from unshortcut._errors import UnshortcutError, listing
from unshortcut._hashing import mix
from unshortcut.pairs.edits.base import Edit, distinct_results, shuffled
from unshortcut.pairs.source import Materials, PairBatch

# Chinese and Japanese put no spaces between words, so their characters never continue one.
_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff]"


class TermSwap(Edit):
    """The pairs of `--swap`: each text that holds a listed term, beside one with another term."""

    name, noun = "swap", "the swapped terms"

    def __init__(self, sets: Sequence[Sequence[str]]) -> None:
        self.swapper = Swapper(sets)

    def make(self, materials: Materials) -> PairBatch:
        swapper, texts = self.swapper, materials.inputs.values
        order = shuffled(materials.inputs, materials.seed)
        rows = np.array([row for row in order if swapper.finds(texts[row])], int)
        if not len(rows):
            terms = listing(repr(term) for terms in swapper.sets for term in terms)
            raise UnshortcutError(
                f"No text holds any of the --swap terms ({terms}), so there are no pairs. "
                "Check their spelling: only whole words and phrases match."
            )
        first_turn = mix(materials.inputs.hashes, materials.seed + 1) >> np.uint64(32)

        def apply(row: int, turn: int) -> str:
            return swapper.swap(texts[row], int(first_turn[row]) + turn)

        return distinct_results(self, materials, rows, apply)


class Swapper:
    """Replaces every listed term by another of its set. A term in two sets follows the first."""

    def __init__(self, sets: Sequence[Sequence[str]]) -> None:
        self.sets = [_checked(terms) for terms in sets]
        self._places: dict[str, tuple[list[str], int]] = {}
        for terms in self.sets:
            for position, term in enumerate(terms):
                self._places.setdefault(term.lower(), (terms, position))
        longest_first = sorted(self._places, key=len, reverse=True)
        options = "|".join(r"\s+".join(map(re.escape, term.split())) for term in longest_first)
        # A match may not begin or end between two letters.
        edge = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"
        self._pattern = re.compile(f"{edge}(?:{options}){edge}", re.IGNORECASE)

    def finds(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def swap(self, text: str, turn: int) -> str:
        """Move each term along its set. Successive turns go through all the other terms."""

        def replacement(match: re.Match[str]) -> str:
            place = self._places.get(" ".join(match[0].split()).lower())
            if place is None:  # Unicode has letters that match but do not lower-case alike
                return match[0]
            terms, position = place
            other = terms[(position + 1 + turn % (len(terms) - 1)) % len(terms)]
            return _in_case_of(match[0], terms[position], other)

        return self._pattern.sub(replacement, text)


def _checked(terms: Sequence[str]) -> list[str]:
    tidy = [] if isinstance(terms, str) else [" ".join(str(term).split()) for term in terms]
    distinct = list({term.lower(): term for term in tidy if term}.values())
    if len(distinct) < 2:
        raise UnshortcutError(
            f"The --swap entry {terms!r} does not list two different terms. Each entry is a set "
            "of interchangeable terms, such as ['he', 'she']."
        )
    return distinct


def _in_case_of(found: str, listed: str, other: str) -> str:
    """`other`, cased as the text cased `listed`. A name or acronym keeps its own spelling."""
    if found.isupper():
        return other if listed.isupper() or len(found) == 1 else other.upper()
    if found.islower():
        return other if listed.islower() else other.lower()
    if found.istitle() and len(found.split()) > 1 and not listed.istitle():
        return " ".join(word[0].upper() + word[1:] for word in other.split())
    return other[0].upper() + other[1:] if found[0].isupper() else other
