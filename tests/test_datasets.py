import numpy as np
import pytest

from unshortcut.datasets import make_colored_digits, make_colored_mnist

DIGITS = np.arange(20_000) % 10
IMAGES = np.broadcast_to((100 + DIGITS)[:, None, None], (20_000, 2, 2)).astype(np.uint8)


def test_colored_mnist_has_the_published_rates():
    data = make_colored_mnist(IMAGES, DIGITS)
    digits = data.X.max(axis=(1, 2, 3)) - 100
    assert np.mean((digits >= 5) != data.y) == pytest.approx(0.25, abs=0.015)
    flipped = data.X[:, 0, 0].argmax(axis=1) != data.y
    assert [flipped[data.domain == d].mean() for d in (0, 1)] == pytest.approx(
        [0.1, 0.2], abs=0.015
    )
    assert np.mean(data.attribute_test != data.y_test) == pytest.approx(0.9, abs=0.015)
    assert (data.pairs[0][..., :2] == data.pairs[1][..., 1::-1]).all()


def test_ten_colours_agree_in_training_and_are_random_at_test():
    data = make_colored_digits(IMAGES, DIGITS)
    assert np.mean(data.attribute == data.y) == pytest.approx(0.95, abs=0.01)
    assert np.mean(data.attribute_test == data.y_test) == pytest.approx(0.1, abs=0.015)
    assert (data.pairs[0] != data.pairs[1]).any(axis=(1, 2, 3)).all()
