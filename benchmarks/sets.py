"""The benchmark data sets as features, with their splits, attributes and pairs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unshortcut import datasets

TRAIN, VAL, TEST = 0, 1, 2
DIGIT_ROWS, DIGIT_TEST_ROWS = 7000, 3000


@dataclass(frozen=True)
class FeatureSet:
    X: np.ndarray
    y: np.ndarray
    attribute: np.ndarray
    split: np.ndarray
    pairs: tuple | None = None
    domain: np.ndarray | None = None  # training environments, where they are not the attribute
    weight: np.ndarray | None = None  # how many rows each stands for, where they are a sample

    def arrays(self):
        """What `unshortcut.fit` and `unshortcut.evaluate` read."""
        return {"X": self.X, "y": self.y, "attribute": self.attribute, "split": self.split}


def waterbirds(data, encoder="dinov2"):
    rows = np.load(data / "waterbirds" / f"{encoder}.npz")
    pairs = np.load(data / "waterbirds" / f"{encoder}_pairs.npz")
    return FeatureSet(
        rows["X"], rows["y"], rows["attribute"], rows["split"], (pairs["A"], pairs["B"])
    )


def mnist_sample(data, seed, n_rows=DIGIT_ROWS + DIGIT_TEST_ROWS):
    mnist = np.load(data / "digits" / "mnist.npz")
    rows = np.random.default_rng(seed).permutation(len(mnist["y_train"]))[:n_rows]
    return mnist["x_train"][rows], mnist["y_train"][rows]


def colored_mnist_images(data, seed, n_pairs=256):
    return datasets.make_colored_mnist(
        *mnist_sample(data, seed), n_test=DIGIT_TEST_ROWS, n_pairs=n_pairs, seed=seed
    )


def colored_mnist(data, seed, n_pairs=256):
    return _encoded(colored_mnist_images(data, seed, n_pairs))


def colored_digits(data, seed, n_pairs=256):
    images, digits = mnist_sample(data, seed)
    return _encoded(
        datasets.make_colored_digits(
            images, digits, n_test=DIGIT_TEST_ROWS, n_pairs=n_pairs, seed=seed
        )
    )


def review_rows(data, split):
    """One review of each opposite pair, cut to its first 60 words."""
    rows = pd.read_csv(data / "reviews" / f"{split}_paired.tsv", sep="\t")
    rows = rows.sample(frac=1, random_state=0).drop_duplicates("batch_id")
    return pd.DataFrame(
        {"text": rows["Text"].str.split().str[:60].str.join(" "), "y": rows["Sentiment"]}
    )


def encode_pixels(images):
    """ResNet-18 features at 64 px of uint8 images, through the product's cache."""
    from PIL import Image

    from unshortcut.core.recipe import Hardware
    from unshortcut.data.images import ImageInputs
    from unshortcut.encoders.images import weak_view

    return weak_view(Hardware()).encode(
        ImageInputs.of([Image.fromarray(image) for image in images])
    )


def _encoded(planted):
    split = np.repeat([TRAIN, TEST], [len(planted.y), len(planted.y_test)])
    return FeatureSet(
        encode_pixels(np.concatenate([planted.X, planted.X_test])),
        np.concatenate([planted.y, planted.y_test]),
        np.concatenate([planted.attribute, planted.attribute_test]),
        split,
        tuple(map(encode_pixels, planted.pairs)),
        planted.domain,
    )
