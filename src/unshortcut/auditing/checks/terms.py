"""The terms that tell the classes of texts apart, and whether one of them carries the model."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from unshortcut._hashing import mix
from unshortcut._text import percent
from unshortcut.auditing.check import Check, Context, largest_classes
from unshortcut.auditing.finding import (
    IF_MEASURED,
    NOT_IN_JSON,
    Finding,
    Lead,
    Rate,
    as_json,
    excerpt,
)
from unshortcut.data import text_inputs

_TERMS = 8
_TELLING = 4.0  # standard errors
_MARKER_SHARE = 0.25
_EXCLUSIVE = 5  # times as common as in the other classes
_TESTED_TERMS = 2
_TESTED_TEXTS = 150
_CAVEAT = (
    "If it should not matter, write it and terms that could replace it on a line of terms.txt."
)


@dataclass(frozen=True)
class Term:
    term: str
    share: float  # of the class's texts
    share_elsewhere: float
    z_score: float = field(metadata=NOT_IN_JSON)  # of the difference between the shares
    holders: np.ndarray = field(metadata=NOT_IN_JSON)  # the class's rows that hold it
    flips_when_deleted: Rate | None = field(default=None, metadata=IF_MEASURED)
    shown: str = field(default="", metadata=NOT_IN_JSON)

    @property
    def is_marker(self) -> bool:
        return self.share >= max(_MARKER_SHARE, _EXCLUSIVE * self.share_elsewhere)


@dataclass(frozen=True)
class ClassTerms:
    label: Any
    terms: list[Term]  # the most telling first


@dataclass(frozen=True)
class Terms(Finding):
    classes: list[ClassTerms]

    title, template = "Telling terms", "terms.html"

    def json(self) -> Any:
        return as_json(self.classes)


class TermCheck(Check[Terms]):
    key, empty = "terms", ()

    def applies(self, context: Context) -> bool:
        return context.kind == "text"

    def run(self, context: Context) -> Terms | None:
        texts = context.rows.inputs.values
        counter = CountVectorizer(
            binary=True, token_pattern=r"\w+", min_df=min(3, len(texts)), max_features=20_000
        )
        try:
            present = counter.fit_transform(texts).tocsc()
        except ValueError:  # no term occurs often enough
            return None
        words = counter.get_feature_names_out()
        classes = [
            ClassTerms(context.classes[label], _telling_terms(words, present, context.y == label))
            for label in largest_classes(np.bincount(context.y))
        ]
        tested = []
        for each, at in _markers(classes):
            each.terms[at], flips = _deletion_test(context, each.terms[at])
            tested.append((flips, each.terms[at], each.label))
        tested.sort(key=lambda test: -test[0].rate)
        return Terms(classes, leads=[lead for test in tested if (lead := _lead(*test))])


def _telling_terms(words: np.ndarray, present: Any, members: np.ndarray) -> list[Term]:
    """`present` is a sparse matrix (texts, words), and `members` a mask of one class."""
    total, inside = present.sum(axis=0).A1, members.astype(float) @ present
    n_inside, n_outside = max(members.sum(), 1), max((~members).sum(), 1)
    share, elsewhere, overall = (
        inside / n_inside,
        (total - inside) / n_outside,
        total / len(members),
    )
    error = np.sqrt(overall * (1 - overall) * (1 / n_inside + 1 / n_outside))
    z = (share - elsewhere) / np.where(error > 0, error, 1)

    def holders(word: int) -> np.ndarray:
        return np.flatnonzero(members & (present[:, word].toarray().ravel() > 0))

    best = [word for word in np.argsort(-z, kind="stable")[:_TERMS] if z[word] > _TELLING]
    return [Term(words[i], share[i], elsewhere[i], z[i], holders(i)) for i in best]


def _markers(classes: list[ClassTerms]) -> list[tuple[ClassTerms, int]]:
    """Where the most telling markers are, one a class: terms common in it and rare elsewhere."""
    places = [
        (each, marks.index(True))
        for each in classes
        if any(marks := [term.is_marker for term in each.terms])
    ]
    return sorted(places, key=lambda place: -place[0].terms[place[1]].z_score)[:_TESTED_TERMS]


def _deletion_test(context: Context, term: Term) -> tuple[Term, Rate]:
    inputs = context.rows.inputs
    rows = term.holders[np.argsort(mix(inputs.hashes[term.holders]))[:_TESTED_TEXTS]]
    pattern = re.compile(rf"(?<!\w){re.escape(term.term)}(?!\w)", re.IGNORECASE)
    texts = inputs.values[rows]
    after = context.answers_on(text_inputs(pattern.sub("", text) for text in texts), rows)
    flips = Rate.of(after != context.answers[rows], context.units[rows])
    found = pattern.search(texts[0])
    shown = excerpt(texts[0], found.start() if found else 0)
    return replace(term, flips_when_deleted=flips, shown=shown), flips


def _lead(flips: Rate, term: Term, label: Any) -> Lead | None:
    if flips.low < 0.05 and term.share < 0.6:
        return None
    evidence = (
        f"It is in {percent(term.share)} of class {label} and {percent(term.share_elsewhere)} of "
        f"the rest. Deleting it changes {flips} of those answers."
    )
    what = f"the term “{term.term}”"
    return Lead("suspect", "term", what, evidence, ("--swap", "terms.txt"), _CAVEAT)
