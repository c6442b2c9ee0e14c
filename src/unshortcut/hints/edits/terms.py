"""Swapping whole words and phrases for interchangeable ones, deleting them, or inserting them."""

import re
from collections.abc import Sequence

import numpy as np

from unshortcut.hints.attributes.cells import term_pattern
from unshortcut.hints.edits.base import Edit, class_by_class, distinct_results
from unshortcut.hints.pairs import Materials, PairBatch
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.hashing import mix

NOTHING = "(nothing)"  # in a set of terms, it lets the others be deleted
_SEARCHED = 1000  # texts, for datelines and signatures


class TermSwap(Edit):
    """The pairs of `--swap`: each text that holds a listed term, beside one with another term."""

    name, noun = "swap", "the swapped terms"

    def __init__(self, sets: Sequence[Sequence[str]]) -> None:
        self.swapper = Swapper(sets)

    def make(self, materials: Materials) -> PairBatch:
        swapper, texts = self.swapper, materials.inputs.values
        order = class_by_class(materials.inputs, materials)
        if not any(map(swapper.finds, texts)):
            terms = listing(repr(term) for term in swapper.terms)
            raise UnshortcutError(
                f"No text holds any of the --swap terms ({terms}), so there are no pairs. "
                "Check their spelling: only whole words and phrases match."
            )
        first_turn = mix(materials.inputs.hashes, materials.seed + 1) >> np.uint64(32)

        removable = (terms for terms in swapper.sets if NOTHING in map(str.lower, terms))
        searched = (FixedText(terms, texts[order[:_SEARCHED]]) for terms in removable)
        if not (fixed_texts := [fixed for fixed in searched if fixed.found]):
            order = order[[swapper.finds(texts[row]) for row in order]]  # no other can change

        def apply(row: int, turn: int) -> str | None:
            turn += int(first_turn[row])
            edited = swapper.swap(texts[row], turn)
            for fixed in fixed_texts:
                if not fixed.pattern.search(texts[row]):
                    edited = fixed.added_to(edited, turn)
            return None if edited == texts[row] else edited

        return distinct_results(self, materials, order, apply)


class FixedText:
    """The datelines and signatures that some terms make, if most of their texts have one."""

    def __init__(self, terms: Sequence[str], texts: np.ndarray) -> None:
        self.pattern = term_pattern(term for term in terms if term.lower() != NOTHING)
        holders = [text for text in texts if self.pattern.search(text)]
        # Neither takes a word of the text along, since that may tell its label.
        term, dash = f"(?i:{self.pattern.pattern})", "[-–—:|]{1,3}"
        place = rf"[A-Z][A-Z .,/]{{0,30}}(?:[(\[]|(?=[(\[])|{dash} )"
        opening = re.compile(rf"(?:{place}|[(\[\"])?{term}[)\]\",.]?(?: ?{dash})?\s+")
        closing = re.compile(rf"(?:\s{{0,2}}{dash})?\s{{0,2}}[(\[]?{term}[)\].!]?$")
        self.found = [(start[0], "") for start in map(opening.match, holders) if start]
        ends = (closing.search(text.rstrip()) for text in holders)
        self.found += [("", end[0] if end[0][0].isspace() else f" {end[0]}") for end in ends if end]
        if 2 * len(self.found) <= len(holders):
            self.found = []

    def added_to(self, text: str, turn: int) -> str:
        before, after = self.found[turn % len(self.found)]
        return before + text + after


class Swapper:
    """Replaces every listed term by another of its set. A term in two sets follows the first."""

    def __init__(self, sets: Sequence[Sequence[str]]) -> None:
        self._places: dict[str, tuple[str, list[str]]] = {}  # its spelling, and its replacements
        self.sets = [tuple(_checked(terms)) for terms in sets]
        for listed in self.sets:
            terms = [term for term in listed if term.lower() != NOTHING]
            for position, term in enumerate(terms):
                others = terms[position + 1 :] + terms[:position]
                if len(terms) < len(listed):  # every second edit deletes
                    others = [each for other in others for each in ("", other)] or [""]
                self._places.setdefault(term.lower(), (term, others))
        self.terms = [term for term, _ in self._places.values()]
        self._pattern = term_pattern(self.terms)

    def finds(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def swap(self, text: str, turn: int) -> str:
        """Move each term along its set. Successive turns go through all the other terms."""

        def replacement(match: re.Match[str]) -> str:
            place = self._places.get(" ".join(match[0].split()).lower())
            if place is None:  # Unicode has letters that match but do not lower-case alike
                return match[0]
            listed, others = place
            other = others[turn % len(others)]
            return other and _in_case_of(match[0], listed, other)

        return self._pattern.sub(replacement, text)


def swap_file(sets: Sequence[Sequence[str]]) -> str:
    """The text of a `--swap` file with these sets."""

    def cell(term: str) -> str:
        return '"' + term.replace('"', '""') + '"' if re.search(r'[,;|"#]', term) else term

    heading = f"# The terms on a line must not change the answer. {NOTHING} lets them be deleted."
    return "\n".join([heading, *(", ".join(map(cell, terms)) for terms in sets), ""])


def _checked(terms: Sequence[str]) -> list[str]:
    tidy = [] if isinstance(terms, str) else [" ".join(str(term).split()) for term in terms]
    distinct = list({term.lower(): term for term in tidy if term}.values())
    if len(distinct) < 2:
        raise UnshortcutError(
            f"The --swap entry {terms!r} does not list two different terms. Each entry is a set "
            "of interchangeable terms, such as ['he', 'she'], or ['he', '(nothing)'] to delete one."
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
