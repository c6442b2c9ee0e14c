"""What a model does when a set of terms is deleted from texts, or inserted into them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unshortcut.auditing.check import Context
from unshortcut.auditing.checks.vocabulary import TermSet
from unshortcut.auditing.finding import NOT_IN_JSON, Rate
from unshortcut.auditing.judged import ClassScores
from unshortcut.auditing.plain import Predictions
from unshortcut.core.inputs import PAIR_SEPARATOR, TextInputs, excerpt
from unshortcut.utils.hashing import mix
from unshortcut.utils.messages import quoted

_EDITED = 75  # texts on each side: of the terms' class, and of the others
_RIVALS = 0.9  # the share of texts that hold exactly one of two rival sets
_SAME_TEXTS = 0.8  # the share of their holders that two sets have in common, if they are one cue


@dataclass(frozen=True)
class TermTest:
    """A rate is None where there is no text to measure it on."""

    terms: tuple[str, ...]
    label: int = field(metadata=NOT_IN_JSON)  # the class that they go with
    share: float  # of that class's texts
    share_elsewhere: float
    flips_when_deleted: Rate
    pulled_when_inserted: Rate | None  # other classes' right answers that go to this one
    false_positives: Rate | None  # other classes' texts that hold them, and are put in this one
    false_positives_without: Rate | None
    shown: str = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class TermTrial:
    """Texts are edited only when a result is asked for, and once."""

    context: Context
    judged: ClassScores  # all of the context's rows
    terms: TermSet

    @cached_property
    def holds(self) -> np.ndarray:
        return self.terms.held_by(self._texts)

    @cached_property
    def label(self) -> int:
        return int(np.argmax(np.bincount(self.judged.y, self.holds) / np.bincount(self.judged.y)))

    def repeats(self, other: "TermTrial") -> bool:
        """Whether nearly all the texts that hold these terms hold the other's too."""
        return bool(np.mean(other.holds[self.holds]) >= _SAME_TEXTS)

    def rivals(self, trials: "list[TermTrial]") -> "list[TermTrial]":
        """Those that stand in its place in another class, as one source's name does another's."""
        return [
            other
            for other in trials
            if other.label != self.label and np.mean(other.holds != self.holds) >= _RIVALS
        ]

    def move_when_deleted(self) -> np.ndarray:
        """Of every row's scores. Holders outside the sample take its mean."""
        (rows, after), move = self._deleted, np.zeros(self.context.scores.shape)
        sampled = after.scores - self.context.scores[rows]
        move[self.holds] = sampled.mean(axis=0)
        move[rows] = sampled
        return move

    @cached_property
    def test(self) -> TermTest:
        members, answers = self.judged.y == self.label, self._answers(self.context.predictions)
        rows, after = self._deleted
        found = self.terms.pattern.search(self._texts[rows[0]])
        flips = self._rate(self._answers(after) != answers[rows], rows)
        assert found and flips
        others = (np.flatnonzero(~members & side) for side in (self.holds, ~self.holds))
        with_them, without = (self._rate(answers[some] == self.label, some) for some in others)
        return TermTest(
            tuple(map(quoted, self.terms.terms)),
            self.label,
            self.judged.share(self.holds, members),
            self.judged.share(self.holds, ~members),
            flips,
            self._pulled(self._some(~members & ~self.holds & (answers != self.label))),
            with_them,
            without,
            excerpt(found.string, found.start()),
        )

    @property
    def _texts(self) -> np.ndarray:
        return self.context.rows.inputs.values

    @cached_property
    def _deleted(self) -> tuple[np.ndarray, Predictions]:
        members = self.judged.y == self.label
        rows = np.r_[self._some(self.holds & members), self._some(self.holds & ~members)]
        return rows, self._predict([self.terms.pattern.sub("", t) for t in self._texts[rows]], rows)

    def _pulled(self, rows: np.ndarray) -> Rate | None:
        """Insert the terms as the holders have them: the same term, as far along the text."""
        if not len(rows):
            return None
        holders = self._texts[np.resize(self._deleted[0], len(rows))]
        edited = list(map(self._inserted, self._texts[rows], holders))
        return self._rate(self._answers(self._predict(edited, rows)) == self.label, rows)

    def _inserted(self, text: str, holder: str) -> str:
        found = self.terms.pattern.search(holder)
        assert found
        before, after = holder[: found.start()], holder[found.end() :]
        mark = PAIR_SEPARATOR.strip()  # of two texts, the terms go into the holder's one
        parts = text.split(mark)
        side = min(before.count(mark), len(parts) - 1)
        start, rest = len(before.rpartition(mark)[2]), len(after.partition(mark)[0])
        words = parts[side].split()
        words.insert(round(start / max(start + rest, 1) * len(words)), found[0])
        parts[side] = " ".join(words)
        return PAIR_SEPARATOR.join(part.strip() for part in parts)

    def _some(self, mask: np.ndarray) -> np.ndarray:
        rows, context = np.flatnonzero(mask), self.context
        keys = mix(context.rows.inputs.hashes[rows], context.request.seed)
        return rows[np.argsort(keys, kind="stable")[:_EDITED]]

    def _predict(self, texts: list[str], rows: np.ndarray) -> Predictions:
        return self.context.predict(TextInputs.of(texts), self.context.origins[rows])

    def _answers(self, predictions: Predictions) -> np.ndarray:
        """As indices of the judged classes; -1 for a class that none of the rows has."""
        context = self.context
        if not context.classes:
            return self.judged.as_scores(predictions.scores).argmax(axis=1)
        index = np.full(len(context.classes), -1)
        index[context.y] = self.judged.y
        return index[predictions.answers]

    def _rate(self, hits: np.ndarray, rows: np.ndarray) -> Rate | None:
        return Rate.of(hits, self.context.units[rows]) if len(rows) else None
