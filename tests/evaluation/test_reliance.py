"""Removing one shortcut must not deepen another unnoticed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import unshortcut
from unshortcut import UnshortcutWarning
from unshortcut.datasets import make_two_shortcuts

DATA = make_two_shortcuts(n_features=8)
TRAIN, TEST = (
    {"X": X, "y": y, "site": shortcuts[:, 0], "ruler": np.where(shortcuts[:, 1], "<b>", "no")}
    for X, y, shortcuts in (
        (DATA.X, DATA.y, DATA.attribute),
        (DATA.X_test, DATA.y_test, DATA.attribute_test),
    )
)
SITE_PAIRS = tuple(side[DATA.pair_changes == 0] for side in DATA.pairs)


def planted_pulls(predict):
    """How much each shortcut's being right adds to accuracy, on rows where both are random."""
    right = predict(DATA.X_test) == DATA.y_test
    agree = DATA.y_test == DATA.attribute_test.T
    return np.array([right[rows].mean() - right[~rows].mean() for rows in agree])


@pytest.mark.parametrize(
    "told",
    [{"pairs": SITE_PAIRS}, {"attribute": "site"}, {"method": "fsr"}],
    ids=lambda told: next(iter(told)),
)
def test_removing_one_deepens_the_other_and_both_reports_say_so(told):
    with pytest.warns(UnshortcutWarning, match="leans on ruler"):
        model = unshortcut.fit(TRAIN, **told)
    assert "leans on ruler" in str(model)
    report = unshortcut.evaluate(model, TEST)
    (found,) = report["comparison"]["leans_more_on"]
    site, ruler = planted_pulls(model.predict)
    assert abs(site) < 0.3 < ruler
    assert (found["name"], found["pull"]) == ("ruler", pytest.approx(ruler, abs=0.03))
    assert "leans on ruler" in str(report)
    assert "leans on ruler" in report.html
    assert "ruler=<b>" not in report.html


@pytest.mark.filterwarnings("error:This model leans")
@pytest.mark.parametrize(
    "told",
    [
        {"pairs": DATA.pairs},
        {"pairs": SITE_PAIRS, "attribute": "ruler"},
        {"attribute": ["site", "ruler"]},
    ],
    ids=["pairs", "one each", "attributes"],
)
def test_naming_both_removes_both_and_nothing_is_said(told):
    model = unshortcut.fit(TRAIN, **told)
    assert np.abs(planted_pulls(model.predict)).max() < 0.15
    assert (model.predict(DATA.X_test) == DATA.y_test).mean() > 0.8
    assert "leans" not in str(unshortcut.evaluate(model, TEST))
    assert all("expected if the pairs" in warning for warning in model.card["warnings"])


def test_an_input_of_a_table_gets_a_note_and_no_warning():
    signal = np.random.default_rng(0).normal(2 * DATA.y)
    table = pd.DataFrame({"signal": signal, "trace": DATA.attribute[:, 0]} | TRAIN | {"X": 0}).drop(
        columns="X"
    )
    model = unshortcut.fit(table, label="y", attribute="site", head="linear")
    assert "leans on ruler more" in str(model)
    assert "For a real cause" in str(model)
    assert not any("leans" in warning for warning in model.card["warnings"])


def found_in(y, ours, theirs, units=None, attribute=None, **columns):
    """What `evaluate` finds for a model that answers `ours`, beside the answers `theirs`."""
    rng, codes = np.random.default_rng(0), np.eye(y.max() + 1)
    taught = np.arange(60) % len(codes)
    X, new = (codes[a] + 0.01 * rng.normal(size=(len(a), len(codes))) for a in (taught, ours))
    model = unshortcut.fit({"X": X, "y": taught}, method="plain", alpha=0.01)
    rows = {"X": new, "y": y, **columns} | ({} if units is None else {"unit": units})
    result = unshortcut.evaluate(
        model, rows, attribute=attribute, predictions=theirs, keep_seen=True
    )
    assert result["accuracy"] == pytest.approx(np.mean(ours == y))
    return result["predictions"]["comparison"]["leans_more_on"]


@pytest.mark.parametrize(("n_values", "is_tested"), [(30, True), (31, False)])
def test_only_columns_of_few_values_are_tested(n_values, is_tested):
    y, ward = np.random.default_rng(0).integers([[2], [n_values]], size=(2, 3000))
    assert bool(found_in(y, y | (ward == 0), y, ward=ward / 2)) == is_tested


def following(column, share, y, rng):
    return np.where(rng.random(len(y)) < share, column, y)


def test_a_pull_is_the_slope_of_a_regression_within_labels_and_other_attributes():
    rng = np.random.default_rng(0)
    y, site = rng.integers(3, size=(2, 3000))
    ward = following(site, 0.5, rng.integers(3, size=3000), rng)
    ours, theirs = following(ward, 0.5, y, rng), following(site, 0.5, y, rng)
    (found,) = found_in(y, ours, theirs, attribute="site", site=site, ward=ward)
    inputs = np.c_[ward == int(found["value"]), np.eye(9)[3 * y + site]]
    for key, answers in (("pull", ours), ("other_pull", theirs)):
        slope = LinearRegression().fit(inputs, answers == found["answer"]).coef_[0]
        assert found[key] == pytest.approx(slope)


def test_a_reversed_pull_counts_only_if_it_is_also_the_larger():
    rng = np.random.default_rng(0)
    y, mark = rng.integers(2, size=(2, 2000))
    theirs = following(mark, 0.3, y, rng)
    assert not found_in(y, following(1 - mark, 0.3, y, rng), theirs, mark=mark)
    (found,) = found_in(y, following(1 - mark, 0.6, y, rng), theirs, mark=mark)
    assert (found["pull"], found["other_pull"]) == pytest.approx((0.6, -0.3), abs=0.06)


def test_rows_that_are_merely_hard_are_no_shortcut():
    rng = np.random.default_rng(0)
    y, blurred = rng.integers(2, size=(2, 2000))
    assert not found_in(y, np.where(blurred, rng.integers(2, size=2000), y), y, blurred=blurred)


def test_chance_raises_few_alarms_even_when_rows_come_in_units():
    rng, alarms = np.random.default_rng(0), []
    units = np.arange(60).repeat(10)
    for _ in range(40):
        y, ours, theirs, *columns = rng.integers(2, size=(8, 60))[:, units]
        named = {f"c{index}": column for index, column in enumerate(columns)}
        alarms.append(bool(found_in(y, ours, theirs, units, **named)))
    assert sum(alarms) <= 1
