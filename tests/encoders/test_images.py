import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError

pytest.importorskip("torch")
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
IMAGES = tiny.pictures(5)
RESNET = "timm/resnet18.a1_in1k"
TUNING = {"finetune": True, "epochs": 1, "blend": 1.0, "train_blocks": "all", "learning_rate": 0.01}


def library_s(tmp_path, kind):
    """A folder, its network, and the library's own way from pixels to features."""
    if kind.startswith("test_"):
        folder, model = tiny.timm_folder(tmp_path / kind, kind)
        return folder, model, model
    if kind == "dinov2":
        folder, model = tiny.dinov2_folder(tmp_path / kind)
    else:
        folder, model = tiny.transformers_folder(tmp_path / kind, kind)
    ways = {
        "clip": lambda pixels: model.visual_projection(model.vision_model(pixels).pooler_output),
        "vit": lambda pixels: model.vit(pixels).last_hidden_state[:, 0],
    }
    return folder, model, ways.get(kind, lambda x: model.base_model(x).pooler_output.flatten(1))


def tuned_weights(path, prefix):
    found = {name: x for name, x in load_file(path).items() if name.startswith("encoder.")}
    return {prefix + re.sub(r"^encoder\.(model\.)?", "", name): x for name, x in found.items()}


def reference(tmp_path, kind):
    """A folder, and the features that its own library computes at its own size."""
    folder, _, run = library_s(tmp_path, kind)
    return folder, run(tiny.normalised(IMAGES, 160 if kind.startswith("test_") else 32))


@pytest.mark.parametrize("kind", ["test_resnet", "test_vit", "clip", "vit", "resnet"])
def test_a_folder_gives_its_own_features_at_its_own_size_and_runs_at_another(tmp_path, kind):
    folder, expected = reference(tmp_path, kind)
    np.testing.assert_allclose(tiny.features(IMAGES, folder), expected.detach(), atol=1e-4)
    assert tiny.features(IMAGES, folder, image_size=48).shape == expected.shape


@pytest.mark.parametrize("kind", ["test_resnet", "test_vit", "clip", "vit", "resnet", "dinov2"])
def test_fine_tuned_weights_travel_in_the_file_and_have_their_own_cache(tmp_path, kind):
    folder, model, run = library_s(tmp_path, kind)
    before = tiny.features(IMAGES, folder, image_size=32)
    path = tiny.model_file(tmp_path / "m", tiny.pictures(20, 1), folder, image_size=32, **TUNING)
    if kind.startswith("test_"):
        import timm

        sized = {"img_size": 32} if kind == "test_vit" else {}
        run = model = timm.create_model(kind, num_classes=0, **sized).eval()
        model.load_state_dict(tuned_weights(path, ""))
    else:  # under the names of its checkpoint, which transformers reads
        prefix = {"vit": "vit.", "resnet": "resnet."}.get(kind, "")
        weights = load_file(Path(folder, "model.safetensors")) | tuned_weights(path, prefix)
        save_file(weights, Path(folder, "model.safetensors"), {"format": "pt"})
        model.load_state_dict(type(model).from_pretrained(folder).state_dict())
    expected = run(tiny.normalised(IMAGES, 32)).detach()
    shutil.rmtree(folder)
    tiny.assert_answers_from(path, IMAGES, expected)
    assert abs(expected.numpy() - before).max() > 0.01


def test_the_default_encoder_matches_the_published_features(shared, monkeypatch, tmp_path):
    monkeypatch.delenv("UNSHORTCUT_PRECISION")
    files = pd.read_csv(shared / "waterbirds/metadata.csv").img_filename[:3]
    paths = [f"{shared}/waterbirds/{name}" for name in files]
    expected = np.load(shared / "waterbirds/dinov2.npz")["X"][:3].astype(float)
    assert np.linalg.norm(tiny.features(paths, None) - expected) < 0.04 * np.linalg.norm(expected)
    card = tiny.card_of(tiny.model_file(tmp_path / "m", paths, None))
    assert len(card["encoder"]["revision"]) == 40


def test_a_bare_timm_name_finds_its_repository():
    bare, whole = (tiny.features(IMAGES, x, image_size=64) for x in ("resnet18", RESNET))
    np.testing.assert_array_equal(bare, whole)


