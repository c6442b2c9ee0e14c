"""What the images show, in words: the places, objects and artefacts that go with each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.auditing.candidates import Candidate, Evidence, screen
from unshortcut.auditing.check import Check, Context, largest_classes
from unshortcut.auditing.checks.word_fits import WordFits, Words
from unshortcut.auditing.finding import Example, Finding, Lead, example
from unshortcut.auditing.judged import ClassScores
from unshortcut.auditing.sampling import FOR_ITS_CLASS, stages
from unshortcut.core.dataset import Dataset
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.words import WordsModel, words_model
from unshortcut.hints.attributes.shows import SAMPLE_SIZE, sample_order
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.formatting import percent

_WHAT = "places, objects and artefacts in the images, in words"
_PLACE = "the place"
FIRST_IMAGES = 300
_MORE_IMAGES = 600
_THINGS_OF_A_KIND = 3
_EXAMPLES = 6
_TELLING = 0.9  # the accuracy of the place alone
_GUESSED = "A model chose the words, so check them against the pictures."


@dataclass(frozen=True)
class Described:
    """Some of a class's images, and the words that set them apart. Both may be empty."""

    words: list[str]
    examples: list[Example]

    def __str__(self) -> str:
        return _joined(self.words, "or")


@dataclass(frozen=True)
class ClassWords:
    label: Any
    usual: Described  # beside the other classes
    contradicting: Described  # the strongest feature
    missed: Described

    def sentence(self) -> str:
        parts = [
            (self.usual, "is usually seen with"),
            (self.contradicting, "contradicts the strongest feature with"),
            (self.missed, "is missed with"),
        ]
        said = "; it ".join(f"{verb} {side}" for side, verb in parts if side.words)
        return f"{self.label[0].upper()}{self.label[1:]} {said}." if said else ""


@dataclass(frozen=True)
class Artefact:
    """One that goes with a class, whether or not the model was shown to lean on it."""

    what: str
    evidence: str
    examples: list[Example]


@dataclass(frozen=True)
class ImageWords(Finding):
    n_images: int
    n_words: int
    classes: list[ClassWords]
    artefacts: list[Artefact]
    place_accuracy: float | None  # of answering by the place alone, if classes have their own

    title, template = "What the images show", "words.html"

    def lines(self) -> list[str]:
        seen = [f"Some images show {each.what}. {each.evidence}" for each in self.artefacts]
        lines = [*filter(None, (each.sentence() for each in self.classes)), *seen]
        return [*lines, *filter(None, [self.place_warning()]), _GUESSED] if lines else []

    def place_warning(self) -> str:
        if self.leads or (self.place_accuracy or 0) < _TELLING:
            return ""
        return (
            f"The place alone gives {percent(self.place_accuracy)} of the labels. Test the model "
            "on images from other places, which these data hardly have."
        )


@dataclass(frozen=True)
class Suspect:
    """A candidate, with the words behind it and the images that show it most clearly."""

    candidate: Candidate
    clearest: np.ndarray


class WordCheck(Check[ImageWords]):
    key, tasks = "words", ("classification", "regression")

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, ImageInputs)

    def run(self, context: Context) -> ImageWords | None:
        if context.request.no_words:
            context.skip(_WHAT, "--no-words turned this off.")
            return None
        try:
            model = words_model(context.request.hardware)
            words = Words.read(model, context.request.words, _largest_names(context))
        except UnshortcutError as error:
            context.skip(_WHAT, str(error))
            return None
        fair = np.flatnonzero(context.reasons <= FOR_ITS_CLASS)
        order = fair[images_to_describe(context.rows.take(fair))]
        for stage in stages([FIRST_IMAGES, _MORE_IMAGES], min(len(order), SAMPLE_SIZE)):
            seen = Seen(context, model, words, order[: stage.size], stage.share)
            if not (undecided := seen.undecided()):
                break
        context.need_more_rows(undecided if stage.size < SAMPLE_SIZE else ())
        context.tested.append(f"{len(words.phrases):,} {_WHAT}")
        return seen.finding()


def _largest_names(context: Context) -> list[Any]:
    kept = largest_classes(np.bincount(context.y)) if context.classes else []
    return [context.classes[label] for label in kept]


def images_to_describe(rows: Dataset) -> np.ndarray:
    """In the order of `shows:`, which so finds most of them cached, but with validation rows."""
    return sample_order(replace(rows, split=None))


