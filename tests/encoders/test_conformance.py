"""Tiny models of each family give what their own library gives, with its crop turned off."""

import shutil

import numpy as np
import pytest
from PIL import Image

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning

torch, hf = pytest.importorskip("torch"), pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
IMAGES, TEXTS = tiny.pictures(3), ["a b c", "h", "d e f g a b", "c c"]
SQUARE = {"size": {"height": 32, "width": 32}}
VISION = tiny.VISION | {"initializer_range": 0.2}
TOWER = tiny.LAYERS | {"num_attention_heads": 2, "vocab_size": 20, "max_position_embeddings": 12}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4, "image_size": 32}
MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}


def pooled(model, inputs):
    return model(**inputs).pooler_output.flatten(1)


def first_token(model, inputs):
    model.config.mask_ratio = 0.0
    return model(**inputs).last_hidden_state[:, 0]


def token_mean(model, inputs):
    return model(**inputs).last_hidden_state.mean(1)


def image_tower(model, inputs):
    return model.get_image_features(**inputs).pooler_output


# Model type: its settings, its processor and that one's settings, and its features.
IMAGE_FAMILIES = {
    "dinov2": (VISION, "Bit", {"crop_size": 32}, pooled),
    "vit": (VISION, "ViT", SQUARE | {"do_rescale": False}, first_token),
    "vit_mae": (VISION, "ViT", SQUARE, first_token),
    "ijepa": (VISION, "ViT", SQUARE, token_mean),
    "aimv2_vision_model": (VISION | {"use_head": False}, "CLIP", {"crop_size": 32}, token_mean),
    "mobilevit": (MOBILE, "MobileViT", {"crop_size": 32}, pooled),
    "efficientnet": (EFFICIENT, "EfficientNet", SQUARE | {"rescale_offset": True}, pooled),
    "swin": (SWIN, "ViT", SQUARE, pooled),
    "siglip2": (
        {"text_config": TOWER, "vision_config": VISION | {"num_patches": 4}},
        "Siglip2",
        {"patch_size": 8, "max_num_patches": 16},
        image_tower,
    ),
}


def saved_family(folder, family):
    settings, processor_name, processing, _ = IMAGE_FAMILIES[family]
    torch.manual_seed(0)
    model = hf.AutoModel.from_config(hf.AutoConfig.for_model(family, **settings))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # as initialised, they let no signal through
            layer.reset_parameters()
            layer.momentum = 1
    processor = getattr(hf, f"{processor_name}ImageProcessor")(**processing)
    processor.save_pretrained(folder)
    processor.do_resize = processor.do_center_crop = False
    whole = [x.resize((32, 32), Image.Resampling.BICUBIC) for x in IMAGES + tiny.pictures(20, 1)]
    inputs = processor(images=whole, return_tensors="pt")
    with torch.no_grad():
        IMAGE_FAMILIES[family][3](model.train(), inputs)
        model.eval().save_pretrained(folder)
        return IMAGE_FAMILIES[family][3](model, inputs)[: len(IMAGES)].numpy()


def assert_conforms(features, expected):
    differences = np.abs(expected - expected.mean(axis=0)).max()
    assert np.abs(features - expected).max() < 2e-3 * differences


@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_an_image_model_gives_its_library_s_features_once_stored(tmp_path, monkeypatch, family):
    folder, expected = str(tmp_path / "net"), saved_family(tmp_path / "net", family)
    assert_conforms(tiny.features(IMAGES, folder), expected)
    path = tiny.model_file(tmp_path / "m", IMAGES, folder)
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    tiny.assert_answers_from(path, IMAGES, expected)
    idle = {"finetune": True, "epochs": 1, "blend": 1e-9, "train_blocks": "all"}
    tiny.model_file(path, tiny.pictures(20, 1), folder, **idle)
    shutil.rmtree(folder)
    tiny.assert_answers_from(path, IMAGES, expected)


def test_an_earlier_image_model_keeps_its_features_and_shares_no_cache_with_a_new_one(tmp_path):
    folder, expected = str(tmp_path / "net"), saved_family(tmp_path / "net", "ijepa")
    pixels = tiny.normalised(IMAGES, 32, 0.5, 0.5)
    corner = hf.AutoModel.from_pretrained(folder)(pixels).last_hidden_state[:, 0].detach()
    path = tiny.model_file(tmp_path / "m", IMAGES, folder)
    tiny.assert_answers_from(tiny.without_settings(path, "bgr", "mean_pooled"), IMAGES, corner)
    assert_conforms(tiny.features(IMAGES, folder), expected)


