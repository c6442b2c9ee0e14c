import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError
from unshortcut.data.images import text_inputs
from unshortcut.encoders import make_encoder, restore_encoder
from unshortcut.specs import EncoderSpec

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
TEXTS = ["A fine film.", "", "Überraschend gut 🙂", "Dull, slow and far too long for its plot."]


@pytest.fixture(scope="module")
def encoder():
    return make_encoder(text_inputs(TEXTS), None)


def test_a_padded_batch_gives_each_text_s_own_mean_at_unit_length(encoder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.describe())
    model = transformers.AutoModel.from_pretrained(encoder.describe())
    means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS]
    expected = torch.nn.functional.normalize(torch.stack(means)).detach()
    features = restore_encoder(encoder.state()).encode(text_inputs(TEXTS))
    np.testing.assert_allclose(features, expected, atol=1e-5)


def test_the_end_of_a_long_text_is_read(encoder):
    start = "The film goes on and on. " * 45
    a, b = encoder.encode(text_inputs([start + "I loved it.", start + "Tax law is dull."]))
    assert np.linalg.norm(a - b) > 0.02


def test_no_texts_give_no_rows(encoder):
    assert encoder.encode(text_inputs([])).shape == (0, 384)


def test_an_image_model_is_refused_for_text(tmp_path):
    folder, inputs = tiny.transformers_folder(tmp_path, "vit")[0], text_inputs(TEXTS)
    with pytest.raises(UnshortcutError, match="not a model for text"):
        make_encoder(inputs, None, EncoderSpec(folder)).encode(inputs)