class Seen:
    """The words, tested on one sample of the rows."""

    def __init__(
        self, context: Context, model: WordsModel, words: Words, rows: np.ndarray, share: float
    ) -> None:
        self.context, self.words, self.rows = context, words, rows
        self.judged = ClassScores.of(context, rows)[0]
        images = model.embed_images(context.rows.inputs.take(rows))
        self.fits = WordFits(words, images, self.judged.y)
        self.labels = largest_classes(np.bincount(self.judged.y))
        suspects = [*self._places(), *self._things()] if len(rows) > len(self.labels) + 2 else []
        self._clearest = {each.candidate.what: each.clearest for each in suspects}
        candidates = [each.candidate for each in suspects]
        self.evidence = screen(context, candidates, rows, searched=len(words.phrases), share=share)

    def undecided(self) -> list[str]:
        """What more images could make a lead, that no other lead would hide."""
        taken = {self._slot(e) for e in self.evidence if e.is_lead and not e.undecided}
        return [
            e.candidate.what for e in self.evidence if e.undecided and self._slot(e) not in taken
        ]

    def _slot(self, evidence: Evidence) -> str:
        """Related words find the same images, so a level has one lead, beside the user's words."""
        candidate = evidence.candidate
        return candidate.what if candidate.what in self.context.request.words else candidate.level

    def finding(self) -> ImageWords:
        classes = [self._describe(label) for label in self.labels]
        tied = [each for each in self.evidence if each.is_associated]
        artefacts = [each for each in tied if each.candidate.level == "shortcut"][:1]
        leads = {self._slot(each): each for each in reversed(tied) if each.is_lead}
        for each in artefacts:
            if each.is_telling:
                leads.setdefault("shortcut", each)
        return ImageWords(
            len(self.rows),
            len(self.words.phrases),
            classes,
            [Artefact(e.candidate.what, e.sentences(), self._pictures(e)) for e in artefacts],
            next(
                (e.association.accuracy for e in tied if e.candidate.what.startswith(_PLACE)), None
            ),
            leads=[self._lead(each) for each in leads.values()],
        )

    def _places(self) -> list[Suspect]:
        """One candidate, which sets the classes' usual places against one another."""
        usual = [self.fits.usual_places(label) for label in self.labels]
        places = list(dict.fromkeys(words[0] for words in usual if words))
        if len(places) < 2:
            return []
        phrases, nearest = self.words.phrases[places], self.fits.nearest(places)
        remedy = Recipe.of(attribute=f"shows:{'|'.join(phrases)}")
        what = f"{_PLACE} ({_joined(phrases, 'or')})"
        each = max(1, _EXAMPLES // len(places))
        clearest = [self.fits.clearest([w], nearest == at)[:each] for at, w in enumerate(places)]
        candidate = Candidate("words", what, phrases[nearest], [remedy], caveat=_GUESSED)
        return [Suspect(candidate, np.concatenate(clearest))]

    def _things(self) -> list[Suspect]:
        """Artefacts that mark a class, objects that switch sides, and the user's own words."""
        strength = self.fits.gaps.max(axis=0) * self.fits.spread
        strays = self._contradicting() | ~self.judged.right
        switching = [self.fits.stray_words(label, strays, "object") for label in self.labels]
        objects = np.unique([word for words in switching for word in words]).astype(int)
        chosen = list(self.words.of_kind("asked"))
        for family in (self.words.of_kind("writing", "mark"), objects):
            chosen += list(family[np.argsort(-strength[family])[:_THINGS_OF_A_KIND]])
        held = ((word, self.fits.holders(word)) for word in chosen)
        return [self._thing(word, shown) for word, shown in held if shown is not None]

    def _thing(self, word: int, shown: np.ndarray) -> Suspect:
        phrase, kind = self.words.phrases[word], self.words.kinds[word]
        remedies = [Recipe.of(ignore="text")] * (kind == "writing")
        remedies.append(Recipe.of(attribute=f"shows:{phrase}"))
        candidate = Candidate("words", phrase, shown, remedies, caveat=_GUESSED)
        if kind in ("writing", "mark"):
            candidate = replace(candidate, level="shortcut")
        return Suspect(candidate, self.fits.clearest([word], shown))

    def _contradicting(self) -> np.ndarray:
        plain = self.context.plain
        if not (self.context.is_plain and self.context.classes):
            return np.zeros(len(self.rows), bool)
        return plain.strongest_margins[plain.index][self.rows] < 0

    def _describe(self, label: int) -> ClassWords:
        members = self.judged.y == label

        def described(words: list[int], among: np.ndarray) -> Described:
            rows = self.fits.clearest(words, members & among) if words else np.empty(0, int)
            return Described(list(self.words.phrases[words]), self._examples(rows))

        def strays(rows: np.ndarray) -> Described:
            places = self.fits.stray_words(label, rows, "place")  # guessed better than objects
            return described(places or self.fits.stray_words(label, rows, "object", "asked"), rows)

        return ClassWords(
            self.judged.labels[label],
            described(self.fits.usual_places(label), members),
            strays(self._contradicting()),
            strays(~self.judged.right),
        )

    def _lead(self, evidence: Evidence) -> Lead:
        return replace(evidence.lead(), pictures=self._pictures(evidence))

    def _pictures(self, evidence: Evidence) -> list[Example]:
        return self._examples(self._clearest[evidence.candidate.what])

    def _examples(self, among: np.ndarray) -> list[Example]:
        return [example(self.context.rows, row) for row in self.rows[among[:_EXAMPLES]]]


def _joined(phrases: Sequence[str] | np.ndarray, word: str) -> str:
    *first, last = phrases
    return f"{', '.join(first)} {word} {last}" if first else last
