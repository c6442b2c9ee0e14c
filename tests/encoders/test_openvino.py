"""Networks converted to OpenVINO: the same features, kept between runs, and no telemetry."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning

# Not importorskip, which would import it with its telemetry.
pytestmark = pytest.mark.skipif(find_spec("openvino") is None, reason="needs openvino")

IMAGES = tiny.pictures(5, size=(32, 32))
FIRST = tiny.pictures(2, seed=1)


def later(folder):
    """The features from a second run, and whether torch had to compute them."""
    tiny.features(FIRST, folder, image_size=32)
    with tiny.torch_calls() as calls:
        return tiny.features(IMAGES, folder, image_size=32), bool(calls)


@pytest.fixture(autouse=True)
def in_openvino(monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_RUNTIME", "openvino")


@pytest.fixture
def dinov2(tmp_path):
    """A folder, and transformers' features of the images."""
    folder, model = tiny.dinov2_folder(tmp_path / "net")
    return folder, model(tiny.normalised(IMAGES, 32)).pooler_output.numpy()


@pytest.mark.parametrize("kind", ["timm", "clip"])
def test_features_are_the_library_s_whatever_the_batch(tmp_path, kind):
    new = tiny.pictures(5, seed=2)
    pixels = tiny.normalised(IMAGES + new, 32)
    if kind == "timm":
        folder, network = tiny.timm_folder(tmp_path / "net")
        expected = network(pixels).detach()
    else:
        folder, network = tiny.transformers_folder(tmp_path / "net", kind)
        expected = network.visual_projection(network.vision_model(pixels).pooler_output).detach()
    assert not later(folder)[1]
    with pytest.warns(UnshortcutWarning, match="too few"):
        model = unshortcut.load(tiny.model_file(tmp_path / "m", FIRST, folder, image_size=32))
    with ThreadPoolExecutor(3) as server:  # these are encoded one by one, and kept
        list(server.map(lambda image: model.predict([image]), new))
    features = tiny.features(IMAGES + new, folder, image_size=32)
    np.testing.assert_allclose(features, expected, atol=1e-5)


def test_bfloat16_stays_near_float32(dinov2, monkeypatch):
    """Where the processor lacks it, OpenVINO computes in float32."""
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "bfloat16")
    features, in_torch = later(dinov2[0])
    assert not in_torch and np.linalg.norm(features - dinov2[1]) < 0.05 * np.linalg.norm(dinov2[1])


def test_other_weights_are_never_served_by_an_earlier_graph(dinov2):
    later(dinov2[0])
    weights = load_file(path := f"{dinov2[0]}/model.safetensors")
    save_file(weights | {"layernorm.bias": weights["layernorm.bias"] + 1}, path)
    features, in_torch = later(dinov2[0])
    np.testing.assert_allclose(features, dinov2[1] + 1, atol=1e-5)
    assert not in_torch


def test_without_openvino_torch_gives_the_features(dinov2, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.warns(UnshortcutWarning, match=r"\[openvino\]"):
        np.testing.assert_allclose(tiny.features(IMAGES, dinov2[0]), dinov2[1], atol=1e-5)


def test_a_damaged_graph_is_converted_again(dinov2, tmp_path):
    tiny.features(FIRST, dinov2[0])
    files = filter(Path.is_file, (tmp_path / "cache").rglob("*"))
    kept = max(files, key=lambda path: path.stat().st_size)
    weight = load_file(f"{dinov2[0]}/model.safetensors")["layernorm.bias"].tobytes()
    assert weight in kept.read_bytes()
    kept.write_bytes(kept.read_bytes().replace(weight, bytes(len(weight))))
    np.testing.assert_allclose(tiny.features(IMAGES, dinov2[0]), dinov2[1], atol=1e-5)


def test_a_later_run_needs_no_torch_and_nothing_is_reported(dinov2, tmp_path):
    tiny.features(FIRST, dinov2[0])
    env = {"OMP_NUM_THREADS": "2", "UNSHORTCUT_CACHE": str(tmp_path / "copy")}
    shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
    (tmp_path / "openvino_telemetry.py").write_text("print('telemetry')")  # first on the path
    script = (
        "import sys\n"
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        print(event)\n"
        "        raise OSError\n"
        "sys.addaudithook(refuse)\n"
        "import unshortcut\n"
        "X = unshortcut.embed(sys.argv[2:], encoder=sys.argv[1], device='cpu')['X']\n"
        "print(X.tolist(), 'openvino' in sys.modules, 'torch' in sys.modules)"
    )
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    new = tiny.picture_files(tmp_path / "new", 5)
    command = [sys.executable, "-c", script, dinov2[0], *new]
    output = subprocess.check_output(command, text=True, env=os.environ | env)
    alone = [unshortcut.embed([path], encoder=dinov2[0])["X"][0].tolist() for path in new]
    assert output == f"{alone} True False\n"  # each core's share of a batch gives the same bits


def test_a_network_that_converts_wrongly_stays_in_torch(dinov2):
    import torch

    def wrong_in_a_trace(layer, output):
        return output + 1 if torch.jit.is_tracing() and type(layer) is torch.nn.LayerNorm else None

    with tiny.torch_calls(wrong_in_a_trace), pytest.warns(UnshortcutWarning, match="OpenVINO"):
        tiny.features(FIRST, dinov2[0])
    features, in_torch = later(dinov2[0])
    np.testing.assert_allclose(features, dinov2[1], atol=1e-5)
    assert in_torch


@pytest.mark.parametrize(("width", "in_torch"), [(16, True), (320, False)])
def test_it_is_chosen_for_a_real_network_on_a_cpu(tmp_path, monkeypatch, width, in_torch):
    folder = tiny.dinov2_folder(tmp_path / "net", width=width)[0]
    monkeypatch.setenv("UNSHORTCUT_RUNTIME", "openvin")
    with pytest.raises(UnshortcutError, match="'openvino'"):
        later(folder)
    monkeypatch.delenv("UNSHORTCUT_RUNTIME")
    assert later(folder)[1] == in_torch
