"""How well each word of the vocabulary fits a sample of the audited images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.stats import norm

from unshortcut.encoders.words import WordsModel
from unshortcut.hints.attributes.shows import (
    presence_directions,
    scene_directions,
    split_images,
    vocabulary,
)

_FALSE_ALARMS = 0.05  # in naming what sets some rows apart; leads have a test of their own
_FEWEST_ROWS = 5
_LEAST_GAP = 0.8  # standard deviations: a large effect, by convention
_LEAST_LEFT = 0.25  # of a gap; a name takes much of its real setting along, as diving does water
_LEAST_SHARE = 0.15
_LIKELIEST_PLACES = 5
_NAMED = 3
_SIGNAL_TO_NOISE = 2  # in d dimensions, unrelated directions have a cosine of about 1 / sqrt(d)

Kind = Literal["place", "object", "writing", "mark", "asked"]


@dataclass(frozen=True)
class Words:
    phrases: np.ndarray
    kinds: np.ndarray
    directions: np.ndarray
    class_axes: np.ndarray  # orthonormal columns, along which the names of the classes differ

    @classmethod
    def read(cls, model: WordsModel, asked: Sequence[str], classes: Sequence[object]) -> "Words":
        """The vocabulary, and the words that the user asked for."""
        known = vocabulary()
        listed = {"place": known.places, "object": known.objects}
        listed |= {"writing": known.writing, "mark": known.marks}
        kinds = {p: kind for kind in listed for p in listed[kind]}
        kinds |= {p: "asked" for p in (p.replace("|", " or ") for p in asked) if p not in kinds}
        places = [phrase for phrase in kinds if kinds[phrase] == "place"]
        things = list(kinds)[len(places) :]
        directions = np.r_[scene_directions(model, places), presence_directions(model, things)]
        names = [name.replace("_", " ") for name in classes if isinstance(name, str)]
        named = scene_directions(model, names) if names else directions[:1]
        axes = np.linalg.qr((named[1:] - named[0]).T)[0]
        return cls(np.array([*kinds], object), np.array([*kinds.values()]), directions, axes)

    def of_kind(self, *kinds: Kind) -> np.ndarray:
        return np.flatnonzero(np.isin(self.kinds, kinds))


@dataclass(frozen=True)
class WordFits:
    words: Words
    images: np.ndarray  # embeddings
    y: np.ndarray  # class indices without gaps

    @cached_property
    def spread(self) -> np.ndarray:
        """Of each word's fit. Of two words that tell rows apart, the one with more is likelier."""
        return self._fits.std(axis=0).clip(1e-9)

    @cached_property
    def z(self) -> np.ndarray:
        """(images, words), each word standardised."""
        return (self._fits - self._fits.mean(axis=0)) / self.spread

    @cached_property
    def _fits(self) -> np.ndarray:
        fits, places = self.images @ self.words.directions.T, self.words.of_kind("place")
        fits[:, places] -= fits[:, places].mean(axis=1, keepdims=True)  # some images fit any place
        return fits

    @cached_property
    def seen(self) -> np.ndarray:
        """(images, words): a place is among the image's likeliest, or a thing is clearly there."""
        fits, places = self._fits, self.words.of_kind("place")
        seen = fits > _SIGNAL_TO_NOISE / np.sqrt(self.images.shape[1])
        seen[:, places] = np.argsort(np.argsort(-fits[:, places])) < _LIKELIEST_PLACES
        return seen

    @cached_property
    def gaps(self) -> np.ndarray:
        """(classes, words): how much better the word fits the class than it fits the others."""
        means = np.array([self.z[self.y == label].mean(axis=0) for label in np.unique(self.y)])
        return means - (means.sum(axis=0) - means) / max(len(means) - 1, 1)

    @cached_property
    def nameless(self) -> "WordFits":
        """With the classes' names projected out. Any horse fits "a barn" a little, until then."""
        axes = self.words.class_axes
        return replace(self, images=self.images - self.images @ axes @ axes.T)

    @cached_property
    def marks(self) -> np.ndarray:
        """(classes, words): whether the word goes with the class, and does not just describe it."""
        whole, left = (fits.gaps * fits.spread for fits in (self, self.nameless))
        return (self.gaps >= _LEAST_GAP) & (left >= _LEAST_LEFT * whole)

    def usual_places(self, label: int) -> list[int]:
        places = self.words.of_kind("place")
        return self._apart(self.y == label, self.y != label, places[self.marks[label, places]])

    def stray_words(self, label: int, strays: np.ndarray, *kinds: Kind) -> list[int]:
        """Other classes' words that switch sides: this class's stray rows show them too."""
        words, members = self.words.of_kind(*kinds), self.y == label
        foreign = self.marks[:, words].any(axis=0) & ~self.marks[label, words]
        return self._apart(members & strays, members & ~strays, words[foreign])

    def nearest(self, words: Sequence[int]) -> np.ndarray:
        """Each image's value under `shows:` with these words: an index into them."""
        head = split_images(self.images, self.words.directions[list(words)])
        return head.scores(self.images).argmax(axis=1)

    def holders(self, word: int) -> np.ndarray | None:
        """A mask of the images that show a thing, or None if it is not clearly in any of them."""
        shown = self.nearest([word]) == 0
        return shown if 2 * self.nameless.seen[shown, word].sum() > shown.sum() else None

    def clearest(self, words: Sequence[int], among: np.ndarray) -> np.ndarray:
        """The masked images, those that the words fit best first."""
        rows = np.flatnonzero(among)
        return rows[np.argsort(-self.z[rows][:, list(words)].sum(axis=1), kind="stable")]

    def _apart(self, these: np.ndarray, those: np.ndarray, words: np.ndarray) -> list[int]:
        """The few words that fit the first images best beside the second, beyond chance."""
        sizes = np.array([these.sum(), those.sum()])
        if sizes.min() < _FEWEST_ROWS or not len(words):
            return []
        z = self.z[:, words]
        gap = z[these].mean(axis=0) - z[those].mean(axis=0)
        error = z[these | those].std(axis=0) * np.sqrt(np.sum(1 / sizes))
        bar = norm.isf(_FALSE_ALARMS / len(words) / len(self.gaps))
        # A word that fits no image can still fit some less badly, so it must also be seen.
        oftener = (self.seen[these].mean(axis=0) - self.seen[those].mean(axis=0))[words]
        clear = np.flatnonzero((gap > bar * error) & (oftener >= _LEAST_SHARE))
        row_scores = gap * self.spread[words] * oftener
        return words[clear[np.argsort(-row_scores[clear], kind="stable")[:_NAMED]]].tolist()
