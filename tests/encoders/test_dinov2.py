"""Our own DINOv2, against transformers'."""

import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401

IMAGES = tiny.pictures(3)


def by_transformers(model, size):
    model.set_attn_implementation("eager")
    output = model(tiny.normalised(IMAGES, size), output_attentions=True)
    return output.pooler_output.numpy(), output.attentions[-1][:, :, 0, 1:].mean(1).numpy()


@pytest.mark.parametrize(
    ("size", "saving"),
    [
        (32, {}),
        (48, {"kind": "Dinov2ForImageClassification"}),
        (16, {"max_shard_size": 5000}),
        (32, {"save_original_format": False}),
    ],
)
def test_features_are_those_of_transformers(tmp_path, size, saving):
    folder, model = tiny.dinov2_folder(tmp_path / "net", **saving)
    features = tiny.features(IMAGES, folder, image_size=size)
    np.testing.assert_allclose(features, by_transformers(model, size)[0], atol=1e-5)


def test_attention_is_that_of_transformers_and_needs_no_second_pass(tmp_path):
    from unshortcut.core.recipe import Hardware
    from unshortcut.data.images import ImageInputs  # no public result holds the attention
    from unshortcut.encoders.images import image_encoder

    folder, model = tiny.dinov2_folder(tmp_path / "net", width=384)
    features, attention = by_transformers(model, 224)
    np.testing.assert_allclose(tiny.features(IMAGES, folder, image_size=224), features, atol=1e-4)
    with tiny.torch_calls() as calls:
        found = image_encoder(folder, 224, Hardware("cpu")).attention(ImageInputs.of(IMAGES))
    np.testing.assert_allclose(found, attention, atol=1e-6)
    assert not calls
