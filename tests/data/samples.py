"""Small data sets with a known content."""

import numpy as np
import pandas as pd
from PIL import Image

from unshortcut.specs import Roles

ROLES = Roles(attribute=("site",))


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


def labels(dataset):
    return [dataset.schema.classes[index] if index >= 0 else None for index in dataset.y]


def said(dataset):
    return " ".join(dataset.notes)
