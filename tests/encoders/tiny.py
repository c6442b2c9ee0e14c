"""Small real networks with random weights, saved as a user's folder would be."""

import hashlib
import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save
from scipy.special import softmax

import unshortcut

MEAN, STD = (0.3, 0.5, 0.7), (0.4, 0.2, 0.3)
LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
VISION = {**LAYERS, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def pictures(n, seed=0, size=(40, 28)):
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (n, 4, 4, 3), dtype=np.uint8)
    return [Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC) for cells in coarse]


def picture_files(folder, n, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index}.png" for index in range(n)]
    for path, image in zip(paths, pictures(n, seed), strict=True):
        image.save(path)
    return paths


def normalised(images, size, mean=MEAN, std=STD):
    import torch

    pixels = np.stack([image.resize((size, size), Image.Resampling.BICUBIC) for image in images])
    return torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def timm_folder(folder, name="test_resnet", seed=0):
    """Returns the folder and the saved network, headless."""
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    model = timm.create_model(name).eval()
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    settings = {**model.pretrained_cfg, "mean": MEAN, "std": STD}
    (folder / "config.json").write_text(
        json.dumps({"architecture": name, "pretrained_cfg": settings})
    )
    model.reset_classifier(0)
    return str(folder), model


def transformers_folder(folder, kind):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    if kind == "clip":
        text = {**LAYERS, "num_attention_heads": 2}
        config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=12)
        model = transformers.CLIPModel(config)
    elif kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        model = transformers.ResNetForImageClassification(config)
    model.eval().save_pretrained(folder)
    processor = {"image_mean": MEAN, "image_std": STD, "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder), model


def dinov2_folder(folder, kind="Dinov2Model", width=16, **saving):
    """With no layer left at its neutral start. Returns the folder and the headless network."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(**VISION | {"hidden_size": width, "mlp_ratio": 1})
    model = getattr(transformers, kind)(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += torch.randn_like(weight) / width**0.5
    model.save_pretrained(folder, **saving)
    processor = {"image_mean": MEAN, "image_std": STD, "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder), model.base_model


def text_folder(folder):
    """A BERT over single letters, laid out as sentence-transformers does, pooled by its start."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    torch.manual_seed(0)
    sizes = {"vocab_size": len(words), "max_position_embeddings": 16, "initializer_range": 0.5}
    config = transformers.BertConfig(**LAYERS, **sizes, num_attention_heads=2)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    (folder / "1_Pooling").mkdir()
    steps = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in (("", "Transformer"), ("1_Pooling", "Pooling"))
    ]
    for name, content in {
        "modules.json": steps,
        "1_Pooling/config.json": {"word_embedding_dimension": 16, "pooling_mode_cls_token": True},
        "sentence_bert_config.json": {"max_seq_length": 12},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def sentence_folder(folder, pooling="mean", layers=(), include_prompt=True, **settings):
    """Saved by sentence-transformers itself, so in its newest layout."""
    sentences = pytest.importorskip("sentence_transformers")
    modules = sentences.sentence_transformer.modules
    network = modules.Transformer(str(text_folder(folder / "bert")), max_seq_length=12)
    steps = [network, modules.Pooling(16, pooling, include_prompt=include_prompt)]
    steps += [modules.Dense(16, 6) if name == "dense" else modules.Normalize() for name in layers]
    model = sentences.SentenceTransformer(modules=steps, device="cpu", **settings)
    model.save(str(folder / "net"), create_model_card=False)
    return str(folder / "net"), model


def in_hub_cache(folder, root, monkeypatch, digit="0"):
    """Go offline, with the folder in a new hub cache as "some/model". Returns its copy there."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(root / "hub"))
    repository = root / "hub" / "models--some--model"
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text(digit * 40)
    return shutil.copytree(folder, repository / "snapshots" / (digit * 40))


@contextmanager
def torch_calls(change=lambda layer, output: None):
    """A list of the torch layers that run meanwhile. `change` may replace their outputs."""
    from torch.nn.modules.module import register_module_forward_hook

    calls = []
    with register_module_forward_hook(lambda m, _, out: calls.append(m) or change(m, out)):
        yield calls


def labelled(items):
    return [{"x": item, "label": index % 2} for index, item in enumerate(items)]


def features(items, encoder, **flags):
    rows = [{"x": item, "other": 0} for item in items]
    return unshortcut.embed(rows, input="x", encoder=encoder, **flags)["X"]


def model_file(path, items, encoder, **flags):
    quick = {"method": "plain", "alpha": 1.0} if "finetune" not in flags else {}
    unshortcut.fit(labelled(items), input="x", encoder=encoder, output=path, **quick | flags)
    return path


def card_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["unshortcut"])


def without_settings(path, *names):
    """Rewrite a model as a release would have that did not know these settings of its encoder."""
    card = card_of(path) | {"checksum": "0" * 64}
    for name in names:
        del card["encoder"][name]
    content = save(load_file(path), {"unshortcut": json.dumps(card)})
    path.write_bytes(content.replace(b"0" * 64, hashlib.sha256(content).hexdigest().encode(), 1))
    return path


def assert_answers_from(path, items, expected, **flags):
    """The saved model's answers are those of its linear head on the expected features."""
    tensors, found = load_file(path), unshortcut.load(path, **flags).predict_proba(items)
    wanted = softmax(np.asarray(expected) @ tensors["head.weights"] + tensors["head.bias"], axis=1)
    assert np.abs(found - wanted).max() < 0.01 * np.ptp(wanted[:, 0])


@pytest.fixture(autouse=True)
def exact_and_uncached(monkeypatch, tmp_path):
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "cache"))
