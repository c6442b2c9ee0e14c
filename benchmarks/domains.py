"""Data sets of several domains, with one left out for testing."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.runs import Case
from benchmarks.sets import TEST, TRAIN, FeatureSet, encode_pixels
from unshortcut.core.problem import make_problem
from unshortcut.core.recipe import EncoderSpec, Roles
from unshortcut.data.reading import read_dataset
from unshortcut.encoders.registry import make_encoder
from unshortcut.methods.grit.matched import match_rows

DIGITS_PER_DOMAIN = 1000
_PAIRS = 400
_KEPT_ELSEWHERE = 0.05


def _feature_set(X, labels, domains):
    names, domain = np.unique(domains, return_inverse=True)
    y = np.unique(labels, return_inverse=True)[1]
    return FeatureSet(X, y, domain, np.full(len(y), TRAIN)), [str(name) for name in names]


def pacs(data, encoder="dinov2"):
    """The rows, with the domain as their attribute, and the domains' names."""
    stored = np.load(data / "pacs" / f"{encoder}.npz")
    return _feature_set(stored["X"], stored["y"], stored["attribute"])


def users_copy(data, name):
    """DATA/name as domain/class/ folders, or its metadata.csv: a path, y, attribute, split."""
    table = data / name / "metadata.csv"
    if table.exists():
        dataset = read_dataset(
            table, Roles(label=("y",), attribute=("attribute",), split=_split(table))
        )
    else:
        dataset = read_dataset(data / name, Roles())
    X = make_encoder(dataset.inputs, dataset.schema).encode(dataset.inputs)
    (domains,) = dataset.attributes.values()
    rows, names = _feature_set(X, dataset.y, domains)
    return (rows if dataset.split is None else replace(rows, split=dataset.split)), names


def _split(table):
    with table.open() as lines:
        return "split" if "split" in next(lines).strip().split(",") else None


def digits(data):
    """MNIST, MNIST-M and USPS; also SVHN and SYN if digits/svhn/0/ and so on are there."""
    folder, some = data / "digits", slice(DIGITS_PER_DOMAIN)
    mnist, mnist_m, usps = (np.load(folder / f"{n}.npz") for n in ("mnist", "mnist_m", "usps"))
    # MNIST-M is drawn from MNIST's training images, so MNIST's rows come from its test images.
    shuffled = np.random.default_rng(0).permutation(len(mnist["y_test"]))[some]
    parts = {
        "MNIST": (encode_pixels(mnist["x_test"][shuffled]), mnist["y_test"][shuffled]),
        "MNIST-M": (encode_pixels(mnist_m["x"][some]), mnist_m["y"][some]),
        "USPS": (encode_pixels(usps["x"][some]), usps["y"][some]),
    }
    for name in ("svhn", "syn"):
        if (folder / name).is_dir():
            found = read_dataset(folder / name, Roles())
            found = found.take(np.random.default_rng(0).permutation(len(found))[some])
            encoder = make_encoder(
                found.inputs, found.schema, EncoderSpec("timm/resnet18.a1_in1k", 64)
            )
            parts[name.upper()] = (encoder.encode(found.inputs), found.y)
    X, y = (np.concatenate(column) for column in zip(*parts.values(), strict=True))
    return _feature_set(X, y, np.repeat(list(parts), [len(part[1]) for part in parts.values()]))


def cases(flags, name):
    """For each domain of the named set, its cases: none, if the set is not in the folder."""
    if not (flags.data / name).is_dir():
        print(f"{name}: not measured, as there is no folder {flags.data / name}.\n")
        return {}
    load = {"pacs": pacs, "digits": digits}.get(name, partial(users_copy, name=name))
    rows, names = load(flags.data)
    return {
        domain: [
            Case(f"{name.upper()} {domain}", seed, partial(leave_out, rows, index), flags.redo)
            for seed in range(flags.seeds)
        ]
        for index, domain in enumerate(names)
    }


def leave_out(rows, domain):
    return replace(rows, split=np.where(rows.attribute == domain, TEST, TRAIN))


def skewed(rows, seed):
    """30% of the rows to test on, and a training set in which the domain predicts the class.

    Each class keeps its rows in one domain, and about a twentieth of those in the others.
    """
    rng = np.random.default_rng(seed)
    count = rows.attribute.max() + 1
    at_home = rows.attribute == (rng.permutation(rows.y.max() + 1) % count)[rows.y]
    test = rng.random(len(rows.y)) < 0.3
    kept = test | at_home | (rng.random(len(rows.y)) < _KEPT_ELSEWHERE)
    return FeatureSet(
        rows.X[kept], rows.y[kept], rows.attribute[kept], np.where(test, TEST, TRAIN)[kept]
    )


def with_matched_pairs(rows, seed):
    """Pairs of training rows with one label in two domains, for data that has no true pairs."""
    problem = make_problem(rows.X, rows.y, attributes=rows.attribute, seed=seed)
    matched = np.unique(match_rows(problem, rows.split == TRAIN, nearest=True), axis=1)
    a, b = np.random.default_rng(seed).permutation(matched.T)[:_PAIRS].T
    return replace(rows, pairs=(rows.X[a], rows.X[b]))
