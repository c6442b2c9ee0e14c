import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError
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
        return len(seen)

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
