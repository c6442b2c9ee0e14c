"""`shows:A|B`: which phrase fits an image, as a model guesses it.

What is fitted is an encoder and a linear head, so later rows need no phrases to be read again.
"""

import os
import tomllib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.special import softmax

from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.folds import in_turns
from unshortcut.core.inputs import object_array
from unshortcut.encoders.base import EncoderState
from unshortcut.encoders.images import DEFAULT_IMAGE_ENCODER, ImageEncoder, image_encoder
from unshortcut.encoders.words import WordsModel, unit_length, words_model
from unshortcut.heads.base import LinearHead
from unshortcut.heads.linear import ridge_path
from unshortcut.hints.attributes.rule import Rule, State
from unshortcut.utils.errors import warn
from unshortcut.utils.hashing import mix

_CLEAR = 0.92  # the mixture's mean confidence
_PROBE_ALPHA = 1e-3  # for features whose variances sum to 1
_PROBE_FOLDS = 3
_LEAST_CORRELATION = 0.3
_SYNONYMS = 5  # a phrase's nearest captions, which may mean the same
_RIDGE = 0.1
_SCENE, _PRESENCE = "a photo of {}", "a photo with {}"
SAMPLE_SIZE = 1100


class Shows(Rule):
    usage = "shows:PHRASE|PHRASE"
    is_costly = True

    def fit(self, dataset: Dataset) -> tuple[State, np.ndarray]:
        self.require_images(dataset)
        phrases = self._phrases()
        values = phrases if len(phrases) > 1 else ["yes", "no"]
        n_described = self.resources.n_described
        sample = dataset.take(sample_order(dataset)[: n_described or SAMPLE_SIZE])
        if len(sample) <= len(values):
            raise self.error("needs more images than phrases to sort them.", "Add images.")
        model = words_model(self.resources.hardware)
        captions = (scene_directions if len(phrases) > 1 else presence_directions)(model, phrases)
        images = model.embed_images(sample.inputs)
        encoder, head = model.images, split_images(images, captions)
        if softmax(head.scores(images), axis=1).max(axis=1).mean() < _CLEAR:
            warn(
                f"--attribute {self.name!r} does not divide these images clearly, so many guesses "
                "may be wrong. Try concrete nouns for what fills the image, such as the audit's."
            )
        if len(dataset) > (n_described or 2 * SAMPLE_SIZE) and (main := self._main_encoder()):
            guesses = np.eye(len(values))[head.scores(images).argmax(axis=1)]
            features = unit_length(main.encode(sample.inputs))
            if _probe_sees(features, guesses, sample.schema.task.strata(sample.y)):
                encoder, head = main, _probe(features, guesses)
        state = {
            "values": values,
            "encoder": encoder.state().config,
            "weights": head.weights.tolist(),
            "bias": head.bias.tolist(),
            "caveat": f"The values of {self.name!r} are a model's guesses, so some images are in "
            "the wrong group, and the weakest group may be weaker than it seems.",
        }
        return state, self.values(dataset, state)

    def values(self, dataset: Dataset, state: State) -> np.ndarray:
        self.require_images(dataset)
        encoder = ImageEncoder.from_state(EncoderState(state["encoder"], {}))
        features = unit_length(encoder.on(self.resources.hardware).encode(dataset.inputs))
        head = LinearHead(np.array(state["weights"]), np.array(state["bias"]))
        return object_array(state["values"])[head.scores(features).argmax(axis=1)]

    def _phrases(self) -> list[str]:
        phrases = [" ".join(phrase.split()) for phrase in self.argument.split("|")]
        if not all(phrases) or len({phrase.lower() for phrase in phrases}) < len(phrases):
            raise self.error("has an empty or a repeated phrase.", f"Write it as {self.usage}.")
        return phrases

    def _main_encoder(self) -> ImageEncoder | None:
        """The pretrained network that is to encode every row anyway."""
        spec = self.resources.features
        if callable(spec.encoder) or spec.encoder == "resnet9":
            return None
        name = os.fspath(spec.encoder or DEFAULT_IMAGE_ENCODER)
        return image_encoder(name, spec.image_size, self.resources.hardware)


def _probe(features: np.ndarray, guesses: np.ndarray) -> LinearHead:
    alpha = _PROBE_ALPHA * max(features.var(axis=0).sum(), 1e-12)
    coefficients = ridge_path(features, guesses, np.ones(len(guesses)), [None], [alpha])[0, 0]
    return LinearHead(coefficients[:, :-1].T, coefficients[:, -1])


