import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError
from unshortcut.data.images import image_inputs
from unshortcut.encoders import EncoderState, image_encoder, restore_encoder, weak_view
from unshortcut.specs import Hardware

torch = pytest.importorskip("torch")
CPU = Hardware("cpu")
IMAGES = tiny.pictures(5)
INPUTS = image_inputs(IMAGES)


def through_json(state):
    return EncoderState(json.loads(json.dumps(state.config)), state.arrays)


def reference(tmp_path, kind):
    """A folder, a size, and the features that its own library computes."""
    if kind.startswith("test_"):
        folder, model = tiny.timm_folder(tmp_path / kind, kind)
        return folder, 160, model(tiny.normalised(IMAGES, 160))
    folder, model = tiny.transformers_folder(tmp_path / kind, kind)
    pixels = tiny.normalised(IMAGES, 32)
    if kind == "clip":
        return folder, 32, model.visual_projection(model.vision_model(pixels).pooler_output)
    if kind == "vit":
        return folder, 32, model.vit(pixels).last_hidden_state[:, 0]
    return folder, 32, model.resnet(pixels).pooler_output.flatten(1)


@pytest.mark.parametrize("kind", ["test_resnet", "test_vit", "clip", "vit", "resnet"])
def test_a_folder_gives_its_own_features_at_its_own_size_and_runs_at_another(tmp_path, kind):
    folder, size, expected = reference(tmp_path, kind)
    encoder = image_encoder(folder, None, CPU)
    assert encoder.size == size
    np.testing.assert_allclose(encoder.encode(INPUTS), expected.detach(), atol=1e-4)
    assert image_encoder(folder, 48, CPU).encode(INPUTS).shape == expected.shape


@pytest.mark.parametrize("kind", ["test_resnet", "test_vit", "clip", "vit", "resnet"])
def test_fine_tuned_weights_travel_in_the_state_and_have_their_own_cache(tmp_path, kind):
    folder = reference(tmp_path, kind)[0]
    encoder = image_encoder(folder, 48, CPU)
    before, network = encoder.encode(INPUTS), encoder.network()
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.1 * torch.randn_like(weight)
        expected = network(tiny.normalised(IMAGES, 48))
    state = through_json(encoder.with_weights(network).state())
    shutil.rmtree(folder)
    after = restore_encoder(state).on(CPU).encode(INPUTS)
    np.testing.assert_allclose(after, expected, atol=1e-3, rtol=1e-3)
    assert abs(after - before).max() > 0.01


def test_fine_tuned_weights_keep_the_names_of_their_checkpoint(tmp_path):
    from safetensors.numpy import load_file

    encoder = image_encoder(tiny.transformers_folder(tmp_path, "vit")[0], None, CPU)
    stored = encoder.with_weights(encoder.network()).state().arrays
    saved = load_file(tmp_path / "model.safetensors")
    assert len(stored) == len(saved) - 2  # all but the classifier
    for name, weight in stored.items():
        np.testing.assert_array_equal(weight, saved[name.replace("model.", "vit.", 1)])


def test_the_default_encoder_matches_the_published_features(shared, monkeypatch):
    monkeypatch.delenv("UNSHORTCUT_PRECISION")
    files = pd.read_csv(shared / "waterbirds/metadata.csv").img_filename[:3]
    encoder = image_encoder("facebook/dinov2-small", None, CPU)
    features = encoder.encode(image_inputs(shared / "waterbirds" / name for name in files))
    expected = np.load(shared / "waterbirds/dinov2.npz")["X"][:3].astype(float)
    assert np.linalg.norm(features - expected) < 0.04 * np.linalg.norm(expected)
    assert len(encoder.state().config["revision"]) == 40


def test_a_bare_timm_name_finds_its_repository():
    assert image_encoder("resnet18", 64, CPU).state().config == weak_view(CPU).state().config


def test_a_row_does_not_depend_on_its_batch_and_repeats_are_encoded_once(tmp_path, monkeypatch):
    encoder = image_encoder(tiny.timm_folder(tmp_path / "net")[0], 32, CPU)
    alone = np.concatenate([encoder.encode(INPUTS.take([row])) for row in range(5)])
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    counts, rows = tiny.count_encoded(encoder), np.array([3, 0, 3, 4, 1, 2, 0])
    np.testing.assert_allclose(encoder.encode(INPUTS.take(rows)), alone[rows], atol=1e-5)
    assert sum(counts) == 5
    assert encoder.encode(INPUTS.take(rows[:0])).shape == (0, alone.shape[1])


