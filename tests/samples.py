"""The files that the manual's examples name."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from unshortcut.commands.demo import made_up_tables


def picture(rng, is_round, on_water):
    ground = rng.integers(16, size=(64, 64, 3)) + ([0, 60, 170] if on_water else [60, 140, 0])
    image, corner = Image.fromarray(ground.astype(np.uint8)), int(rng.integers(8, 24))
    draw = ImageDraw.Draw(image)
    (draw.ellipse if is_round else draw.rectangle)(
        [corner, corner, corner + 30, corner + 30], "white"
    )
    return image


def write_images(folder, rng):
    def save(image, name):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
        return name

    birds = []
    for index in range(16):
        is_round, on_water = index % 2, index // 2 % 2
        image, place = picture(rng, is_round, on_water), ("land", "water")[on_water]
        birds.append(
            (save(image, f"images/{index}.jpg"), is_round, place, "train" if index < 12 else "test")
        )
        if index < 8:
            save(image, f"photos/{place}/{('box', 'ball')[is_round]}/{index}.jpg")
    pd.DataFrame(birds, columns=["path", "y", "place", "split"]).to_csv(
        folder / "birds.csv", index=False
    )
    for index in range(2):
        save(picture(rng, index, index), f"new-photos/{index}.jpg")


def write_tables(folder, rng):
    for name, rows in made_up_tables(rng).items():
        rows.to_csv(folder / name, index=False)
    edema, mass, portable = rng.integers(2, size=(3, 300))
    inputs = rng.normal([2 * edema, 2 * mass, portable]).T
    pd.DataFrame(inputs, columns=["haze", "spot", "tag"]).assign(
        portable=portable, Edema=edema, Mass=mass
    ).to_csv(folder / "chest.csv", index=False)

    amounts, axis = rng.random((80, 3)), np.linspace(0, 1, 30)
    spectra = amounts @ np.exp(
        -50 * (axis - np.array([[0.2], [0.5], [0.8]])) ** 2
    ) + 0.01 * rng.normal(size=(80, 30))
    old, new = (
        pd.DataFrame(s).add_prefix("nm").assign(sample=np.arange(80), protein=amounts[:, 0])
        for s in (spectra, spectra + axis)
    )
    for name, rows in {
        "spectra": old[:60],
        "old": old[:10],
        "new": new[:10],
        "new-instrument": new[60:],
    }.items():
        rows.to_csv(folder / f"{name}.csv", index=False)


def write_texts(folder):
    praise, things = (
        (["dull", "awful", "weak"], ["fine", "superb", "moving"]),
        ["film", "cast", "plot", "score", "ending"],
    )
    reviews = [
        (
            f"{('Monday', 'Friday')[good ^ (thing == 'plot')]}: I found the {thing} {word}",
            1 + 4 * good,
        )
        for good in (0, 1)
        for word in praise[good]
        for thing in things
    ]
    pd.DataFrame(reviews, columns=["text", "stars"]).to_csv(folder / "reviews.csv", index=False)
    (folder / "terms.txt").write_text("he, she\nMonday, Friday\n")


def write_samples(folder):
    rng = np.random.default_rng(0)
    write_images(folder, rng)
    write_tables(folder, rng)
    write_texts(folder)
