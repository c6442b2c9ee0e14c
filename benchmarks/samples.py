"""Samples of the GRIT paper's data sets, small enough to encode with a large network on a CPU.

Content decides the order of the rows, so every encoder gets the same sample. `scale` multiplies
its sizes, up to a limit, and a larger sample holds the smaller ones, whose features are cached.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.sets import TEST, TRAIN, VAL, FeatureSet, mnist_sample, waterbirds
from unshortcut.core.recipe import Hardware, Roles
from unshortcut.data.images import ImageInputs
from unshortcut.data.reading import read_dataset
from unshortcut.datasets import make_colored_mnist
from unshortcut.hints.edits.base import shuffled
from unshortcut.hints.edits.registry import edit_sources
from unshortcut.hints.pairs import Materials
from unshortcut.hints.plan import PairPlan

SIGLIP = "google/siglip-base-patch16-224"
_MOST_DIGITS, _DIGITS_TRAINING, _DIGITS_TESTED = 20_000, 3000, 1000
_BIRDS_A_CLASS, _BIRDS_VALIDATING, _BIRDS_A_TEST_GROUP = 550, 300, 125
_COMPOSITES = {0: 184, 1: 56}  # by label
_BACKGROUNDS = 28
_PICTURES_A_DOMAIN = 150


def colored_mnist(data, encoder, scale, n_pairs=256, *, halves=False):
    """The attribute is the colour, which is flipped in 20% of the training rows.

    With `halves` it is flipped in 10% of every other row, and `domain` says of which.
    """
    images, digits = mnist_sample(data, 0, _MOST_DIGITS)
    planted = make_colored_mnist(images, digits, n_pairs=n_pairs)
    training = np.flatnonzero(planted.domain | halves)[: round(_DIGITS_TRAINING * scale)]
    tested = np.arange(len(planted.y_test))[: round(_DIGITS_TESTED * scale)]

    def encode(pixels):
        return encoder.encode(ImageInputs.of([Image.fromarray(image) for image in pixels]))

    return FeatureSet(
        encode(np.concatenate([planted.X[training], planted.X_test[tested]])),
        np.r_[planted.y[training], planted.y_test[tested]],
        np.r_[planted.attribute[training], planted.attribute_test[tested]],
        np.repeat([TRAIN, TEST], [len(training), len(tested)]),
        tuple(map(encode, planted.pairs)),
        planted.domain[training] if halves else None,
    )


def shuffled_birds(data):
    """Waterbirds' table, and its images, which the table's index points into."""
    path = data / "waterbirds" / "metadata.csv"
    images = read_dataset(path, Roles(("y",), input="img_filename")).inputs
    return pd.read_csv(path).iloc[shuffled(images, 0)], images


def tested_birds(birds, scale):
    """Equally many test rows of each group, as it is the worst group that counts."""
    groups = birds[birds["split"] == TEST].groupby(["y", "place"])
    return groups.head(round(_BIRDS_A_TEST_GROUP * scale))


def waterbirds_cf(data, encoder, scale, *, stored=False):
    """Waterbirds, its 240 minority training rows replaced by majority birds on the other ground.

    A sampled training row's weight is the number of rows that it stands for. With `stored`, only
    the pairs are encoded, and the rows' features are DINOv2-small's from DATA.
    """
    birds, images = shuffled_birds(data)
    training = birds[birds["split"] == TRAIN]
    first = training.groupby("y").head(round(_BIRDS_A_CLASS * scale))
    majority, sampled = (each[each["y"] == each["place"]] for each in (training, first))
    weight = majority["y"].value_counts() / sampled["y"].value_counts()
    validating = birds[birds["split"] == VAL].head(round(_BIRDS_VALIDATING * scale))
    rows = pd.concat([sampled, validating, tested_birds(birds, scale)])
    weights = np.where(rows["split"] == TRAIN, rows["y"].map(weight), 1)
    y, originals, composites = _composites(majority, images, encoder)
    index = rows.index.to_numpy()
    X = waterbirds(data).X[index] if stored else encoder.encode(images.take(index))
    return FeatureSet(
        np.r_[X, composites],
        np.r_[rows["y"], y],
        np.r_[rows["place"], 1 - y],
        np.r_[rows["split"], np.full(len(y), TRAIN)],
        (originals, composites),
        weight=np.r_[weights, np.ones(len(y))],
    )


def edited_pairs(images, encoder, edit, n_pairs, like=None):
    """The features of some images, and of their edited copies."""
    (source,) = edit_sources(images, [edit], like=like)
    (batch,) = PairPlan((source,), Materials(images, like, n_pairs)).make(encoder, 0, Hardware())
    return source.encode(batch, encoder)


def _composites(majority, images, encoder):
    """Labels, and the features of each bird on its own ground and on the other class's."""
    made = []
    for label, count in _COMPOSITES.items():
        birds = images.take(majority.index[majority["y"] == label][:count].to_numpy())
        grounds = images.take(majority.index[majority["y"] != label][:_BACKGROUNDS].to_numpy())
        pairs = edited_pairs(birds, encoder, "background", count, like=grounds)
        made.append((np.full(count, label), *pairs))
    return map(np.concatenate, zip(*made, strict=True))


def domain_folders(folder, encoder, scale, *, stored=False):
    """Images in domain/class/ folders: the rows with each domain left out in turn, by its name."""
    dataset = read_dataset(folder, Roles())
    (domains,) = dataset.attributes.values()
    order = pd.Series(shuffled(dataset.inputs, 0))
    kept = order.groupby(domains[order]).head(round(_PICTURES_A_DOMAIN * scale)).to_numpy()
    names, domain = np.unique(domains[kept], return_inverse=True)
    images = dataset.inputs.take(kept)
    X = _stored_features(folder, images.values) if stored else encoder.encode(images)
    rows = FeatureSet(X, dataset.y[kept], domain, domain)
    return {
        str(name): replace(rows, split=np.where(domain == index, TEST, TRAIN))
        for index, name in enumerate(names)
    }


def _stored_features(folder, files):
    """From the dinov2.npz beside the folder, whose `path` ends in domain/class/name."""
    stored = np.load(folder.parent / "dinov2.npz")
    row_of = {Path(path).parts[-3:]: row for row, path in enumerate(stored["path"])}
    return stored["X"][[row_of[Path(file).parts[-3:]] for file in files]].astype(np.float32)
