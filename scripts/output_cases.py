"""Small uses of the public API, whose outputs `same_outputs.py` compares between revisions.

python output_cases.py FOLDER CASE...    writes FOLDER/CASE.json, and its inputs where it runs
"""

import json
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import unshortcut

Record = dict[str, Any]
ROLES = {"label": "y", "split": "split"}
UNPAIRED = [
    "auto", "plain", "balanced", "grit-random", "grit-nearest", "fsr", "fsr-paper", "erm",
    "erm-upweighted", "irm", "ib-irm", "rex", "groupdro", "fish", "lisa", "coral", "swad",
    "random-subset", "craig", "dfr", "jtt", "afr", "xrm",
]  # fmt: skip
PAIRED = ["auto", "grit", "grit-soft", "kernel-grit", "matchdg", "fsr"]


def arrays(seed: int, n: int = 200, classes: int = 2, regression: bool = False) -> Record:
    """Column 0 gives the label, and column 1 the attribute, which agrees with it for seed 0."""
    rng = np.random.default_rng(seed)
    y, X = np.arange(n) % classes, rng.normal(size=(n, 6))
    attribute = (y + (rng.random(n) < (0.5 if seed else 0.2))) % 2
    X[:, :2] += np.c_[1.5 * y, 4 * attribute]
    split = np.where(np.arange(n) < 0.8 * n, "train", "val") if seed == 0 else np.full(n, "test")
    target = X[:, 0] + 0.1 * rng.normal(size=n)
    return {"X": X, "y": target if regression else y, "attribute": attribute, "split": split}


def array_pairs() -> tuple[np.ndarray, np.ndarray]:
    first = arrays(0)["X"][:20]
    return first, first + 4 * np.eye(6)[1] + 0.05 * arrays(2)["X"][:20]


def frame(seed: int) -> pd.DataFrame:
    data = arrays(seed)
    table = pd.DataFrame(data["X"]).add_prefix("x").round(5)
    return table.assign(
        kind=np.array(["red", "green", "blue"])[np.arange(200) % 3],
        x5=table.x5.mask(table.index % 17 == 0),
        y=np.array(["well", "ill"])[data["y"]],
        site=np.array(["north", "south"])[data["attribute"]],
        split=data["split"],
    )


def table(seed: int) -> str:
    frame(seed).to_csv(f"table{seed}.csv", index=False)
    return f"table{seed}.csv"


