"""What a model might lean on in texts: terms, fixed phrases, and groups of related terms."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.sparse import lil_matrix
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import CountVectorizer

from unshortcut.core.inputs import PAIR_SEPARATOR, Inputs, TextInputs
from unshortcut.encoders.base import Encoder
from unshortcut.hints.attributes.cells import term_pattern
from unshortcut.utils.errors import listing
from unshortcut.utils.messages import quoted

_CLEAR = 4.0  # standard errors between a term's share of a class and of the others
_TOKEN = r"\w+|[^\w\s]"
_MARKUP = re.compile(r"[<>\[\]{}|\\^~©®™@#_=*]|://|&\w+;")
_SET_OFF = re.compile(r"[:()–—-]")  # as a dateline or a signature is from its text
_NEARLY_ALL = 0.9
_MOSTLY = 2 / 3
_TYPICAL = 0.85  # the share of common words that a description of a class must outrank
# Limits on the work.
_MOST_TOKENS, _MOST_GROUPED, _LARGEST_GROUP, _LONGEST_PHRASE = 20_000, 1500, 60, 40
_TEXTS_READ, _TOKENS_READ = 200, 12
_RELATED = 0.2  # the mean cosine between two groups' terms, at which the groups are joined
# A text, its tokens with their spans, and which of them is the one in question.
Occurrence = tuple[str, list[tuple[str, int, int]], int]


class Side(NamedTuple):
    """One of the two texts of a row."""

    position: int
    column: str


@dataclass(frozen=True)
class TermSet:
    """A term, or several that count as one: a text holds the set if it holds any of them."""

    terms: tuple[str, ...]  # the commonest first
    is_artefact: bool = False  # markup, a dateline or a signature
    side: Side | None = None  # if they count only there

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        anywhere = term_pattern(self.terms)
        if self.side is None:
            return anywhere
        ahead = f"(?{'=!'[self.side.position]}(?s:.*){PAIR_SEPARATOR.strip()})"
        return re.compile(anywhere.pattern + ahead, anywhere.flags)

    @property
    def shown(self) -> str:
        return listing((f"“{quoted(term)}”" for term in self.terms), 6)

    @property
    def what(self) -> str:
        return self.shown + (f" in {self.side.column}" if self.side else "")

    def held_by(self, texts: Sequence[str] | np.ndarray) -> np.ndarray:
        return np.array([self.pattern.search(text) is not None for text in texts], bool)

    def deleted(self, texts: Inputs) -> Inputs:
        return TextInputs.of(self.pattern.sub("", text) for text in texts.values)


class Vocabulary:
    """The words and marks of some texts. Raises a ValueError if none is in three of them."""

    def __init__(self, texts: np.ndarray) -> None:
        counter = CountVectorizer(
            binary=True, token_pattern=_TOKEN, min_df=min(3, len(texts)), max_features=_MOST_TOKENS
        )
        self.texts, self.present = texts, counter.fit_transform(texts).tocsc()
        self.tokens, self.counts = counter.get_feature_names_out(), self.present.sum(axis=0).A1

    def holders(self, tokens: Sequence[int] | np.ndarray) -> np.ndarray:
        """A mask of the texts with any of these tokens."""
        return self.present[:, tokens].sum(axis=1).A1 > 0

    def z_scores(
        self, members: np.ndarray, present: Any = None, *, by_length: bool = True
    ) -> np.ndarray:
        """Of each token, or each column of `present`, being commoner in a class (`members`).

        A long text has every word oftener, so texts are compared with those of a like length.
        """
        present, lengths = (
            self.present if present is None else present,
            self.present.sum(axis=1).A1 + 1,
        )
        strata = np.log2(lengths / np.median(lengths)).round() * by_length
        excess = members - pd.Series(members).groupby(strata).transform("mean").to_numpy()
        shares = present.sum(axis=0).A1 / len(members)
        return np.asarray(
            excess @ present / np.sqrt(excess @ excess * shares * (1 - shares)).clip(1e-9)
        )

    def telling_phrases(self, members: np.ndarray, *, by_length: bool = True) -> list[TermSet]:
        z = self.z_scores(members, by_length=by_length)
        tokens = np.argsort(-z, kind="stable")[: min(np.sum(z > _CLEAR), _TOKENS_READ)]
        return list(dict.fromkeys(map(self.phrase, tokens)))

    def phrase(self, token: int) -> TermSet:
        """The token with whatever nearly always stands round it."""
        word, found = self.tokens[token], []
        for text in self.texts[self.holders([token])][:_TEXTS_READ]:
            tokens = [(match[0].lower(), *match.span()) for match in re.finditer(_TOKEN, text)]
            if (
                at := next((i for i, each in enumerate(tokens) if each[0] == word), None)
            ) is not None:
                found.append((text, tokens, at))
        if not found:  # lower case split it another way
            return TermSet((word,))
        left, right = (self._own_reach(found, step) for step in (-1, 1))
        spans = [
            (text, tokens[at - left][1], tokens[at + right][2])
            for text, tokens, at in found
            if left <= at < len(tokens) - right
        ]
        phrase = Counter(" ".join(text[a:b].split()) for text, a, b in spans).most_common(1)[0][0]
        n_words = len(re.findall(r"\w\w+", phrase))
        if _MARKUP.search(phrase) or n_words >= 3 or (n_words and _SET_OFF.search(phrase)):
            return TermSet((phrase,), is_artefact=True)
        return TermSet((phrase.lower() if len(re.findall(r"\w+", phrase)) > 1 else word,))

    def _own_reach(self, found: list[Occurrence], step: int) -> int:
        """As `_reach`, but a run of words that nearly every text has is no part of the phrase."""
        reach = _reach(found, step)
        text, tokens, at = max(
            found, key=lambda each: len(each[1]) - each[2] if step > 0 else each[2]
        )
        run = tokens[at + 1 : at + 1 + reach] if step > 0 else tokens[at - reach : at]
        if not any(token.isalpha() for token, _, _ in run):
            return reach
        everywhere = (
            TermSet((text[run[0][1] : run[-1][2]],)).held_by(self.texts).mean() >= _NEARLY_ALL
        )
        return 0 if everywhere else reach


class Meanings:
    """The commonest words as the encoder sees them, and the groups that they fall into."""

    def __init__(self, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self.vocabulary, self.encoder = vocabulary, encoder
        common = np.argsort(-vocabulary.counts, kind="stable").tolist()
        self.words = [at for at in common if vocabulary.tokens[at][0].isalpha()][:_MOST_GROUPED]
        self.vectors = encoder.encode(
            TextInputs.of(vocabulary.tokens[self.words] if self.words else [""])
        )

    @cached_property
    def groups(self) -> list[list[int]]:
        """Nested sets of tokens, from pairs of near synonyms to whole subjects."""
        if len(self.words) < 3:
            return []
        distances = np.nan_to_num(pdist(self.vectors - self.vectors.mean(axis=0), "cosine"), nan=1)
        nodes = [[word] for word in self.words]
        for first, second, distance, _ in linkage(distances.clip(0), "average"):
            if distance > 1 - _RELATED:
                break
            nodes.append(nodes[int(first)] + nodes[int(second)])
        return [node for node in nodes if 1 < len(node) <= _LARGEST_GROUP]

    @cached_property
    def holders(self) -> Any:
        """Which texts hold a word of each group, as a sparse matrix (texts, groups)."""
        in_group = lil_matrix((len(self.groups), len(self.vocabulary.tokens)))
        for at, group in enumerate(self.groups):
            in_group[at, group] = 1
        return self.vocabulary.present @ in_group.T.tocsc() > 0

    def telling_groups(self, members: np.ndarray) -> Iterator[TermSet]:
        """Groups that tell a class apart better than any of their words does, the best first."""
        vocabulary, holders, taken = self.vocabulary, self.holders, set[int]()
        z = vocabulary.z_scores(members, holders)
        z_alone = vocabulary.z_scores(members)
        for at in np.argsort(-z, kind="stable"):
            group = sorted(self.groups[at], key=lambda word: -vocabulary.counts[word])
            if z[at] > max(_CLEAR, z_alone[group].max() + 1) and taken.isdisjoint(group):
                taken.update(group)
                yield TermSet(tuple(vocabulary.tokens[group]))

    def describes(self, terms: TermSet, members: np.ndarray) -> bool:
        """Whether the terms just say what the class is, as "awful" does of a bad review.

        Then the texts that hold them are mostly of the class, and their meaning is among the
        closest to what sets the class apart in all the other texts.
        """
        texts = self.vocabulary.texts
        holds, X = (
            replace(terms, side=None).held_by(texts),
            self.encoder.encode(TextInputs.of(texts)),
        )
        inside, outside = members & ~holds, ~members & ~holds
        if not all(map(np.any, (inside, outside, holds))) or members[holds].mean() < _MOSTLY:
            return False
        apart = X[inside].mean(axis=0) - X[outside].mean(axis=0)
        own = self.encoder.encode(TextInputs.of(terms.terms)).mean(axis=0)
        along = (X @ own)[~holds]
        error = along.std() * np.sqrt(1 / inside.sum() + 1 / outside.sum())
        return bool(own @ apart > max(2 * error, np.quantile(self.vectors @ apart, _TYPICAL)))


def _reach(found: list[Occurrence], step: int) -> int:
    """How many tokens in one direction are the same in nearly all the texts."""
    for distance in range(1, _LONGEST_PHRASE):
        places = ((tokens, at + step * distance) for _, tokens, at in found)
        seen = Counter(tokens[place][0] for tokens, place in places if 0 <= place < len(tokens))
        if max(seen.values(), default=0) < _NEARLY_ALL * len(found):
            break
    return distance - 1
