"""Training the top blocks on cached activations, in each family of networks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

pytest.importorskip("torch")
pytest.importorskip("timm")

import unshortcut
from tests.encoders import tiny as networks

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def rows_and_flags(kind, folder):
    """A few inputs with arbitrary labels, and an encoder."""
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    if kind in ("bert", "dense", "pairs"):
        layers = ("dense", "unit") if kind == "dense" else ()
        encoder = networks.sentence_folder(folder, layers=layers)[0]
        # The longest fill three windows.
        a, b = (
            [" ".join(rng.choice(list("abcdefgh"), 4 + i // 2)) for i in range(40)] for _ in "ab"
        )
        inputs = {"a": a, "b": b} if kind == "pairs" else {"a": a}
        return pd.DataFrame({**inputs, "y": y}), {"encoder": encoder, "input": list(inputs)}
    save = networks.timm_folder if kind.startswith("test_") else networks.transformers_folder
    paths = map(str, networks.picture_files(folder / "images", 40))
    flags = {"encoder": save(folder / "net", kind)[0], "image_size": 32, "input": "a"}
    return pd.DataFrame({"a": list(paths), "y": y}), flags


@pytest.mark.parametrize(
    "kind", ["test_resnet", "test_vit", "test_convnext", "clip", "resnet", "bert", "dense", "pairs"]
)
def test_the_saved_network_knows_what_its_top_block_learnt(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
    rows, flags = rows_and_flags(kind, tmp_path)
    flags |= {"label": "y", "finetune": True, "train_blocks": 1, "blend": 1, "device": "cpu"}
    path = tmp_path / "m.model"
    unshortcut.fit(rows, epochs=70, learning_rate=0.005, output=path, **flags)
    assert list(tmp_path.glob("cache/activations/*"))
    # The whole network now runs, and must fit the labels as the top block on the cache did.
    assert log_loss(rows.y, unshortcut.load(path).predict_proba(rows)) < 0.1
