import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError
from unshortcut._onnx import Graph
from unshortcut.data import Schema, image_inputs, text_inputs
from unshortcut.encoders import image_encoder, make_encoder
from unshortcut.encoders.direct import ArrayEncoder
from unshortcut.encoders.image_onnx import resized
from unshortcut.heads import KernelHead, LinearHead, MLPHead
from unshortcut.model.model import Model, ModelContents, Predictor
from unshortcut.pairs.edits.pixels import noise
from unshortcut.seen_rows import RowRecord
from unshortcut.specs import EncoderSpec, Hardware, Roles
from unshortcut.tasks.scoring import Decision, Threshold

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)).astype("f4")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def model_of(head, classes, threshold=None, encoder=None, kind="array"):
    roles = Roles(task="classification" if classes else "regression")
    predictor = Predictor(encoder or ArrayEncoder(4), head, Decision(None, threshold))
    schema = Schema(kind, roles, classes, width=4 * (kind == "array"))
    card = {"method": "plain", "balanced": False}
    record = RowRecord(*np.empty((2, 0), np.uint64), 0)
    return Model(ModelContents(schema, predictor, predictor, record, card))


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


KERNEL = KernelHead(normal(4), np.array(1.5), normal(9, 4), normal(9, 3), normal(3), "rbf", 0.3, 3)
HEADS = [
    LinearHead(normal(4, 3).astype("f4"), normal(3)),
    MLPHead(normal(4, 7), normal(7), normal(7, 3), normal(3)),
    *(replace(KERNEL, kernel=kernel) for kernel in ("linear", "rbf", "poly")),
]


@pytest.mark.parametrize("head", HEADS)
def test_every_head_matches_predict(tmp_path, head):
    model = model_of(head, ("bär", "cat", "dog"))
    run, metadata = exported(model, tmp_path)
    assert_same(run(X), model, X)
    assert metadata["classes"] == ["bär", "cat", "dog"]


@pytest.mark.parametrize("classes", [(False, True), (-1, 7), (0.5, 1.5), ("no", "yes")])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_decides_and_labels_keep_their_type(tmp_path, classes, positive):
    head = LinearHead(normal(4, 2), normal(2))
    model = model_of(head, classes, Threshold(positive, 0.7))
    answers = exported(model, tmp_path)[0](X)
    assert_same(answers, model, X)
    assert type(answers["label"].tolist()[0]) is type(classes[0])
    assert (model.predict(X) != model_of(head, classes).predict(X)).any()


def test_regression_matches_predict(tmp_path):
    model = model_of(HEADS[0], ())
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
    script = "from unshortcut.cli.app import main; main()"
    command = [sys.executable, "-c", script, "export", "m", "-o", "m.onnx", "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert summary["bytes"] == (tmp_path / "m.onnx").stat().st_size
    assert summary["metadata"]["classes"] == ["down", "up"]


@pytest.mark.parametrize("kind", ["timm", "clip"])
def test_images_of_any_size_are_resized_and_normalised_inside(tmp_path, kind):
    pytest.importorskip("onnxscript")
    folder = tmp_path / "net"
    tiny.timm_folder(folder) if kind == "timm" else tiny.transformers_folder(folder, kind)
    encoder = image_encoder(str(folder), 32, Hardware("cpu"))
    features = encoder.encode(image_inputs(tiny.pictures(20)))
    weights = normal(features.shape[1], 2)
    weights /= (features @ weights).std(axis=0)
    head = LinearHead(weights, -features.mean(axis=0) @ weights)
    model = model_of(head, ("a", "b"), encoder=encoder, kind="image")
    run = exported(model, tmp_path)[0]
    for n, size, tolerance in ((1, (32, 32), 1e-4), (5, (131, 77), 0.01), (4, (20, 45), 0.01)):
        images = [noise(image, RNG) for image in tiny.pictures(n, size=size)]
        assert_same(run(np.stack(images)), model, images, tolerance)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


@given(st.integers(1, 90), st.integers(1, 90))
def test_the_graph_resizes_any_shape_as_pillow_does(width, height):
    graph = Graph()
    pixels = resized(graph, graph.input("pixels", "f4", [1, 3, "height", "width"]), 16)
    graph.output("resized", pixels, "f4", [1, 3, 16, 16])
    image = 255 * np.random.default_rng(0).integers(2, size=(height, width, 3), dtype=np.uint8)
    feed = {"pixels": image.transpose(2, 0, 1)[None].astype("f4")}
    found = runtime.InferenceSession(graph.serialised({})).run(None, feed)[0][0]
    expected = Image.fromarray(image).resize((16, 16), Image.Resampling.BICUBIC)
    assert np.abs(found.transpose(1, 2, 0) - np.asarray(expected)).max() <= 1


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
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
    texts = text_inputs(["a"])
    coded = make_encoder(texts, None, EncoderSpec(len))
    model = model_of(HEADS[0], (1, 2, 3), encoder=coded, kind="text")
    with pytest.raises(UnshortcutError, match="Python code"):
        unshortcut.export(model, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_faulty_conversion_leaves_the_earlier_file(tmp_path):
    (tmp_path / "m.onnx").write_text("earlier")

    class Faulty(LinearHead):
        def to_onnx(self, graph, X):
            return graph.affine(X, -self.weights, self.bias)

    with pytest.raises(UnshortcutError, match="is off by"):
        unshortcut.export(model_of(Faulty(normal(4, 3), normal(3)), (1, 2, 3)), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "earlier"


def test_the_model_file_is_never_overwritten(tmp_path):
    model_of(HEADS[0], (1, 2, 3)).save(tmp_path / "m")
    with pytest.raises(UnshortcutError, match="overwrite an input"):
        unshortcut.export(tmp_path / "m", tmp_path / "m")
