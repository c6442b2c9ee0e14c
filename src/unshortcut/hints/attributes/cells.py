"""Attributes computed from a row's own cells or text, such as `bins:age` or a function."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from unshortcut.core.dataset import Dataset, Schema
from unshortcut.core.inputs import PAIR_SEPARATOR, TextInputs, object_array
from unshortcut.data.cells import Column, is_null
from unshortcut.data.labels import attribute_values
from unshortcut.data.pair_files import read_terms
from unshortcut.data.table import name_key
from unshortcut.hints.attributes.rule import Measurement, Rule, State
from unshortcut.utils.errors import suggestion

NO_TERM = "(none)"
# Chinese and Japanese put no spaces between words, so their characters never continue one.
_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff]"


class ColumnRule(Measurement):
    def column(self, dataset: Dataset) -> Column:
        columns = dict(dataset.other_columns.items()) | dict(dataset.inputs.columns.items())
        if isinstance(dataset.inputs, TextInputs):
            names = dataset.schema.input_columns or ("text",)
            parts = [text.split(PAIR_SEPARATOR, len(names) - 1) for text in dataset.inputs.values]
            columns |= {name: [row[at] for row in parts] for at, name in enumerate(names)}
        alike = [name for name in columns if name_key(name) == name_key(self.argument)]
        name = alike[0] if len(alike) == 1 else self.argument
        if name not in columns:
            fix = suggestion(name, columns) if columns else "Give a table that has it."
            raise self.missing(f"needs a column {name!r}, which the data lacks.", fix)
        if name in dataset.schema.roles.label:
            raise self.error("is made from the label.", "Name another column.")
        return Column.of(columns[name])


class Missing(ColumnRule):
    usage = "missing:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        empty = pd.isna(self.column(dataset).categories())
        return object_array(["filled", "empty"])[empty.astype(int)]


class Bins(ColumnRule):
    usage = "bins:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        numbers, unreadable = self.column(dataset).numbers
        if unreadable.sum() > np.isfinite(numbers).sum():
            raise self.error("needs a column of numbers.", f"Pass --attribute {self.argument}.")
        return numbers

    @property
    def no_number(self) -> str:
        return "empty"


class Length(ColumnRule):
    usage = "length:COL"

    def measure(self, dataset: Dataset) -> np.ndarray:
        return np.array([len(text) for text in self.column(dataset).texts()], float)

    @property
    def unit(self) -> str:
        return " characters"

    @property
    def is_ratio(self) -> bool:
        return True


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
        if not isinstance(dataset.inputs, TextInputs):
            raise self.error("looks for terms in texts, and these inputs are not texts.")
        names = [*state["terms"], NO_TERM]
        pattern, last = term_pattern(state["terms"]), len(names) - 1
        places = {term.casefold(): place for place, term in enumerate(state["terms"])}

        def first_listed(text: str) -> str:
            found = (" ".join(match.split()).casefold() for match in pattern.findall(text))
            return str(names[min((places.get(term, last) for term in found), default=last)])

        return object_array(map(first_listed, dataset.inputs.values))


class Function(Measurement):
    """Floats are binned. Any other answer, a whole number too, is a value of its own."""

    usage = "a function, in Python"
    is_costly = True

    def measure(self, dataset: Dataset) -> np.ndarray:
        function = getattr(self.name, "function", None)
        if function is None:
            fix = "In Python, pass the function itself as the attribute."
            raise self.missing("is a Python function, which a model file cannot hold.", fix)
        answers = [function(dataset.inputs.item(row)) for row in range(len(dataset))]
        if any(np.ndim(answer) for answer in answers):
            raise self.error("must return one value for an input.", "Return a text or a number.")
        known = [answer for answer in answers if not is_null(answer)]
        if known and all(isinstance(answer, float | np.floating) for answer in known):
            return np.array([np.nan if is_null(answer) else answer for answer in answers], float)
        return attribute_values(Column.of(answers))
