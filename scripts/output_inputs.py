"""Tiny data, and other people's models of it, for `output_cases.py`. Files go where it runs."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

Record = dict[str, Any]
NUMBERS = ["x0", "x1", "x2", "x3", "x4"]
LABELS = ["y", "second", "third"]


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


def both_frames() -> pd.DataFrame:
    return pd.concat([frame(0), frame(1)], ignore_index=True)


def unsplit(**columns: Any) -> pd.DataFrame:
    return frame(0).drop(columns="split").assign(**columns)


def several_labels(seed: int) -> pd.DataFrame:
    rows = frame(seed)
    return rows.assign(y=1 * (rows.y == "ill"), second=1 * (rows.x2 > 0), third=1 * (rows.x3 > 0.5))


def spectra(seed: int, n: int = 40, shift: float = 0) -> pd.DataFrame:
    """Three bands on a slope. The first one's height is `y`, and `shift` is another instrument."""
    rng, grid = np.random.default_rng(seed), np.arange(940.0, 1060, 3)
    amounts, gains = rng.random((n, 3)), np.exp(0.1 * rng.normal(size=(n, 1)))
    bands = np.exp(-(((grid + shift - np.array([[970], [1000], [1030]])) / 15) ** 2))
    X = gains * (amounts @ bands + grid / 30 - 30) + 0.002 * rng.normal(size=(n, len(grid)))
    return pd.DataFrame(X, columns=map("{:g}".format, grid)).assign(y=amounts[:, 0])


def letters(seed: int) -> pd.DataFrame:
    """Texts for the tiny BERT: a or b gives the label, and c or d the attribute."""
    data, rng = arrays(seed, 60), np.random.default_rng(seed)
    text = [
        " ".join(["ab"[y], "cd"[site], *rng.choice([*"efgh"], 5)])
        for y, site in zip(data["y"], data["attribute"], strict=True)
    ]
    return pd.DataFrame({"text": text, "y": data["y"], "split": data["split"]})


@cache
def bert() -> str:
    from tests.encoders.tiny import text_folder

    return str(text_folder(Path("bert")))


@cache
def their_bert() -> str:
    import torch
    import transformers

    source = bert()
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification
    kind.from_pretrained(source, id2label={0: "0", 1: "1"}).save_pretrained("their-bert")
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained("their-bert")
    return "their-bert"


@cache
def their_timm() -> str:
    import timm
    import torch

    torch.manual_seed(0)
    module = timm.create_model("test_resnet", num_classes=2)
    module.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models._hub.save_for_hf(module, "their-timm", safe_serialization=True)
    return "their-timm"


def their_pipeline() -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = frame(2).assign(x1=lambda rows: rows.x1 + 6 * (rows.y == "ill"))
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[NUMBERS], rows.y)


def their_function(rows: pd.DataFrame) -> np.ndarray:
    return np.where(rows.x0 + rows.x1 > 2.75, "ill", "well")


def their_module() -> Any:
    import torch

    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))


@cache
def their_onnx() -> str:
    """Scores ill, then well, from the first two of `NUMBERS`."""
    import onnx

    make = onnx.helper
    constants = {"w": np.outer([1, 1, 0, 0, 0], [0.5, -0.5]), "b": np.array([-1.4, 1.4])}
    graph = make.make_graph(
        [make.make_node("Gemm", ["x", "w", "b"], ["z"]), make.make_node("Softmax", ["z"], ["p"])],
        "theirs",
        [make.make_tensor_value_info("x", 1, ["n", 5])],
        [make.make_tensor_value_info("p", 1, ["n", 2])],
        [onnx.numpy_helper.from_array(v.astype("f4"), name) for name, v in constants.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, "theirs.onnx")
    return "theirs.onnx"
