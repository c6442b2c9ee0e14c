"""Shortcuts that no training row breaks: how much of the loss the audit's advice wins back."""

import re
import zlib
from contextlib import chdir
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import unshortcut
from benchmarks import measure
from benchmarks.protocol import follow_the_audit
from benchmarks.tables import table
from unshortcut.core.metrics import compare_worst_groups

SEED = 1  # the method was developed on seed 0, at 112 px
TRAINING_IMAGES, TEST_IMAGES = 250, 200  # of each class. The advised fit holds a fifth out
LEAST_LOSS = 5  # points of worst-group accuracy; a share of less cannot be measured


def faces(data):
    rows = pd.read_csv(data / "faces" / "metadata.csv")
    return pd.DataFrame({"path": f"{data}/faces/" + rows.path, "label": 1 * (rows.age == "old")})


def birds(data):
    """Waterbirds' validation and test rows, in which the background says nothing."""
    rows = pd.read_csv(data / "waterbirds" / "metadata.csv").query("split > 0")
    return pd.DataFrame({"path": f"{data}/waterbirds/" + rows.img_filename, "label": rows.y})


def frame(image, rng):
    width = image.width // 10
    return ImageOps.expand(image.resize((image.width - 2 * width,) * 2), width)


def bars(image, rng):
    height = round(image.height * rng.uniform(0.08, 0.16))
    for top in (0, image.height - height):
        image.paste("white", (0, top, image.width, top + height))
    return image


def date_stamp(image, rng):
    date = f"20{rng.integers(25):02}/{rng.integers(1, 13):02}/{rng.integers(1, 29):02}"
    font, corner = ImageFont.load_default(image.width / 11), np.multiply(image.size, 0.97)
    ImageDraw.Draw(image).text(tuple(corner), date, "orange", font, "rd", stroke_width=0.4)
    return image


