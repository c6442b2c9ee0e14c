"""`mentions:FILE`: which of the listed terms a text holds."""

import re
from collections.abc import Iterable

import numpy as np

from unshortcut.attributes.rule import Rule, State
from unshortcut.data import Dataset, Schema
from unshortcut.data.dataset import object_array
from unshortcut.data.pair_files import read_terms

NO_TERM = "(none)"
# Chinese and Japanese put no spaces between words, so their characters never continue one.
_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff]"


def term_pattern(terms: Iterable[str]) -> re.Pattern[str]:
    """Matches any of the terms as whole words, in any case and spacing, the longest first."""
    longest_first = sorted(terms, key=len, reverse=True)
    options = "|".join(r"\s+".join(map(re.escape, term.split())) for term in longest_first)
    edge = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"  # a match may not begin or end between two letters
    return re.compile(f"{edge}(?:{options}){edge}", re.IGNORECASE)


def mentioned_terms(schema: Schema) -> list[str]:
    """The terms that the data's `mentions:` attributes list."""
    states = (schema.rules.get(name, {}) for name in schema.roles.attribute)
    return [term for state in states for term in state.get("terms", ())]


class Mentions(Rule):
    """A text with several of the terms takes the one that the file lists first."""

    usage = "mentions:FILE"

    def fit(self, dataset: Dataset) -> tuple[State, np.ndarray]:
        terms = read_terms(self.argument, encoding=self.resources.encoding)
        state = {"terms": [term for term in terms if term != "(nothing)"]}  # --swap's deletion
        return state, self.values(dataset, state)

    def values(self, dataset: Dataset, state: State) -> np.ndarray:
        if dataset.inputs.kind != "text":
            raise self.error("looks for terms in texts, and these inputs are not texts.")
        names = [*state["terms"], NO_TERM]
        pattern, last = term_pattern(state["terms"]), len(names) - 1
        places = {term.casefold(): place for place, term in enumerate(state["terms"])}

        def first_listed(text: str) -> str:
            found = (" ".join(match.split()).casefold() for match in pattern.findall(text))
            return str(names[min((places.get(term, last) for term in found), default=last)])

        return object_array(map(first_listed, dataset.inputs.values))