def test_a_size_is_rounded_to_whole_patches_so_that_nothing_is_cropped(tmp_path):
    assert image_encoder(tiny.transformers_folder(tmp_path, "vit")[0], 45, CPU).size == 48


def test_cached_features_need_no_torch(tmp_path):
    folder, paths = tiny.timm_folder(tmp_path / "net")[0], tiny.picture_files(tmp_path, 3)
    total = image_encoder(folder, 32, CPU).encode(image_inputs(paths)).sum()
    script = (
        "import sys; from unshortcut.encoders import *; from unshortcut.data.images import *\n"
        "X = image_encoder(sys.argv[1], 32, Hardware('cpu')).encode(image_inputs(sys.argv[2:]))\n"
        "print(X.sum(), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, folder, *paths], text=True)
    assert output.split() == [str(total), "False"]


def test_a_moved_folder_is_accepted_and_other_weights_are_refused(tmp_path, monkeypatch):
    encoder = image_encoder(tiny.timm_folder(tmp_path / "net")[0], 32, CPU)
    expected, state = encoder.encode(INPUTS), through_json(encoder.state())
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    moved = shutil.move(tmp_path / "net", tmp_path / "moved")
    with pytest.raises(UnshortcutError, match=r"is gone.*--encoder FOLDER"):
        restore_encoder(state).encode(INPUTS)
    other = tiny.timm_folder(tmp_path / "net", seed=1)[0]
    with pytest.raises(UnshortcutError, match="differ from those"):
        restore_encoder(state).encode(INPUTS)
    with pytest.raises(UnshortcutError, match="differ from those"):
        restore_encoder(state).with_source(other)
    np.testing.assert_array_equal(
        restore_encoder(state).with_source(moved).encode(INPUTS), expected
    )


def test_pickled_weights_are_refused(tmp_path):
    folder = Path(tiny.timm_folder(tmp_path / "net")[0])
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UnshortcutError, match="never read"):
        image_encoder(str(folder), None, CPU)


def test_a_folder_s_own_code_never_runs(tmp_path):
    folder = Path(tiny.transformers_folder(tmp_path / "net", "vit")[0])
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoModel": "own.M", "AutoConfig": "own.C"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UnshortcutError, match="code of its own"):
        image_encoder(str(folder), None, CPU).encode(INPUTS)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fault", ["truncated", "incomplete"])
def test_broken_weights_are_refused_and_never_filled_in_at_random(tmp_path, fault):
    from safetensors.numpy import load_file, save_file

    weights = Path(tiny.transformers_folder(tmp_path / "net", "vit")[0], "model.safetensors")
    if fault == "truncated":
        weights.write_bytes(weights.read_bytes()[:5000])
    else:
        save_file({k: v for k, v in load_file(weights).items() if ".1." not in k}, weights)
    with pytest.raises(UnshortcutError, match="Cannot use the encoder"):
        image_encoder(str(weights.parent), None, CPU).encode(INPUTS)


def test_with_no_network_a_kept_encoder_works_and_another_is_explained(tmp_path, monkeypatch):
    online = weak_view(CPU).state().config
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert weak_view(CPU).state().config == online
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    assert weak_view(CPU).state().config == online
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UnshortcutError, match=r"could not be downloaded.*--encoder FOLDER"):
        weak_view(CPU)


def test_a_name_keeps_its_first_revision(tmp_path, monkeypatch):
    first = tiny.in_hub_cache(tiny.timm_folder(tmp_path / "a")[0], tmp_path, monkeypatch, "a")
    expected = image_encoder("some/model", 32, CPU).state().config
    tiny.in_hub_cache(tiny.timm_folder(tmp_path / "b", seed=1)[0], tmp_path, monkeypatch, "b")
    assert image_encoder("some/model", 32, CPU).state().config == expected
    assert expected["revision"] == first.name


def test_ray_gives_the_local_features(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    folder = tiny.timm_folder(tmp_path / "net")[0]
    inputs = image_inputs([*tiny.picture_files(tmp_path, 3, seed=1), *IMAGES])
    local = image_encoder(folder, 32, CPU).encode(inputs)
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    spread = image_encoder(folder, 32, Hardware("cpu", ray="local"))
    np.testing.assert_allclose(spread.encode(inputs), local, atol=1e-6)
