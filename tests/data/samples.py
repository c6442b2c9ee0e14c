"""Small data sets with a known content, and ways to see how they were read."""

import json
import logging
import tempfile
import warnings
import zlib
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from safetensors import safe_open

import unshortcut

ROLES = {"attribute": "site"}


def patients(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": rng.normal(42_000, 9_000, rows).round(2),
            "dose": rng.normal(0, 2, rows).round(3),
            "city": rng.choice(["Zürich", "São Paulo", "Oslo, Norway"], rows),
            "smoker": rng.random(rows) < 0.5,
            "site": rng.choice(["north", "south"], rows),
            "label": np.resize(["sick", "well"], rows),
        }
    )


def sentences(count, seed=0):
    words = ["the", "film", "was", "great,", "slow;", '"fun"', "naïve", "plot", "isn't", "bad"]
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(words, 9)) for _ in range(count)]


def save_images(root, *names):
    """Write a different picture at each path."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(list(name.encode()))
        Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).save(path)
    return root


def write(folder, text, name="data.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def fingerprint(batch):
    """An encoder whose features change with any letter or pixel."""
    contents = [x.encode() if isinstance(x, str) else x.tobytes() for x in batch]
    return np.array([np.random.default_rng(zlib.crc32(x)).normal(size=4) for x in contents])


SEEN = {"encoder": fingerprint}


def read(data, **flags):
    """What `embed` returns, as lists, and what it said."""
    log, heard = logging.getLogger("unshortcut"), BufferingHandler(10**6)
    level = log.level
    log.addHandler(heard)
    log.setLevel("INFO")
    try:
        rows = {name: array.tolist() for name, array in unshortcut.embed(data, **flags).items()}
    finally:
        log.removeHandler(heard)
        log.setLevel(level)
    return rows | {"said": [record.getMessage() for record in heard.buffer]}


def labels(dataset):
    return [None if label == "" else label for label in dataset["y"]]


def said(dataset):
    return " ".join(dataset["said"])


def inputs(data, model=None, **flags):
    """Each row's image, text or cells, as a function that is the attribute gets them."""
    seen = []

    def keep(item):
        seen.append(item)
        return len(seen) % 2

    if model is None:
        unshortcut.embed(data, attribute=keep, **flags)
    else:
        unshortcut.evaluate(model, data, attribute=keep, **flags)
    return seen


def columns(data, **flags):
    """A table's input columns, with None for a missing cell."""
    frame = pd.DataFrame(inputs(data, **flags)).astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


def fit(data, **flags):
    """A quick model, back from its file. It warns of the reading, and not of the learning."""
    quick = {"alpha": 0.1, "method": "auto" if {"pairs", "pair_id", "mask"} & {*flags} else "plain"}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unshortcut.fit(data, output=Path(folder, "m"), **quick | flags)
        model = unshortcut.load(Path(folder, "m"), encoder=flags.get("encoder"))
    for each in caught:
        if str(each.message) not in model.card["warnings"]:
            warnings.warn(each.message, stacklevel=2)
    return model


def stored(model):
    """The card and the tensors of a model's file, in one dict."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "m"))
        with safe_open(Path(folder, "m"), "np") as file:
            tensors = {name: file.get_tensor(name).tolist() for name in file.keys()}  # noqa: SIM118
            return json.loads(file.metadata()["unshortcut"]) | tensors


def answers(model, data, **flags):
    """The probabilities, or the predicted values."""
    return unshortcut.predict(model, data, **flags).select_dtypes(float).to_numpy()


def assert_same_answers(model, data, clean, **flags):
    found, expected = answers(model, data, **flags), answers(model, clean)
    np.testing.assert_allclose(found, expected, rtol=1e-9, strict=True)


def counts(model, data, **flags):
    """How many rows `evaluate` finds in each class."""
    groups = pd.DataFrame(unshortcut.evaluate(model, data, **flags)["groups"])
    return groups.groupby("label").n.sum().loc[lambda n: n > 0].to_dict()
