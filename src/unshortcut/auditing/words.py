"""What goes with each class in the images, in words: places, objects and artefacts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import NOTICEABLE, TELLING, Cue, classes_of, largest_classes
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Reliance
from unshortcut.auditing.request import Request
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.estimate import critical_value
from unshortcut.core.recipe import Recipe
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
        """The phrase that best sets these images apart without just describing them, if any does."""
        contrast = np.where(
            members, weights / weights[members].sum(), -weights / weights[~members].sum()
        )
        gap, left, oftener = (contrast @ each for each in (self.fits, self.nameless, self.seen))
        error = self.fits.std(axis=0) * np.linalg.norm(contrast)
        is_clear = gap > critical_value(len(members) - 2, comparisons) * error
        merits = gap * oftener * (is_clear & (oftener >= NOTICEABLE) & (left >= _LEAST_LEFT * gap))
        return (merits.max(), self.phrases[merits.argmax()]) if merits.any() else None


def word_reliance(audited: Audited, request: Request) -> list[Reliance]:
    """A row for the classes' places, and one each for an object, an artefact and the user's words."""
    if request.no_words:
        raise UnshortcutError("--no-words turned this off.")
    model, known, rows = (
        words_model(request.hardware),
        vocabulary(),
        replace(audited.rows, split=None),
    )
    described = sample_order(rows)[:N_DESCRIBED]
    images, y = model.embed_images(rows.inputs.take(described)), classes_of(rows)[0][described]
    classes = [y == label for label in largest_classes(y) if 0 < (y == label).sum() < len(y)]
    weights = audited.metric.weights[described]
    nameless = _without_names(model, images, rows)
    objects = [] if nameless is images else [known.objects]  # or one may be the class itself
    comparisons = len(classes) * (len(known.places) + len(known.things))

    places = scene_directions(model, known.places)
    fits = images @ places.T
    # Some caption always fits best. A place counts only if it beats "an X-ray" and its like.
    is_scene = fits.max(axis=1) > (images @ model.embed_phrases(known.pictures).T).max(axis=1)
    is_scene &= is_scene.mean() > 0.5
    seen = (np.argsort(np.argsort(-fits)) < _LIKELIEST_PLACES) & is_scene[:, None]
    places -= places.mean(axis=0)  # some images fit any place
    of_places = _Fits(known.places, images @ places.T, nameless @ places.T, seen)
    usual = (of_places.usual(members, weights, comparisons) for members in classes)
    rules = ["|".join(dict.fromkeys(found[1] for found in usual if found))]

    asked = [[word.replace("|", " or ")] for word in request.words]
    for things in (*asked, *objects, known.marks, known.writing):
        directions = presence_directions(model, things)
        bar = np.where(
            (is_scene & (things is known.writing)) | (things in asked), _FAINTLY_SEEN, _SEEN
        )[:, None]
        fits = images @ directions.T
        of_things = _Fits(
            things, fits, nameless @ directions.T, fits * images.shape[1] ** 0.5 > bar
        )
        best = filter(None, (of_things.usual(members, weights, comparisons) for members in classes))
        rules.append(max(best, default=(0, ""))[1])

    resources = replace(resources_of(request.recipe), n_described=N_DESCRIBED)
    found = (
        _reliance(audited, rule, rule_values(f"shows:{rule}", rows, resources))
        for rule in dict.fromkeys(rules)
        if rule
    )
    return [row for row in found if row]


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
    remedies = [Recipe.of(attribute=f"shows:{rule}")]
    remedies += [Recipe.of(ignore=["text"])] * is_writing + [
        Recipe.of(ignore=["background"])
    ] * is_place
    evidence, is_plain = Evidence(audited, cue), is_writing and cue.separation.max() >= TELLING
    lead = evidence.lead(
        *(
            "shortcut" if is_plain else "suspect",
            "words",
            what,
            "The place" if is_place else rule.capitalize(),
        ),
        remedies=remedies,
        caveat="" if is_plain else _GUESSED,
        looks_real=rule in vocabulary().objects,
    )
    return Reliance(what, audited.metric.alone({rule: values}), evidence.without, lead=lead)
