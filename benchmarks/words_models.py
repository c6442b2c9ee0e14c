"""SigLIP beside SigLIP 2 as the words model: places, pictures with no place, and a watermark.

python -m benchmarks.words_models --data FOLDER
"""

import os

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks import measure
from benchmarks.discovery_cases import watermark
from unshortcut.core.recipe import Hardware
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.words import words_model
from unshortcut.hints.attributes.shows import scene_directions, vocabulary

MODELS = ["google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"]


def figures(name, data):
    os.environ["UNSHORTCUT_WORDS_MODEL"] = name
    model, known, rng = words_model(Hardware()), vocabulary(), np.random.default_rng(0)
    places, pictures = scene_directions(model, known.places), model.embed_phrases(known.pictures)

    def embed(items):
        return model.embed_images(ImageInputs.of(items))

    def taken_for_scenes(images):
        return measure.percent((images @ places.T).max(axis=1) > (images @ pictures.T).max(axis=1))

    rows = pd.read_csv(data / "waterbirds/metadata.csv").query("split == 1")
    rows = rows.sample(120, random_state=0)
    birds = embed(data / "waterbirds" / path for path in rows["img_filename"])
    ocean, forest = scene_directions(model, ["the ocean", "a forest"])
    folders = "cases/brain", "cases/leaves"
    others = embed(p for f in folders for p in sorted((data / f).glob("*/*"))[::12])
    paths = sorted((data / "pacs/images/photo/dog").iterdir())[:30]
    marked = embed([*paths, *(watermark(Image.open(p).convert("RGB"), rng) for p in paths)])
    fits = marked @ model.embed_phrases(["a photo with a watermark"])[0]
    aurocs = (
        roc_auc_score(rows["place"], birds @ (ocean - forest)),
        roc_auc_score(np.arange(60) >= 30, fits),
    )
    return [name, taken_for_scenes(birds), taken_for_scenes(others), *(f"{a:.2f}" for a in aurocs)]


if __name__ == "__main__":
    folder = measure.parser(__doc__).parse_args().data
    header = ["model", "Waterbirds as scenes", "scans and leaves as scenes", "place", "watermark"]
    measure.print_table(header, (figures(name, folder) for name in MODELS))
