import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from tests.model.test_compatibility import EXPECTED, FIXTURES
from unshortcut import UnshortcutError

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
X = np.random.default_rng(0).normal(size=(60, 4)).astype("f4")
Y = 1 * (X[:, 0] + X[:, 1] * X[:, 2] > 0)


def fitted(y=Y, **options):
    return unshortcut.fit({"X": X, "y": y}, **options)


def exported(model, tmp_path):
    """A function from rows to the outputs by name, and the file's metadata."""
    path = tmp_path / "model.onnx"
    unshortcut.export(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = runtime.InferenceSession(path)
    names, given = [end.name for end in session.get_outputs()], session.get_inputs()[0].name
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    return lambda rows: dict(zip(names, session.run(None, {given: rows}), strict=True)), metadata


def assert_same(answers, model, data, tolerance=1e-6):
    np.testing.assert_allclose(answers["probabilities"], model.predict_proba(data), atol=tolerance)
    assert answers["label"].tolist() == model.predict(data).tolist()


PAIRS = X[:10], X[:10] + np.array([0, 0, 0, 1], "f4")
KERNEL = {"method": "kernel-grit", "pairs": PAIRS}


@pytest.mark.parametrize(
    "options", [{}, *(KERNEL | {"kernel": k} for k in ("linear", "rbf", "poly"))]
)
def test_linear_and_kernel_models_match_predict(tmp_path, options):
    model = fitted(np.array(["bär", "cat", "dog"])[X[:, :3].argmax(axis=1)], **options)
    run, metadata = exported(model, tmp_path)
    assert_same(run(X), model, X, 1e-5)
    assert metadata["classes"] == ["bär", "cat", "dog"]


def test_a_saved_model_with_a_hidden_layer_gives_its_stored_answers(tmp_path):
    run, stored = exported(FIXTURES / "v1-mlp.model", tmp_path)[0], EXPECTED["v1-mlp"]
    answers = run(np.array(stored["rows"], "f4"))
    np.testing.assert_allclose(answers["probabilities"], stored["probabilities"], atol=1e-5)


@pytest.mark.parametrize("classes", [(False, True), (-1, 7), (0.5, 1.5), ("no", "yes")])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_decides_and_labels_keep_their_type(tmp_path, classes, positive):
    model = fitted(np.array(classes)[Y], positive=classes[positive], threshold=0.7)
    answers = exported(model, tmp_path)[0](X)
    assert_same(answers, model, X)
    assert type(answers["label"].tolist()[0]) is type(classes[0])
    assert (answers["label"] != np.array(classes)[answers["probabilities"].argmax(axis=1)]).any()


def test_regression_matches_predict(tmp_path):
    model = fitted(X[:, :3] + X[:, 3:] ** 2, task="regression")
    answers = exported(model, tmp_path)[0](X)
    np.testing.assert_allclose(answers["prediction"], model.predict(X), atol=1e-5)


def table():
    frame = pd.DataFrame({"time": 1.7e9 + X[:, 0].astype("f8"), "b": 1e-6 * X[:, 1], "c": X[:, 2]})
    return frame.assign(c=frame.c.mask(X[:, 3] > 1), y=np.where(X[:, 0] > X[:, 1], "up", "down"))


def test_a_table_takes_raw_columns_in_the_file_s_order_with_gaps(tmp_path):
    model = unshortcut.fit(table(), label="y")
    run, metadata = exported(model, tmp_path)
    assert metadata["columns"] == ["time", "b", "c"]
    assert_same(run(table().drop(columns="y").to_numpy(float)), model, table())


def test_the_command_exports_a_saved_table_model_without_torch(tmp_path):
    unshortcut.fit(table(), label="y").save(tmp_path / "m")
    (tmp_path / "torch.py").write_text("raise ImportError")  # found first, in the working folder
    command = [sys.executable, "-m", "unshortcut", "export", "m", "-o", "m.onnx", "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert summary["bytes"] == (tmp_path / "m.onnx").stat().st_size
    assert summary["metadata"]["classes"] == ["down", "up"]


@pytest.mark.parametrize("kind", ["timm", "clip"])
def test_images_of_any_size_are_resized_and_normalised_inside(tmp_path, kind):
    pytest.importorskip("onnxscript")
    folder = tmp_path / "net"
    tiny.timm_folder(folder) if kind == "timm" else tiny.transformers_folder(folder, kind)
    paths = tiny.picture_files(tmp_path / "data", 40)
    red = np.array([np.asarray(Image.open(path))[..., 0].mean() for path in paths])
    rows = pd.DataFrame({"path": map(str, paths), "label": red > np.median(red)})
    model = unshortcut.fit(rows, encoder=str(folder), image_size=32, alpha=0.1)
    run, rng = exported(model, tmp_path)[0], np.random.default_rng(0)
    assert np.ptp(model.predict_proba(rows)[:, 0]) > 0.3
    for size in [(32, 32), (131, 77), (20, 45), (1, 90), (90, 1), (33, 31), (3, 2)]:
        pixels = np.stack(tiny.pictures(4, size=size))
        pixels = np.uint8((pixels + 25 * rng.normal(size=pixels.shape)).clip(0, 255))
        tolerance = 1e-4 if size == (32, 32) else 0.01
        assert_same(run(pixels), model, [*map(Image.fromarray, pixels)], tolerance)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_pairs_of_texts_of_any_length_run_with_the_tokenizer_beside_the_file(tmp_path):
    pytest.importorskip("onnxscript")
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgH"), n)) for n in rng.integers(1, 40, 80)]
    rows = pd.DataFrame({"q": texts[::2], "a": texts[1::2], "y": [t < "d" for t in texts[::2]]})
    settings = {"prompts": {"query": "h g "}, "default_prompt_name": "query"}
    folder = tiny.sentence_folder(tmp_path, "max", ["dense", "normalize"], **settings)[0]
    model = unshortcut.fit(rows, label="y", input=["q", "a"], encoder=folder, alpha=1e-3)
    summary = unshortcut.export(model, tmp_path / "m.onnx")
    assert summary["metadata"]["text_columns"] == ["q", "a"]

    tokenizers = pytest.importorskip("tokenizers")
    tokens = tokenizers.Tokenizer.from_file(str(tmp_path / "m.tokenizer.json")).encode_batch(texts)
    feed = {
        "input_ids": [t.ids for t in tokens],
        "attention_mask": [t.attention_mask for t in tokens],
    }
    found = runtime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], feed)[0]
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-4)
    assert np.ptp(found[:, 0]) > 0.2


def test_what_cannot_be_exported_is_refused_with_the_reason(tmp_path):
    rows = pd.DataFrame({"text": ["a " * n + "b" for n in range(40)], "label": np.arange(40) > 19})
    model = unshortcut.fit(rows, input="text", encoder=lambda texts: [[len(t)] for t in texts])
    with pytest.raises(UnshortcutError, match="Python code"):
        unshortcut.export(model, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_faulty_conversion_leaves_the_earlier_file(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_text("earlier")
    run = runtime.InferenceSession.run
    monkeypatch.setattr(
        runtime.InferenceSession, "run", lambda *given: [-1 * output for output in run(*given)]
    )
    with pytest.raises(UnshortcutError, match="is off by"):
        unshortcut.export(fitted(), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "earlier"


def test_the_model_file_is_never_overwritten(tmp_path):
    fitted().save(tmp_path / "m")
    with pytest.raises(UnshortcutError, match="overwrite an input"):
        unshortcut.export(tmp_path / "m", tmp_path / "m")
