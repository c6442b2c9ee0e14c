"""A SigLIP with random weights. It tells plain colours apart, though not by the right words."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import unshortcut

BLUE, GREEN = [0, 60, 170], [60, 140, 0]


def siglip_folder(folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pytest.importorskip("sentencepiece")
    from tokenizers import Tokenizer, models

    # Each caption is one token, in the last place, so that captions get unrelated embeddings.
    (listed,) = Path(unshortcut.__file__).parent.rglob("vocabulary.toml")
    known = tomllib.loads(listed.read_text("utf-8"))
    places, pictures = known.pop("places"), [each.lower() for each in known.pop("pictures")]
    things = [thing for each in known.values() for thing in each]
    tokens = ["<pad>", "<unk>", "a photo", *pictures, *(f"a photo of {place}" for place in places)]
    tokens += [f"a photo with {thing}" for thing in (*things, "a quartz jig")]
    whole = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=whole, pad_token="<pad>", padding_side="left"
    )
    tokenizer.save_pretrained(folder)
    tower = {"hidden_size": 256, "intermediate_size": 32, "num_hidden_layers": 1}
    tower["num_attention_heads"] = 2
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config={**tower, "vocab_size": len(tokens), "max_position_embeddings": 4},
        vision_config={**tower, "image_size": 160, "patch_size": 32},
    )
    model = transformers.SiglipModel(config).eval()
    with torch.no_grad():
        model.text_model.embeddings.token_embedding.weight.normal_(0, 10)
    model.save_pretrained(folder)
    processor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 160}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model, tokenizer


def taught_siglip(folder, blue, green):
    """One whose last image layer is solved so that the grounds of `scenes` get these captions."""
    import torch

    model, tokenizer = siglip_folder(folder)
    ids = tokenizer([blue, green], padding="max_length", max_length=4, return_tensors="pt")
    grounds = np.array([BLUE, GREEN]) + 10
    pixels = torch.tensor(grounds / 127.5 - 1).float()[..., None, None].expand(2, 3, 160, 160)
    last, seen = model.vision_model.head.mlp.fc2, []
    last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, 0]))
    with torch.no_grad():
        captions = model(input_ids=ids["input_ids"], pixel_values=pixels).text_embeds
        inverse = torch.linalg.pinv(seen[0])
        noise = (torch.eye(len(inverse)) - inverse @ seen[0]) @ torch.randn(last.weight.T.shape)
        last.weight += 1e3 * (inverse @ captions + 0.01 * noise).T
    model.save_pretrained(folder)
    return folder


def scenes(folder, n, agreement, seed=0):
    """A table of small images: a faint mark gives the label, and the ground mostly agrees."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    for index in range(n):
        label = index % 2
        blue = label if rng.random() < agreement else 1 - label
        ground = rng.integers(20, size=(16, 16, 3)) + (BLUE if blue else GREEN)
        image = Image.fromarray(ground.astype(np.uint8))
        level = int(np.clip(rng.normal(110 + 36 * label, 14), 0, 255))
        ImageDraw.Draw(image).rectangle([7, 7, 8, 8], (level,) * 3)
        image.save(folder / f"{index}.png")
        rows.append((str(folder / f"{index}.png"), label, blue))
    return pd.DataFrame(rows, columns=["path", "label", "blue"])


def mark_and_ground(images):
    """An encoder for `scenes`."""
    pixels = np.array([np.asarray(image.resize((16, 16)), float) for image in images])
    return np.c_[pixels[:, 7, 7, 0] / 36, pixels[:, :4].mean(axis=(1, 2)) / 100]
