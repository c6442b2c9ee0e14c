import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
TEXTS = ["A fine film.", "", "Überraschend gut 🙂", "Dull, slow and far too long for its plot."]


def test_a_padded_batch_gives_each_text_s_own_mean_at_unit_length(tmp_path):
    with pytest.warns(UnshortcutWarning, match="too few"):
        name = tiny.card_of(tiny.model_file(tmp_path / "m", TEXTS, None))["encoder"]["name"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS]
    expected = torch.nn.functional.normalize(torch.stack(means)).detach()
    np.testing.assert_allclose(tiny.features(TEXTS, None), expected, atol=1e-5)


def test_the_end_of_a_long_text_is_read():
    start = "The film goes on and on. " * 45
    a, b = tiny.features([start + "I loved it.", start + "Tax law is dull."], None)
    assert np.linalg.norm(a - b) > 0.02


def test_an_image_model_is_refused_for_text(tmp_path):
    with pytest.raises(UnshortcutError, match="for text"):
        tiny.features(TEXTS, tiny.transformers_folder(tmp_path, "vit")[0])