@cache
def images(seed: int) -> str:
    """A table of pictures, which also lie in one folder for each class."""
    data, rng, paths = arrays(seed, 40), np.random.default_rng(seed), []
    for row, (y, tint) in enumerate(zip(data["y"], data["attribute"], strict=True)):
        pixels = rng.integers(60, size=(32, 32, 3), dtype=np.uint8)
        (pixels.swapaxes(0, 1) if y else pixels)[np.arange(32) % 8 < 4] += 60
        pixels[..., tint] += 120
        paths.append(f"images{seed}/{('across', 'down')[y]}/{row}.png")
        Path(paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(paths[-1])
    columns = {"path": paths, "y": data["y"], "site": data["attribute"], "split": data["split"]}
    pd.DataFrame(columns).to_csv(f"images{seed}.csv", index=False)
    return f"images{seed}.csv"


@cache
def network() -> Record:
    from tests.encoders.tiny import timm_folder

    return {"encoder": timm_folder(Path("network"))[0], "image_size": 32}


def texts(seed: int) -> pd.DataFrame:
    data = arrays(seed, 80)
    words = np.array(["dull", "fine"])[data["y"]], np.array(["he", "she"])[data["attribute"]]
    text = [
        f"{who} found film {seed}{i} {how}" for i, (how, who) in enumerate(zip(*words, strict=True))
    ]
    return pd.DataFrame({"text": text, "y": data["y"], "split": data["split"]})


def letter_counts(lines: list[str]) -> np.ndarray:
    return np.array([[line.count(c) for c in "defhlsu0123456789"] for line in lines], float)


def fitted(train: Any, test: Any, **options: Any) -> Record:
    card = unshortcut.fit(train, output="case.model", **options).card
    given = {"encoder": options["encoder"]} if callable(options.get("encoder")) else {}
    return {
        "card": card,
        "predict": unshortcut.predict("case.model", test, **given).to_dict("list"),
        "evaluate": unshortcut.evaluate("case.model", test, **given),
    }


def on_arrays(classes: int = 2, **options: Any) -> Record:
    shape = {"classes": classes, "regression": options.get("task") == "regression"}
    return fitted(arrays(0, **shape), arrays(1, 40, **shape), **options)


def on_table(**options: Any) -> Record:
    return fitted(table(0), table(1), **ROLES, **options)


def on_images(**options: Any) -> Record:
    return fitted(images(0), images(1), input="path", **ROLES, **network(), **options)


def on_folders() -> Record:
    return fitted(Path(images(0)).stem, Path(images(1)).stem, **network())


def pairs_by_id() -> Record:
    train = frame(0).assign(person=np.arange(200) // 4 * 2 + np.arange(200) % 2)
    return fitted(train, frame(1), pair_id="person", drop="site", **ROLES)


def pairs_of_tables() -> Record:
    first = frame(0)[:20].drop(columns=["y", "site", "split"])
    return on_table(pairs=(first, first.assign(x1=first.x1 + 4)), drop="site")


def exported() -> Record:
    import onnxruntime

    unshortcut.export(unshortcut.fit(arrays(0), pairs=array_pairs()), "case.onnx")
    session = onnxruntime.InferenceSession("case.onnx")
    inputs = {session.get_inputs()[0].name: arrays(1, 40)["X"].astype(np.float32)}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def estimator(name: str, *hints: str) -> Record:
    data = arrays(0, regression="Regressor" in name) | {"pairs": array_pairs()}
    model = getattr(unshortcut, name)().fit(data["X"], data["y"], **{h: data[h] for h in hints})
    answer = getattr(model, "predict_proba", model.predict)
    return {"answers": answer(arrays(1, 40)["X"]), "settings": model.settings_}


def datamodels(**settings: Any) -> Record:
    data = arrays(0, 60)
    model = unshortcut.Datamodels(**settings).fit(data["X"], data["y"])
    return {"influence": model.influence(), "strength": model.strength(np.arange(10))}


finetuned = partial(on_images, finetune=True, epochs=1, batch_size=16)
on_texts = partial(fitted, texts(0), texts(1), input="text", encoder=letter_counts, **ROLES)
regressed = partial(on_arrays, task="regression")
SWAPS = [["he", "she"]]
CASES: dict[str, Callable[[], Record]] = {
    **{f"method-{name}": partial(on_arrays, method=name) for name in UNPAIRED},
    **{f"paired-{name}": partial(on_arrays, method=name, pairs=array_pairs()) for name in PAIRED},
    "three-classes": partial(on_arrays, 3),
    "threshold": partial(on_arrays, positive=1, threshold=0.3),
    **{
        f"regression-{name}": partial(regressed, method=name)
        for name in ("auto", "plain", "ridge", "pls")
    },
    **{
        f"regression-{name}": partial(regressed, method=name, pairs=array_pairs())
        for name in ("grit", "grit-soft", "slope-bias")
    },
    "table": partial(on_table, attribute="site"),
    "table-pairs": pairs_of_tables,
    "table-pair-id": pairs_by_id,
    "text": on_texts,
    "text-swap": partial(on_texts, swap=SWAPS),
    "image-folders": on_folders,
    "image-edits": partial(on_images, ignore="color,blur,fourier", n_pairs=8),
    "image-like": lambda: on_images(ignore="style", like=Path(images(1)).stem, n_pairs=8),
    "finetune-pairs": partial(finetuned, ignore="color", n_pairs=8),
    "finetune-groupdro": partial(finetuned, method="groupdro", attribute="site"),
    "compare": lambda: unshortcut.compare(
        pd.concat([frame(0), frame(1)]), methods="balanced,erm,dfr", attribute="site", **ROLES
    ),
    "compare-pairs": lambda: unshortcut.compare(
        arrays(0), methods="grit,groupdro", pairs=array_pairs(), holdout=0.3, seeds=2
    ),
    "audit-table": lambda: unshortcut.audit(table(0), attribute="site", **ROLES),
    "audit-text": lambda: unshortcut.audit(
        texts(0), input="text", encoder=letter_counts, swap=SWAPS, **ROLES
    ),
    "audit-images": lambda: unshortcut.audit(
        images(0), input="path", ignore="color", n_pairs=8, **ROLES, **network()
    ),
    "embed-table": lambda: unshortcut.embed(table(0), attribute="site", **ROLES),
    "embed-images": lambda: unshortcut.embed(images(0), input="path", **ROLES, **network()),
    "export": exported,
    "estimator-robust": partial(estimator, "RobustClassifier", "attribute"),
    "estimator-grit": partial(estimator, "GRITClassifier", "pairs"),
    "estimator-kernel": partial(estimator, "KernelGRITClassifier", "pairs"),
    "estimator-regressor": partial(estimator, "GRITRegressor", "pairs"),
    "estimator-fsr": partial(estimator, "FSRClassifier"),
    "datamodels-closed-form": datamodels,
    "datamodels-sampled": partial(datamodels, n_models=100),
}


def record(name: str) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outputs = dict(CASES[name]())
        except Exception:
            outputs = {"failure": traceback.format_exc(limit=-3)}
    ours = [str(w.message) for w in caught if w.category is unshortcut.UnshortcutWarning]
    text = json.dumps({**outputs, "warned": ours}, default=lambda value: value.tolist())
    return text.replace(str(Path.cwd()), ".")


if __name__ == "__main__":
    for case in sys.argv[2:]:
        Path(sys.argv[1], f"{case}.json").write_text(record(case))
