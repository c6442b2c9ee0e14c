"""What goes with each class in the images, in words: places, objects and artefacts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import NOTICEABLE, TELLING, Cue
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Reliance
from unshortcut.auditing.request import Request
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.estimate import critical_value
from unshortcut.core.groups import classes_of, largest_classes
from unshortcut.core.recipe import Recipe
from unshortcut.core.skill import Metric
from unshortcut.data.ids import words_of
from unshortcut.encoders.words import WordsModel, words_model
from unshortcut.fitting.rows import resources_of
from unshortcut.hints.attributes.registry import rule_values
from unshortcut.hints.attributes.shows import (
    presence_directions,
    sample_order,
    scene_directions,
    vocabulary,
)
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.messages import say

WORDS = "places, objects and artefacts in the images, in words"
N_DESCRIBED = 160  # images. The others get their words from the main features
_LIKELIEST_PLACES = 15  # a tenth of them
# In d dimensions, unrelated directions have a cosine of about 1 / sqrt(d). A thing is seen at this
# many times that. At the lower bar, a leaf's spots would pass for pen marks.
_SEEN, _FAINTLY_SEEN = 3, 2  # the second is for writing in a scene, and for the user's words
_LEAST_LEFT = 0.25  # of a gap; a name takes much of its real setting along, as diving does water
_GUESSED = (
    "A model chose the words, so check them against the pictures. Should that decide the answer?"
)


@dataclass(frozen=True)
class _Fits:
    """How well some phrases fit the described images."""

    phrases: Sequence[str]
    fits: np.ndarray  # (images, phrases)
    nameless: np.ndarray  # the same without the classes' names. Any horse fits "a barn" a little
    seen: np.ndarray

    def usual(
        self, members: np.ndarray, weights: np.ndarray, comparisons: int
    ) -> tuple[float, str] | None:
        """The phrase that best sets these images apart without just describing them, if any."""
        contrast = np.where(
            members, weights / weights[members].sum(), -weights / weights[~members].sum()
        )
        gap, left, oftener = (contrast @ each for each in (self.fits, self.nameless, self.seen))
        error = self.fits.std(axis=0) * np.linalg.norm(contrast)
        is_clear = gap > critical_value(len(members) - 2, comparisons) * error
        merits = gap * oftener * (is_clear & (oftener >= NOTICEABLE) & (left >= _LEAST_LEFT * gap))
        return (merits.max(), self.phrases[merits.argmax()]) if merits.any() else None


def word_reliance(audited: Audited, request: Request) -> list[Reliance]:
    """A row for the classes' places, and for the likeliest thing of each kind."""
    if request.no_words:
        raise UnshortcutError("--no-words turned this off.")
    say("Putting what the images show into words. --no-words skips this.")
    rows = replace(audited.rows, split=None)
    rules = _rules(words_model(request.hardware), rows, request.words)
    resources = replace(resources_of(request.recipe), n_described=N_DESCRIBED)
    values = {rule: rule_values(f"shows:{rule}", rows, resources) for rule in filter(None, rules)}
    return [row for rule in values if (row := _reliance(audited, rule, values[rule]))]


def _rules(model: WordsModel, rows: Dataset, own_words: Sequence[str]) -> Iterator[str]:
    """What follows `shows:`; or nothing, where no phrase of a kind sets a class apart."""
    known, described = vocabulary(), sample_order(rows)[:N_DESCRIBED]
    images, y = model.embed_images(rows.inputs.take(described)), classes_of(rows)[0][described]
    weights, nameless = Metric(rows).weights[described], _without_names(model, images, rows)
    classes = [y == label for label in largest_classes(y) if 0 < (y == label).sum() < len(y)]
    comparisons = len(classes) * (len(known.places) + len(known.things))

    def usual(phrases: Sequence[str], directions: np.ndarray, seen: np.ndarray) -> list[Any]:
        fits = _Fits(phrases, images @ directions.T, nameless @ directions.T, seen)
        return [*filter(None, (fits.usual(members, weights, comparisons) for members in classes))]

    places = scene_directions(model, known.places)
    fits = images @ places.T
    # Some caption always fits best. A place counts only if it beats "an X-ray" and its like.
    is_scene = fits.max(axis=1) > (images @ model.embed_phrases(known.pictures).T).max(axis=1)
    is_scene &= is_scene.mean() > 0.5
    seen = (np.argsort(np.argsort(-fits)) < _LIKELIEST_PLACES) & is_scene[:, None]
    places -= places.mean(axis=0)  # some images fit any place
    yield "|".join(dict.fromkeys(phrase for _, phrase in usual(known.places, places, seen)))

    kinds: list[tuple[list[str], Any]] = [
        ([w.replace("|", " or ")], _FAINTLY_SEEN) for w in own_words
    ]
    if nameless is not images:  # or an object may be the class itself
        names = {words_of(str(name)) for name in rows.schema.classes}
        kinds.append(([each for each in known.objects if _bare(each) not in names], _SEEN))
    kinds += [
        (known.marks, _SEEN),
        (known.writing, np.where(is_scene, _FAINTLY_SEEN, _SEEN)[:, None]),
    ]
    for things, bar in kinds:
        directions = presence_directions(model, things)
        seen = images @ directions.T > bar / images.shape[1] ** 0.5
        yield max(usual(things, directions, seen), default=(0, ""))[1]


def _bare(phrase: str) -> str:
    return words_of(phrase).removeprefix("a ").removeprefix("an ")


def _without_names(model: WordsModel, images: np.ndarray, rows: Dataset) -> np.ndarray:
    classes = rows.schema.classes
    names = [
        str(classes[at]).replace("_", " ") for at in (largest_classes(rows.y) if classes else ())
    ]
    if not any(char.isalpha() for name in names for char in name):
        return images
    named = scene_directions(model, names)
    axes = np.linalg.qr((named[1:] - named[0]).T)[0]
    return np.asarray(images - images @ axes @ axes.T)


def _reliance(audited: Audited, rule: str, values: np.ndarray) -> Reliance | None:
    is_place, is_writing = "|" in rule, rule in vocabulary().writing
    cue = Cue.of(values if is_place else values == "yes", audited.rows)
    if cue.separation.mean() < NOTICEABLE or not cue.goes_with_label(unit_of_rows(audited.rows)):
        return None
    what = f"the place ({rule.replace('|', ' or ')})" if is_place else rule
    subject = "The place" if is_place else rule.capitalize()
    evidence, is_plain = Evidence(audited, cue), is_writing and cue.separation.max() >= TELLING
    edits = ["background"] if is_place else ["text"] * is_writing
    lead = replace(
        evidence.lead("words", what, subject, is_plain=is_plain),
        remedies=[Recipe.of(attribute=f"shows:{rule}"), *(Recipe.of(ignore=[e]) for e in edits)],
        caveat="" if is_plain else _GUESSED,
        looks_real=rule in vocabulary().objects,
    )
    return Reliance(what, audited.metric.alone({rule: values}), evidence.without, lead=lead)
