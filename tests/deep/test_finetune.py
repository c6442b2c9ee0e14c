import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

from safetensors.torch import load_file, save_file  # noqa: E402

import unshortcut  # noqa: E402
from tests.deep.runs import SEMI_SUPERVISED  # noqa: E402
from tests.encoders.tiny import text_folder  # noqa: E402
from unshortcut import (  # noqa: E402
    UnshortcutError,
    UnshortcutWarning,
    prepared,
)
from unshortcut._files import cache_folder  # noqa: E402
from unshortcut.deep import images  # noqa: E402
from unshortcut.deep.network import seeded  # noqa: E402
from unshortcut.encoders import image_encoder  # noqa: E402
from unshortcut.methods.registry import FINETUNED  # noqa: E402
from unshortcut.model.storage import open_contents  # noqa: E402


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A real timm network with random weights, small enough to train in a test."""
    folder, arguments = tmp_path_factory.mktemp("network"), {"channels": [8] * 4, "stem_width": 8}
    with seeded(0):
        network = timm.create_model("test_resnet", **arguments)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "model_args": arguments, "classifier": "fc"}
    (folder / "config.json").write_text(json.dumps(config))
    return {"encoder": str(folder), "image_size": 16, "finetune": True, "batch_size": 16}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Stripes give the class. A tint agrees with them in training, bar a few, and not at test."""
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    rows, split = [], np.repeat(["train", "val", "test"], [128, 16, 32])
    for i, part in enumerate(split):
        label = i % 2
        tint = label ^ (part == "test" or i % 64 < 2)
        pixels = rng.integers(40, size=(16, 16, 3), dtype=np.uint8)
        (pixels.swapaxes(0, 1) if label else pixels)[np.arange(16) % 4 < 2] += 30
        pixels[..., tint] += 150
        Image.fromarray(pixels).save(folder / f"{i}.png")
        rows.append((str(folder / f"{i}.png"), ["across", "down"][label], "rg"[tint], part))
    return pd.DataFrame(rows, columns=["path", "stripes", "tint", "split"])


def fit(table, tiny, **options):
    roles = {"label": "stripes", "split": "split", "input": "path"}
    return unshortcut.fit(table, **roles, **{"epochs": 1, **tiny, **options})


def other_tint(image):
    return Image.fromarray(np.asarray(image)[..., [1, 0, 2]])


def with_few_labels(table):
    return table.assign(stripes=table.stripes.where((table.index < 16) | (table.split != "train")))