@pytest.mark.parametrize(("family", "asked", "used"), [("swin", 16, 28), ("test_vit", 110, 112)])
def test_a_size_that_would_fail_or_crop_gives_way_to_one_that_works(tmp_path, family, asked, used):
    folder = tmp_path / "net"
    saved_family(folder, family) if family == "swin" else tiny.timm_folder(folder, family)
    with pytest.warns(UnshortcutWarning, match=f"{asked} px"):
        path = tiny.model_file(tmp_path / "m", IMAGES, folder, image_size=asked)
    size = tiny.card_of(path)["encoder"]["size"]
    assert used <= size <= used + 4
    plain = Image.new("RGB", (size, size))
    marked = plain.copy()
    marked.putpixel((size - 1, size - 1), (255, 255, 255))
    features = tiny.features([plain, marked], folder, image_size=asked)
    assert np.abs(features[0] - features[1]).max() > 1e-4


PROMPTED = {"prompts": {"query": "h g "}, "default_prompt_name": "query"}


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "cls"},
        {"pooling": "max"},
        {"pooling": "lasttoken"},
        {"layers": ["dense", "normalize"], "truncate_dim": 4},
        PROMPTED,
        PROMPTED | {"include_prompt": False},
    ],
)
def test_a_sentence_model_gives_its_library_s_features(tmp_path, monkeypatch, settings):
    folder, model = tiny.sentence_folder(tmp_path, **settings)
    features = tiny.features([*TEXTS, "a " * 8 + "b " * 8], folder)
    assert_conforms(features[:-1], model.encode(TEXTS))
    if "prompts" in settings:  # each window of a long text gets the prompt
        halves = model.encode(["a " * 8, "b " * 8])
        np.testing.assert_allclose(features[-1], halves.mean(0), 0, 1e-5)
    path = tiny.model_file(tmp_path / "m", TEXTS, folder)
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "other"))
    tiny.assert_answers_from(path, TEXTS, model.encode(TEXTS))


def test_an_earlier_text_model_keeps_its_features_and_shares_no_cache_with_a_new_one(tmp_path):
    folder, model = tiny.sentence_folder(tmp_path, "cls")
    means = [tokens.mean(0) for tokens in model.encode(TEXTS, output_value="token_embeddings")]
    path = tiny.without_settings(tiny.model_file(tmp_path / "m", TEXTS, folder), "modules")
    tiny.assert_answers_from(path, TEXTS, means)
    assert_conforms(tiny.features(TEXTS, folder), model.encode(TEXTS))


def test_a_dense_layer_that_has_changed_or_is_a_pickle_is_refused(tmp_path):
    from safetensors.numpy import load_file, save_file

    folder = tiny.sentence_folder(tmp_path, layers=["dense"])[0]
    path = tiny.model_file(tmp_path / "m", TEXTS, folder)
    weights = tmp_path / "net/2_Dense/model.safetensors"
    save_file({name: -array for name, array in load_file(weights).items()}, weights)
    with pytest.raises(UnshortcutError, match="differ"):
        unshortcut.predict(path, ["b a d"])
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(UnshortcutError, match=r"2_Dense/model.safetensors"):
        tiny.features(TEXTS, folder)


@pytest.mark.parametrize("family", ["t5", "siglip"])
def test_a_text_model_gives_its_library_s_features_in_any_batch(tmp_path, family):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny.text_folder(tmp_path / "bert"))
    tokenizer.save_pretrained(tmp_path / "net")
    padded = torch.tensor(tokenizer(TEXTS, padding="max_length", max_length=12)["input_ids"])
    if family == "t5":
        model = hf.T5EncoderModel(
            hf.T5Config(vocab_size=20, d_model=8, d_ff=8, num_layers=1)
        ).eval()
        rows = [model(row[row > 0][None]).last_hidden_state.mean(1) for row in padded]
        expected = torch.cat(rows)
    else:
        model = hf.SiglipModel(hf.SiglipConfig(text_config=TOWER, vision_config=VISION)).eval()
        expected = model.get_text_features(padded).pooler_output
    model.save_pretrained(tmp_path / "net")
    features = tiny.features(TEXTS, tmp_path / "net")
    assert_conforms(features, expected.detach().numpy())


def test_a_python_tokenizer_reads_a_long_text_to_its_end(tmp_path):
    config = hf.BertConfig(**TOWER | {"vocab_size": 400}, initializer_range=0.5)
    model, tokenizer, folder = hf.BertModel(config).eval(), hf.ByT5Tokenizer(), tmp_path / "net"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    halves = ["abcdefghijk", "lmnopqrstuv"]  # with its end token, each fills the window
    each = model(**tokenizer(halves, return_tensors="pt")).last_hidden_state.mean(1).detach()
    np.testing.assert_allclose(tiny.features(["".join(halves)], folder)[0], each.mean(0), atol=1e-5)
    earlier = tiny.without_settings(tiny.model_file(tmp_path / "m", halves, folder), "modules")
    tiny.assert_answers_from(earlier, ["".join(halves), halves[1]], each)
