import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut._hashing import hash_rows
from unshortcut.data.dataset import Inputs
from unshortcut.data.images import image_inputs, text_inputs
from unshortcut.encoders import hardware, make_encoder, restore_encoder
from unshortcut.specs import EncoderSpec

X = np.ones((3, 4), np.float16)
ARRAY = Inputs("array", X, hash_rows(X))
TEXTS = text_inputs("x" * n for n in range(70))
IMAGES = image_inputs(tiny.pictures(2))


def lengths(texts):
    return [[len(text), 1] for text in texts]


def test_an_array_is_not_copied_and_another_width_is_named():
    encoder = restore_encoder(make_encoder(ARRAY, None).state())
    assert encoder.encode(ARRAY) is X
    with pytest.raises(UnshortcutError, match=r"2 columns.*have 4"):
        encoder.encode(Inputs("array", X[:, :2], ARRAY.hashes))


def test_a_function_encodes_and_must_be_given_again_after_saving():
    encoder = make_encoder(TEXTS, None, EncoderSpec(lengths))
    assert encoder.encode(TEXTS)[:, 0].tolist() == list(range(70))
    state = encoder.state()
    assert restore_encoder(state).with_source(lengths).encode(TEXTS).shape == (70, 2)
    with pytest.raises(UnshortcutError, match="encoder=lengths"):
        restore_encoder(state).encode(TEXTS)
    with pytest.raises(UnshortcutError, match=r"shape \(32, 2\)"):
        restore_encoder(state).with_source(lambda texts: np.ones((len(texts), 3))).encode(TEXTS)


def test_a_function_is_cached_only_under_a_key_that_its_author_gives():
    seen, texts = [], text_inputs(["a b", "a  b", "a b"])

    def counted(batch):
        seen.extend(batch)
        return lengths(batch)

    def n_computed():
        seen.clear()
        features = make_encoder(texts, None, EncoderSpec(counted)).encode(texts)
        assert features[:, 0].tolist() == [3, 4, 3]
        return len(seen) // 2  # so few are all asked twice

    assert [n_computed(), n_computed()] == [3, 3]
    counted.cache_key = "first weights"
    assert [n_computed(), n_computed()] == [2, 0]
    counted.cache_key = "second weights"
    assert n_computed() == 2


@pytest.mark.parametrize(("size", "seen"), [(None, [40, 28]), (16, [16, 16])])
def test_a_function_gets_images_at_their_own_size_unless_one_is_set(size, seen):
    encoder = make_encoder(IMAGES, None, EncoderSpec(lambda b: [x.size for x in b], size))
    assert encoder.encode(IMAGES).tolist() == [seen, seen]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (ARRAY, {"encoder": "resnet18"}, "--encoder is for images and text"),
        (TEXTS, {"image_size": 64}, "--image-size is for images"),
        (IMAGES, {"image_size": 0}, "from 8 to 2048"),
        (IMAGES, {"encoder": "./no/such/folder"}, "neither a folder nor"),
        (IMAGES, {"encoder": "resnet9"}, "--finetune"),
        (
            TEXTS,
            {"encoder": lambda b: np.random.default_rng().random((len(b), 9))},
            "two different",
        ),
        (TEXTS, {"encoder": lambda b: lengths(b) - np.mean(lengths(b), 0)}, "two different"),
        (TEXTS, {"encoder": lambda texts: texts}, "must return numbers"),
        (TEXTS, {"encoder": lambda texts: np.ones((1, 2))}, "must return numbers"),
        (TEXTS, {"encoder": lambda b: [[np.inf if len(t) == 40 else 0] for t in b]}, "input 40"),
    ],
)
def test_mistakes_are_explained(inputs, options, message):
    with pytest.raises(UnshortcutError, match=message):
        make_encoder(inputs, None, EncoderSpec(**options)).encode(inputs)


@pytest.mark.parametrize(
    ("device", "flags", "precision"),
    [
        ("cpu", {"avx2", "avx512f"}, "float32"),
        ("cpu", {"avx512_bf16"}, "bfloat16"),
        ("cpu", {"amx_bf16"}, "bfloat16"),
        ("cuda:1", set(), "float16"),
        ("mps", {"avx512_bf16"}, "float32"),
    ],
)
def test_half_precision_is_used_only_where_it_is_native(monkeypatch, device, flags, precision):
    monkeypatch.delenv("UNSHORTCUT_PRECISION", raising=False)
    monkeypatch.setattr(hardware, "_cpu_flags", lambda: flags)
    assert hardware.choose_precision(device) == precision


@pytest.mark.parametrize(("device", "message"), [("gpu", "Unknown"), ("cuda:99", "no device")])
def test_a_wrong_device_is_refused(device, message):
    pytest.importorskip("torch")
    with pytest.raises(UnshortcutError, match=message):
        hardware.choose_device(device)


def test_a_card_whose_driver_is_too_old_gives_way_to_the_cpu(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.warns(UnshortcutWarning, match="driver is too old"):
        assert hardware.choose_device("auto") == "cpu"
    with pytest.raises(UnshortcutError, match="driver is too old"):
        hardware.choose_device("cuda")


def test_a_full_gpu_is_explained(tmp_path):
    torch = pytest.importorskip("torch")
    encoder = make_encoder(IMAGES, None, EncoderSpec(tiny.timm_folder(tmp_path)[0]))

    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    encoder.runner.network.register_forward_hook(run_out)
    with pytest.raises(UnshortcutError, match=r"memory ran out.*--device cpu"):
        encoder.encode(IMAGES)


def test_a_pair_of_texts_is_told_apart_by_how_its_texts_relate(tmp_path):
    def letters(texts):
        return [[text.count(letter) for letter in "abcd"] for text in texts]

    asked, answered = np.random.default_rng(0).choice(list("abcd"), (2, 300))
    rows = pd.DataFrame({"q": asked, "a": answered, "same": asked == answered})
    rows[["q", "a"]] += np.array([[f" text {row}"] for row in range(300)])
    unshortcut.fit(rows, label="same", input=["q", "a"], encoder=letters, output=tmp_path / "m")
    model = unshortcut.load(tmp_path / "m", encoder=letters)
    pairs = [(first, second) for first in "abcd" for second in "abcd"]
    assert model.predict(pairs).tolist() == [first == second for first, second in pairs]
