import numpy as np
import pytest
from scipy import stats

from unshortcut.estimate import Estimate


def test_independent_rows_give_students_interval():
    values = np.random.default_rng(0).normal(size=400)
    found = Estimate.of_mean(values, np.arange(400), np.full(400, 1 / 400)).interval()
    assert found == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=2e-4)


@pytest.mark.parametrize("tries", [1, 10])
def test_noise_in_units_is_seldom_clear_however_often_it_is_tried(tries):
    rng, units, shares = np.random.default_rng(0), np.arange(30).repeat(8), np.full(240, 1 / 240)

    def is_clear():
        values = rng.normal(size=30)[units] + rng.normal(size=240)
        return Estimate.of_mean(values, units, shares).is_clearly_above(0, tries)

    assert 0.01 < np.mean([any(is_clear() for _ in range(tries)) for _ in range(600)]) < 0.045


def test_one_unit_shows_nothing_clearly():
    one = Estimate.of_mean(np.ones(9), np.zeros(9), np.full(9, 1 / 9))
    assert not (one.is_clearly_above() or one.is_clearly_below(2))