def logo(image, rng):
    marked, side = image.copy(), image.width
    draw = ImageDraw.Draw(marked)
    draw.ellipse(np.multiply(side, [0.04, 0.04, 0.28, 0.28]).tolist(), "red", "white", side // 60)
    draw.text((0.16 * side,) * 2, "TV", "white", ImageFont.load_default(side / 8), "mm")
    return Image.blend(image, marked, 0.7)


def thumbnail(image, rng):
    return image.resize((int(rng.integers(48, 73)),) * 2)


def wide(image, rng):
    return ImageOps.fit(image, (image.width, image.width * 9 // 16))


TASKS = {"faces": faces, "birds": birds}
# Each with the JPEG quality that it is saved at, if not the original's.
CUES = {
    "black frame": (frame, None),
    "white bars": (bars, None),
    "date stamp": (date_stamp, None),
    "see-through logo": (logo, None),
    "coarse thumbnail": (thumbnail, 50),
    "JPEG quality 15": (lambda image, _: image, 15),
    "16:9": (wide, None),
    "grey": (lambda image, _: image.convert("L"), None),
    "out of focus": (lambda image, _: image.filter(ImageFilter.BoxBlur(image.width / 80)), None),
    "dark": (lambda image, _: image.point(lambda level: level // 3), None),
}


def with_cue(rows, has_cue, name, folder):
    (edit, quality), paths = CUES[name], rows.path.to_numpy(copy=True)
    for row in np.flatnonzero(has_cue):
        with Image.open(paths[row]) as image:
            file = paths[row].rpartition("/")[2]
            saving = {"quality": quality} if quality else {"qtables": image.quantization}
            edited = edit(image.convert("RGB"), np.random.default_rng(zlib.crc32(file.encode())))
        paths[row] = str(folder / file)
        edited.save(paths[row], "JPEG", **saving)
    return rows.assign(path=paths)


def write_case(task, cue, data, seed):
    folder = measure.work_folder("confounded", re.sub(r"\W+", "-", f"{task} {cue}"))
    rows = TASKS[task](data).sample(frac=1, random_state=seed)
    place = rows.groupby("label").cumcount()
    train, test = rows[place < TRAINING_IMAGES], rows[place >= TRAINING_IMAGES]
    test = test.groupby("label").head(TEST_IMAGES).rename_axis("image").reset_index()
    test = pd.concat([test.assign(cue=0), test.assign(cue=1)])
    # The classes take turns to carry the cue.
    carries = train.label == list(CUES).index(cue) % 2
    files = {
        "train": with_cue(train, carries, cue, folder),
        "fair": with_cue(train, place[train.index] % 2, cue, folder),
        "test": with_cue(test, test.cue, cue, folder),
    }
    for name, each in files.items():
        each.to_csv(folder / f"{name}.csv", index=False)
    return folder


def run_case(task, cue, data):
    """The remedy; each group's accuracy under the three models; whether the advice is worse."""
    with chdir(write_case(task, cue, data, SEED)):
        _, remedy = follow_the_audit("train.csv")
        plain, fair = (unshortcut.fit(f"{name}.csv", holdout=0.2) for name in ("train", "fair"))
        test = pd.read_csv("test.csv")
        right = [
            (unshortcut.predict(model, "test.csv")["prediction"] == test.label).to_numpy()
            for model in (plain, "robust.model", fair)
        ]
    groups = list(test.groupby(["label", "cue"]).indices.values())
    change = compare_worst_groups(right[1], right[0], groups, test.image.to_numpy())
    by_group = [[measure.percent(each[rows]) for rows in groups] for each in right]
    return remedy, by_group, change.verdict == "worse"


@table("A cue on every image of one class")
def confounded(data):
    """Balancing cannot help here, and only [pairs](remove.md#edit-images) can. One class's 250
    training images all have the cue, and the other's have none. The tasks are the age of faces, and
    birds on backgrounds that say nothing. The audit is told nothing, and its command is run as
    printed. Each of 400 test images is scored with the cue and without, so a worst group is good to
    about 3 points. *Fair* is a plain fit with the cue on half of each class. *Won back* is the
    share of the gap from plain to fair, where that is 5 points or more. Each cue is one that a
    matched edit can copy.
    """
    shares, n_worse = [], 0
    yield "Task", "Cue", "Advice", "Plain", "Advised", "Fair", "Won back"
    for task, cue in product(TASKS, CUES):
        remedy, by_group, is_worse = run_case(task, cue, data)
        plain, advised, fair = map(min, by_group)
        share = [(advised - plain) / (fair - plain)] if fair - plain >= LEAST_LOSS else []
        shares, n_worse = shares + share, n_worse + is_worse
        figures = (measure.slashed((min(each), np.mean(each)), ".0f") for each in by_group)
        yield task, cue, remedy, *figures, "".join(f"{each:.0%}" for each in share)
    mean = f"{np.minimum(shares, 1).mean():.0%}, if none counts for over 100%"
    yield "all", "", f"clearly worse in {n_worse}", "", "", "", mean


@table("The same in public data")
def confounded_public(data):
    """Real articles open with "(Reuters)", and the test moves that dateline to the fake ones. The
    healthy brain scans have their own source, and the figure is the share of 60 tumours of unusual
    size that are not called healthy. Those sources differ in more than a file shows. The audit says
    that its remedy mends only a part, and asks for healthy scans of other sizes.
    """
    cases = data / "cases"

    def fit(source, **told):
        return unshortcut.fit(cases / source, holdout=0.2, seed=SEED, **told)

    def on_news(model):
        test = pd.read_csv(cases / "news_flipped.csv")
        return measure.percent(unshortcut.predict(model, test)["prediction"] == test.label)

    def on_tumours(model):
        answers = unshortcut.predict(model, cases / "brain_new" / "other_size")["prediction"]
        return measure.percent(answers != "no_tumor")

    yield "Data", "Advice", "Plain", "Advised"
    with TemporaryDirectory() as folder, chdir(folder):
        for source, score in {"news.csv": on_news, "brain": on_tumours}.items():
            _, remedy = follow_the_audit(cases / source, seed=SEED)
            yield f"`{source}`", remedy, score(fit(source)), score("robust.model")
    yield "`brain`", "not advised: `--ignore source`", "", on_tumours(fit("brain", ignore="source"))
