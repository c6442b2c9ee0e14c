"""Sorting images by the phrase that fits them best."""

import warnings
from collections.abc import Sequence

import numpy as np

from unshortcut.heads import LinearHead

ANY_PHOTO = "a photo"


def prompts(phrases: Sequence[str]) -> list[str]:
    """The captions to choose between. A lone phrase is set against a caption without it."""
    if len(phrases) == 1:
        return [f"a photo with {phrases[0]}", ANY_PHOTO]
    return [f"a photo of {phrase}" for phrase in phrases]


def split_images(images: np.ndarray, captions: np.ndarray) -> LinearHead:
    """A head whose highest score is an image's caption, given the embeddings of both.

    Some captions fit every image better than others do, so the best fit alone would mislead. A
    mixture of Gaussians, one for each caption, finds where the images really divide.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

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