def test_pairs_remove_a_shortcut_that_plain_fine_tuning_learns(table, tiny, tmp_path):
    model = fit(table[table.index % 64 > 1], tiny, ignore=other_tint, epochs=25, learning_rate=0.01)
    model.save(tmp_path / "stripes.model")
    result = unshortcut.evaluate(tmp_path / "stripes.model", table)
    assert result["accuracy"] > 0.9 > 0.5 > result["plain"]["accuracy"]
    paths = list(table.path[-8:])
    loaded = unshortcut.load(tmp_path / "stripes.model")
    assert np.array_equal(loaded.predict_proba(paths), model.predict_proba(paths))


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("method", [name for name in FINETUNED if name != "auto"])
def test_every_method_gives_a_model_of_its_own(table, tiny, method, monkeypatch):
    monkeypatch.setattr(prepared, "weak_view", partial(image_encoder, tiny["encoder"], 16))
    rows = with_few_labels(table) if method in SEMI_SUPERVISED else table[3:]
    pairs = {"ignore": "color", "n_pairs": 8} if method == "grit" else {}
    model = fit(rows, tiny, method=method, attribute="tint", batch_size=48, blend=1, **pairs)
    assert model.card["method"] == method
    parts = open_contents(model)
    assert (parts.plain.encoder is parts.robust.encoder) == (method == "erm")
    assert np.isfinite(model.predict_proba(list(table.path[:2]))).all()


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_what_the_user_gave_picks_the_method(table, tiny):
    def chosen(rows, **options):
        return fit(rows, tiny, batch_size=128, **options).card["method"]

    assert chosen(table) == "erm"
    assert chosen(table, attribute="tint") == "erm-upweighted"
    assert chosen(table, pairs=(list(table.path[:4]), list(table.path[2:6]))) == "grit"
    assert chosen(with_few_labels(table)) == "fixmatch"
    restyled = {"method": "fixmatch", "ignore": "style", "n_pairs": 8}
    assert chosen(with_few_labels(table), **restyled) == "fixmatch+grit"


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_the_seed_matters_but_row_order_and_test_rows_do_not(table, tiny):
    def answers(rows, **options):
        return fit(rows, tiny, blend=1, **options).predict_proba(list(table.path[:4]))

    shuffled = table[table.split != "test"].sample(frac=1, random_state=0)
    assert np.array_equal(answers(table), answers(shuffled))
    assert not np.array_equal(answers(table), answers(table, seed=1))


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_resnet9_trains_from_nothing_and_loads(table, tiny, tmp_path):
    model = fit(table[:8], tiny, encoder="resnet9", image_size=8, output=tmp_path / "nine.model")
    paths, loaded = list(table.path[:2]), unshortcut.load(tmp_path / "nine.model")
    assert np.array_equal(loaded.predict_proba(paths), model.predict_proba(paths))


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("name", ["RANK", "WORLD_SIZE"])
def test_a_launchers_variable_without_a_launcher_changes_nothing(
    table, tiny, name, monkeypatch, tmp_path
):
    monkeypatch.setenv(name, "2")
    model = fit(table[:16], tiny, output=tmp_path / "alone.model")
    paths, loaded = list(table.path[:2]), unshortcut.load(tmp_path / "alone.model")
    assert np.array_equal(loaded.predict_proba(paths), model.predict_proba(paths))


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_without_a_gain_the_model_is_the_frozen_one_and_needs_no_files(table, tiny, tmp_path):
    folder, paths = shutil.copytree(tiny["encoder"], tmp_path / "network"), list(table.path[-8:])
    told = {"attribute": "tint", "encoder": str(folder), "threshold": "sensitivity=0.8"}
    told |= {"positive": "down"}
    model = fit(table, tiny, learning_rate=1e-9, output=tmp_path / "kept.model", **told)
    assert model.card["settings"]["blend"] == 0 and "no clear gain" in str(model.card["notes"])
    frozen = unshortcut.fit(table, label="stripes", split="split", image_size=16, **told)
    expected = frozen.predict_proba(paths), frozen.predict(paths)
    shutil.rmtree(folder)
    loaded = unshortcut.load(tmp_path / "kept.model")
    assert np.allclose(loaded.predict_proba(paths), expected[0], atol=0.01)
    assert np.array_equal(loaded.predict(paths), expected[1])


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("method", ["erm", "stylematch"])
def test_only_the_top_blocks_change(table, tiny, method):
    model = fit(with_few_labels(table), tiny, method=method, train_blocks=2, blend=1)
    weights = open_contents(model).robust.encoder.weights
    before = load_file(f"{tiny['encoder']}/model.safetensors")
    changed = {
        name.split(".")[0] for name in weights if not np.array_equal(weights[name], before[name])
    }
    assert changed == {"layer3", "layer4"}


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_a_text_encoder_learns_what_its_frozen_features_lack(tmp_path):
    folder, rng = text_folder(tmp_path / "bert"), np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), 5)) for _ in range(500)]
    rows = pd.DataFrame({"text": texts, "y": ["a" in text for text in texts]})
    told = {"label": "y", "input": "text", "encoder": str(folder), "holdout": 0.2}
    frozen = unshortcut.fit(rows, **told).card["holdout"]["accuracy"]
    training = {"finetune": True, "train_blocks": "all", "learning_rate": 0.01, "epochs": 8}
    model = unshortcut.fit(rows, output=tmp_path / "texts.model", **told, **training)
    assert model.card["holdout"]["accuracy"] > 0.95 > 0.9 > frozen
    expected, moved = model.predict_proba(["b a", "c d"]), folder.rename(tmp_path / "moved")
    shutil.rmtree(cache_folder("features"))
    loaded = unshortcut.load(tmp_path / "texts.model", encoder=str(moved))
    assert np.allclose(loaded.predict_proba(["b a", "c d"]), expected)
    with pytest.raises(UnshortcutError, match="edited images"):
        unshortcut.fit(rows, **told | {"encoder": str(moved)}, finetune=True, method="fixmatch")


def test_many_images_are_decoded_to_disk_and_leave_no_file(table, monkeypatch, tmp_path):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path))
    monkeypatch.setattr(images, "_BYTES_IN_MEMORY", 0)
    pixels = images.decode(list(table.path[:3]), 16)
    assert isinstance(pixels, np.memmap) and not list((tmp_path / "training").iterdir())
    assert np.array_equal(pixels[2], Image.open(table.path[2]))


def test_erm_says_that_it_ignores_pairs(table, tiny):
    with pytest.warns(UnshortcutWarning) as caught:
        fit(table, tiny, method="erm", ignore="color", n_pairs=8, batch_size=128)
    assert any("does not use pairs" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fixmach"}, "Did you mean 'fixmatch'"),
        ({"method": "grit"}, "needs pairs"),
        ({"method": "irm"}, "needs an attribute"),
        ({"method": "stylematch"}, "empty label"),
        ({"method": "matchdg", "attribute": "copy"}, "each class has one value"),
        ({"epochs": 0}, "--epochs must be"),
        ({"batch_size": 1}, "--batch-size must be"),
        ({"learning_rate": float("nan")}, "--learning-rate must be"),
        ({"train_blocks": "top"}, "--train-blocks must be"),
        ({"blend": 0}, "leave out --finetune"),
        ({"pair_penalty": 1.0}, "--pair-penalty only applies"),
        ({"encoder": len}, "function cannot be fine-tuned"),
        ({"device": "abacus"}, "Unknown --device"),
    ],
)
def test_a_mistake_is_refused_before_any_image_is_decoded(
    table, tiny, options, message, monkeypatch
):
    monkeypatch.delattr(images, "decode")
    with pytest.raises(UnshortcutError, match=message):
        fit(table.assign(copy=table.stripes), tiny, **options)


def test_pairs_across_labels_and_inputs_that_are_not_images_are_refused(table, tiny):
    with pytest.raises(UnshortcutError, match="different labels"):
        fit(table, tiny, pairs=(list(table.path[:4]), list(table.path[1:5])))
    with pytest.raises(UnshortcutError, match="trains an image network"):
        unshortcut.fit({"X": np.eye(4), "y": [0, 1, 0, 1]}, finetune=True)