def _probe_sees(features: np.ndarray, guesses: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a linear probe predicts `guesses` within classes, and not just through the label."""
    held_out = np.empty(guesses.shape)
    folds = np.arange(len(guesses)) * _PROBE_FOLDS // len(guesses)
    for fold in range(_PROBE_FOLDS):
        held = folds == fold
        held_out[held] = _probe(features[~held], guesses[~held]).scores(features[held])
    a, b = (
        each - pd.DataFrame(each).groupby(classes).transform("mean").to_numpy()
        for each in (held_out, guesses)
    )
    return bool(np.sum(a * b) > _LEAST_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))


@dataclass(frozen=True)
class Vocabulary:
    places: list[str]
    objects: list[str]
    writing: list[str]  # the artefacts that are text
    marks: list[str]  # the other artefacts
    pictures: list[str]  # kinds of picture that have no setting, such as an X-ray

    @property
    def things(self) -> list[str]:
        return [*self.objects, *self.writing, *self.marks]

    @property
    def captions(self) -> list[str]:
        return [
            *map(_SCENE.format, self.places),
            *map(_PRESENCE.format, self.things),
            *self.pictures,
        ]


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary(**tomllib.loads((files(__package__) / "vocabulary.toml").read_text("utf-8")))


def scene_directions(model: WordsModel, phrases: Sequence[str]) -> np.ndarray:
    """For phrases that are set against one another."""
    return model.embed_phrases([*map(_SCENE.format, phrases)]).astype(float)


def presence_directions(model: WordsModel, phrases: Sequence[str]) -> np.ndarray:
    """For phrases that stand alone: what each caption says that the vocabulary's others do not.

    Most of a caption's fit comes from the kind of picture, whatever is in it.
    """
    known = vocabulary()
    captions = [*map(_PRESENCE.format, (*phrases, *known.things))]
    own, things = np.split(model.embed_phrases(captions).astype(float), [len(phrases)])
    others = np.r_[things, scene_directions(model, known.places)]
    products = others @ others.T + _RIDGE * np.eye(len(others))

    def remainder(caption: np.ndarray) -> np.ndarray:
        nearness = others @ caption
        far = np.argsort(-nearness)[_SYNONYMS:]
        return caption - np.linalg.solve(products[np.ix_(far, far)], nearness[far]) @ others[far]

    return unit_length(np.reshape([remainder(caption) for caption in own], own.shape))


def split_images(images: np.ndarray, captions: np.ndarray) -> LinearHead:
    """A head whose highest score is an image's caption. For one caption it scores yes and no.

    Some captions fit every image better than others do, so the best fit alone would mislead. A
    mixture of Gaussians, one for each caption, finds where the images really divide.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    captions = captions if len(captions) > 1 else np.r_[captions, -captions]
    fits = images @ (captions - captions.mean(axis=0)).T
    axes = (captions[:-1] - captions[-1]).T.astype(float)
    axes /= (images @ axes).std(axis=0).clip(1e-9)
    points, best = images @ axes, np.argsort(-fits, axis=0)[: max(1, len(fits) // len(captions))]
    mixture = GaussianMixture(
        len(captions),
        covariance_type="tied",
        means_init=points[best].mean(axis=0),
        weights_init=np.full(len(captions), 1 / len(captions)),
        precisions_init=np.eye(len(captions) - 1) * len(captions) ** 2,
        init_params="random",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(points)
    slopes = mixture.precisions_ @ mixture.means_.T
    bias = np.log(mixture.weights_) - (mixture.means_.T * slopes).sum(axis=0) / 2
    return LinearHead(axes @ slopes, bias)


def sample_order(dataset: Dataset) -> np.ndarray:
    """The distinct training rows, taking the classes in turn, each in an order that content sets.

    Every prefix of it is a stratified sample.
    """
    rows = np.flatnonzero(dataset.labelled & dataset.within(TRAIN))
    rows = rows if len(rows) else np.arange(len(dataset))
    rows = rows[np.unique(mix(dataset.inputs.hashes[rows]), return_index=True)[1]]
    classes = dataset.y[rows] if dataset.schema.classes else np.zeros(len(rows))
    return in_turns(rows, classes)