def test_a_row_does_not_depend_on_its_batch(tmp_path, monkeypatch):
    folder, rows = tiny.timm_folder(tmp_path / "net")[0], [3, 0, 3, 4, 1, 2, 0]
    alone = np.concatenate([tiny.features([image], folder, image_size=32) for image in IMAGES])
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    together = tiny.features([IMAGES[row] for row in rows], folder, image_size=32)
    np.testing.assert_allclose(together, alone[rows], atol=1e-5)


def test_a_size_is_rounded_to_whole_patches_so_that_nothing_is_cropped(tmp_path):
    folder, model = tiny.transformers_folder(tmp_path, "vit")
    whole = model.vit(tiny.normalised(IMAGES, 48), interpolate_pos_encoding=True)[0][:, 0]
    found = tiny.features(IMAGES, folder, image_size=45)
    np.testing.assert_allclose(found, whole.detach(), atol=1e-4)


def test_cached_features_need_no_torch(tmp_path):
    folder, paths = tiny.timm_folder(tmp_path / "net")[0], tiny.picture_files(tmp_path, 3)
    total = unshortcut.embed(paths, encoder=folder, image_size=32)["X"].sum()
    script = (
        "import sys, unshortcut\n"
        "rows = unshortcut.embed(sys.argv[2:], encoder=sys.argv[1], image_size=32, device='cpu')\n"
        "print(rows['X'].sum(), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, folder, *paths], text=True)
    assert output.split() == [str(total), "False"]


def test_a_moved_folder_is_accepted_and_other_weights_are_refused(tmp_path, monkeypatch):
    folder, expected = reference(tmp_path, "test_resnet")
    path = tiny.model_file(tmp_path / "m", IMAGES, folder)
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    moved = str(shutil.move(folder, tmp_path / "moved"))
    with pytest.raises(UnshortcutError, match="--encoder FOLDER"):
        unshortcut.predict(path, IMAGES)
    other = tiny.timm_folder(Path(folder), seed=1)[0]
    for encoder in (None, other):
        with pytest.raises(UnshortcutError, match="differ"):
            unshortcut.predict(path, IMAGES, encoder=encoder)
    tiny.assert_answers_from(path, IMAGES, expected.detach(), encoder=moved)


def test_pickled_weights_are_refused(tmp_path):
    folder = Path(tiny.timm_folder(tmp_path / "net")[0])
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UnshortcutError, match="safetensors"):
        tiny.features(IMAGES, folder)


def test_a_folder_s_own_code_never_runs(tmp_path):
    folder = Path(tiny.transformers_folder(tmp_path / "net", "vit")[0])
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoModel": "own.M", "AutoConfig": "own.C"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UnshortcutError, match="code"):
        tiny.features(IMAGES, folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fault", ["truncated", "incomplete"])
def test_broken_weights_are_refused_and_never_filled_in_at_random(tmp_path, fault):
    weights = Path(tiny.transformers_folder(tmp_path / "net", "vit")[0], "model.safetensors")
    if fault == "truncated":
        weights.write_bytes(weights.read_bytes()[:5000])
    else:
        save_file({k: v for k, v in load_file(weights).items() if ".1." not in k}, weights)
    with pytest.raises(UnshortcutError, match="encoder"):
        tiny.features(IMAGES, weights.parent)


def test_with_no_network_a_kept_encoder_works_and_another_is_explained(tmp_path, monkeypatch):
    online = tiny.features(IMAGES, RESNET, image_size=64)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for cache in ("cache", "other"):
        monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / cache))
        np.testing.assert_array_equal(tiny.features(IMAGES, RESNET, image_size=64), online)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UnshortcutError, match=r"download.*--local-dir FOLDER"):
        tiny.features(IMAGES, RESNET)


def test_a_name_keeps_its_first_revision(tmp_path, monkeypatch):
    for seed, digit in enumerate("ab"):
        folder = tiny.timm_folder(tmp_path / digit, seed=seed)[0]
        tiny.in_hub_cache(folder, tmp_path, monkeypatch, digit)
        path = tiny.model_file(tmp_path / "m", IMAGES, "some/model")
        assert tiny.card_of(path)["encoder"]["revision"] == "a" * 40


def test_ray_gives_the_local_features(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    images = [*tiny.picture_files(tmp_path, 3, seed=1), *IMAGES]
    flags = {"encoder": tiny.timm_folder(tmp_path / "net")[0], "image_size": 32}
    local = unshortcut.embed(images, **flags)["X"]
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    spread = unshortcut.embed(images, ray="local", **flags)["X"]
    np.testing.assert_allclose(spread, local, atol=1e-6)
